package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
)

func init() { commands = append(commands, newCollectCommand) }

type collectCommand struct {
	settings
	metrics  metricsFlags
	duration time.Duration
}

func newCollectCommand() *cobra.Command {
	c := new(collectCommand)
	cmd := &cobra.Command{
		Use:   "collect",
		Short: "Be a collector: accept connections and hold the stores",
		Long: "Each store has an RDMA-CM port: " + storePorts() + ".\n" +
			"A dimension that is left out is taken from the directory's stores. The host's firewall decides\n" +
			"who may connect, unless --allow says it.",
		Example: "  rocegen collect -i eth1 --store stores\n  rocegen collect -i eth1 --store big --slots 4Mi " +
			"--lists 2 --hash dta",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	c.register(cmd, option.InCollect)
	group(cmd, string(option.GroupCollector), func(f *pflag.FlagSet) { addServingTime(f, &c.duration) })
	c.metrics.register(cmd)
	return cmd
}

// addServingTime adds --duration to a command that runs until it is stopped.
func addServingTime(f *pflag.FlagSet, to *time.Duration) {
	addFlag(f, "duration,D", option.Duration(to, time.Millisecond), "stop after this long (default: on a signal)")
}

func (c *collectCommand) start(ctx context.Context) (*rocegen.Collector, error) {
	if err := c.attachRecordings(); err != nil {
		return nil, err
	}
	if err := c.openRecordings(); err != nil {
		return nil, err
	}
	return rocegen.StartCollector(ctx, c.Collector)
}

func (c *collectCommand) run(ctx context.Context) error {
	var summary rocegen.CollectorSummary
	if err := c.metrics.open(); err != nil {
		return err
	}
	defer c.metrics.close()
	collector, err := c.start(ctx)
	if err != nil {
		return finish(&c.out, &summary, nil, errors.Join(ignoreInterruption(err), c.closeRecordings(ctx)))
	}
	stopWatching := c.metrics.watch(&c.out, func() []metrics.Sample { return metrics.OfCollector(collector.Summary()) })
	summary = collector.Summary()
	at := collector.Serving()
	stderr.line(fmt.Sprintf("ready on %s %v (%s), path MTU up to %d, admitting %s",
		at.Interface, at.Addresses, describeMode(summary.Backend, summary.Mode), at.MTU, at.Admitted))
	serving, cancel := limited(ctx, c.duration)
	defer cancel()
	var executed uint64
	stopLine := stderr.live(func(elapsed time.Duration) string {
		s := collector.Summary()
		rate := perSecond(s.FramesExecuted-executed, elapsed)
		executed = s.FramesExecuted
		return fmt.Sprintf("%d connected  %s frames executed  %sframes/s  %s NAKs",
			s.Open, units.Grouped(executed), rate, units.Grouped(s.NAKs))
	})
	err = collector.Wait(serving)
	stopLine()
	stopWatching()
	err = errors.Join(err, noticeIfInterrupted(ctx, collector.Close()), c.closeRecordings(ctx))
	summary = collector.Summary()
	text := func(w io.Writer) { printCollectSummary(w, &summary) }
	return finish(&c.out, &summary, text, err)
}

func printCollectSummary(w io.Writer, s *rocegen.CollectorSummary) {
	n := units.Grouped
	row(w, "backend", "%s", describeMode(s.Backend, s.Mode))
	row(w, "senders", "%s connections, %s rejected, %s pushed out", n(s.Connections), n(s.Rejected), n(s.Evicted))
	row(w, "executed", "%s frames, %s bytes; %s SENDs, %s with immediate data",
		n(s.FramesExecuted), n(s.BytesExecuted), n(s.Sends), n(s.Immediates))
	if r := s.RecordCounts; r != nil {
		row(w, "records", "%s consumed, of which %s bad; %s overrun",
			n(r.ReportsConsumed), n(r.RecordsBad), n(r.RecordsOverrun))
	}
	row(w, "answered", "%s NAKs, %s CNPs", n(s.NAKs), n(s.CNPs))
	if s.FramesMissed+s.MessagesBroken > 0 {
		row(w, "UC", "%s frames missed, %s messages broken", n(s.FramesMissed), n(s.MessagesBroken))
	}
	countsRow(w, "dropped", s.Dropped)
	arrivalRows(w, s.ViaOtherQueues, s.Steering, s.DroppedInNIC)
	countsRow(w, "injected", s.Injected)
}
