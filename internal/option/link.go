package option

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/fault"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

const (
	inDatapath = inLink | InDoctor
	srcHelp    = "our address; for one that the host does not own, rocegen answers ARP and neighbour solicitations"
)

// The path to the peer.
var (
	Interface = define(Row{
		Flag: "iface", Short: "i", Field: "Link.Interface", Group: GroupNetwork, Commands: inPath,
		Value: func(s *Settings) Value { return Text("NAME", &s.Link().Interface) },
		Help:  "the interface", Auto: "that of the route to the peer",
		HelpIn: map[Command]string{InCollect: "the interface to serve (required)"},
	})
	SrcIP = define(Row{
		Flag: "src-ip", Field: "Link.Address", Group: GroupNetwork, Commands: inPath &^ inSources,
		Value: func(s *Settings) Value { return Address(&s.Link().Address) },
		Help:  srcHelp,
		HelpIn: map[Command]string{
			InCollect: "serve this address alone (default: all of the interface); the host need not own it",
		},
	})
	Sources = define(Row{
		Flag: "src-ip", Field: "Link.Sources", Group: GroupNetwork, Commands: inSources,
		Value: func(s *Settings) Value { return sources(s.Link()) },
		Help:  srcHelp + "; in a range or list such as 192.0.2.16-192.0.2.115, each is a sender of its own",
	})
	MAC = define(Row{
		Flag: "src-mac", Field: "Link.MAC", Group: GroupNetwork, Commands: inPath,
		Value: func(s *Settings) Value { return mac(&s.Link().MAC) },
		Help:  "our MAC address", Auto: "the interface's",
	})
	NextHopMAC = define(Row{
		Flag: "dst-mac", Field: "Link.NextHopMAC", Group: GroupNetwork, Commands: inPath,
		Value: func(s *Settings) Value { return mac(&s.Link().NextHopMAC) },
		Help:  "the next hop's MAC address", Auto: "from the neighbour table",
	})
	VLAN = define(Row{
		Flag: "vlan", Field: "Link.VLAN", Group: GroupNetwork, Commands: inPath | InDemo,
		Value: func(s *Settings) Value { return Count(&s.Link().VLAN, 0, 4094) },
		Help:  "802.1Q VLAN ID", Auto: "that of a VLAN interface",
	})
	MTU = define(Row{
		Flag: "mtu", Field: "Link.MTU", Group: GroupNetwork, Commands: inPath&^InReport | InDemo,
		Value: func(s *Settings) Value {
			mtu := &s.Link().MTU
			return Count(mtu, uint64(roce.MinMTU), uint64(roce.MaxMTU)).checked(func() error {
				return require(*mtu == 0 || *mtu == int(roce.MTU(*mtu)) && roce.MTU(*mtu).Valid(),
					"is the path MTU: 256, 512, 1024, 2048 or 4096, not %d", *mtu)
			})
		},
		Help: "path MTU: 256, 512, 1024, 2048 or 4096", Auto: "the largest that fits the link",
		Sweep: &Sweepable{Reconnects: true},
	})
	PCP = define(Row{
		Flag: "pcp", Field: "Link.PCP", Group: GroupNetwork, Commands: inDatapath,
		Value: func(s *Settings) Value { return Count(&s.Link().PCP, 0, 7) },
		Help:  "802.1Q priority",
		Sweep: &Sweepable{Reconnects: true},
	})
	DSCP = define(Row{
		Flag: "dscp", Field: "Link.DSCP", Group: GroupNetwork, Commands: inDatapath,
		Value: func(s *Settings) Value { return Count(&s.Link().DSCP, 0, 63) },
		Help:  "differentiated services code point",
		Sweep: &Sweepable{Reconnects: true},
	})
	ECN = define(Row{
		Flag: "ecn", Field: "Link.ECN", Group: GroupNetwork, Commands: inDatapath,
		Value: func(s *Settings) Value { return optionalCount(&s.Link().ECN, 3) },
		Help:  "ECN bits", Auto: "2 under congestion control, else 0",
		Sweep: &Sweepable{Reconnects: true},
	})
	PKey = define(Row{
		Flag: "pkey", Field: "Link.PKey", Group: GroupNetwork, Commands: inDatapath,
		Value: func(s *Settings) Value {
			key := &s.Link().PKey
			return Count(key, 1, math.MaxUint16).checked(func() error {
				return require(*key != 0x8000, "0x8000 names no partition; the low 15 bits must not be 0")
			})
		},
		Help: "partition key", Default: "0xffff",
	})
	Timeout = define(Row{
		Flag: "timeout", Field: "Link.Timeout", Group: GroupNetwork, Commands: inPath | InDemo,
		Value: func(s *Settings) Value { return Duration(&s.Link().Timeout, 10*time.Millisecond) },
		Help:  "how long to bear silence or a link that is down", Default: "8s",
		HelpIn: map[Command]string{
			InDoctor | InResolve: "how long to bear silence; a neighbour gets half of it (default 4s)",
		},
	})
)

const inSources = InSend | InBench | InReport

