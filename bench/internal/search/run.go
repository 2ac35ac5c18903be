package search

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// connect connects to every store and tries every case on it, so that a
// case which cannot run is found before the first trial.
func (j *Job) connect(ctx context.Context) error {
	wire := j.dialer.Node.Path.Wire
	for i := range j.cases {
		c := &j.cases[i]
		st, qps, err := j.prepare(ctx, c)
		switch wanted := c.Shard.Share(c.QueuePairs); {
		case err != nil:
		case j.ceiling().Unit == scenario.LinkShare && wire.Speed == 0:
			err = usage.Errorf("%s does not tell its speed, so %v cannot be a share of it; "+
				"give a bit rate such as 10Gbps", wire.Name, option.Rate)
		case qps < wanted && len(j.cases) > 1:
			err = fmt.Errorf("the collector granted %d queue pairs, and the sweep needs %d; ask for fewer", qps, wanted)
		case j.load.File != nil && j.loop == nil:
			err = j.hold(ctx, st)
		}
		if err != nil {
			return err
		}
		j.points = append(j.points, j.newPoint(st, c, qps))
	}
	return nil
}

// hold reads the file, once its stores have told the length of their data. A case alone
// decides on the frames of a report.
func (j *Job) hold(ctx context.Context, st *sender.Stream) (err error) {
	file := j.load.File
	file.Strip()
	if err := file.Settle(ctx, st.Layouts(file.Mix())...); err != nil {
		return err
	}
	j.loop, err = file.Hold(ctx, nil)
	return err
}

// workload returns so many of a case's reports, or with 0 no end of them.
func (j *Job) workload(c *workloadCase, mix workload.Mix, count uint64) workload.Workload {
	if j.loop != nil {
		loop := *j.loop
		loop.Mix, loop.Count = mix, count
		return &loop
	}
	keys := c.keys
	keys.Mix, keys.Count = mix, count
	return &keys
}

func (j *Job) newPoint(st *sender.Stream, c *workloadCase, qps int) Point {
	frames := st.FramesPerReport()
	p := Point{
		Workload: st.Workload(&c.keys), Measure: j.measureOf(c), Trials: []Trial{},
		FramesPerReport: frames, BitsPerFrame: st.BitsPerReport() / frames,
		PayloadBitsPerFrame: 8 * st.PayloadPerReport() / frames,
	}
	if j.load.File != nil {
		p.Workload.Input = j.load.File.Name()
		p.InputCounts = j.load.File.Counts()
	}
	if target, share := j.pathsOf(c); share > 0 {
		paths, whole := rehearsePaths(j.workload(c, workload.Mix{}, 0), &target, c, qps)
		p.FramesPerReport += share * (paths - 1/float64(target.Primitive.ReportsPerKey())) * float64(target.Redundancy)
		if share == 1 {
			p.WholePaths = &whole
		}
	}
	if c.sweptLength {
		p.Workload.RegionLen = c.RegionLength
	}
	if sources := len(j.dialer.Node.Addresses); sources > 1 {
		p.Workload.Sources = min(sources, qps)
	}
	p.Workload.QPs = qps
	if c.Shard.Count > 1 {
		p.Workload.QPs = c.QueuePairs // a shard does not know how many the others have
	}
	p.Conclude(false)
	return p
}

// measureOf returns Goodput for messages that must be mended after a loss: they have several
// frames, or their payload comes back.
func (j *Job) measureOf(c *workloadCase) Measure {
	switch t := c.Target(); {
	case t.HasHead():
	case t.Size > int(j.dialer.Node.MTU) || t.Effect().NeedsResending:
		return Goodput
	case j.search.For == scenario.GoalBurst:
		return LongestBurst
	}
	return LosslessRate
}

