// Package drive owns the running of a benchmark: it connects once to each store,
// offers the rates that a plan of package ingest asks for, and measures.
package drive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocegen/rocegen/bench/internal/ingest"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
	"github.com/rocegen/rocegen/scenario"
)

// Options describes a benchmark.
type Options struct {
	// Stream has what all cases share.
	Stream sender.StreamOptions
	Cases  []Case
	Keys   workload.Generated
	// Input, if not nil, is repeated in place of Keys.
	Input *input.Reports
	Trial time.Duration
	// Repeat is the number of searches for each case, at least 1.
	Repeat int
	// Loss is the share of frames that a trial may lose.
	Loss float64
	// Bursts seeks the longest burst in place of the highest rate.
	Bursts bool
	// Ceiling is the highest rate of all senders together, or zero.
	Ceiling scenario.Rate
	// Windowed says that the user limited the frames in flight.
	Windowed bool
	// Latency, if set, is also handed every sample.
	Latency func(worker int, sample time.Duration)
}

// Bench is a connected benchmark. Status and Summary may be called at any time.
type Bench struct {
	options Options
	sender  *sender.Sender
	streams map[uint16]*sender.Stream // by port
	// Points has an entry for each case, with the trials that have finished.
	Points  []ingest.Point
	loop    *workload.Loop // holds Options.Input
	reports *followed      // of the last trial of the present search

	mutex  sync.Mutex
	status hook.Status
}

// For returns the options of the stream that a case runs on. Cases on one port
// share it, so it has the most queue pairs that any of them wants.
func (o *Options) For(c Case) sender.StreamOptions {
	stream := o.Stream
	stream.Shape = c.Shape
	stream.RegionLen = cmp.Or(c.RegionLen, stream.RegionLen)
	stream.QPs = 0
	for _, other := range o.Cases {
		theirs := o.Stream
		theirs.Shape = other.Shape
		if theirs.FirstPort() == stream.FirstPort() {
			stream.QPs = max(stream.QPs, stream.Shard.Share(other.QPs))
		}
	}
	return stream
}

// Connect connects to every store and tries every case's shape on it, so that a
// case which cannot run is found before the first trial.
func Connect(ctx context.Context, s *sender.Sender, o Options) (*Bench, error) {
	b := &Bench{options: o, sender: s, streams: map[uint16]*sender.Stream{}}
	b.status.Workloads = len(o.Cases)
	for _, c := range o.Cases {
		st, qps, err := b.prepare(ctx, c)
		if err == nil && o.Ceiling.Unit == scenario.LinkShare && s.Node.Path.Wire.Speed == 0 {
			err = usage.Errorf("%s does not tell its speed, so %v cannot be a share of it; "+
				"give a bit rate such as 10Gbps", s.Node.Path.Wire.Name, option.Rate)
		}
		if err == nil && qps < o.Stream.Shard.Share(c.QPs) && len(o.Cases) > 1 {
			err = fmt.Errorf("the collector granted %d queue pairs, and the sweep needs %d; ask for fewer",
				qps, o.Stream.Shard.Share(c.QPs))
		}
		if err == nil && o.Input != nil && b.loop == nil {
			err = b.hold(ctx, st)
		}
		if err != nil {
			return nil, errors.Join(err, b.Close())
		}
		p := b.newPoint(st, c, qps)
		b.Points = append(b.Points, p)
	}
	return b, nil
}

// hold reads the input, once its stores have told the length of their data. A case alone
// decides on the frames of a report.
func (b *Bench) hold(ctx context.Context, st *sender.Stream) (err error) {
	file := b.options.Input
	file.Strip()
	if err := file.Settle(ctx, st.Layouts(file.Mix())...); err != nil {
		return err
	}
	b.loop, err = file.Hold(ctx, nil)
	return err
}

// workload returns so many of a case's reports, or with 0 no end of them.
func (b *Bench) workload(c Case, mix workload.Mix, count uint64) workload.Workload {
	if b.loop != nil {
		loop := *b.loop
		loop.Mix = mix
		loop.Count = count
		return &loop
	}
	keys := b.keys(c)
	keys.Mix = mix
	keys.Count = count
	return &keys
}

func (b *Bench) newPoint(st *sender.Stream, c Case, qps int) ingest.Point {
	o := &b.options
	keys := b.keys(c)
	frames := st.FramesPerReport()
	p := ingest.Point{
		Workload: result.Describe(st.Shape(), &keys, o.Stream.Lists), Measure: b.measure(c), Trials: []ingest.Trial{},
		FramesPerReport: frames, BitsPerFrame: st.BitsPerReport() / frames,
		PayloadBitsPerFrame: 8 * st.PayloadPerReport() / frames,
	}
	if o.Input != nil {
		p.Workload.Input = o.Input.Name()
	}
	if c.Has(dta.Postcard) {
		paths, whole := rehearsePaths(b.workload(c, workload.Mix{}, 0), c, o.Stream.Shard, qps)
		share := 1.0
		if total := c.Mix.Total(); total > 0 {
			share = float64(c.Mix[dta.Postcard]) / float64(total)
		}
		p.FramesPerReport += share * (paths - 1.0/dta.Hops) * float64(cmp.Or(c.Redundancy,
			dta.Postcard.DefaultRedundancy()))
		if share == 1 {
			p.WholePaths = &whole
		}
	}
	p.Workload.RegionLen = c.RegionLen
	if sources := len(b.sender.Node.Addresses); sources > 1 {
		p.Workload.Sources = min(sources, qps)
	}
	p.Workload.QPs = qps
	if o.Stream.Shard.Count > 1 {
		p.Workload.QPs = c.QPs // a shard does not know how many the others have
	}
	p.Conclude(false)
	return p
}

