package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/ingest"
	"github.com/rocegen/rocegen/internal/ingest/drive"
	"github.com/rocegen/rocegen/internal/ingest/report"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/station"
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
	bench    drive.Options
	sweep    drive.Sweep
	gate     ingest.Gate
	label    string
	config   sender.Config
}

func newBenchCommand() *cobra.Command {
	c := &benchCommand{bench: drive.Options{Trial: time.Second}}
	cmd := &cobra.Command{
		Use:   "bench COLLECTOR",
		Short: "Find how much a collector can ingest",
		Long: "bench offers load open-loop, with no resending and no congestion control, " +
			"narrows down the highest rate\n" +
			"without loss, and says who set the limit. It overwrites what the collector's store holds.",
		Example: "  rocegen bench 192.0.2.2 --report report.html\n" +
			"  rocegen bench 192.0.2.2 --sweep size=8,64,1024 --output sizes.json\n" +
			"  rocegen bench 192.0.2.2 --peer perftest",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	group(cmd, "Search", func(f *pflag.FlagSet) {
		f.Var(duration(&c.bench.Trial, 10*time.Millisecond), "trial",
			"length of a trial; the confirming one is twice as long")
		f.Var(parsed("PERCENT", &c.bench.Loss, parsePercent), "loss",
			"the share of frames that a trial may lose, such as 0.01% (default: none)")
		f.Var(parsed("RATE", &c.bench.Ceiling, units.ParseRate), "rate",
			"offer at most this: reports a second (1M), frames a second (1Mpps), "+
				"a bit rate (10Gbps) or a share of the link (50%)")
		f.Var(&flagValue{kind: "NAME=LIST", set: c.sweep.Add}, "sweep",
			"search for each value of primitive, size, redundancy, batch or qps, as in size=8,64,1024; "+
				"repeat it for every combination")
		registerMinRate(f, &c.gate)
	})
	c.workload.registerReports(cmd, &c.options)
	c.registerLayout(cmd)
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
		f.StringVar(&c.label, "label", "", "a `NAME` for this run, shown in every output")
	})
	c.metrics.register(cmd)
	c.launch.register(cmd)
	c.registerPort(cmd)
	registerPeer(cmd, &c.options)
	c.registerConnection(cmd)
	cmd.AddCommand(newCompareCommand(), newMergeCommand())
	return cmd
}

// check checks all that can be checked before anything is opened.
func (c *benchCommand) check(ctx context.Context) (err error) {
	if c.options.Link.Backend == rocegen.Null {
		return usage.Errorf(
			"--backend null reaches no collector; for the sender's own speed run `rocegen send --backend null`")
	}
	if err := c.launch.settle(); err != nil {
		return err
	}
	if !given(c.command, "primitive") {
		c.options.Primitive = rocegen.Primitive(c.sweep.Implied().String())
	}
	c.options.Transport = rocegen.Tofino
	capable := uint8(station.ECNCapable) // only such frames can bring CNPs back
	c.options.Link.ECN = cmp.Or(c.options.Link.ECN, &capable)
	if err := c.prepare(&c.out); err != nil {
		return err
	}
	// A sweep may leave out a size that the first primitive would refuse.
	base := c.options
	base.Size = 0
	if c.config, err = hook.Configure(&base); err != nil {
		return err
	}
	c.config.Stream.Size = c.options.Size
	c.config.Stream.Shard = c.launch.shard
	plan, err := hook.PlanLoad(ctx, &c.workload.load, &c.config)
	if err != nil {
		return err
	}
	o := &c.bench
	o.Stream = c.config.Stream
	o.Keys = plan.Generated
	o.Windowed = c.options.Window > 0 || c.options.Outstanding > 0
	if o.Cases, err = c.sweep.Cases(drive.Case{Shape: o.Stream.Shape, QPs: o.Stream.QPs}); err != nil {
		return err
	}
	for _, one := range o.Cases {
		stream := o.For(one)
		if err := stream.Check(&c.config.Options); err != nil {
			return err
		}
		if c.options.Port != 0 && (one.Primitive == dta.Append) != (o.Cases[0].Primitive == dta.Append) {
			return usage.Errorf("a sweep cannot have append and other primitives on one --port; drop --port")
		}
	}
	if c.launch.shard.Count > 1 && len(o.Cases) > 1 && o.Ceiling.Value == 0 {
		return usage.Errorf(
			"many senders keep in step through a sweep only on a ladder of known length; give its top with --rate")
	}
	if c.launch.shard.Count > 1 && c.launch.startAt.IsZero() {
		stderr.notice("without --start-at the senders may not keep in step, " +
			"and merge passes no trial that they ran apart")
	}
	if c.command.Flags().Changed("inject") {
		stderr.notice("bench takes what --inject does for the doing of the path, " +
			"and will name the collector as the limit")
	}
	return cmp.Or(c.files.check(c.launch.shard), c.metrics.open())
}

