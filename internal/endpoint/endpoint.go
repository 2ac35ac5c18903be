// Package endpoint owns the one loop that joins the protocol machines to a Port.
// A sender and a collector run the same loop; a collector adds a [Listen].
//
// An [Endpoint] is a machine like those that it drives: it reads no clock and
// never waits. [Endpoint.Poll] hands the frames that arrived to their connections,
// runs the timers that are due, lets the tasks post work, sends a batch, and says
// when the next poll is due. A [Worker] adds the mail through which other
// goroutines reach it, and a [Scheduler] polls it.
package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// Config sets up an Endpoint.
type Config struct {
	Port datapath.Port
	// Lenient accepts what DTA's script and switch send: any ICRC, any source
	// queue pair on a CM message, and any PSN on the ACK of the region advertisement.
	Lenient bool
	// Admit, if set, is asked before each request is looked at; false drops it. The
	// request arrived between since and now, which lie far apart after a stall.
	Admit func(since, now clock.Time) bool
	// Plain has every frame parsed by itself. Tests hold the quick way equal to that.
	Plain bool
	// PKey is the partition of all our frames, by default roce.DefaultPKey.
	PKey uint16
	// QPNs is what our queue pairs are numbered from, by default AllQPNs.
	QPNs QPNRange
	// Listen, if set, makes the endpoint accept connections.
	Listen *Listen
	// Fault, if set, is told the address of a memory fault on a Thread, as a mapped file
	// causes when it shrinks. If it returns true the worker ends, and not the process.
	Fault func(addr uintptr) bool
}

// QPNRange is some consecutive queue pair numbers.
type QPNRange struct {
	First roce.QPN
	Count uint32
}

// AllQPNs leaves out the low numbers, which the host's own RDMA devices hand out, and
// the highest, which is for multicast.
var AllQPNs = QPNRange{First: 1 << 20, Count: roce.Mask24 - 1<<20}

// Task runs once a poll until it is done. It returns when it next needs a poll
// of its own accord; it also gets one after every frame sent or received.
type Task func(now clock.Time) (wake clock.Time, done bool)

// Endpoint is the loop's state, with its connections. Its methods, and those of
// a Conn, are for the code that its Worker runs.
type Endpoint struct {
	config   Config
	port     datapath.Port
	random   *rand.Rand
	pool     rc.Pool
	counters Counters
	post     func(func(clock.Time)) // the worker's

	conns      []*Conn
	byQPN      map[roce.QPN]*Conn
	byID       map[cm.CommID]*Conn
	unnumbered *Conn   // a connection that has yet to learn its own QPN
	ready      []*Conn // those that may have something to send
	spare      []*Conn // the memory of the next ready
	timerAt    clock.Time
	tasks      []Task
	listener

	// Scratch space, so that a frame costs no allocation.
	frame      roce.Frame
	packet     roce.Packet
	message    cm.Message
	mad        [cm.MessageLen]byte
	madPSN     roce.PSN
	matching   *stamp.Scratch // made when it is first needed
	answers    []byte
	payloadLen uint64 // that this poll has sent

	pending    int        // buffers that the device holds
	movedAt    clock.Time // when the device last took a frame, or had none
	linkUpAt   clock.Time // when the link was last seen up
	receivedAt clock.Time
	drainedAt  clock.Time // when Receive last left nothing behind
	quiet      bool       // the last poll found that nothing had come for quietAfter
	spinUntil  clock.Time // more frames are likely to arrive before this
	err        error
	stopped    bool // the port is no longer ours to use
}

// New returns an endpoint whose QPNs, PSNs and IDs follow from the seed.
func New(now clock.Time, seed uint64, c Config) (*Endpoint, error) {
	c.PKey = cmp.Or(c.PKey, roce.DefaultPKey)
	if c.Listen != nil {
		err := errors.Join(c.Port.Claim(datapath.ClaimRequests()), c.Port.Claim(datapath.ClaimRest()))
		if err != nil {
			return nil, err
		}
	}
	return &Endpoint{
		config:    c,
		port:      c.Port,
		random:    rand.New(rand.NewPCG(seed, 0)),
		byQPN:     map[roce.QPN]*Conn{},
		byID:      map[cm.CommID]*Conn{},
		listener:  listener{byPeer: map[Peer][]*Conn{}, rivals: map[*Conn]cm.CommID{}},
		timerAt:   clock.Never,
		movedAt:   now,
		drainedAt: now,
		linkUpAt:  now,
	}, nil
}

