package sender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/pace"
)

// Load is what to send, how fast and for how long.
type Load struct {
	Workload workload.Workload
	// Schedule is for the whole workload, of which a shard sends its part.
	Schedule pace.Schedule
	// Duration, if not 0, ends the run before the workload does.
	Duration time.Duration
	// Latency, if set, is handed samples of the time from when a frame was due
	// until its ACK, by the worker that it names. None is from a resent frame.
	Latency func(worker int, sample time.Duration)
}

// Run is a load that is being sent.
type Run struct {
	stream  *Stream
	load    Load
	feeders []*feeder
	jobs    []*endpoint.Job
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
	rate, err := st.reportRate(load.Schedule.Rate)
	if err != nil {
		return nil, err
	}
	run := &Run{stream: st, load: load}
	run.interrupted, run.interrupt = context.WithCancel(ctx)
	run.stopping, run.stop = context.WithCancel(run.interrupted)
	start := st.sender.Now()
	for _, feed := range st.feeds {
		run.feeders = append(run.feeders, run.newFeeder(feed, pace.New(load.Schedule, rate, start), start))
	}
	for _, f := range run.feeders {
		run.jobs = append(run.jobs, f.feed.worker.Go(run.interrupted, f.turn))
	}
	return run, nil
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
	var unconfirmed uint64
	for _, f := range r.feeders {
		if f.err != nil {
			return f.err
		}
		unconfirmed += f.unconfirmed
	}
	if r.stream.sender.options.Transport.Resends() && unconfirmed > 0 {
		return fmt.Errorf("%d frames were still %w when the run was stopped; the collector may or may not have them",
			unconfirmed, ErrUnconfirmed)
	}
	return nil
}

// Unsent returns how many frames were made and have never been sent, as after a
// run that lost its connection.
func (st *Stream) Unsent() (frames uint64) {
	for _, qp := range st.qps {
		qp.worker.Call(func(clock.Time) { frames += qp.conn.Requester.Unsent() })
	}
	return frames
}

// Interrupted reports whether err says no more than that a context ended.
func Interrupted(err error) bool { return errors.Is(err, context.Canceled) }
