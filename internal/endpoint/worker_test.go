package endpoint

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// stepper is a Scheduler that polls its worker while somebody waits.
type stepper struct {
	now     clock.Time
	worker  *Worker
	stopped bool
}

func (s *stepper) Now() clock.Time { return s.now }
func (*stepper) Seed() uint64      { return 1 }
func (s *stepper) Start(w *Worker) { s.worker = w }

func (s *stepper) Await(ctx context.Context, done <-chan struct{}) error {
	for next := s.now; ; {
		select {
		case <-done:
			return nil
		default:
		}
		if s.stopped {
			panic("it waits for a worker that has stopped")
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		s.now = max(next, s.now.Add(time.Microsecond))
		var running bool
		next, running = s.worker.Poll(s.now)
		s.stopped = !running
	}
}

func startWorker(t *testing.T) (*Worker, *testPort) {
	port := newPort()
	w, err := StartWorker(Config{Port: port}, new(stepper))
	check(t, err)
	return w, port
}

func TestMailIsReadInOrderAlsoAfterStop(t *testing.T) {
	w, _ := startWorker(t)
	var read []int
	letter := func(n int) func(clock.Time) { return func(clock.Time) { read = append(read, n) } }
	w.Post(letter(1))
	w.Post(letter(2))
	if read != nil {
		t.Error("mail was read outside a poll")
	}
	w.Call(letter(3))
	w.Post(letter(4))
	w.Stop()
	w.Call(letter(5))
	if !slices.Equal(read, []int{1, 2, 3, 4, 5}) {
		t.Error(read)
	}
}

func TestAJobOutlivesItsWaiterButNotItsWorker(t *testing.T) {
	w, _ := startWorker(t)
	polls := 0
	endless := func(clock.Time) (clock.Time, bool) {
		polls++
		return clock.Never, false
	}
	job := w.Go(t.Context(), endless)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := job.Await(cancelled); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	check(t, w.Sleep(t.Context(), time.Second))
	if polls < 2 || w.Now().Sub(0) < time.Second {
		t.Errorf("%d polls by %v", polls, w.Now())
	}
	w.Stop()
	before := polls
	job.Wait()
	w.Go(t.Context(), endless).Wait()
	w.Stop()
	if polls != before {
		t.Error("a task ran after Stop")
	}
}

func TestStopWaitsForTheDeviceButNotForEver(t *testing.T) {
	for pending, want := range []time.Duration{0, 200 * time.Millisecond} {
		w, port := startWorker(t)
		port.pending = pending
		w.Call(func(clock.Time) {})
		began := w.Now()
		w.Stop()
		if took := w.Now().Sub(began); took.Round(time.Millisecond) != want {
			t.Errorf("with %d frames pending it took %v", pending, took)
		}
	}
}

func TestYieldUntilGivesUp(t *testing.T) {
	calls := 0
	if !YieldUntil(func() bool { calls++; return calls == 2 }) || YieldUntil(func() bool { return false }) {
		t.Error("YieldUntil does not tell whether its condition came true")
	}
}
