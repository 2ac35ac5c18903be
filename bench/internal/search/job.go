package search

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
	"github.com/rocegen/rocegen/scenario"
)

// Job is a search whose arguments have been checked. It connects once to each store, offers the
// rates that a Plan asks for, and measures.
type Job struct {
	search scenario.Search
	dialer *connect.Dialer
	load   *input.Prepared
	// mix is zero unless the load has several primitives.
	mix   workload.Mix
	cases []workloadCase

	streams map[uint16]*sender.Stream // by port
	points  []Point                   // one for each case, with the trials that have finished
	loop    *workload.Loop            // holds the load's file
	reports *followed                 // of the last trial of the present search
	// caughtUp says that the collector's program is known to have no report left to count.
	caughtUp bool
}

// workloadCase is one workload of a sweep.
type workloadCase struct {
	connect.Request
	keys workload.Generated
	// sweptLength says that Request.RegionLength is one of the sweep's.
	sweptLength bool
}

// NewJob checks all that can be checked before anything is opened. Without an error, Run has to follow.
func NewJob(ctx context.Context, host string, o scenario.Options, l scenario.Load, s scenario.Search) (*Job, error) {
	base := option.Settings{Options: o, Load: l, Search: s}
	if err := cmp.Or(base.Resolve(), refuse(&base), refuseWitness(&base.Options, &base.Search)); err != nil {
		return nil, err
	}
	dimensions, _ := option.ParseSweep(s.Sweep) // Resolve has read it
	if err := settle(&base, dimensions); err != nil {
		return nil, err
	}
	d, err := connect.New(host, base.Options)
	if err != nil {
		return nil, err
	}
	j := &Job{search: base.Search, dialer: d, streams: map[uint16]*sender.Stream{}}
	if err := j.makeCases(ctx, base.Load, dimensions); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return j, nil
}

// refuse returns an error for an option that a search cannot honour.
func refuse(s *option.Settings) error {
	o, l := &s.Options, &s.Load
	switch {
	case o.Link.Backend == scenario.Null:
		return usage.Errorf("%v null reaches no collector; "+
			"for the sender's own speed run `rocegen send --backend null`", option.Backend)
	case cmp.Or(o.Transport, transportOf(o)) != transportOf(o) || o.Congestion == scenario.DCQCN:
		return usage.Errorf("a search never slows down, and resends only into a ring with a head; drop %v and %v",
			option.Transport, option.Congestion)
	case o.Service == scenario.ServiceUC:
		return usage.Errorf("a search learns of loss from the ACKs, and %v uc has none; use send", option.Service)
	case o.Verify:
		return usage.Errorf("a search loses frames on purpose; drop %v", option.Verify)
	case s.Search.For == scenario.GoalBurst && o.Shard.Count > 1:
		return usage.Errorf("many processes cannot start a burst together; run %v burst in one, "+
			"which may have many addresses", option.Goal)
	case l.Speed != 0 || l.Count != 0 || l.Duration != 0 || len(l.Steps) > 0:
		return usage.Errorf("a search sets its own pace, for %v at a time; drop %v, %v, %v and %v",
			option.Trial, option.Speed, option.Steps, option.Reports, option.RunTime)
	case l.Pattern != scenario.Steady:
		return usage.Errorf("a search offers steady load; drop %v", option.Pattern)
	case s.Search.Repeat > 1 && o.Shard.Count > 1:
		return usage.Errorf("many senders climb their ladder once; drop %v", option.Repeat)
	}
	return nil
}

// transportOf returns that of a search. A head has to be READ.
func transportOf(o *scenario.Options) scenario.Transport {
	if hasHead(o) {
		return scenario.Reliable
	}
	return scenario.Tofino
}

// settle fills in the defaults that a search has of its own, and refuses a sweep of what a mix or a file has settled.
func settle(s *option.Settings, dimensions sweep) error {
	o, l := &s.Options, &s.Load
	capable := uint8(node.ECNCapable) // only such frames can bring CNPs back
	o.Link.ECN = cmp.Or(o.Link.ECN, &capable)
	o.Link.InjectSeed = cmp.Or(o.Link.InjectSeed, l.Seed)
	o.Transport, o.Congestion = transportOf(o), scenario.CongestionOff
	if l.Loop = l.Input+l.Traffic != ""; l.Loop {
		row := dimensions.varied(option.Primitive, option.Operation, option.Size, option.EntrySize, option.Interleave)
		if row != nil {
			return usage.Errorf("a file brings its own reports, so %v cannot vary %s", option.Sweep, row.Flag)
		}
		return nil
	}
	l.Keys = cmp.Or(l.Keys, scenario.Uniform) // sequential keys would hide collisions
	if row := dimensions.varied(option.Primitive, option.Operation); row != nil && len(l.Mix) > 0 {
		return usage.Errorf("%v names the primitives, so %v cannot vary %s", option.Mix, option.Sweep, row.Flag)
	}
	return nil
}

