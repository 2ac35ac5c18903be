package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/ingest"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/units"
)

func init() { commands = append(commands, newSendCommand) }

type sendCommand struct {
	senderFlags
	workload workloadFlags
	out      output
	resume   string
	metrics  metricsFlags
	launch   launchFlags
	// sent is the workload as the collector and the flags settled it.
	sent *ingest.Workload
}

func newSendCommand() *cobra.Command {
	c := new(sendCommand)
	cmd := &cobra.Command{
		Use:   "send COLLECTOR",
		Short: "Connect to a collector and generate RDMA traffic",
		Example: "  rocegen send 192.0.2.2 --count 1M\n" +
			"  rocegen send 192.0.2.2 --primitive append --batch 16 --rate 100k --duration 2s\n" +
			"  rocegen send 192.0.2.2 --primitive write --size 4Ki --count 1k --verify\n" +
			"  rocegen send --backend null --duration 1s",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.register(cmd)
	group(cmd, "Connection", func(f *pflag.FlagSet) {
		f.StringVar(&c.resume, "resume", "", "no handshake and no DREQ: use the connection that `DIR` holds from connect")
		f.Var(parsed("QP", &c.stream.Remote, parseRemote), "remote", "no handshake and no DREQ: use the queue pair qpn=…,psn=…,addr=…,len=…,rkey=…")
	})
	registerPeer(cmd, &c.stream)
	c.launch.register(cmd)
	c.metrics.register(cmd)
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.BoolVar(&c.stream.Verify, "verify", false, "READ the region back and compare the bytes that this run wrote")
	})
	return cmd
}

func registerPeer(cmd *cobra.Command, stream *sender.StreamOptions) {
	group(cmd, "Connection", func(f *pflag.FlagSet) {
		f.Var(choice(&stream.Peer, sender.PeerNames), "peer", "perftest drives a stock ib_write_bw -R server, on port 18515")
	})
}

// register adds the flags that send shares with demo.
func (c *sendCommand) register(cmd *cobra.Command) {
	c.workload.registerReports(cmd, &c.stream)
	c.registerLayout(cmd)
	registerOperation(cmd, &c.stream)
	c.workload.registerPace(cmd)
	c.registerTransport(cmd)
	c.registerPort(cmd)
	c.registerConnection(cmd)
	c.out.register(cmd)
}

// prepare checks all that can be checked before anything is opened.
func (c *sendCommand) prepare() (o sender.Options, load sender.Load, err error) {
	if load, err = c.workload.load(&c.stream); err != nil {
		return o, load, err
	}
	checked := c.options
	checked.Link = c.link.options
	if err := c.stream.Check(&checked); err != nil {
		return o, load, err
	}
	o, err = c.open(&c.out)
	o.Link.Inject.Seed = cmp.Or(o.Link.Inject.Seed, load.Schedule.Seed)
	return o, load, err
}

func (c *sendCommand) run(ctx context.Context, args []string) error {
	if err := cmp.Or(c.launch.settle(), c.metrics.open()); err != nil {
		return err
	}
	defer c.metrics.close()
	c.stream.Shard, c.stream.QPs = c.launch.shard, c.launch.shard.Share(c.stream.QPs)
	host, err := c.host(args)
	if err == nil && c.resume != "" {
		if c.stream.Resume, err = sender.OpenFolder(c.resume); err == nil {
			defer c.stream.Resume.Close()
			host, err = c.stream.Resume.Apply(host, &c.link.options)
		}
	}
	var o sender.Options
	var load sender.Load
	if err == nil {
		o, load, err = c.prepare()
	}
	var s *sender.Sender
	if err == nil {
		s, err = sender.Open(ctx, host, o)
	}
	if err != nil {
		return c.report(nil, errors.Join(ignoreInterruption(err), c.link.close(ctx, nil)))
	}
	return c.report(c.send(ctx, s, load, func(st *sender.Stream) error {
		if !c.stream.Verify {
			return nil
		}
		err := ctx.Err()
		if err == nil {
			_, err = st.Verify(ctx)
		}
		if sender.Interrupted(err) {
			stderr.notice("interrupted, so --verify compared nothing")
		}
		return err
	}))
}

