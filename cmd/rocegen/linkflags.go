package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/link/trace"
	"github.com/rocegen/rocegen/internal/link/xsk"
	"github.com/rocegen/rocegen/internal/station"
	"github.com/rocegen/rocegen/internal/station/inject"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// linkFlags are the flags of every command that touches the wire.
type linkFlags struct {
	options station.Options
	pcap    string
	trace   string
	files   []io.Closer
}

// registerPath adds the flags that shape the path to a peer.
func (l *linkFlags) registerPath(cmd *cobra.Command) {
	o := &l.options
	group(cmd, "Network", func(f *pflag.FlagSet) {
		f.StringVarP(&o.Interface, "iface", "i", "", "interface `NAME` (default: that of the route to the collector)")
		f.Var(address(&o.SrcIP), "src-ip", "our address; for one that the host does not own, rocegen answers ARP and neighbour solicitations")
		f.Var(mac(&o.SrcMAC), "src-mac", "our MAC address (default: the interface's)")
		f.Var(mac(&o.DstMAC), "dst-mac", "the next hop's MAC address (default: from the neighbour table)")
		f.Var(count(&o.VLAN, 0, 4094), "vlan", "802.1Q VLAN ID (default: that of a VLAN interface)")
		f.Var(count(&o.MTU, uint64(roce.MinMTU), uint64(roce.MaxMTU)), "mtu", "path MTU: 256, 512, 1024, 2048 or 4096 (default: the largest that fits the link)")
	})
}

func (l *linkFlags) register(cmd *cobra.Command) {
	l.registerPath(cmd)
	o := &l.options
	o.Timeout, o.Trace.InFull = station.DefaultTimeout, trace.DefaultInFull
	group(cmd, "Network", func(f *pflag.FlagSet) {
		f.Var(count(&o.PCP, 0, 7), "pcp", "802.1Q priority")
		f.Var(count(&o.DSCP, 0, 63), "dscp", "differentiated services code point")
		f.Var(count(&o.ECN, 0, 3), "ecn", "ECN bits (default: 2 under congestion control, else 0)")
		f.Var(duration(&o.Timeout, 10*time.Millisecond), "timeout", "how long to bear silence or a link that is down")
	})
	group(cmd, "Datapath", func(f *pflag.FlagSet) {
		f.Var(choice(&o.Backend, backend.Names), "backend", "xdp, asavie, packet or null; auto takes the first of xdp and packet that works")
		f.Var(choice(&o.ZeroCopy, xsk.ZeroCopyNames), "zerocopy", "require fails when the kernel will not grant zero-copy")
		f.Var(parsed("LIST", &o.Queues, station.ParseList), "queue", "NIC queues, such as 0-7, with one pinned worker each (default 0)")
		f.Var(parsed("LIST", &o.CPUs, station.ParseList), "cpus", "the CPU of each worker (default: near the NIC)")
		f.BoolVar(&o.BusyPoll, "busy-poll", false, "drive the queues from the workers, which then never sleep")
	})
	group(cmd, "Debugging", func(f *pflag.FlagSet) {
		f.StringVar(&l.pcap, "pcap", "", "record both directions in `FILE`; - is standard output")
		f.StringVar(&l.trace, "trace", "", "record the set-up, doorbells, completions and receives in `FILE`; JSON lines with --json")
		f.Var(count(&o.Trace.InFull, 0, math.MaxInt64), "trace-frames", "trace this many frames each way in full, and then ten samples a second")
		f.Var(&flagValue{kind: "FAULTS", set: o.Inject.Add}, "inject", "make faults, as in drop=1%,reply:drop=1%,corrupt@100: "+inject.Syntax)
	})
}

// open creates the files that the flags name, and returns the options. Call
// close when the link is closed.
func (l *linkFlags) open(out *output) (station.Options, error) {
	o := l.options
	o.Notice = stderr.notice
	if l.pcap == "-" && out.json {
		return o, usage.Errorf("--pcap - and --json both want standard output; give --pcap a file")
	}
	var err error
	if l.pcap != "" {
		o.Pcap, err = l.create(l.pcap, out)
	}
	if l.trace != "" && err == nil {
		o.Trace.Out, err = l.create(l.trace, out)
		o.Trace.JSON = out.json
	}
	return o, err
}

// create opens a file to record in. A named pipe is opened by the first write,
// so that a missing reader holds up only the recording.
func (l *linkFlags) create(path string, out *output) (io.Writer, error) {
	if path == "-" {
		out.taken = true
		return os.Stdout, nil
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return lateFile(sync.OnceValues(func() (*os.File, error) { return os.OpenFile(path, os.O_WRONLY, 0) })), nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, usage.Errorf("cannot record: %w", err)
	}
	l.files = append(l.files, file)
	return file, nil
}

type lateFile func() (*os.File, error)

func (open lateFile) Write(b []byte) (int, error) {
	file, err := open()
	if err != nil {
		return 0, err
	}
	return file.Write(b)
}

// close takes the error of closing the link, and closes the files. A recording
// that is incomplete is a failure, unless the user cut the run short.
func (l *linkFlags) close(ctx context.Context, linkErr error) error {
	for _, file := range l.files {
		linkErr = errors.Join(linkErr, file.Close())
	}
	if l.files = nil; linkErr != nil && ctx.Err() != nil {
		stderr.notice(linkErr.Error())
		return nil
	}
	return linkErr
}

// discards reports whether the link throws its frames away.
func discards(o *station.Options) bool { return o.Backend == backend.Null }
