package sender

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
	"github.com/rocegen/rocegen/scenario"
)

// Send sends a prepared load, generated or from a file, and waits until the fate of every frame is
// known. failure is final, and after any other error the stream can go on.
func (st *Stream) Send(ctx context.Context, p *input.Prepared) (failure, err error) {
	load := Load{
		Workload: &p.Generated, Mix: p.Weights(), Schedule: *p.Schedule(), Duration: p.Duration,
		Endless: p.Count == 0 && (p.File == nil || p.Loop), timeline: new(timeline),
	}
	if err := st.Join(ctx, load.Mix); err != nil {
		return nil, err
	}
	described := st.Workload(&p.Generated)
	store := st.describeStore()
	st.note(func(s *scenario.Summary) { s.Workload, s.Store = &described, store })
	if sending := st.request.Events.Sending; sending != nil {
		defer sending(st.Summary)()
	}
	AwaitStart(ctx, st.dialer, p.StartAt)
	behind := st.Progress().Behind
	run, err := st.startLoad(ctx, p.File, load)
	st.note(func(s *scenario.Summary) { addCounts(&s.InputCounts, p.File.Counts()) })
	if run == nil {
		return nil, err
	}
	failure = st.noteSources(run.Wait())
	st.note(func(s *scenario.Summary) { s.Steps = load.timeline.steps() })
	if done := st.Progress(); failure == nil && (done.Behind-behind).Seconds() > 0.01*done.Seconds() {
		asked := option.Rate
		if len(p.Steps) > 0 {
			asked = option.Steps
		}
		s := st.Summary()
		st.dialer.Notice("the run fell short of %v: %sreports/s of the %sreports/s asked for",
			asked, units.SI(s.ReportsPerSecond), units.SI(s.OfferedReportsPerSecond))
	}
	return failure, cmp.Or(errors.Join(err, failure), ctx.Err())
}

// addCounts adds those of another file. It does not write to the map that sum had, which copies may share.
func addCounts(sum *scenario.InputCounts, more scenario.InputCounts) {
	sum.InputCutBeforePorts += more.InputCutBeforePorts
	if len(more.InputSkipped) == 0 {
		return
	}
	skipped := maps.Clone(more.InputSkipped)
	for reason, n := range sum.InputSkipped {
		skipped[reason] += n
	}
	sum.InputSkipped = skipped
}

// AwaitStart returns at a time, unless that is zero, or when ctx ends.
func AwaitStart(ctx context.Context, d *connect.Dialer, at time.Time) {
	switch left := time.Until(at); {
	case at.IsZero():
	case left < 0:
		d.Notice("%v passed %v ago, so this sender starts late; allow more time to connect, and check the clocks",
			option.StartAt, -left.Round(time.Millisecond))
	default:
		d.Notice("connected; waiting %v for %v", left.Round(time.Millisecond), option.StartAt)
		_ = d.Sleep(ctx, left) // the run sees the end of ctx too
	}
}

// startLoad starts a load, with the reports of a file if that is not nil. It returns when the run
// has them all. An error beside a run is that of the file.
func (st *Stream) startLoad(ctx context.Context, file *input.Reports, load Load) (*Run, error) {
	if file == nil {
		return st.Start(ctx, load)
	}
	if err := file.Settle(ctx, st.Layouts(file.Mix())...); err != nil {
		return nil, err
	}
	if !file.Loops() {
		return (&feeding{stream: st, load: load}).all(ctx, file)
	}
	loop, err := file.Hold(ctx, func(p dta.Primitive) (int, error) { return st.joinOne(ctx, p) })
	if err != nil {
		return nil, err
	}
	load.Workload = loop
	load.Mix = loop.Mix
	return st.Start(ctx, load)
}

// joinOne connects to a primitive's store if need be, and returns the length of its data.
func (st *Stream) joinOne(ctx context.Context, p dta.Primitive) (width int, _ error) {
	var only workload.Mix
	only[p] = 1
	if err := st.Join(ctx, only); err != nil {
		return 0, err
	}
	return st.Layouts(only)[0].Width(), nil
}

// feeding moves the reports of an input into a run. A pipe shows its primitives only as they
// come, so each new one hands the load over to a run that has it too.
type feeding struct {
	stream *Stream
	load   Load
	queue  *input.Queue
	run    *Run
	// stop ends the reading, which the end of the run does too until forget is called.
	stop   context.CancelFunc
	forget func() bool
}

func (f *feeding) all(ctx context.Context, file *input.Reports) (*Run, error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	f.stop = stop
	if f.load.Mix.Total() == 0 {
		f.load.Mix[f.stream.Layout().Primitive] = 1
	}
	f.load.Since = f.stream.dialer.Now()
	if err := f.startRun(ctx, 0); err != nil {
		return nil, err
	}
	err := file.Each(reading, input.Batches{
		Meet:  func(p dta.Primitive) (int, error) { return f.meet(ctx, p) },
		Batch: func(p dta.Primitive, batch *dta.Reports) error { return f.queue.Put(reading, p, batch) },
		Pause: func() error { return f.queue.Flush(reading) },
		Drain: func() error { return f.queue.Drain(reading) },
	})
	if errors.Is(err, reading.Err()) {
		err = nil
	}
	f.queue.Close()
	return f.run, err
}

func (f *feeding) startRun(ctx context.Context, taken uint64) error {
	queue := input.NewQueue(len(f.stream.dialer.Node.Workers), f.load.Mix.Primitives(), taken)
	f.load.Workload = queue
	f.load.Ordered = true
	run, err := f.stream.Start(ctx, f.load)
	if err != nil {
		return err
	}
	queue.Pace(run.NewPacer())
	f.queue = queue
	f.run = run
	f.forget = context.AfterFunc(run.Stopping(), f.stop)
	return nil
}

// meet is input.Batches.Meet.
func (f *feeding) meet(ctx context.Context, p dta.Primitive) (width int, err error) {
	width, err = f.stream.joinOne(ctx, p)
	if err != nil || f.load.Mix[p] > 0 {
		return width, err
	}
	if !f.forget() { // the run has stopped
		f.stop()
		return 0, context.Canceled
	}
	f.run.KeepBack()
	f.queue.Close()
	if err := f.run.Wait(); err != nil {
		f.stop()
		return 0, context.Canceled // the run's error is told when its caller waits for it
	}
	if f.queue.Taken() == 0 {
		f.load.Mix = workload.Mix{}
	}
	f.load.Mix[p] = 1
	return width, f.startRun(ctx, f.queue.Taken())
}
