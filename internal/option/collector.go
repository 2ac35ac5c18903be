package option

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/host/admission"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// MaxConnections is the most connections of a collector on each queue.
const MaxConnections = 8192

// A collector's stores.
var (
	CollectorDir = define(Row{
		Flag: "store", Field: "CollectorOptions.Dir", Group: GroupStore, Commands: InCollect,
		Value: func(s *Settings) Value { return Text("DIR", &s.Collector.Dir) },
		Help:  "the directory of the stores", Auto: "in memory, and gone at exit",
	})
	CollectorSlots = define(Row{
		Flag: "slots", Field: "CollectorOptions.Slots", Group: GroupStore, Commands: InCollect,
		Value: func(s *Settings) Value { return Count(&s.Collector.Slots, 1, math.MaxUint64) },
		Help:  "slots in each store, a power of two", Auto: "1Mi",
	})
	CollectorLists = define(Row{
		Flag: "lists", Field: "CollectorOptions.Lists", Group: GroupStore, Commands: InCollect,
		Value: func(s *Settings) Value { return Count(&s.Collector.Lists, 1, dta.MaxLists) },
		Help:  "number of Append lists", Auto: "4",
	})
	CollectorSize = define(Row{
		Flag: "size", Short: "s", Field: "CollectorOptions.Size", Group: GroupStore, Commands: InCollect,
		Value: func(s *Settings) Value { return Count(&s.Collector.Size, 1, math.MaxInt32) },
		Help:  "data bytes of Key-Write: 4, 8, … 60", Auto: "4",
	})
	CollectorEntrySize = define(Row{
		Flag: "entry-size", Field: "CollectorOptions.EntrySize", Group: GroupStore, Commands: InCollect,
		Value: func(s *Settings) Value { return Count(&s.Collector.EntrySize, 1, math.MaxInt32) },
		Help:  "bytes of an append entry: 4, 8, … 32", Auto: "4",
	})
	CollectorHash = define(Row{
		Flag: "hash", Field: "CollectorOptions.Hash", Group: GroupStore, Commands: InCollect,
		Value: func(s *Settings) Value { return Choice(&s.Collector.Hash) },
		Help:  "where copies go", Auto: "independent, but dta with --ignore-icrc",
	})
)

// Whom a collector serves, and how.
var (
	Allow = define(Row{
		Flag: "allow", Field: "CollectorOptions.Allow", Group: GroupCollector, Commands: InCollect,
		Value: func(s *Settings) Value { return Prefixes(&s.Collector.Allow) },
		Help:  "exactly these sources may connect", Auto: "those that the host's firewall lets in",
	})
	IgnoreICRC = define(Row{
		Flag: "ignore-icrc", Field: "CollectorOptions.IgnoreICRC", Group: GroupCollector, Commands: InCollect,
		Value: func(s *Settings) Value { return Switch(&s.Collector.IgnoreICRC) },
		Help:  "accept DTA's original script and a real Tofino, which send no valid ICRC",
	})
	Connections = define(Row{
		Flag: "max-connections", Field: "CollectorOptions.MaxConnections", Group: GroupCollector, Commands: InCollect,
		Value: func(s *Settings) Value { return Count(&s.Collector.MaxConnections, 1, MaxConnections) },
		Help:  "connections on each queue; one more disconnects the longest idle", Default: "4096",
	})
	MaxRate = define(Row{
		Flag: "max-rate", Field: "CollectorOptions.MaxRate", Group: GroupCollector, Commands: InCollect,
		Value: func(s *Settings) Value { return frameRate(&s.Collector.MaxRate) },
		Help:  "drop what arrives above this many frames a second, to stand in for a slower collector",
	})
	ReceiveRate = define(Row{
		Flag: "receive-rate", Field: "CollectorOptions.ReceiveRate", Group: GroupCollector, Commands: InCollect,
		Value: func(s *Settings) Value { return receiveRate(&s.Collector.ReceiveRate) },
		Help:  "post only this many receives a second; SENDs and immediate data beyond get RNR NAKs",
	})
	FirstPSN = define(Row{
		Flag: "first-psn", Field: "CollectorOptions.FirstPSN", Group: GroupCollector, Commands: InCollect,
		Value: func(s *Settings) Value { return optionalCount(&s.Collector.FirstPSN, roce.Mask24) },
		Help:  "the first PSN of every sender, to try the wrap", Auto: "random",
	})
	Fixed = define(Row{
		Flag: "fixed", Field: "CollectorOptions.Fixed", Group: GroupPeer, Commands: InCollect,
		Value: func(s *Settings) Value { return fixedPairs(&s.Collector.Fixed) },
		Help: "take frames with no handshake on the queue pair qpn=…,psn=…,peer=ADDRESS,peer-qpn=…,addr=…,rkey=…; " +
			"repeat it for more. port= names its store (default 1337), and service=uc makes it UC",
	})
	CollectorPeer = define(Row{
		Flag: "peer", Field: "CollectorOptions.Peer", Group: GroupPeer, Commands: InCollect,
		Value:   func(s *Settings) Value { return Among(&s.Collector.Peer, scenario.PeerDTA, scenario.PeerPerftest) },
		Help:    "perftest also serves ib_write_bw as a client, with or without -R, and opens TCP port 18515",
		Default: "dta",
	})
	CNPDSCP = define(Row{
		Flag: "cnp-dscp", Field: "CollectorOptions.CNPDSCP", Group: GroupPeer, Commands: InCollect,
		Value: func(s *Settings) Value { return optionalCount(&s.Collector.CNPDSCP, 63) },
		Help:  "code point of CNPs, such as 48", Auto: "that of their connection",
	})
)

