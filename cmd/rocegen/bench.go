package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
)

func init() { commands = append(commands, newBenchCommand) }

type benchCommand struct {
	senderFlags
	workload workloadFlags
	launch   launchFlags
	metrics  metricsFlags
	out      output
	files    resultFiles
	search   bench.Search
	gate     bench.Gate
}

func newBenchCommand() *cobra.Command {
	c := &benchCommand{search: bench.Search{Trial: hook.DefaultTrial}}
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
	group(cmd, "Search", func(f *pflag.FlagSet) {
		f.Var(named(&c.search.For, hook.SearchNames), "search",
			"the highest rate without loss, or the longest back-to-back burst")
		f.Var(duration(&c.search.Trial, hook.ShortestTrial), "trial",
			"length of a trial, or the silence before a burst; the confirming trial is twice as long, and at least 1s")
		f.Var(count(&c.search.Repeat, 1, hook.MaxRepeat), "repeat",
			"search this many times, and answer with the median and the spread (default 1)")
		f.Var(parsed("PERCENT", &c.search.Loss, parsePercent), "loss",
			"the share of frames that a trial may lose, such as 0.01% (default: none)")
		f.Var(rate(&c.workload.load), "rate",
			"offer at most this: reports a second (1M), frames a second (1Mpps), "+
				"a bit rate (10Gbps) or a share of the link (50%)")
		f.Var(&flagValue{kind: "NAME=LIST", adds: true, set: c.addSweep}, "sweep",
			"search for each value of primitive, op, size, entry-size, redundancy, batch, interleave, cache, "+
				"region-len or qps, as in size=8,64,1024; repeat it for every combination")
		registerMinRate(f, &c.gate)
	})
	c.workload.registerReports(cmd, &c.options)
	keys := cmd.Flag("keys")
	keys.DefValue = string(rocegen.Uniform)
	keys.Value.(*flagValue).text = keys.DefValue
	c.workload.registerInput(cmd)
	ignoreEnvironment(cmd, "input")
	c.registerLayout(cmd)
	registerOperation(cmd, &c.options)
	ignoreEnvironment(cmd, "op")
	group(cmd, "Transport", func(f *pflag.FlagSet) {
		f.VarP(count(&c.options.QueuePairs, 1, hook.MaxQueuePairs), "qps", "q",
			"queue pairs (default: one for each queue)")
		f.VarP(count(&c.options.Window, 1, hook.MaxWindow), "window", "t",
			"most frames in flight on each queue pair (default: no limit)")
		f.Var(count(&c.options.Outstanding, 1, math.MaxUint8), "outstanding",
			"most atomics in flight (default: what the collector grants)")
	})
	c.out.register(cmd)
	c.files.register(cmd)
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.StringVar(&c.search.Label, "label", "", "a `NAME` for this run, shown in every output")
	})
	c.metrics.register(cmd)
	c.launch.register(cmd)
	c.registerPort(cmd)
	c.registerPeer(cmd)
	c.registerResume(cmd)
	c.registerOverwrite(cmd)
	c.registerHead(cmd)
	ignoreEnvironment(cmd, "remote", "resume")
	c.registerConnection(cmd)
	allowManySources(cmd, &c.options, "sender")
	cmd.AddCommand(newCompareCommand(), newMergeCommand())
	return cmd
}

func (c *benchCommand) addSweep(text string) error {
	c.search.Sweep = append(c.search.Sweep, text)
	return hook.CheckSweep(c.search.Sweep)
}

func (c *benchCommand) run(ctx context.Context, args []string) error {
	host, err := c.needHost(args)
	if err != nil {
		return err
	}
	if c.search.For == bench.Burst && c.gate.MinRate > 0 {
		return usage.Errorf("--search burst finds no rate to hold against --min-rate; " +
			"gate it with `rocegen bench compare --max-regression`")
	}
	if err := c.launch.settle(); err != nil {
		return err
	}
	if err := cmp.Or(c.prepare(&c.out), c.files.check(c.launch.shard)); err != nil {
		return err
	}
	if err := c.metrics.open(); err != nil {
		return err
	}
	defer c.metrics.close()
	if !given(c.command, "primitive") {
		c.options.Primitive = "" // the sweep may imply one
	}
	c.attach(ctx)
	r, err := bench.Run(ctx, host, c.options, c.workload.load, c.search)
	if r == nil {
		return err
	}
	return c.report(r, errors.Join(ignoreInterruption(err), c.link.close(ctx)))
}

// attach gives the search what only a command has.
func (c *benchCommand) attach(ctx context.Context) {
	hook.Of(&c.workload.load).Latency = c.metrics.latency()
	sender := hook.Of(&c.options)
	sender.Shard = c.launch.shard
	sender.Opening = func() error {
		c.warn()
		return c.link.open()
	}
	search := hook.Of(&c.search)
	search.Flags = c.givenFlags()
	search.Rate = c.command.Flags().Lookup("rate").Value.String()
	search.StartAt = c.launch.startAt
	search.Connected = func(progress hook.Progress) (ended func()) {
		stopWatching := c.metrics.watch(&c.out, func() []metrics.Sample { return benchSamples(progress) })
		c.launch.await(ctx)
		stopBar := stderr.live(func(time.Duration) string { return progressBar(progress.Status()) })
		return func() {
			stopBar()
			stopWatching()
		}
	}
	if !c.out.json {
		search.Row = func(text string) {
			stderr.show("")
			fmt.Fprint(c.out.writer(), text)
		}
	}
}

func (c *benchCommand) warn() {
	if c.launch.shard.Count > 1 && c.launch.startAt.IsZero() {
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
	extras := hook.Of(r)
	extras.Reword(inFlagTerms)
	if extras.Trials == 0 {
		// There is nothing to put in the place of earlier files.
		if err == nil {
			stderr.notice("interrupted before the first trial ended, so there is no result and no file was written")
		}
		return finish(&c.out, r, extras.Error, nil, cmp.Or(err, atGate(c.gate.Check(r))))
	}
	if err != nil {
		*extras.Error = inFlagTerms(err.Error())
	}
	err = errors.Join(err, c.files.write(r, err), atGate(c.gate.Check(r)))
	return finish(&c.out, r, extras.Error, extras.Answers, err)
}

// givenFlags returns the flags from the command line and the environment.
func (c *benchCommand) givenFlags() string {
	var words []string
	c.command.Flags().Visit(func(f *pflag.Flag) {
		value := f.Value.String()
		if strings.Contains(value, " ") {
			value = strconv.Quote(value)
		}
		if f.Name != "sweep" {
			words = append(words, "--"+f.Name+"="+value)
		}
	})
	for _, dimension := range c.search.Sweep {
		words = append(words, "--sweep="+dimension)
	}
	return strings.Join(words, " ")
}

func benchSamples(progress hook.Progress) []metrics.Sample {
	status := progress.Status()
	return append(metrics.OfSender(rocegen.Summary(progress.Summary())),
		metrics.Counter("bench_trials", "Trials finished.", uint64(status.Trials)),
		metrics.Gauge("bench_offered_frames_per_second", "The rate of the present trial.", status.Rate),
		metrics.Gauge("bench_passed_frames_per_second", "The highest rate that has passed for the present workload.",
			status.Best))
}

func progressBar(status hook.Status) string {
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
