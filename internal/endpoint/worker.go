package endpoint

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// Scheduler polls workers, and lets other code wait for them. The
// product has one, [Thread]; a simulation has another, with a clock of its own.
type Scheduler interface {
	Now() clock.Time
	// Seed returns a new seed for an endpoint.
	Seed() uint64
	// Start has w.Poll called from now on, until it reports that w has stopped.
	Start(w *Worker)
	// Await returns nil when done is closed, or the error of ctx if that ends first.
	Await(ctx context.Context, done <-chan struct{}) error
}

// Worker is an endpoint that is being polled. Any goroutine may call its
// methods, but for Poll.
type Worker struct {
	// Endpoint is for the functions and tasks that the worker runs.
	Endpoint  *Endpoint
	scheduler Scheduler
	jobs      []*Job

	_       [64]byte // other goroutines write what follows
	mutex   sync.Mutex
	mail    []func(clock.Time)
	hasMail atomic.Bool
	ended   bool
}

// StartWorker makes an endpoint and hands it to a scheduler.
func StartWorker(c Config, s Scheduler) (*Worker, error) {
	e, err := New(s.Now(), s.Seed(), c)
	if err != nil {
		return nil, err
	}
	w := &Worker{Endpoint: e, scheduler: s}
	e.post = w.Post
	s.Start(w)
	return w, nil
}

// Poll reads the mail and polls the endpoint. It is for the Scheduler.
func (w *Worker) Poll(now clock.Time) (next clock.Time, running bool) {
	if w.hasMail.Load() {
		for _, f := range w.takeMail() {
			f(now)
		}
	}
	next = w.Endpoint.Poll(now)
	if w.Endpoint.stopped {
		w.end(now)
		return clock.Never, false
	}
	return next, true
}

func (w *Worker) takeMail() []func(clock.Time) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	mail := w.mail
	w.mail = nil
	w.hasMail.Store(false)
	return mail
}

// end answers the last mail, and lets go of those who wait for a job.
func (w *Worker) end(now clock.Time) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.ended = true
	for _, f := range w.mail {
		f(now)
	}
	for _, job := range w.jobs {
		close(job.done)
	}
}

// Now reads the scheduler's clock.
func (w *Worker) Now() clock.Time { return w.scheduler.Now() }

// Post has the worker run f soon. After Stop it runs f itself, one caller at a time.
func (w *Worker) Post(f func(now clock.Time)) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.ended {
		f(w.Now())
		return
	}
	w.mail = append(w.mail, f)
	w.hasMail.Store(true)
	w.Wake()
}

// Call is Post, and waits until f has run.
func (w *Worker) Call(f func(now clock.Time)) {
	job := &Job{scheduler: w.scheduler, done: make(chan struct{})}
	w.Post(func(now clock.Time) {
		f(now)
		close(job.done)
	})
	job.Wait()
}

// Job is a task that a worker runs.
type Job struct {
	scheduler Scheduler
	done      chan struct{}
}

// Go runs t until it is done or the worker stops. The end of ctx has t run once more;
// what to do about it is up to t.
func (w *Worker) Go(ctx context.Context, t Task) *Job {
	job := &Job{scheduler: w.scheduler, done: make(chan struct{})}
	w.Post(func(clock.Time) {
		if w.Endpoint.stopped {
			close(job.done)
			return
		}
		forget := context.AfterFunc(ctx, w.Wake)
		w.jobs = append(w.jobs, job)
		w.Endpoint.Add(func(now clock.Time) (clock.Time, bool) {
			wake, done := t(now)
			if done {
				forget()
				w.jobs = slices.DeleteFunc(w.jobs, func(other *Job) bool { return other == job })
				close(job.done)
			}
			return wake, done
		})
	})
	return job
}

// Wait returns when the job has ended.
func (j *Job) Wait() { _ = j.Await(context.Background()) } // only a context can fail it

// Await is Wait, unless ctx ends first. The job then goes on.
func (j *Job) Await(ctx context.Context) error { return j.scheduler.Await(ctx, j.done) }

// Sleep waits for a while by the scheduler's clock, unless ctx ends first.
func (w *Worker) Sleep(ctx context.Context, d time.Duration) error {
	until := w.Now().Add(d)
	w.Go(ctx, func(now clock.Time) (clock.Time, bool) { return until, now >= until || ctx.Err() != nil }).Wait()
	return ctx.Err()
}

// Wake has the tasks run.
func (w *Worker) Wake() { w.Endpoint.port.Wake() }

// LinkStatus returns the port's status at this moment.
func (w *Worker) LinkStatus() error { return w.Endpoint.port.Status() }

// Stop ends the polling once the device has taken the frames that are queued. The
// port may be closed when it returns.
func (w *Worker) Stop() {
	const drainFor = 200 * time.Millisecond // an invalid descriptor never completes
	e := w.Endpoint
	giveUp := w.Now().Add(drainFor)
	// The task is never done, so its job ends with the worker.
	w.Go(context.Background(), func(now clock.Time) (clock.Time, bool) {
		if e.pending == 0 && len(e.ready) == 0 || now >= giveUp {
			e.counters.Port = e.port.Counters()
			e.stopped = true
		}
		return giveUp, false
	}).Wait()
}
