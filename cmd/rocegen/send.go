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

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/units"
)

func init() { commands = append(commands, newSendCommand) }

type sendCommand struct {
	senderFlags
	workload workloadFlags
	out      output
	metrics  metricsFlags
	launch   launchFlags
	// sent is the workload as the collector and the flags settled it.
	sent     *result.Workload
	timeline hook.Timeline
	sources  []hook.SourceSummary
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
	c.registerPeer(cmd)
	c.registerResume(cmd)
	c.registerOverwrite(cmd)
	c.registerHead(cmd)
	allowManySources(cmd, &c.options, "sender")
	c.launch.register(cmd)
	c.metrics.register(cmd)
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.BoolVar(&c.options.Verify, "verify", false, "READ the region back and compare the bytes that this run wrote")
	})
	return cmd
}

// register adds the flags that send shares with demo.
func (c *sendCommand) register(cmd *cobra.Command) {
	c.workload.registerReports(cmd, &c.options)
	c.registerLayout(cmd)
	registerOperation(cmd, &c.options)
	c.workload.registerPace(cmd)
	c.registerTransport(cmd)
	c.registerPort(cmd)
	c.registerConnection(cmd)
	c.out.register(cmd)
}

func (c *sendCommand) run(ctx context.Context, args []string) error {
	if err := cmp.Or(c.launch.settle(), c.metrics.open()); err != nil {
		return err
	}
	defer c.metrics.close()
	hook.Of(&c.options).Shard = c.launch.shard
	c.options.QueuePairs = c.launch.shard.Share(c.options.QueuePairs)
	host, err := c.needHost(args)
	if err != nil {
		return err
	}
	return c.report(c.send(ctx, host))
}

// send runs the load, with a live line and metrics while it lasts.
func (c *sendCommand) send(ctx context.Context, host string) (rocegen.Summary, error) {
	if err := c.prepare(&c.out); err != nil {
		return rocegen.Summary{}, err
	}
	load := c.workload.load
	hook.Of(&load).Latency = c.metrics.latency()
	hook.Of(&load).Timeline = &c.timeline
	hook.Of(&c.options).Connected = func(connection hook.Connection) (ended func()) {
		sent := result.Describe(connection.Shape, &connection.Generated, c.options.Lists)
		c.sent = &sent
		summary := func() rocegen.Summary { return rocegen.Summary(connection.Summary()) }
		stopWatching := c.metrics.watch(&c.out, func() []metrics.Sample { return metrics.OfSender(summary()) })
		c.launch.await(ctx)
		stopLine := stderr.live(rateLine(summary))
		return func() {
			stopLine()
			stopWatching()
			c.sources = connection.Sources()
		}
	}
	summary, err := rocegen.Send(ctx, host, c.options, load)
	return summary, errors.Join(ignoreInterruption(err), c.link.close(ctx))
}

// report prints the result. People get no summary of a run that failed before it
// had a connection.
func (c *sendCommand) report(summary rocegen.Summary, err error) error {
	result := &result.Sent{Header: result.NewHeader(result.Send, c.launch.shard), Summary: summary, Workload: c.sent}
	result.Steps = c.timeline.Steps()
	for i := range c.sources {
		c.sources[i].Error = inFlagTerms(c.sources[i].Error)
	}
	result.AddSources(c.sources)
	if c.sent == nil && (err != nil || summary.Mode == "") {
		return finish(&c.out, result, &result.Error, nil, err)
	}
	return finish(&c.out, result, &result.Error, func(w io.Writer) { printSent(w, result) }, err)
}

// interrupted reports whether err says no more than that a signal came.
func interrupted(err error) bool { return errors.Is(err, context.Canceled) }

func ignoreInterruption(err error) error {
	if interrupted(err) {
		return nil
	}
	return err
}

// rateLine returns the renderer of the live line of a run.
func rateLine(summary func() rocegen.Summary) func(time.Duration) string {
	var last rocegen.Summary
	return func(elapsed time.Duration) string {
		now := summary()
		line := fmt.Sprintf("%s reports  %sreports/s  %sframes/s  %s acked  %s resent", units.Grouped(now.Reports),
			perSecond(now.Reports-last.Reports, elapsed), perSecond(now.FramesSent-last.FramesSent, elapsed),
			units.Grouped(now.FramesAcked), units.Grouped(now.Retransmits))
		last = now
		return line
	}
}

func perSecond(n uint64, elapsed time.Duration) string {
	return units.SI(float64(n) / elapsed.Seconds())
}

var modeWords = map[datapath.Mode]string{
	datapath.ModeZeroCopy: "zero-copy mode",
	datapath.ModeCopy:     "copy mode",
	datapath.ModePacket:   "AF_PACKET",
	datapath.ModeMemory:   "frames handed over in memory",
	datapath.ModeNull:     "frames built and discarded",
}

func describeMode(backend string, mode datapath.Mode) string { return backend + ", " + modeWords[mode] }

func printSent(w io.Writer, s *result.Sent) {
	printSummary(w, &s.Summary)
	printSources(w, s)
	printSteps(w, s.Steps)
}

func printSummary(w io.Writer, s *rocegen.Summary) {
	n := units.Grouped
	row(w, "backend", "%s; %s transport; queue pairs: %d", describeMode(s.Backend, s.Mode), s.Transport, s.QueuePairs)
	row(w, "reports", "%s in %.3f s", n(s.Reports), s.Seconds)
	mixRow(w, s.ReportsByPrimitive)
	if s.ReportsAbandoned > 0 {
		row(w, "abandoned", "%s of those reports, which were not wholly sent", n(s.ReportsAbandoned))
	}
	if s.PathsWhole+s.PathsEvicted+s.PathsShort > 0 {
		row(w, "paths", "%s whole, %s evicted by another flow, %s short at their time-out or the end",
			n(s.PathsWhole), n(s.PathsEvicted), n(s.PathsShort))
	}
	row(w, "frames", "%s sent: %s acknowledged, %s lost, %s unconfirmed",
		n(s.FramesSent), n(s.FramesAcked), n(s.FramesLost), n(s.FramesUnconfirmed))
	row(w, "rate", "%sreports/s, %sframes/s, %sb/s on the wire",
		units.SI(s.ReportsPerSecond), units.SI(s.FramesPerSecond), units.SI(s.WireGbps*1e9))
	if s.Retransmits+s.NAKs+s.CNPs+s.Timeouts+s.DroppedLocally > 0 || s.Injected != nil {
		row(w, "trouble", "%s NAKs (%s RNR), %s time-outs, %s frames resent, %s CNPs, %s frames dropped by this host",
			n(s.NAKs), n(s.RNRNAKs), n(s.Timeouts), n(s.Retransmits), n(s.CNPs), n(s.DroppedLocally))
	}
	arrivalRows(w, s.ViaOtherQueues, s.Steering, s.DroppedInNIC)
	countsRow(w, "injected", s.Injected)
	countsRow(w, "ignored", s.Dropped)
	switch {
	case s.Verified == nil:
	case *s.Verified:
		row(w, "verified", "yes: the collector's memory holds all %s bytes that were written", n(s.VerifiedBytes))
	default:
		row(w, "verified", "NO")
	}
}
