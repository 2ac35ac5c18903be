// Package endpoint owns the one loop that joins the protocol machines to a Port.
// A sender and a collector run the same loop; a collector adds a [Listen].
//
// Each turn reads the clock once, hands the frames that arrived to their
// connections, runs the timers that are due, lets the tasks post work, and sends
// a batch. All of that runs on one pinned goroutine. Other goroutines reach it
// through [Endpoint.Post], [Endpoint.Call] and [Endpoint.Do]; every other method
// of an Endpoint or a [Conn] is for code that these run.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// Config sets up an Endpoint.
type Config struct {
	Port datapath.Port
	// CPUs are those that the loop may run on; none leaves it to the kernel.
	CPUs []int
	// BusyPoll keeps the loop from ever sleeping.
	BusyPoll bool
	// Lenient accepts what DTA's script and switch send: any ICRC, any source
	// queue pair on a CM message, and any PSN on the ACK of the greeting.
	Lenient bool
	// Admit, if set, is asked before each request is looked at; false drops it. The
	// request arrived between since and now, which lie far apart after a stall.
	Admit func(since, now clock.Time) bool
	// Listen, if set, makes the endpoint accept connections.
	Listen *Listen
}

// Task runs once a turn until it is done. It returns when it next needs a turn
// of its own accord; it also gets one after every frame sent or received.
type Task func(now clock.Time) (wake clock.Time, done bool)

type task struct {
	run  Task
	done chan struct{}
}

// Endpoint is a running loop with its connections.
type Endpoint struct {
	config   Config
	port     datapath.Port
	random   *rand.Rand
	pool     rc.Pool
	counters Counters

	conns   []*Conn
	byQPN   map[roce.QPN]*Conn
	byID    map[cm.CommID]*Conn
	adrift  *Conn // a connection that has yet to learn its own QPN
	ready   []*Conn
	spare   []*Conn
	timerAt clock.Time
	tasks   []task
	listener

	frame   roce.Frame
	packet  roce.Packet
	message cm.Message
	mad     [cm.MessageLen]byte
	madPSN  roce.PSN

	pending    int        // buffers that the device holds
	moving     clock.Time // when the device last took a frame, or had none
	linkUpAt   clock.Time // when the link was last seen up
	err        error
	spinUntil  clock.Time
	receivedAt clock.Time
	drainedAt  clock.Time // when Receive last left nothing behind
	stopping   bool

	_       [64]byte // other goroutines write what follows
	mutex   sync.Mutex
	mail    []func(clock.Time)
	hasMail atomic.Bool
	ended   bool
	stopped chan struct{}
}

// Start starts the loop.
func Start(c Config) (*Endpoint, error) {
	e := &Endpoint{
		config: c, port: c.Port, random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		byQPN: map[roce.QPN]*Conn{}, byID: map[cm.CommID]*Conn{},
		timerAt: clock.Never, moving: clock.Now(), drainedAt: clock.Now(), linkUpAt: clock.Now(), stopped: make(chan struct{}),
	}
	if c.Listen != nil {
		if err := errors.Join(e.port.Claim(datapath.ClaimRequests()), e.port.Claim(datapath.ClaimRest())); err != nil {
			return nil, err
		}
	}
	go func() {
		defer close(e.stopped)
		defer pin(c.CPUs)()
		e.loop()
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.ended = true
		for _, f := range e.mail {
			f(clock.Now())
		}
	}()
	return e, nil
}

// pin ties the goroutine to a thread and that to the CPUs, until undo is called.
func pin(cpus []int) (undo func()) {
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

// Post has the loop run f soon. After Stop it runs f itself, one caller at a time.
func (e *Endpoint) Post(f func(now clock.Time)) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.ended {
		f(clock.Now())
		return
	}
	e.mail = append(e.mail, f)
	e.hasMail.Store(true)
	e.port.Wake()
}

// Call is Post, and waits until f has run.
func (e *Endpoint) Call(f func(now clock.Time)) {
	done := make(chan struct{})
	e.Post(func(now clock.Time) {
		f(now)
		close(done)
	})
	<-done
}