func (j *Job) makeCases(ctx context.Context, load scenario.Load, dimensions sweep) (err error) {
	d := j.dialer
	o := d.Options
	if !load.Loop { // the sweep may replace what these would be refused with
		o.Size, o.EntrySize, o.Batch, o.Operation = 0, 0, 0, ""
	}
	if j.load, err = input.Prepare(ctx, &o, load, input.OneReporter); err != nil {
		return err
	}
	weights := j.load.Weights()
	if j.load.File != nil && weights.Total() == 0 {
		return usage.Errorf("%s is a pipe or holds no reports, and a search needs a file of some", j.load.File.Name())
	}
	var base connect.Request
	base, j.mix = sender.ForMix(d.Request(connect.Test), weights)
	named := map[scenario.Primitive]int{}
	for _, p := range j.mix.Primitives() {
		named[p.Name()] = 1
	}
	cases, err := dimensions.cases(option.Settings{Options: base.Options, Load: load}, named)
	for _, settings := range cases {
		c := workloadCase{
			Request:     connect.Request{Options: settings.Options, Purpose: connect.Test},
			keys:        workload.NewGenerated(&settings.Options, &settings.Load),
			sweptLength: dimensions.varied(option.RegionLength) != nil,
		}
		if c.Traits().Lists {
			c.QueuePairs = 0 // a list has one
		}
		j.cases = append(j.cases, c)
		err = cmp.Or(err, sender.Check(d, c.Request, j.mix))
		if err == nil && o.Port != 0 && c.Traits().Lists != j.cases[0].Traits().Lists {
			err = usage.Errorf("a sweep cannot have append and other primitives on one %v; drop %[1]v", option.Port)
		}
	}
	if err == nil && o.Shard.Count > 1 && len(cases) > 1 && load.Rate == 0 {
		err = usage.Errorf("many senders keep in step through a sweep only on a ladder of known length; "+
			"give its top with %v", option.Rate)
	}
	return err
}

// ceiling returns the highest rate of all senders together, whose value may be 0.
func (j *Job) ceiling() scenario.Rate { return j.load.Schedule().Rate }

// Run connects, searches and disconnects. With an error, which may be that of ctx, the result holds the
// trials that had finished. onTrial is shown a workload after each of its trials.
func (j *Job) Run(ctx context.Context, onTrial func(*Point)) (*Result, error) {
	d := j.dialer
	s := &j.search
	r := &Result{
		Header: result.NewHeader(result.Bench, d.Options.Shard), Label: s.Label, Started: time.Now().UTC(),
		Method: Method{TrialSeconds: s.Trial.Seconds(), Loss: s.Loss, Steps: d.Options.Shard.Count > 1},
	}
	r.Method.Witness = witnessOf(&d.Options, s)
	if s.Repeat > 1 {
		r.Method.Repeat = s.Repeat
	}
	if j.ceiling().Value > 0 {
		r.Method.Ceiling = j.ceiling().String()
	}
	err := d.Open(ctx, node.Options{})
	if err == nil {
		r.Setup = setupOf(d.Node)
		err = j.connect(ctx)
	}
	if err == nil {
		err = j.measure(ctx, onTrial)
	} else {
		j.points = nil
	}
	if closing := j.close(); closing != nil && ctx.Err() != nil {
		d.Notice("%v", closing)
	} else {
		err = errors.Join(err, closing)
	}
	r.SetPoints(j.points)
	r.Seconds = time.Since(r.Started).Seconds()
	r.Incomplete = err != nil
	r.Setup.Collector, r.Setup.Flags = d.Host(), s.Flags
	if err != nil && !errors.Is(err, ctx.Err()) {
		r.Error = err.Error()
	}
	return r, err
}

// summary returns the counts of all trials so far.
func (j *Job) summary() scenario.Summary {
	var sum sender.Progress
	for _, st := range j.streams {
		p := st.Progress()
		sum.Add(&p)
	}
	return sender.Summarize(j.dialer, sum)
}

func (j *Job) close() (err error) {
	for _, st := range j.streams {
		err = errors.Join(err, st.Close())
	}
	return errors.Join(err, j.dialer.Close())
}
