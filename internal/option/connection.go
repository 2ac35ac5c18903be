package option

import (
	"cmp"
	"encoding/hex"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// MaxQueuePairs is the most queue pairs to one store.
const MaxQueuePairs = 1024

const inPeer = inHandshake | InDoctor

// How frames are sent.
var (
	Transport = define(Row{
		Flag: "transport", Field: "Options.Transport", Group: GroupTransport, Commands: InSend | InDemo | InTranslate,
		Value: func(s *Settings) Value { return Choice(&s.Options.Transport) },
		Help:  "reliable resends what is lost; tofino counts it; blind expects no answer", Auto: "reliable",
		Ignored: []Condition{{"with --backend null, which is blind unless it is reliable to one --remote",
			func(s *Settings) bool {
				return onNull.Holds(s) && !whenBlind.Holds(s) && !MakesVectors(&s.Options)
			}}},
	})
	QueuePairs = define(Row{
		Flag: "qps", Short: "q", Field: "Options.QueuePairs",
		Group: GroupTransport, Commands: inLayout | InExpect | InCheck,
		Value: func(s *Settings) Value { return Count(&s.Options.QueuePairs, 1, MaxQueuePairs) },
		Help:  "queue pairs", Auto: "one for each queue",
		HelpIn: map[Command]string{InExpect: "queue pairs of the run, between which writes have no order (default 1)"},
		Ignored: []Condition{unless("for append, where each list has one queue pair; --lists gives more",
			func(t *dta.Traits) bool { return !t.Lists })},
		Sweep: &Sweepable{},
	})
	Window = define(Row{
		Flag: "window", Short: "t", Field: "Options.Window", Group: GroupTransport, Commands: inLayout,
		Value: func(s *Settings) Value { return Count(&s.Options.Window, 1, rc.MaxWindow) },
		Help:  "frames in flight on each queue pair", Auto: "sized from the round trip",
		HelpIn:  map[Command]string{InBench: "most frames in flight on each queue pair (default: no limit)"},
		Ignored: []Condition{onNull, whenBlind, onUC},
		Sweep:   &Sweepable{Reconnects: true},
	})
	Outstanding = define(Row{
		Flag: "outstanding", Field: "Options.Outstanding", Group: GroupTransport, Commands: inLayout,
		Value: func(s *Settings) Value { return Count(&s.Options.Outstanding, 1, math.MaxUint8) },
		Help:  "most READs and atomics in flight", Auto: "what the collector grants",
		Ignored: []Condition{onNull, whenBlind, onUC},
		Sweep:   &Sweepable{Reconnects: true},
	})
	Congestion = define(Row{
		Flag: "cc", Field: "Options.Congestion", Group: GroupTransport, Commands: InSend | InDemo | InTranslate,
		Value: func(s *Settings) Value { return Choice(&s.Options.Congestion) },
		Help:  "congestion control", Auto: "dcqcn for reliable, else off",
		Ignored: []Condition{onNull},
	})
)

// How a connection is made.
var (
	Host = define(Row{
		Flag: "collector", Field: "the collector", Group: GroupConnection, Commands: inPeer,
		Value: func(s *Settings) Value { return Text("ADDRESS", &s.Host) },
		Help:  "the collector's address or host name, in place of the argument",
	})
	Port = define(Row{
		Flag: "port", Short: "p", Field: "Options.Port", Group: GroupConnection, Commands: inPeer &^ InTranslate,
		Value: func(s *Settings) Value { return Count(&s.Options.Port, 1, math.MaxUint16) },
		Help:  "RDMA-CM port", Auto: "the primitive's; 1337 for keywrite and write",
	})
	LocalQPN = define(Row{
		Flag: "local-qpn", Field: "Options.LocalQPN", Group: GroupConnection, Commands: inPeer&^InTranslate | InDemo,
		Value: func(s *Settings) Value { return localQPN(&s.Options.LocalQPN) },
		Help:  "our queue pair number", Auto: "the port for connect, else random",
	})
	Settle = define(Row{
		Flag: "settle", Field: "Options.Settle", Group: GroupConnection, Commands: inHandshake | InDemo,
		Value: func(s *Settings) Value { return settle(&s.Options.Settle) },
		Help:  "wait between the collector's SEND and the first WRITE", Auto: "2.2s, or 0 for rocegen's own collector",
		Ignored: []Condition{onNull},
	})
	Wait = define(Row{
		Flag: "wait", Field: "Options.Wait", Group: GroupConnection, Commands: inHandshake,
		Value:   func(s *Settings) Value { return Duration(&s.Options.Wait, 0) },
		Help:    "keep trying for this long until the collector is up",
		Ignored: []Condition{onNull, withoutHandshake},
	})
	RegionLength = define(Row{
		Flag: "region-len", Field: "Options.RegionLength", Group: GroupConnection, Commands: inHandshake,
		Value: func(s *Settings) Value { return Count(&s.Options.RegionLength, 1, math.MaxInt64) },
		Help:  "length of the collector's memory, in place of what it tells",
		Sweep: &Sweepable{},
	})
	Profile = define(Row{
		Flag: "profile", Field: "Options.Profile", Group: GroupConnection, Commands: inHandshake | InDemo,
		Value:   func(s *Settings) Value { return Text(KindFile, &s.Options.Profile) },
		Help:    "ask with the REQ parameters in this file, which dump --profile learns from a capture",
		Ignored: []Condition{onNull, withoutHandshake},
	})
	Overwrite = define(Row{
		Flag: "overwrite", Field: "Options.Overwrite", Group: GroupConnection, Commands: InSend | InBench | InCheck,
		Value: func(s *Settings) Value { return Switch(&s.Options.Overwrite) },
		Help:  "write over what the collector has stored, in place of using a private copy or refusing",
	})
)

// What kind of program is at the other end.
var (
	Peer = define(Row{
		Flag: "peer", Field: "Options.Peer", Group: GroupPeer, Commands: inPeer,
		Value: func(s *Settings) Value { return Choice(&s.Options.Peer) },
		Help: "dta tells its region in a SEND; cm is any RDMA-CM program; " +
			"perftest is a server such as ib_write_bw, with or without -R",
		Auto: "dta",
	})
	Region = define(Row{
		Flag: "region", Field: "Options.Region", Group: GroupPeer, Commands: inPeer,
		Value: region,
		Help:  "the memory of --peer cm, which it implies, or of --remote: addr=…,len=…,rkey=…",
	})
	RegionFrom = define(Row{
		Flag: "region-from", Field: "Options.RegionFrom", Group: GroupPeer, Commands: inPeer,
		Value: func(s *Settings) Value { return Text("FIELDS", &s.Options.RegionFrom) },
		Help: "read the region from the REP's private data or the first SEND, by fields such as " +
			"rep:addr=be64@0,rkey=be32@8,len=be32@12 or send:…; implies --peer cm",
	})
	PrivateData = define(Row{
		Flag: "private-data", Field: "Options.PrivateData", Group: GroupPeer, Commands: inPeer,
		Value: func(s *Settings) Value { return privateData(&s.Options.PrivateData) },
		Help:  "up to 56 bytes for the program, in the REQ",
	})
	SourcePort = define(Row{
		Flag: "src-port", Field: "Options.SourcePort", Group: GroupPeer, Commands: inPeer,
		Value: func(s *Settings) Value { return Count(&s.Options.SourcePort, 1, math.MaxUint16) },
		Help:  "UDP source port of the first queue pair; the others count up", Auto: "random, from 49152",
	})
	Remote = define(Row{
		Flag: "remote", Field: "Options.Remote", Group: GroupPeer, Commands: inPeer &^ InConnect,
		Value: func(s *Settings) Value { return remotes(&s.Options.Remote) },
		Help: "no handshake and no DREQ: use the queue pair qpn=…,psn=…,addr=…,len=…,rkey=…; repeat it for more. " +
			"psn is asked for if left out; local-qpn= is ours, and port= names its store",
	})
	Service = define(Row{
		Flag: "service", Field: "Options.Service", Group: GroupPeer, Commands: inPeer &^ InConnect,
		Value: func(s *Settings) Value { return Choice(&s.Options.Service) },
		Help:  "uc has no ACKs and implies --transport blind; it needs --remote, or perftest without -R", Auto: "rc",
	})
	Resume = define(Row{
		Flag: "resume", Field: "Options.Resume", Group: GroupPeer, Commands: InSend | InBench | InCheck,
		Value: func(s *Settings) Value { return Text("DIR", &s.Options.Resume) },
		Help:  "no handshake and no DREQ: use the connection in this directory, from connect or from DTA's script",
	})
)

// settle is a duration in which no wait is negative, as 0 means the default.
func settle(to *time.Duration) Value {
	wait := max(0, *to)
	v := Duration(&wait, 0)
	set := v.Set
	v.Set = func(text string) error {
		err := set(text)
		*to = cmp.Or(wait, -1)
		return err
	}
	return v
}

func qpn(to *roce.QPN) Value      { return Count(to, uint64(cm.QP)+1, roce.Mask24) }
func localQPN(to *roce.QPN) Value { return Count(to, uint64(cm.QP)+1, roce.Mask24-1) }

func privateData(to *[]byte) Value {
	return Parsed("HEX", to, func(text string) ([]byte, error) {
		digits := strings.NewReplacer(" ", "", ":", "").Replace(strings.TrimPrefix(strings.ToLower(text), "0x"))
		data, err := hex.DecodeString(digits)
		return data, require(err == nil, "expected two hexadecimal digits for each byte, such as 01ab02cd")
	}).checked(func() error {
		return require(len(*to) <= cm.RequestPrivateLen, "has %d bytes, and a REQ has room for %d",
			len(*to), cm.RequestPrivateLen)
	})
}

func regionFields(addr, length *uint64, rkey *roce.RKey) fields {
	return fields{
		"addr": Count(addr, 0, math.MaxUint64), "len": Count(length, 0, math.MaxInt64),
		"rkey": Count(rkey, 0, math.MaxUint32),
	}
}

func checkRegion(addr, length uint64) error {
	return require(length <= math.MaxInt64 && addr+max(1, length)-1 >= addr, "needs a region that ends within 64 bits")
}

func region(s *Settings) Value {
	return Parsed("REGION", &s.Options.Region, func(text string) (r *scenario.Region, err error) {
		r = new(scenario.Region)
		s.regionFields, err = regionFields(&r.Address, &r.Length, &r.RKey).set(text)
		return r, err
	}).fromMap(joinParts("=")).checked(func() error {
		r := cmp.Or(s.Options.Region, new(scenario.Region))
		return checkRegion(r.Address, r.Length)
	})
}

// CheckRegion refuses a --region that lacks a field, which a sender would take for 0.
func (s *Settings) CheckRegion() error {
	for _, name := range []string{"addr", "rkey"} {
		told := slices.Contains(s.regionFields, name) || strings.Contains(strings.ToLower(s.Options.RegionFrom), name)
		if s.regionFields != nil && !told {
			return usage.Errorf("%v has no %s=…, and %v does not read it", Region, name, RegionFrom)
		}
	}
	return nil
}

func remoteFields(r *scenario.Remote) fields {
	f := regionFields(&r.Address, &r.Length, &r.RKey)
	f["qpn"] = qpn(&r.QPN)
	f["psn"] = Count(&r.PSN, 0, roce.Mask24)
	f["local-qpn"] = localQPN(&r.LocalQPN)
	f["port"] = Count(&r.Port, 1, math.MaxUint16)
	return f
}

func remotes(to *[]scenario.Remote) Value {
	return Value{Kind: "QP", Adds: true, FromMap: joinParts("="), Set: func(text string) error {
		var r scenario.Remote
		given, err := remoteFields(&r).set(text, "qpn")
		region := []string{"addr", "len", "rkey"}
		if err == nil && slices.ContainsFunc(given, func(name string) bool { return slices.Contains(region, name) }) {
			err = needFields(given, region...)
		}
		r.FindPSN = !slices.Contains(given, "psn")
		*to = append(*to, r)
		return err
	}}.checked(func() (err error) {
		if len(*to) > MaxQueuePairs {
			return require(false, "names %d queue pairs, and the most is %d", len(*to), MaxQueuePairs)
		}
		for i, r := range *to {
			clashes := slices.ContainsFunc((*to)[:i], func(other scenario.Remote) bool {
				return other.QPN == r.QPN || other.LocalQPN == r.LocalQPN && r.LocalQPN != 0
			})
			err = cmp.Or(err, require(r.QPN != 0, "needs a QPN"), remoteFields(&r).check(),
				checkRegion(r.Address, r.Length),
				require(!clashes, "%d has the QPN, or the local QPN, of an earlier one", r.QPN))
		}
		return err
	})
}

// DefaultTransport returns the transport that a sender with some options has.
func DefaultTransport(o *scenario.Options) scenario.Transport {
	if o.Link.Backend == scenario.Null || o.Service == scenario.ServiceUC {
		return scenario.Blind
	}
	return cmp.Or(o.Transport, scenario.Reliable)
}

// MakesVectors reports whether a responder in this process answers the frames of the null backend.
func MakesVectors(o *scenario.Options) bool {
	return o.Link.Backend == scenario.Null && o.Transport == scenario.Reliable && len(o.Remote) == 1 &&
		o.Service != scenario.ServiceUC
}
