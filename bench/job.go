package bench

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench/internal/drive"
	"github.com/rocegen/rocegen/bench/internal/ingest"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

func init() {
	hook.CheckSweep = func(dimensions []string) error {
		_, err := parseSweep(dimensions)
		return err
	}
}

// job is the arguments of Run, checked and with their defaults filled in.
type job struct {
	sender  sender.Options
	resume  string // a directory, or nothing
	trials  drive.Options
	opening func() error
	extras  hook.Search
}

// newJob checks all that can be checked before anything is opened.
func newJob(ctx context.Context, o rocegen.Options, load rocegen.Load, s Search) (*job, error) {
	s.Trial = cmp.Or(s.Trial, hook.DefaultTrial)
	s.Repeat = cmp.Or(s.Repeat, 1)
	if err := refuse(&o, &load, &s); err != nil {
		return nil, err
	}
	sweep, err := parseSweep(s.Sweep)
	if err != nil {
		return nil, usage.Errorf("%v: %w", option.Sweep, err)
	}
	if cmp.Or(o.Operation, rocegen.OpWrite) != rocegen.OpWrite {
		o.Primitive = cmp.Or(o.Primitive, rocegen.Plain)
	}
	load.Loop = load.Input+load.Traffic != ""
	if err := checkBrought(&load, sweep); err != nil {
		return nil, err
	}
	if !load.Loop {
		load.Keys = cmp.Or(load.Keys, rocegen.Uniform) // sequential keys would hide collisions
	}
	unnamed := o.Primitive == ""
	if load.Loop || len(load.Mix) > 0 {
		o.Primitive = cmp.Or(o.Primitive, rocegen.KeyWrite)
	}
	o.Primitive = cmp.Or(o.Primitive, rocegen.Primitive(sweep.Implied().String()))
	config, err := configure(o)
	if err != nil {
		return nil, err
	}
	config.Stream.AnyPrimitive = unnamed
	plan, err := hook.PlanLoad(ctx, &load, &config)
	if err != nil {
		return nil, err
	}
	if plan.Input != nil && plan.Input.Mix() == (workload.Mix{}) {
		return nil, usage.Errorf("%s is a pipe or holds no reports, and a search needs a file of some",
			plan.Input.Name())
	}
	config.Stream.Expect(plan.Mix())
	config.Link.InjectSeed = cmp.Or(config.Link.InjectSeed, load.Seed)
	cases, err := sweep.Cases(drive.Case{
		Shape: config.Stream.Shape, QPs: config.Stream.QPs, Interleave: load.Interleave,
	})
	if err != nil {
		return nil, err
	}
	config.Stream.Apart = false // a trial passes only if all senders do
	config.Stream.Test = true
	config.Stream.AnySize = sweep.VariesSize()
	j := &job{
		sender: config.Options,
		resume: o.Resume,
		trials: drive.Options{
			Stream:   config.Stream,
			Cases:    cases,
			Keys:     plan.Generated,
			Input:    plan.Input,
			Trial:    s.Trial,
			Repeat:   s.Repeat,
			Loss:     s.Loss,
			Bursts:   s.For == Burst,
			Ceiling:  plan.Schedule.Rate,
			Windowed: o.Window > 0 || o.Outstanding > 0,
			Latency:  hook.Of(&load).Latency,
		},
		opening: hook.Of(&o).Opening,
		extras:  *hook.Of(&s),
	}
	return j, j.checkCases()
}