// prepare returns a case's stream, set to its layout, and the queue pairs in use. Cases on one port
// share a stream, so that has the most queue pairs that any of them wants.
func (j *Job) prepare(ctx context.Context, c *workloadCase) (st *sender.Stream, qps int, err error) {
	r := c.Request
	if j.measureOf(c) == Goodput {
		r.Transport = scenario.Reliable
	}
	if r.Transport == scenario.Reliable && j.search.For == scenario.GoalBurst {
		return nil, 0, usage.Errorf("READs and messages above the path MTU of %d must be resent after a loss, "+
			"so %v burst cannot offer them; change %v or %v",
			j.dialer.Node.MTU, option.Goal, option.Operation, option.Size)
	}
	for _, other := range j.cases {
		if other.FirstPort() == r.FirstPort() {
			r.QueuePairs = max(r.QueuePairs, other.QueuePairs)
		}
	}
	if st = j.streams[r.FirstPort()]; st == nil {
		if st, err = sender.Connect(ctx, j.dialer, r, j.mix); err != nil {
			return nil, 0, err
		}
		j.streams[r.FirstPort()] = st
	}
	st.SetTransport(connect.TransportOf(r.Transport))
	if c.sweptLength {
		if err := st.CheckRegionLength(c.RegionLength); err != nil {
			return nil, 0, err
		}
	}
	return st, st.Use(c.Shard.Share(c.QueuePairs)), st.Reshape(r.Options, j.mix)
}

// share returns this sender's part of the whole rate.
func (c *workloadCase) share() float64 {
	if lists := max(1, c.Lists); c.Traits().Lists {
		return float64(c.Shard.Share(lists)) / float64(lists)
	}
	return 1 / float64(max(1, c.Shard.Count))
}

func (j *Job) lineRate(p *Point) float64 {
	return float64(j.dialer.Node.Path.Wire.Speed) / p.BitsPerFrame
}

func (j *Job) plan(c *workloadCase, p *Point) Plan {
	o := &j.search
	ceiling := j.ceiling().Value * map[scenario.RateUnit]float64{
		scenario.FramesPerSecond: 1, scenario.ReportsPerSecond: p.FramesPerReport,
		scenario.BitsPerSecond: 1 / p.BitsPerFrame, scenario.LinkShare: j.lineRate(p),
	}[cmp.Or(j.ceiling().Unit, scenario.ReportsPerSecond)]
	switch {
	case p.Measure == Goodput:
		return GoodputTrials{Trial: o.Trial, Ceiling: ceiling * c.share()}
	case p.Measure == LongestBurst:
		return BurstSearch{Rest: o.Trial, Rate: ceiling}
	case c.Shard.Count > 1:
		return Ladder{Trial: o.Trial, Top: ceiling * c.share(), Share: c.share()}
	}
	return Search{Trial: o.Trial, Ceiling: ceiling}
}

// measure measures every case. If it fails or ctx ends, points keeps what was finished.
// Many senders keep to one timetable, which begins at the load's StartAt.
func (j *Job) measure(ctx context.Context, onTrial func(*Point)) error {
	// A rest lets the collector's queues and buckets recover. That of a timetable
	// must also cover the drain of the slowest sender.
	const rest, timetableRest = 30 * time.Millisecond, 400 * time.Millisecond
	if sending := j.dialer.Options.Events.Sending; sending != nil {
		defer sending(j.summary)()
	}
	sender.AwaitStart(ctx, j.dialer, j.load.StartAt)
	at := cmp.Or(j.load.StartAt, time.Now())
	finished := 0
	searches := len(j.points) * j.search.Repeat
	for search := range searches {
		i := search / j.search.Repeat
		c := &j.cases[i]
		st, _, err := j.prepare(ctx, c)
		if err != nil {
			return err
		}
		j.reports = nil
		p := &j.points[i]
		plan := j.plan(c, p)
		first := len(p.Trials)
		for step, more := plan.Next(nil); more; step, more = plan.Next(p.Trials[first:]) {
			j.tell(scenario.SearchStatus{
				Workload:   i,
				Workloads:  len(j.points),
				Done:       (float64(search) + plan.Done(p.Trials[first:])) / float64(searches),
				Rate:       step.Rate,
				Confirming: step.Confirming,
				Burst:      step.Burst,
				Trials:     finished,
				Best:       p.Frames,
			})
			silence := max(time.Until(at), rest)
			if step.Burst > 0 {
				silence = step.Duration
			}
			select {
			case <-ctx.Done():
			case <-time.After(silence):
			}
			t, err := j.trial(ctx, st, c, p, step)
			if err = cmp.Or(ctx.Err(), err); err != nil {
				return err
			}
			if c.Shard.Count > 1 {
				at = at.Add(step.Duration + timetableRest)
			}
			t.Search = search % j.search.Repeat
			p.Trials = append(p.Trials, t)
			finished++
			p.Conclude(false)
			onTrial(p)
		}
		p.Conclude(true)
	}
	return nil
}

func (j *Job) tell(status scenario.SearchStatus) {
	if j.search.OnStatus != nil {
		j.search.OnStatus(status)
	}
}
