package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/units"
)

func init() { commands = append(commands, newSendCommand) }

type sendCommand struct {
	settings
	metrics metricsFlags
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
	c.register(cmd, option.InSend)
	c.metrics.register(cmd)
	return cmd
}

func (c *sendCommand) run(ctx context.Context, args []string) error {
	if err := cmp.Or(c.takeShard(), c.metrics.open()); err != nil {
		return err
	}
	defer c.metrics.close()
	return c.report(c.send(ctx, args))
}

// send runs the load, with a live line and metrics while it lasts.
func (c *sendCommand) send(ctx context.Context, args []string) (rocegen.Summary, error) {
	host, err := c.prepareSender(args)
	if err != nil {
		return rocegen.Summary{}, err
	}
	c.Options.Events.Latency = c.metrics.latency()
	c.Options.Events.Sending = func(summary func() rocegen.Summary) (ended func()) {
		stopWatching := c.metrics.watch(&c.out, func() []metrics.Sample { return metrics.OfSender(summary()) })
		stopLine := stderr.live(rateLine(summary))
		return func() {
			stopLine()
			stopWatching()
		}
	}
	summary, err := rocegen.Send(ctx, host, c.Options, c.Load)
	return summary, errors.Join(ignoreInterruption(err), c.closeRecordings(ctx))
}

// report prints the result. People get no summary of a run that failed before it
// had a connection.
func (c *sendCommand) report(summary rocegen.Summary, err error) error {
	sent := &result.Sent{Header: result.NewHeader(result.Send, c.Options.Shard), Summary: summary}
	sent.Config = c.configOfSend(&summary)
	if summary.Workload == nil && (err != nil || summary.Mode == "") {
		return finish(&c.out, sent, nil, err)
	}
	return finish(&c.out, sent, func(w io.Writer) { printSummary(w, &summary) }, err)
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
