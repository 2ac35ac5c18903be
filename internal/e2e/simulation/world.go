// Package simulation runs the product's own senders and collectors over a faulty
// network, from a seed and on a clock of its own.
//
// A [World] takes the place of the two things that the product gets from outside:
// a [Host] is both the network of a node and the scheduler of its workers.
// Scripts run as coroutines, which give way whenever the product waits, so a
// whole schedule is one thread and follows from its seed.
package simulation

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// World is a network, its hosts and its clock.
type World struct {
	Random *rand.Rand
	// Invariant, if set, is checked after every step.
	Invariant func() error

	now     clock.Time
	hosts   []*Host
	flying  []flight // by time of arrival
	scripts []*script
	running *script
}

// script is a coroutine that drives senders and collectors.
type script struct {
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	ready  func() bool // whether what it waits for has come
	wakeAt clock.Time
	err    error
	ended  bool
}

// NewWorld returns an empty world.
func NewWorld(seed uint64) *World {
	return &World{Random: rand.New(rand.NewPCG(seed, 0)), now: clock.Time(time.Second)}
}

// Now reads the world's clock.
func (w *World) Now() clock.Time { return w.now }

// errAbandoned unwinds the scripts of a world that has failed.
var errAbandoned = errors.New("abandoned")

// Go adds a script. Its error ends the world.
func (w *World) Go(run func() error) {
	s := &script{ready: func() bool { return true }, wakeAt: clock.Never}
	s.resume, s.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != errAbandoned { //nolint:errorlint // it is not wrapped
				panic(cause)
			}
		}()
		s.yield = yield
		s.err = run()
	})
	w.scripts = append(w.scripts, s)
}

// Until has the running script wait for a condition.
func (w *World) Until(ready func() bool) {
	s := w.running
	s.ready = ready
	if !s.yield(struct{}{}) {
		panic(errAbandoned)
	}
}

// Sleep has the running script wait for a while.
func (w *World) Sleep(d time.Duration) {
	s := w.running
	s.wakeAt = w.now.Add(d)
	w.Until(func() bool { return w.now >= s.wakeAt })
	s.wakeAt = clock.Never
}

// Run adds a script, and steps until all scripts have ended or one has failed.
func (w *World) Run(run func() error) error {
	const mostSteps = 3_000_000
	w.Go(run)
	defer func() {
		for _, s := range w.scripts {
			w.running = s
			s.stop()
		}
	}()
	for range mostSteps {
		if err := w.step(); err != nil {
			return fmt.Errorf("at %v: %w", w.now, err)
		}
		if len(w.scripts) == 0 {
			return nil
		}
	}
	return fmt.Errorf("at %v: no end in sight", w.now)
}

// step does what is due, and moves the clock to what is due next.
func (w *World) step() error {
	// A turn takes this long, so that a busy worker does not stop the clock.
	const turnTakes = 100 * time.Nanosecond
	w.deliver()
	for _, h := range w.hosts {
		h.turn()
	}
	if w.Invariant != nil {
		if err := w.Invariant(); err != nil {
			return err
		}
	}
	if err := w.runScripts(); err != nil || len(w.scripts) == 0 {
		return err
	}
	next := clock.Never
	if len(w.flying) > 0 {
		next = w.flying[0].at
	}
	for _, h := range w.hosts {
		next = min(next, h.due())
	}
	for _, s := range w.scripts {
		next = min(next, s.wakeAt)
	}
	if next == clock.Never {
		return errors.New("all wait for nothing")
	}
	w.now = max(next, w.now.Add(turnTakes))
	return nil
}

func (w *World) runScripts() error {
	for i := 0; i < len(w.scripts); i++ { // a script may add one
		s := w.scripts[i]
		if !s.ready() {
			continue
		}
		w.running = s
		_, alive := s.resume()
		s.ended = !alive
		if s.err != nil {
			return s.err
		}
		for _, h := range w.hosts {
			h.wake()
		}
	}
	w.scripts = slices.DeleteFunc(w.scripts, func(s *script) bool { return s.ended })
	return nil
}
