package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/fault"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// linkFlags are the flags of every command that touches the wire.
type linkFlags struct {
	pcap, trace recording
	traceFrames uint64
}

// registerPath adds the flags that shape the path to a peer.
func registerPath(cmd *cobra.Command, o *rocegen.Link) {
	group(cmd, "Network", func(f *pflag.FlagSet) {
		f.StringVarP(&o.Interface, "iface", "i", "", "interface `NAME` (default: that of the route to the collector)")
		f.Var(address(&o.Address), "src-ip",
			"our address; for one that the host does not own, rocegen answers ARP and neighbour solicitations")
		f.Var(mac(&o.MAC), "src-mac", "our MAC address (default: the interface's)")
		f.Var(mac(&o.NextHopMAC), "dst-mac", "the next hop's MAC address (default: from the neighbour table)")
		f.Var(count(&o.VLAN, 0, 4094), "vlan", "802.1Q VLAN ID (default: that of a VLAN interface)")
		f.Var(count(&o.MTU, uint64(roce.MinMTU), uint64(roce.MaxMTU)), "mtu",
			"path MTU: 256, 512, 1024, 2048 or 4096 (default: the largest that fits the link)")
	})
}

// registerClass adds the flags that choose the traffic class.
func registerClass(cmd *cobra.Command, o *rocegen.Link) {
	group(cmd, "Network", func(f *pflag.FlagSet) {
		f.Var(count(&o.PCP, 0, 7), "pcp", "802.1Q priority")
		f.Var(count(&o.DSCP, 0, 63), "dscp", "differentiated services code point")
		f.Var(optional(&o.ECN, func(bits *uint8) *flagValue {
			return count(bits, 0, 3)
		}), "ecn", "ECN bits (default: 2 under congestion control, else 0)")
		f.Var(count(&o.PKey, 1, math.MaxUint16), "pkey", "partition key (default 0xffff)")
	})
}

// registerDatapath adds the flags that choose the backend and its workers.
func registerDatapath(cmd *cobra.Command, o *rocegen.Link) {
	group(cmd, "Datapath", func(f *pflag.FlagSet) {
		f.Var(named(&o.Backend, backendNames), "backend",
			"xdp, asavie, packet or null; auto takes the first of xdp and packet that works")
		f.Var(named(&o.ZeroCopy, []string{"auto", "require", "off"}), "zerocopy",
			"require fails when the kernel will not grant zero-copy")
		f.Var(queues(o), "queue",
			"NIC queues, such as 0-7, with one pinned worker each; all takes one for each core (default 0)")
		f.Var(parsed("LIST", &o.CPUs, units.ParseList), "cpus", "the CPU of each worker (default: near the NIC)")
		f.BoolVar(&o.BusyPoll, "busy-poll", false, "drive the queues from the workers, which then never sleep")
	})
}

// queues is a flag that takes a list of queues, or all.
func queues(o *rocegen.Link) *flagValue {
	return &flagValue{kind: "LIST", set: func(text string) (err error) {
		o.AllQueues = text == "all"
		o.Queues = nil
		if !o.AllQueues {
			o.Queues, err = units.ParseList(text)
		}
		return err
	}}
}

// arrivalRows prints what happened to frames before a worker saw them. A handshake's few
// frames on another queue cost nothing, so they get no advice.
func arrivalRows(w io.Writer, viaOtherQueues uint64, steering string, droppedInNIC uint64) {
	const worthSteering = 100
	if viaOtherQueues >= worthSteering {
		row(w, "queues", "%s frames came in through queues with no worker, in copy mode; `%s` changes that",
			units.Grouped(viaOtherQueues), steering)
	}
	if droppedInNIC > 0 {
		row(w, "NIC", "%s frames dropped for lack of room, the host's own included", units.Grouped(droppedInNIC))
	}
}

func (l *linkFlags) register(cmd *cobra.Command, o *rocegen.Link) {
	l.finishAfter(cmd)
	registerPath(cmd, o)
	o.Log = stderr.notice
	o.Timeout = 8 * time.Second
	l.traceFrames = trace.DefaultInFull
	registerClass(cmd, o)
	group(cmd, "Network", func(f *pflag.FlagSet) {
		f.Var(duration(&o.Timeout, 10*time.Millisecond), "timeout", "how long to bear silence or a link that is down")
	})
	registerDatapath(cmd, o)
	group(cmd, "Debugging", func(f *pflag.FlagSet) {
		f.StringVar(&l.pcap.path, "pcap", "", "record both directions in `FILE`; - is standard output")
		f.StringVar(&l.trace.path, "trace", "",
			"record the set-up, doorbells, completions and receives in `FILE`; JSON lines with --json")
		f.Var(count(&l.traceFrames, 0, math.MaxInt64), "trace-frames",
			"trace this many frames each way in full, and then ten samples a second")
		f.Var(faults(&o.Inject), "inject", "make faults, as in drop=1%,reply:drop=1%,corrupt@100: "+fault.Syntax)
	})
}

// finishAfter has the command's outcome decide on the recordings that got no frame.
func (l *linkFlags) finishAfter(cmd *cobra.Command) {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		return cmp.Or(err, l.pcap.finish(err), l.trace.finish(err))
	}
}

// faults is a flag whose values add up.
func faults(to *string) *flagValue {
	return &flagValue{kind: "FAULTS", adds: true, set: func(text string) error {
		*to = strings.TrimPrefix(*to+","+text, ",")
		return new(fault.Rules).Add(text)
	}}
}

// attach has the link record what the flags ask for. Call open before the link
// is opened, and close when it is closed.
func (l *linkFlags) attach(o *rocegen.Link, t *trace.Options, out *output) error {
	if l.pcap.path == "-" && out.json {
		return usage.Errorf("--pcap - and --json both want standard output; give --pcap a file")
	}
	out.taken = l.pcap.path == "-" || l.trace.path == "-"
	if l.pcap.path != "" {
		o.Record = &l.pcap
		l.pcap.preamble = trace.PcapHeaderLen
	}
	if l.trace.path != "" {
		o.Trace = scenario.Trace{Out: &l.trace, JSON: out.json, Frames: &l.traceFrames, OnTraffic: l.trace.noteFrame}
	}
	return nil
}

func (l *linkFlags) open() error {
	if err := l.pcap.create(); err != nil {
		return err
	}
	return l.trace.create()
}

func (l *linkFlags) close(ctx context.Context) error {
	return noticeIfInterrupted(ctx, errors.Join(l.pcap.close(), l.trace.close()))
}

// noticeIfInterrupted makes a recording's stalled reader a notice if the user cut the run short.
func noticeIfInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil && trace.OnlyStalled(err) {
		stderr.notice(err.Error())
		return nil
	}
	return err
}

var backendNames = []string{"auto", "xdp", "asavie", "packet", "null"}