// refuse returns an error for an option that a search cannot honour.
func refuse(o *rocegen.Options, load *rocegen.Load, s *Search) error {
	const longestTrial = 100 * 365 * 24 * time.Hour // twice this is still a Duration
	switch {
	case o.Link.Backend == rocegen.Null:
		return usage.Errorf("%v null reaches no collector; "+
			"for the sender's own speed run `rocegen send --backend null`", option.Backend)
	case cmp.Or(o.Transport, rocegen.Tofino) != rocegen.Tofino || o.Congestion == rocegen.DCQCN:
		return usage.Errorf("a search neither resends nor slows down; drop %v and %v",
			option.Transport, option.Congestion)
	case o.Service == rocegen.ServiceUC:
		return usage.Errorf("a search learns of loss from the ACKs, and %v uc has none; use send", option.Service)
	case o.Verify:
		return usage.Errorf("a search loses frames on purpose; drop %v", option.Verify)
	case s.For != "" && s.For != Rate && s.For != Burst:
		return usage.Errorf("%v %q is neither %s nor %s", option.Goal, s.For, Rate, Burst)
	case s.For == Burst && hook.Of(o).Shard.Count > 1:
		return usage.Errorf("many processes cannot start a burst together; run %v burst in one, "+
			"which may have many addresses", option.Goal)
	case load.Speed != 0 || load.Count != 0 || load.Duration != 0:
		return usage.Errorf("a search sets its own pace, for %v at a time; "+
			"drop %v, %v and %v", option.Trial, option.Speed, option.Reports, option.RunTime)
	case cmp.Or(load.Pattern, rocegen.Steady) != rocegen.Steady:
		return usage.Errorf("a search offers steady load; drop %v", option.Pattern)
	case s.Trial < hook.ShortestTrial || s.Trial > longestTrial:
		return usage.Errorf("%v is from %v to %v, not %v", option.Trial, hook.ShortestTrial, longestTrial, s.Trial)
	case s.Repeat < 1 || s.Repeat > hook.MaxRepeat:
		return usage.Errorf("%v is from 1 to %d, not %d", option.Repeat, hook.MaxRepeat, s.Repeat)
	case s.Repeat > 1 && hook.Of(o).Shard.Count > 1:
		return usage.Errorf("many senders climb their ladder once; drop %v", option.Repeat)
	case s.Loss < 0 || s.Loss >= 1 || math.IsNaN(s.Loss):
		return usage.Errorf("%v is at least 0 and below 1, not %v", option.Loss, s.Loss)
	}
	return nil
}

// checkBrought refuses a sweep of what a mix or a file has settled.
func checkBrought(load *rocegen.Load, sweep drive.Sweep) error {
	if name := sweep.Varies("primitive", "op", "size", "entry-size", "interleave"); name != "" && load.Loop {
		return usage.Errorf("a file brings its own reports, so %v cannot vary %s", option.Sweep, name)
	}
	if name := sweep.Varies("primitive", "op"); name != "" && len(load.Mix) > 0 {
		return usage.Errorf("%v names the primitives, so %v cannot vary %s", option.Mix, option.Sweep, name)
	}
	return nil
}

func parseSweep(dimensions []string) (sweep drive.Sweep, err error) {
	for _, text := range dimensions {
		if err := sweep.Add(text); err != nil {
			return nil, err
		}
	}
	return sweep, nil
}

// configure returns what the cases share. The size and the shard are left for
// checkCases to check, as a sweep may replace what they would be refused with.
func configure(o rocegen.Options) (sender.Config, error) {
	o.Transport = rocegen.Tofino
	capable := uint8(node.ECNCapable) // only such frames can bring CNPs back
	o.Link.ECN = cmp.Or(o.Link.ECN, &capable)
	base := o
	base.Size = 0
	hook.Of(&base).Shard = scenario.Shard{}
	config, err := hook.Configure(&base)
	config.Stream.Size = o.Size
	config.Stream.Shard = hook.Of(&o).Shard
	return config, err
}

func (j *job) checkCases() error {
	o := &j.trials
	for _, c := range o.Cases {
		stream := o.For(c)
		if err := stream.Check(&j.sender); err != nil {
			return err
		}
		if o.Stream.Port != 0 && (c.Primitive == dta.Append) != (o.Cases[0].Primitive == dta.Append) {
			return usage.Errorf(
				"a sweep cannot have append and other primitives on one %v; drop %v", option.Port, option.Port)
		}
	}
	if o.Stream.Shard.Count > 1 && len(o.Cases) > 1 && o.Ceiling.Value == 0 {
		return usage.Errorf(
			"many senders keep in step through a sweep only on a ladder of known length; give its top with %v",
			option.Rate)
	}
	return nil
}

func (j *job) method() ingest.Method {
	o := &j.trials
	m := ingest.Method{
		TrialSeconds: o.Trial.Seconds(), Loss: o.Loss, Ceiling: j.extras.Rate, Steps: o.Stream.Shard.Count > 1,
	}
	if o.Repeat > 1 {
		m.Repeat = o.Repeat
	}
	if m.Ceiling == "" && o.Ceiling.Value > 0 {
		m.Ceiling = o.Ceiling.String()
	}
	return m
}