// send connects, runs the load, calls check if that went well, and closes the
// sender. There is no summary if it did not get as far as a connection.
func (c *sendCommand) send(ctx context.Context, s *sender.Sender, load sender.Load, check func(*sender.Stream) error) (*sender.Summary, error) {
	st, err := s.Connect(ctx, c.stream)
	if err != nil {
		err = errors.Join(ignoreInterruption(err), c.link.close(ctx, s.Close()))
		if summary := s.Summary(sender.Progress{}); err == nil || c.out.json && !isUsage(err) {
			return &summary, err
		}
		return nil, err
	}
	sent := ingest.Describe(st.Shape(), &c.workload.generated, c.stream.Lists)
	c.sent, load.Latency = &sent, c.metrics.latency()
	stopWatching := c.metrics.watch(&c.out, func() []metrics.Sample { return metrics.OfSender(st.Summary()) })
	c.launch.await(ctx)
	stop := stderr.live(rateLine(st.Progress))
	err = st.Run(ctx, load)
	stop()
	if stopWatching(); err == nil {
		err = ignoreInterruption(check(st))
	}
	err = errors.Join(err, st.Close())
	err = errors.Join(err, c.link.close(ctx, s.Close()))
	summary := st.Summary()
	if summary.Transport == rc.Blind.String() && summary.NAKs > 0 && err == nil {
		stderr.notice("the collector sent a NAK: it missed a frame and discards all that follow; --transport tofino recovers from that")
	}
	return &summary, err
}

func (c *sendCommand) report(summary *sender.Summary, err error) error {
	result := &ingest.Sent{Header: ingest.NewHeader(ingest.Send, c.launch.shard), Workload: c.sent}
	if summary == nil {
		result.Summary = sender.Summary{Backend: c.link.options.Backend.String(), Transport: c.options.Transport.String()}
		return finish(&c.out, result, &result.Error, nil, err)
	}
	result.Summary = *summary
	return finish(&c.out, result, &result.Error, func(w io.Writer) { printSummary(w, summary) }, err)
}

func ignoreInterruption(err error) error {
	if sender.Interrupted(err) {
		return nil
	}
	return err
}

// rateLine returns the renderer of the live line of a run.
func rateLine(progress func() sender.Progress) func(time.Duration) string {
	var last sender.Progress
	return func(elapsed time.Duration) string {
		now := progress()
		line := fmt.Sprintf("%s reports  %sreports/s  %sframes/s  %s acked  %s resent", units.Grouped(now.Reports),
			units.SI(float64(now.Reports-last.Reports)/elapsed.Seconds()), units.SI(float64(now.Sent-last.Sent)/elapsed.Seconds()),
			units.Grouped(now.Acked), units.Grouped(now.Retransmits))
		last = now
		return line
	}
}

func describeMode(backend string, mode datapath.Mode) string {
	return backend + ", " + map[datapath.Mode]string{
		datapath.ModeZeroCopy: "zero-copy mode", datapath.ModeCopy: "copy mode", datapath.ModePacket: "AF_PACKET", datapath.ModeNull: "frames built and discarded",
	}[mode]
}

func printSummary(w io.Writer, s *sender.Summary) {
	n := units.Grouped
	row(w, "back end", "%s; %s transport; queue pairs: %d", describeMode(s.Backend, s.Mode), s.Transport, s.QPs)
	row(w, "reports", "%s in %.3f s", n(s.Reports), s.Seconds)
	row(w, "frames", "%s sent: %s acknowledged, %s lost, %s unconfirmed", n(s.FramesSent), n(s.FramesAcked), n(s.FramesLost), n(s.FramesUnconfirmed))
	row(w, "rate", "%sreports/s, %sframes/s, %sb/s on the wire", units.SI(s.ReportsPerSecond), units.SI(s.FramesPerSecond), units.SI(s.WireGbps*1e9))
	if s.Retransmits+s.NAKs+s.CNPs+s.Timeouts+s.DroppedLocally > 0 || s.Injected != nil {
		row(w, "trouble", "%s NAKs (%s RNR), %s time-outs, %s frames resent, %s CNPs, %s frames dropped by this host",
			n(s.NAKs), n(s.RNRNAKs), n(s.Timeouts), n(s.Retransmits), n(s.CNPs), n(s.DroppedLocally))
	}
	countsRow(w, "injected", s.Injected)
	countsRow(w, "ignored", s.Dropped)
	if s.Verified != nil {
		row(w, "verified", "%s", map[bool]string{true: "yes: the collector's memory holds what was sent", false: "NO"}[*s.Verified])
	}
}
