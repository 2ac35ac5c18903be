package sender

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// Load is what to send, how fast and for how long.
type Load struct {
	Workload workload.Workload
	// Mix, if not zero, has the primitives to send, all of which have joined the stream. Their
	// reports share one numbering. Their skew is limited, unless the workload is Ordered by itself.
	Mix     workload.Mix
	Ordered bool
	// Since, if not 0, is when the load began, for a run that takes it over from another.
	Since clock.Time
	// Schedule is for the whole workload, of which a shard sends its part.
	Schedule workload.Schedule
	// Endless says that the workload has no last report. An isolated source that lags then skips some.
	Endless bool
	// Duration, if not 0, ends the run before the workload does.
	Duration time.Duration
	// Latency, if set, is handed samples of the time from when a frame was due
	// until its ACK, by the worker that it names. None is from a resent frame. So is Events.Latency.
	Latency func(worker int, sample time.Duration)
	// ConsumedLatency is Latency until the head of a ring has passed a record.
	ConsumedLatency func(worker int, sample time.Duration)
	// Unflushed leaves unwritten what the writers have kept back at the end, for a
	// measurement that such a burst would spoil.
	Unflushed bool
	// Patient waits for all that was posted within Duration, however long that takes.
	Patient bool

	timeline *timeline // gets the counts and latency of each of the schedule's steps
}

// Run is a load that is being sent.
type Run struct {
	stream     *Stream
	load       Load
	generated  *workload.Generated // the load's workload, if it is one
	spacing    float64             // frames a second within a message, or 0
	generators []*generator
	start      clock.Time
	keepsBack  atomic.Bool
	jobs       []*endpoint.Job
	executed   bool // the collector will execute no more of its frames
	// interrupted ends with the context of Start, or when one worker fails.
	interrupted context.Context
	interrupt   context.CancelFunc
	// stopping also ends when a worker takes no more reports.
	stopping context.Context
	stop     context.CancelFunc
}

// Run sends a load and waits until the fate of every frame is known. The end of
// ctx stops it early and shortens that wait, and is no error in itself. After a
// run that ended by itself, the stream can run another.
func (st *Stream) Run(ctx context.Context, load Load) error {
	run, err := st.Start(ctx, load)
	if err != nil {
		return err
	}
	return run.Wait()
}

// Start is Run without the wait.
func (st *Stream) Start(ctx context.Context, load Load) (*Run, error) {
	schedule, err := load.Schedule.InReports(func(r scenario.Rate) (float64, error) { return st.reportRate(load.Mix, r) })
	if err != nil {
		return nil, err
	}
	load.Schedule = schedule
	rate := schedule.Rate.Value
	if st.broken() {
		return nil, usage.Errorf("an earlier load ended in the middle of a message, so the connection takes no more")
	}
	if err := st.catchUp(ctx); err != nil {
		return nil, err
	}
	members := st.members(load.Mix)
	generated, _ := load.Workload.(*workload.Generated)
	if len(members) > 1 && !load.Ordered {
		load.Workload = workload.LimitSkew(load.Workload)
	}
	st.endless = load.Endless
	run := &Run{stream: st, load: load, generated: generated, spacing: st.spacing(&schedule)}
	if err := st.announce(uint64(st.Layout().Size)); err != nil {
		return nil, err
	}
	if rate > 0 {
		st.note(func(s *scenario.Summary) {
			s.OfferedReportsPerSecond = rate / float64(max(1,
				st.request.Shard.Count))
		})
	}
	run.interrupted, run.interrupt = context.WithCancel(ctx)
	run.stopping, run.stop = context.WithCancel(run.interrupted)
	run.start = cmp.Or(load.Since, st.dialer.Now())
	for _, member := range members {
		for _, feed := range member.feeds {
			run.generators = append(run.generators, run.newGenerator(member, feed, run.NewPacer(), run.start))
		}
	}
	for _, f := range run.generators {
		run.jobs = append(run.jobs, f.feed.worker.Go(run.interrupted, f.poll))
	}
	return run, nil
}

// NewPacer returns a pacer of the run's timetable.
func (r *Run) NewPacer() *workload.Pacer {
	return workload.NewPacer(r.load.Schedule, r.load.Schedule.Rate.Value, r.start)
}

// KeepBack leaves partial batches and paths to the next run, which must follow.
func (r *Run) KeepBack() { r.keepsBack.Store(true) }

// spacing returns the rate for the frames of messages that each take a while at a
// steady rate. It is a little higher, so that a message which was held up catches up.
func (st *Stream) spacing(s *workload.Schedule) float64 {
	const mostMessages, headroom = 1000, 1.01
	reportsPerSecond := s.Rate.Value
	if cmp.Or(s.Pattern, scenario.Steady) != scenario.Steady || s.Steps != nil || reportsPerSecond > mostMessages ||
		st.Layout().Size <= int(st.dialer.Node.MTU) || st.Layout().Records != nil {
		return 0
	}
	return headroom * reportsPerSecond * st.FramesPerReport()
}

// announce is told the length of messages that are about to be posted.
func (st *Stream) announce(length uint64) error {
	if length <= uint64(st.dialer.Node.MTU) {
		return nil
	}
	return st.group.BeforeLongMessage()
}

// broken is for the time between two runs.
func (st *Stream) broken() bool {
	return slices.ContainsFunc(st.qps, func(qp *queuePair) bool { return qp.broken && qp.ledger.failure == nil })
}

// Stopping returns a context that ends when the run takes no more reports.
func (r *Run) Stopping() context.Context { return r.stopping }

// Await returns nil when the run has ended, or the error of ctx if that ends
// first. The run then goes on.
func (r *Run) Await(ctx context.Context) error {
	for _, job := range r.jobs {
		if err := job.Await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Wait waits for the end of the run, and returns why it failed.
func (r *Run) Wait() error {
	defer r.interrupt()
	for _, job := range r.jobs {
		job.Wait()
	}
	r.stream.lastRun = r
	var unconfirmed uint64
	for _, f := range r.generators {
		if f.err != nil {
			return f.err
		}
		unconfirmed += f.unconfirmed
	}
	if r.stream.transport.Resends() && unconfirmed > 0 {
		return fmt.Errorf("%d frames were still %w when the run was stopped; the collector may or may not have them",
			unconfirmed, connect.ErrUnconfirmed)
	}
	r.executed = r.stream.transport.AwaitsAcks() && r.interrupted.Err() == nil
	return nil
}

// Unsent returns how many frames were made and have never been sent, as after a
// run that lost its connection.
func (st *Stream) Unsent() (frames uint64) {
	for _, qp := range st.qps {
		qp.Worker.Call(func(clock.Time) { frames += qp.abandonedFrames })
	}
	return frames
}