// Port returns the port, for code on the worker that sends frames of its own.
func (e *Endpoint) Port() datapath.Port { return e.port }

// Add has a task run from the next poll on.
func (e *Endpoint) Add(t Task) { e.tasks = append(e.tasks, t) }

// Poll runs the loop once, and returns when the next poll is due unless a frame
// arrives first. That is now if there is more to do.
func (e *Endpoint) Poll(now clock.Time) (next clock.Time) {
	received := e.receive(now)
	if now >= e.timerAt {
		e.runTimers(now)
	}
	wake := e.runTasks(now)
	sent := e.transmit(now)
	if received || sent {
		return now
	}
	return min(wake, e.timerAt, e.lookAtDevice(now), e.quietAt())
}

// Waking a sleeper costs tens of microseconds, and two peers that wait for each other would take turns to
// sleep. So a worker polls on after a batch, for longer after a longer one. Single frames cost no polling.
const leastSpin, spinEach, mostSpin = 40 * time.Microsecond, 2 * time.Microsecond, 600 * time.Microsecond

// spinAfter takes the frames of a batch, and roughly its length. Each KiB counts as one more frame.
func (e *Endpoint) spinAfter(now clock.Time, frames, bytes int) {
	if frames > 2 {
		e.spinUntil = max(e.spinUntil, now.Add(min(mostSpin, leastSpin+time.Duration(frames+bytes>>10)*spinEach)))
	}
}

// lookAtDevice returns when to ask for completions and for the link's status,
// neither of which wakes anybody.
func (e *Endpoint) lookAtDevice(now clock.Time) clock.Time {
	const (
		whenIdle = 200 * time.Millisecond
		eagerFor = 200 * time.Microsecond
		lazily   = time.Millisecond
	)
	stalled := now.Sub(e.movedAt)
	switch {
	case e.pending == 0:
		return now.Add(whenIdle)
	case stalled < eagerFor:
		return now
	}
	return now.Add(min(stalled, lazily))
}

func (e *Endpoint) runTasks(now clock.Time) clock.Time {
	earliest := clock.Never
	for i := 0; i < len(e.tasks); {
		wake, done := e.tasks[i](now)
		if done {
			e.tasks = slices.Delete(e.tasks, i, i+1)
			continue
		}
		earliest = min(earliest, wake)
		i++
	}
	return earliest
}

func (e *Endpoint) runTimers(now clock.Time) {
	e.timerAt = clock.Never
	for i := len(e.conns) - 1; i >= 0; i-- { // backwards, as a connection may leave
		c := e.conns[i]
		if c.deadline > now {
			e.timerAt = min(e.timerAt, c.deadline)
			continue
		}
		c.deadline = clock.Never
		e.serveCM(now, c)
		if c.Requester != nil {
			c.Requester.Tick(now)
			e.markReady(c)
		}
	}
}

// Pending reports whether the device has yet to finish with some frames.
func (e *Endpoint) Pending() bool { return e.pending > 0 }

// Err returns why the link is of no more use: it is gone, or it has been down or
// has taken no frame for as long as patience.
func (e *Endpoint) Err(now clock.Time, patience time.Duration) error {
	stalled := e.pending > 0 && now.Sub(e.movedAt) >= patience
	switch {
	case e.err != nil:
		return e.err
	case (stalled || now.Sub(e.linkUpAt) >= patience) && e.port.Status() != nil: // the status comes a little late
		return fmt.Errorf("%w, and has been for %v; check the cable and `ip link`", e.port.Status(), patience)
	case stalled:
		return fmt.Errorf("the interface has taken no frame for %v; "+
			"look for pause frames with `rocegen doctor`, and for driver errors with `dmesg`", patience)
	}
	return nil
}
