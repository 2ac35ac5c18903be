package endpoint

import (
	"context"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/clock"
)

// Thread is the Scheduler that gives a worker a goroutine and the real clock.
type Thread struct {
	// CPUs are those that the worker may run on; none leaves it to the kernel.
	CPUs []int
	// BusyPoll keeps the worker from ever sleeping.
	BusyPoll bool
}

// Now implements Scheduler.
func (Thread) Now() clock.Time { return clock.Now() }

// Seed implements Scheduler.
func (Thread) Seed() uint64 { return rand.Uint64() }

// Start implements Scheduler.
func (t Thread) Start(w *Worker) { go t.run(w) }

// Await implements Scheduler.
func (Thread) Await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// yieldAfter is the time in which a peer with a CPU of its own has answered.
const yieldAfter = 5 * time.Microsecond

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) } // it cannot fail

// YieldUntil is for a caller that waits for a worker, and reports whether done came true. While some thread
// takes the caller's CPU, as a worker does that shares it, yielding is much cheaper than a sleep. On a CPU
// of its own it gives up soon.
func YieldUntil(done func() bool) bool {
	const longest = 2 * time.Millisecond
	start := clock.Now()
	for now, takenAt := start, start; !done(); {
		if now.Sub(takenAt) >= leastSpin || now.Sub(start) >= longest {
			return false
		}
		before := now
		yield()
		if now = clock.Now(); now.Sub(before) >= yieldAfter {
			takenAt = now
		}
	}
	return true
}

func (t Thread) run(w *Worker) {
	unpin := Pin(t.CPUs)
	defer unpin()
	e := w.Endpoint
	if e.config.Fault != nil {
		debug.SetPanicOnFault(true)
		defer w.endOnFault()
	}
	var busyAt clock.Time
	for {
		now := clock.Now()
		next, running := w.Poll(now)
		switch {
		case !running:
			return
		case next <= now:
			busyAt = now
		case now < e.spinUntil && now.Sub(busyAt) < yieldAfter:
		case now < e.spinUntil: // the peer, or the program that feeds us, may be waiting for this very CPU
			yield()
		case !t.BusyPoll:
			e.port.Wait(next.Sub(now))
		case e.Pending():
			// Busy polling drives only the receive side of some drivers, virtio_net among
			// them. A poll wakes their transmit side.
			e.port.Wait(0)
		}
	}
}

// endOnFault is deferred. The poll that faulted is unfinished, so no other follows it.
func (w *Worker) endOnFault() {
	cause := recover()
	if cause == nil {
		return
	}
	e := w.Endpoint
	if fault, ok := cause.(interface{ Addr() uintptr }); !ok || !e.config.Fault(fault.Addr()) {
		panic(cause)
	}
	e.counters.Port = e.port.Counters()
	e.stopped = true
	w.end(clock.Now())
}

// Pin ties the goroutine to a thread and that to the CPUs, until undo is called.
func Pin(cpus []int) (undo func()) {
	var before, set unix.CPUSet
	if len(cpus) == 0 || unix.SchedGetaffinity(0, &before) != nil {
		return func() {}
	}
	runtime.LockOSThread()
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	_ = unix.SchedSetaffinity(0, &set) // the caller has checked that they are allowed
	// By default the kernel may wake a sleeper 50 µs late, which pacing would show.
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	return func() {
		_ = unix.SchedSetaffinity(0, &before)
		runtime.UnlockOSThread()
	}
}