func (b *Bench) keys(c Case) workload.Generated {
	keys := b.options.Keys
	keys.Lists = b.options.Stream.Lists
	keys.Interleave = c.Interleave
	return keys
}

func (b *Bench) measure(c Case) ingest.Measure {
	switch {
	case c.NeedsResending(b.sender.Node.MTU):
		return ingest.Goodput
	case b.options.Bursts:
		return ingest.LongestBurst
	}
	return ingest.LosslessRate
}

// prepare returns a case's stream, set to its shape, and the queue pairs in use.
func (b *Bench) prepare(ctx context.Context, c Case) (st *sender.Stream, qps int, err error) {
	o := b.options.For(c)
	transport := rc.Tofino
	if b.measure(c) == ingest.Goodput {
		transport = rc.Reliable
	}
	if transport.Resends() && b.options.Bursts {
		return nil, 0, usage.Errorf("READs and messages above the path MTU of %d must be resent after a loss, "+
			"so %v burst cannot offer them; change %v or %v",
			b.sender.Node.MTU, option.Goal, option.Operation, option.Size)
	}
	st = b.streams[o.FirstPort()]
	if st == nil {
		o.Reliable = transport.Resends()
		if st, err = b.sender.Connect(ctx, o); err != nil {
			return nil, 0, err
		}
		b.streams[o.FirstPort()] = st
	}
	st.SetTransport(transport)
	if c.RegionLen != 0 {
		if err := st.Resize(c.RegionLen); err != nil {
			return nil, 0, err
		}
	}
	return st, st.Use(o.Shard.Share(c.QPs)), st.Reshape(c.Shape)
}

// share returns this sender's part of the whole rate.
func (b *Bench) share(c Case) float64 {
	o := &b.options.Stream
	lists := max(1, o.Lists)
	if c.Primitive == dta.Append {
		return float64(o.Shard.Share(lists)) / float64(lists)
	}
	return 1 / float64(max(1, o.Shard.Count))
}

func (b *Bench) lineRate(p *ingest.Point) float64 {
	return float64(b.sender.Node.Path.Wire.Speed) / p.BitsPerFrame
}

func (b *Bench) plan(c Case, p *ingest.Point) ingest.Plan {
	o := &b.options
	ceiling := o.Ceiling.Value * map[scenario.RateUnit]float64{
		scenario.FramesPerSecond: 1, scenario.ReportsPerSecond: p.FramesPerReport,
		scenario.BitsPerSecond: 1 / p.BitsPerFrame, scenario.LinkShare: b.lineRate(p),
	}[cmp.Or(o.Ceiling.Unit, scenario.ReportsPerSecond)]
	switch {
	case p.Measure == ingest.Goodput:
		return ingest.GoodputTrials{Trial: o.Trial, Ceiling: ceiling * b.share(c)}
	case p.Measure == ingest.LongestBurst:
		return ingest.BurstSearch{Rest: o.Trial, Rate: ceiling}
	case o.Stream.Shard.Count > 1:
		return ingest.Ladder{Trial: o.Trial, Top: ceiling * b.share(c), Share: b.share(c)}
	}
	return ingest.Search{Trial: o.Trial, Ceiling: ceiling}
}

// Run measures every case. If it fails or ctx ends, Points keeps what was finished.
// Many senders keep to one timetable, which begins at start.
func (b *Bench) Run(ctx context.Context, start time.Time, onTrial func(*ingest.Point)) error {
	// A rest lets the collector's queues and buckets recover. That of a timetable
	// must also cover the drain of the slowest sender.
	const rest, timetableRest = 30 * time.Millisecond, 400 * time.Millisecond
	at := start
	finished := 0
	searches := len(b.Points) * b.options.Repeat
	for search := range searches {
		i := search / b.options.Repeat
		c := b.options.Cases[i]
		st, _, err := b.prepare(ctx, c)
		if err != nil {
			return err
		}
		b.reports = nil
		p := &b.Points[i]
		plan := b.plan(c, p)
		first := len(p.Trials)
		for step, more := plan.Next(nil); more; step, more = plan.Next(p.Trials[first:]) {
			b.setStatus(hook.Status{
				Workload:   i,
				Workloads:  len(b.Points),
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
			t, err := b.trial(ctx, st, c, p, step)
			if err = cmp.Or(ctx.Err(), err); err != nil {
				return err
			}
			if b.options.Stream.Shard.Count > 1 {
				at = at.Add(step.Duration + timetableRest)
			}
			t.Search = search % b.options.Repeat
			p.Trials = append(p.Trials, t)
			finished++
			p.Conclude(false)
			onTrial(p)
		}
		p.Conclude(true)
	}
	return nil
}

func (b *Bench) setStatus(s hook.Status) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.status = s
}

// Status returns what the benchmark is doing.
func (b *Bench) Status() hook.Status {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.status
}

// Summary returns the counts of all trials so far.
func (b *Bench) Summary() sender.Summary {
	var sum sender.Progress
	for _, st := range b.streams {
		p := st.Progress()
		sum.Add(&p)
	}
	return b.sender.Summary(sum)
}

// Close disconnects.
func (b *Bench) Close() (err error) {
	for _, st := range b.streams {
		err = errors.Join(err, st.Close())
	}
	return err
}
