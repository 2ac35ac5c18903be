package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

func init() { commands = append(commands, newBenchCommand) }

type benchCommand struct {
	settings
	metrics metricsFlags
	files   resultFiles
	status  atomic.Pointer[scenario.SearchStatus]
}

func newBenchCommand() *cobra.Command {
	c := new(benchCommand)
	cmd := &cobra.Command{
		Use:   "bench COLLECTOR",
		Short: "Find how much a collector can ingest",
		Long: "bench offers load open-loop, with no resending and no congestion control, " +
			"narrows down the highest rate\n" +
			"without loss, and says who set the limit. It works on a private copy of a store of\n" +
			"`collect --store`, and overwrites the memory of any other collector.\n" +
			"READs and messages above the path MTU are measured as goodput under the reliable transport.",
		Example: "  rocegen bench 192.0.2.2 --report report.html\n" +
			"  rocegen bench 192.0.2.2 --sweep size=8,64,1024 --output sizes.json\n" +
			"  rocegen bench 192.0.2.2 --peer perftest",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.register(cmd, option.InBench)
	c.files.register(cmd)
	c.metrics.register(cmd)
	cmd.AddCommand(newCompareCommand(), newMergeCommand(), newPlotCommand())
	return cmd
}

func (c *benchCommand) run(ctx context.Context, args []string) error {
	host, err := c.prepareSender(args)
	if err != nil {
		return err
	}
	if c.Search.For == bench.Burst && c.Gate.MinRate > 0 {
		return usage.Errorf("%v burst finds no rate to hold against %v; gate it with `rocegen bench compare %v`",
			option.Goal, option.MinRate, option.MaxRegression)
	}
	if err := c.takeShard(); err != nil {
		return err
	}
	if err := cmp.Or(c.files.check(c.Options.Shard), c.metrics.open()); err != nil {
		return err
	}
	defer c.metrics.close()
	c.follow()
	r, err := bench.Run(ctx, host, c.Options, c.Load, c.Search)
	if r == nil {
		return err
	}
	return c.report(r, errors.Join(ignoreInterruption(err), c.closeRecordings(ctx)))
}

// follow shows the search while it runs.
func (c *benchCommand) follow() {
	c.Search.Flags = c.givenFlags()
	c.status.Store(&scenario.SearchStatus{Workloads: 1})
	c.Search.OnStatus = func(status scenario.SearchStatus) { c.status.Store(&status) }
	if !c.out.json {
		c.Search.OnTrial = func(lines string) {
			stderr.show("")
			fmt.Fprint(c.out.writer(), lines)
		}
	}
	events := &c.Options.Events
	events.Latency = c.metrics.latency()
	events.Opening = func() error {
		c.warn()
		return c.openRecordings()
	}
	events.Sending = func(summary func() scenario.Summary) (ended func()) {
		stopWatching := c.metrics.watch(&c.out,
			func() []metrics.Sample { return benchSamples(summary(), c.status.Load()) })
		stopBar := stderr.live(func(time.Duration) string { return progressBar(c.status.Load()) })
		return func() {
			stopBar()
			stopWatching()
		}
	}
}

func (c *benchCommand) warn() {
	if c.Options.Shard.Count > 1 && c.Load.StartAt.IsZero() {
		stderr.notice("without --start-at the senders may not keep in step, " +
			"and merge passes no trial that they ran apart")
	}
	if c.command.Flags().Changed("inject") {
		stderr.notice("bench takes what --inject does for the doing of the path, " +
			"and will name the collector as the limit")
	}
}

// report writes the files and prints the result of a run that ended with err.
func (c *benchCommand) report(r *bench.Result, err error) error {
	r.SetConfig(c.resolve(r.Workloads()...).object(nil))
	gate := atGate(bench.Gate(c.Gate).Check(r))
	text := func(w io.Writer) {
		r.PrintAnswers(w)
		if c.Gate.MinRate > 0 && gate == nil {
			row(w, "gate", "passed: every answer is at least %s", bench.Gate(c.Gate).Least())
		}
	}
	if len(r.Answers()) == 0 { // there is nothing to put in the place of earlier files
		if err == nil {
			stderr.notice("interrupted before the first trial ended, so there is no result and no file was written")
		}
		text, err = nil, cmp.Or(err, gate)
	} else {
		setFailure(r, err)
		err = errors.Join(err, c.files.write(r, err), gate)
	}
	setFailure(r, err)
	return finish(&c.out, r, text, err)
}

func setFailure(r *bench.Result, err error) {
	if err != nil {
		r.SetFailure(oneLine(err.Error()))
	}
}

// givenFlags returns the flags from the command line, the environment and the files.
func (c *benchCommand) givenFlags() string {
	var words []string
	eachGiven(c.command, func(f *pflag.Flag) {
		value := f.Value.String()
		if strings.Contains(value, " ") {
			value = strconv.Quote(value)
		}
		if f.Name != option.Sweep.Flag && f.Name != option.Host.Flag {
			words = append(words, "--"+f.Name+"="+value)
		}
	})
	for _, dimension := range c.Search.Sweep {
		words = append(words, "--sweep="+dimension)
	}
	return strings.Join(words, " ")
}

func benchSamples(summary scenario.Summary, status *scenario.SearchStatus) []metrics.Sample {
	return append(metrics.OfSender(summary),
		metrics.Counter("bench_trials", "Trials finished.", uint64(status.Trials)),
		metrics.Gauge("bench_offered_frames_per_second", "The rate of the present trial.", status.Rate),
		metrics.Gauge("bench_passed_frames_per_second", "The highest rate that has passed for the present workload.",
			status.Best))
}

func progressBar(status *scenario.SearchStatus) string {
	const width = 24
	doing := fmt.Sprintf("offering %sframes/s", units.SI(status.Rate))
	switch {
	case status.Burst > 0:
		doing = fmt.Sprintf("a burst of %s frames", units.Grouped(status.Burst))
	case status.Rate == 0:
		doing = "measuring goodput"
	case status.Confirming:
		doing = fmt.Sprintf("confirming %sframes/s", units.SI(status.Rate))
	}
	filled := int(status.Done * width)
	return fmt.Sprintf("[%s%s] %2.0f%%  workload %d of %d, %s",
		strings.Repeat("#", filled), strings.Repeat("-", width-filled), 100*status.Done,
		status.Workload+1, status.Workloads, doing)
}