// Prefixes is the sources that are admitted.
func Prefixes(to *[]netip.Prefix) Value {
	return Value{Kind: "PREFIX,…|any", Adds: true, Set: func(text string) error {
		sources, err := admission.Parse(text)
		*to = append(*to, sources...)
		return err
	}}.checked(func() error {
		return require(!slices.ContainsFunc(*to, func(p netip.Prefix) bool { return !p.IsValid() }),
			"has a prefix that is not valid")
	})
}

// receiveRate is a rate in which none is negative, as 0 means no limit.
func receiveRate(to *float64) Value {
	return Parsed("RATE", to, func(text string) (float64, error) {
		if text == "0" {
			return -1, nil
		}
		return parseCounted(text)
	}).checked(func() error { return checkPositive(math.Abs(*to)) })
}

func fixedFields(p *scenario.FixedPair) fields {
	return fields{
		"qpn": qpn(&p.QPN), "psn": Count(&p.PSN, 0, roce.Mask24), "peer": Address(&p.Peer), "peer-qpn": qpn(&p.PeerQPN),
		"addr": Count(&p.Address, 0, math.MaxUint64), "rkey": Count(&p.RKey, 0, math.MaxUint32),
		"port": Count(&p.Port, 1, math.MaxUint16), "service": Choice(&p.Service),
	}
}

func fixedPairs(to *[]scenario.FixedPair) Value {
	answerable := func(p *scenario.FixedPair) bool { return p.PeerQPN != 0 || p.Service == scenario.ServiceUC }
	return Value{Kind: "QP", Adds: true, FromMap: joinParts("="), Set: func(text string) error {
		var p scenario.FixedPair
		_, err := fixedFields(&p).set(text, "qpn", "peer", "addr", "rkey")
		if err == nil && !answerable(&p) {
			err = needFields(nil, "peer-qpn")
		}
		*to = append(*to, p)
		return err
	}}.checked(func() (err error) {
		if len(*to) > MaxConnections {
			return require(false, "names %d queue pairs, and the most is %d", len(*to), MaxConnections)
		}
		for i, p := range *to {
			twice := slices.ContainsFunc((*to)[:i], func(other scenario.FixedPair) bool { return other.QPN == p.QPN })
			err = cmp.Or(err, fixedFields(&p).check(),
				require(p.QPN != 0 && p.Peer.IsValid() && answerable(&p), "needs a peer's address and the QPNs"),
				require(!twice, "names queue pair %d twice", p.QPN),
				require(p.Address%8 == 0, "has the address %#x, which is no multiple of 8", p.Address))
		}
		return err
	})
}