// The backend and its workers. Demo and report have backends of their own, and so their own flag.
var (
	Backend = define(Row{
		Flag: "backend", Field: "Link.Backend", Group: GroupDatapath, Commands: inDatapath &^ (InDemo | InReport),
		Value: func(s *Settings) Value { return Choice(&s.Link().Backend) },
		Help:  "xdp, asavie, packet or null; auto takes the first of xdp and packet that works", Default: "auto",
		Sweep: &Sweepable{Reconnects: true},
	})
	ZeroCopy = define(Row{
		Flag: "zerocopy", Field: "Link.ZeroCopy", Group: GroupDatapath, Commands: inDatapath,
		Value: func(s *Settings) Value { return Choice(&s.Link().ZeroCopy) },
		Help:  "require fails when the kernel will not grant zero-copy", Default: "auto",
		Ignored: []Condition{onNull, {"with --backend packet, which always copies", func(s *Settings) bool {
			return s.Link().Backend == scenario.Packet && s.Link().ZeroCopy != scenario.ZeroCopyOff
		}}},
		Sweep: &Sweepable{Reconnects: true},
	})
	Queues = define(Row{
		Flag: "queue", Field: "Link.Queues", Group: GroupDatapath, Commands: inDatapath,
		Value: func(s *Settings) Value { return queues(s.Link()) },
		Help:  "NIC queues, such as 0-7, with one pinned worker each; all takes one for each core", Auto: "0",
		HelpIn: map[Command]string{InReport: "the one NIC queue to send on (default 0)"},
		Sweep:  &Sweepable{Reconnects: true},
	})
	CPUs = define(Row{
		Flag: "cpus", Field: "Link.CPUs", Group: GroupDatapath, Commands: inDatapath,
		Value: func(s *Settings) Value { return numbers(&s.Link().CPUs) },
		Help:  "the CPU of each worker", Auto: "near the NIC",
	})
	BusyPoll = define(Row{
		Flag: "busy-poll", Field: "Link.BusyPoll", Group: GroupDatapath, Commands: inDatapath,
		Value: func(s *Settings) Value { return Switch(&s.Link().BusyPoll) },
		Help:  "drive the queues from the workers, which then never sleep",
		Sweep: &Sweepable{Reconnects: true},
	})
)

// Recordings, and faults on purpose.
var (
	Record = define(Row{
		Flag: "pcap", Field: "Link.Record", Group: GroupDebugging, Commands: inLink,
		Value: func(s *Settings) Value { return Text(KindFile, &s.Pcap) },
		Help:  "record both directions in this file; - is standard output",
	})
	Trace = define(Row{
		Flag: "trace", Field: "Link.Trace", Group: GroupDebugging, Commands: inLink,
		Value: func(s *Settings) Value { return Text(KindFile, &s.Trace) },
		Help:  "record the set-up, doorbells, completions and receives in this file; JSON lines with --json",
	})
	TraceFrames = define(Row{
		Flag: "trace-frames", Field: "Link.Trace.Frames", Group: GroupDebugging, Commands: inLink,
		Value: func(s *Settings) Value { return optionalCount(&s.Link().Trace.Frames, math.MaxInt64) },
		Help:  "trace this many frames each way in full, and then ten samples a second", Default: "10k",
		Ignored: []Condition{{"without --trace", func(s *Settings) bool { return s.Trace == "" }}},
	})
	Inject = define(Row{
		Flag: "inject", Field: "Link.Inject", Group: GroupDebugging, Commands: inRoCE,
		Value: func(s *Settings) Value { return faults(&s.Link().Inject) },
		Help:  "make faults, as in drop=1%,reply:drop=1%,corrupt@100: " + fault.Syntax,
	})
)

// sources is addresses and ranges of them.
func sources(l *scenario.Link) Value {
	var texts []string
	return Value{Kind: "ADDRESS", Adds: true, Set: func(text string) (err error) {
		if !slices.Contains(texts, text) {
			texts = append(texts, text)
			l.Sources, err = units.AppendAddresses(l.Sources, text)
		}
		return err
	}}.checked(func() error {
		if len(l.Sources) == 0 {
			return nil
		}
		return cmp.Or(wrong(units.CheckAddresses(l.Sources)), require(!l.Address.IsValid() || l.Address == l.Sources[0],
			"takes the place of Link.Address; give one of them"))
	})
}

// queues is a list of queues, or all.
func queues(l *scenario.Link) Value {
	list := numbers(&l.Queues)
	return Value{Kind: list.Kind, Set: func(text string) error {
		if l.AllQueues = text == "all"; l.AllQueues {
			l.Queues = nil
			return nil
		}
		return list.Set(text)
	}}.checked(func() error {
		return cmp.Or(list.check(),
			require(!l.AllQueues || len(l.Queues) == 0, "and Link.AllQueues do not go together"))
	})
}

func faults(to *string) Value {
	return Value{Kind: "FAULTS", Adds: true, Set: func(text string) error {
		*to = strings.TrimPrefix(*to+","+text, ",")
		return new(fault.Rules).Add(text)
	}}.checked(func() error {
		if *to == "" {
			return nil
		}
		return wrong(new(fault.Rules).Add(*to))
	})
}