// Do runs t until it is done or the loop stops. The end of ctx gives t a turn;
// what to do about it is up to t.
func (e *Endpoint) Do(ctx context.Context, t Task) {
	defer context.AfterFunc(ctx, e.port.Wake)()
	done := make(chan struct{})
	e.Post(func(clock.Time) { e.tasks = append(e.tasks, task{t, done}) })
	select {
	case <-done:
	case <-e.stopped:
	}
}

// Wake gives the tasks a turn. Any goroutine may call it.
func (e *Endpoint) Wake() { e.port.Wake() }

// Stop ends the loop once the device has taken the frames that are queued.
func (e *Endpoint) Stop() {
	const drainFor = 200 * time.Millisecond // an invalid descriptor never completes
	giveUp := clock.Now() + drainFor
	e.Do(context.Background(), func(now clock.Time) (clock.Time, bool) {
		if e.pending == 0 && len(e.ready) == 0 || now >= giveUp {
			e.counters.Port, e.stopping = e.port.Counters(), true
		}
		return giveUp, e.stopping
	})
	<-e.stopped
}

func (e *Endpoint) loop() {
	for !e.stopping {
		now := clock.Now()
		if e.hasMail.Load() {
			e.readMail(now)
		}
		received := e.receive(now)
		if now >= e.timerAt {
			e.runTimers(now)
		}
		wake := e.runTasks(now)
		if sent := e.transmit(now); !received && !sent && !e.stopping {
			e.rest(now, min(wake, e.timerAt))
		}
	}
}

func (e *Endpoint) readMail(now clock.Time) {
	e.mutex.Lock()
	mail := e.mail
	e.mail = nil
	e.hasMail.Store(false)
	e.mutex.Unlock()
	for _, f := range mail {
		f(now)
	}
}

func (e *Endpoint) runTasks(now clock.Time) clock.Time {
	earliest := clock.Never
	for i := 0; i < len(e.tasks); i++ {
		wake, done := e.tasks[i].run(now)
		if earliest = min(earliest, wake); done {
			close(e.tasks[i].done)
			e.tasks = slices.Delete(e.tasks, i, i+1)
			i--
		}
	}
	return earliest
}

func (e *Endpoint) runTimers(now clock.Time) {
	e.timerAt = clock.Never
	for i := len(e.conns) - 1; i >= 0; i-- { // backwards, as a connection may leave
		if c := e.conns[i]; c.deadline <= now {
			c.deadline = clock.Never
			e.serveCM(now, c)
			if c.Requester != nil {
				c.Requester.Tick(now)
				e.markReady(c)
			}
		} else {
			e.timerAt = min(e.timerAt, c.deadline)
		}
	}
}

// rest waits for a frame, mail or the time wake.
func (e *Endpoint) rest(now, wake clock.Time) {
	const (
		longest = 200 * time.Millisecond // between two looks at the link's status
		// Completions wake nobody, so they are polled for: eagerly at first.
		eagerFor, lazily = 200 * time.Microsecond, time.Millisecond
	)
	timeout := min(wake-now, longest)
	if stalled := now - e.moving; e.pending > 0 && stalled < eagerFor {
		timeout = 0
	} else if e.pending > 0 {
		timeout = min(timeout, stalled, lazily)
	}
	switch {
	case timeout <= 0 || now < e.spinUntil:
	case !e.config.BusyPoll:
		e.port.Wait(timeout)
	case e.pending > 0:
		// Busy polling drives only the receive side of some drivers, virtio_net among
		// them. A poll wakes their transmit side.
		e.port.Wait(0)
	}
}

// Pending reports whether the device has yet to finish with some frames.
func (e *Endpoint) Pending() bool { return e.pending > 0 }

// Err returns why the link is of no more use: it is gone, or it has been down or
// has taken no frame for as long as patience.
func (e *Endpoint) Err(now clock.Time, patience time.Duration) error {
	switch {
	case e.err != nil:
		return e.err
	case now-e.linkUpAt >= patience && e.port.Status() != nil:
		return fmt.Errorf("%w, and has been for %v; check the cable and `ip link`", e.port.Status(), patience)
	case e.pending > 0 && now-e.moving >= patience:
		return fmt.Errorf("the interface has taken no frame for %v; look for pause frames with `rocegen doctor`, and for driver errors with `dmesg`", patience)
	}
	return nil
}

// LinkStatus returns the port's status at this moment. Any goroutine may call it.
func (e *Endpoint) LinkStatus() error { return e.port.Status() }