func (c *benchCommand) run(ctx context.Context, args []string) error {
	host, err := c.needHost(args)
	if err == nil {
		err = c.check(ctx)
	}
	if err != nil {
		return err
	}
	defer c.metrics.close()
	r := &ingest.Result{
		Header: ingest.NewHeader(ingest.Bench, c.launch.shard), Label: c.label, Started: time.Now().UTC(),
		Method: ingest.Method{
			TrialSeconds: c.bench.Trial.Seconds(),
			Loss:         c.bench.Loss,
			Ceiling:      c.command.Flags().Lookup("rate").Value.String(),
			Steps:        c.launch.shard.Count > 1,
		},
	}
	r.SetPoints(nil)
	err = c.measure(ctx, host, r)
	r.Seconds = time.Since(r.Started).Seconds()
	r.Incomplete = err != nil
	r.Setup.Collector = host
	r.Setup.Flags = c.givenFlags()
	err = errors.Join(ignoreInterruption(err), c.link.close(ctx))
	if len(r.Trials) == 0 {
		// There is nothing to put in the place of earlier files.
		if err == nil {
			stderr.notice("interrupted before the first trial ended, so there is no result and no file was written")
		}
		return finish(&c.out, r, &r.Error, nil, cmp.Or(err, gateError(c.gate.Check(r))))
	}
	if err != nil {
		r.Error = inFlagTerms(err.Error())
	}
	err = errors.Join(err, c.files.write(r), gateError(c.gate.Check(r)))
	return finish(&c.out, r, &r.Error, func(w io.Writer) { report.Answers(w, r) }, err)
}

// measure fills in the result, as far as it gets.
func (c *benchCommand) measure(ctx context.Context, host string, r *ingest.Result) (err error) {
	if err := c.link.open(); err != nil {
		return err
	}
	o := c.config.Options
	o.Link.Inject.Seed = cmp.Or(o.Link.Inject.Seed, c.bench.Keys.Seed)
	s, err := sender.Open(ctx, host, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(noticeIfInterrupted(ctx, s.Close()), err) }()
	r.Setup = drive.Setup(s.Station)
	c.bench.Latency = c.metrics.latency()
	b, err := drive.Connect(ctx, s, c.bench)
	if err != nil {
		return err
	}
	stopWatching := c.metrics.watch(&c.out, func() []metrics.Sample { return benchSamples(b) })
	c.launch.await(ctx)
	stopBar := stderr.live(func(time.Duration) string { return progressBar(b) })
	err = b.Run(ctx, cmp.Or(c.launch.startAt, time.Now()), func(point int, t *ingest.Trial) {
		if c.out.json {
			return
		}
		stderr.show("")
		if len(b.Points[point].Trials) == 1 {
			report.Heading(c.out.writer(), b.Points[point].Workload)
		}
		report.Row(c.out.writer(), t)
	})
	stopBar()
	stopWatching()
	r.SetPoints(b.Points)
	return errors.Join(err, noticeIfInterrupted(ctx, b.Close()))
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
	for _, d := range c.sweep {
		words = append(words, "--sweep="+d.Text)
	}
	return strings.Join(words, " ")
}

func benchSamples(b *drive.Bench) []metrics.Sample {
	status := b.Status()
	return append(metrics.OfSender(b.Summary()),
		metrics.Counter("bench_trials", "Trials finished.", uint64(status.Trials)),
		metrics.Gauge("bench_offered_frames_per_second", "The rate of the present trial.", status.Step.Rate),
		metrics.Gauge("bench_passed_frames_per_second", "The highest rate that has passed for the present workload.",
			status.Best))
}

func progressBar(b *drive.Bench) string {
	const width = 24
	status := b.Status()
	doing := "offering"
	if status.Step.Confirming {
		doing = "confirming"
	}
	filled := int(status.Done * width)
	return fmt.Sprintf("[%s%s] %2.0f%%  workload %d of %d, %s %sframes/s",
		strings.Repeat("#", filled), strings.Repeat("-", width-filled), 100*status.Done,
		status.Case+1, len(b.Points), doing, units.SI(status.Step.Rate))
}
