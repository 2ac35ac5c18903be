// Package trace shows what passes a link. A [Pcap] records the frames of any ports. A [Log] tells
// what a backend asks of the kernel and the device: the steps of the set-up, doorbells, completions
// and receives. A doorbell is the publishing of frames to send, with the system call that it may take.
//
// A traced queue is a wrapper that compares the ring indices before and after each
// call. When tracing is off there is no wrapper, and so nothing to pay.
package trace

import (
	"io"
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/fields"
)

// DefaultInFull is the default of Options.InFull.
const DefaultInFull = 10_000

const (
	version = 1
	// Past Options.InFull, one event of each kind is logged in each sampleEvery, with
	// its first sampleFrames frames.
	sampleEvery  = 100 * time.Millisecond
	sampleFrames = 4
)

// Options says where a trace goes and how much it holds.
type Options struct {
	// Out gets each event in one Write. It must not fail or block for long.
	Out  io.Writer
	JSON bool
	// InFull is how many frames are logged in each direction before sampling starts.
	InFull uint64
	// OnTraffic, if set, is called before each event on a ring is written.
	OnTraffic func()
	// Describe, if set, appends what an Ethernet frame holds to its event: text, or further members
	// of a JSON object.
	Describe func(event, frame []byte) []byte
}

// Log is one link's trace. Any goroutine may use it, and a nil Log logs nothing.
type Log struct {
	options Options

	mutex     sync.Mutex
	w         fields.Writer
	sent      budget
	repeats   budget // doorbells that published nothing new
	completed budget
	received  budget
}

// budget decides which events of one kind are logged.
type budget struct {
	seen, logged uint64 // frames, or for repeats events
	nextSample   time.Time
}

// admit returns how many of n frames to log. With 0, the event is left out.
func (b *budget) admit(n int, inFull uint64) int {
	b.seen += uint64(n)
	if b.logged >= inFull {
		now := time.Now()
		if now.Before(b.nextSample) {
			return 0
		}
		n = min(n, sampleFrames)
		b.nextSample = now.Add(sampleEvery)
	}
	b.logged += uint64(n)
	return n
}

// New starts a trace. Give it to a backend in its options, and close it after the link.
func New(o Options) *Log {
	l := &Log{options: o, w: fields.Writer{JSON: o.JSON}}
	l.event("start", func(w *fields.Writer) {
		w.Uint("version", version)
		w.Uint("frames_in_full", o.InFull)
	})
	return l
}

// event writes one event. The caller holds the mutex.
func (l *Log) event(name string, body func(w *fields.Writer)) {
	w := &l.w
	w.B = w.B[:0]
	w.Begin()
	if w.JSON {
		w.Time("time", time.Now())
		w.Text("event", name)
	} else {
		w.B = append(time.Now().AppendFormat(w.B, "15:04:05.000000 "), name...)
	}
	body(w)
	w.End()
	w.Plain("\n")
	_, _ = l.options.Out.Write(w.B) // its owner reports what it loses
}

func (l *Log) describe(frame []byte) {
	if l.options.Describe != nil {
		l.w.B = l.options.Describe(l.w.B, frame)
	}
}

// Arg is an argument of a step.
type Arg struct{ write func(w *fields.Writer) }

// Int is an argument that is a number, and not negative.
func Int(name string, value int) Arg {
	return Arg{func(w *fields.Writer) { w.Uint(name, uint64(value)) }}
}

// Text is an argument that is a string.
func Text(name, value string) Arg { return Arg{func(w *fields.Writer) { w.Text(name, value) }} }

// Step logs a step of the set-up, and how it ended.
func (l *Log) Step(name string, err error, args ...Arg) {
	if l == nil {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.event("setup", func(w *fields.Writer) {
		w.Text("step", name)
		for _, arg := range args {
			arg.write(w)
		}
		if err != nil {
			w.Text("result", err.Error())
		} else {
			w.Text("result", "ok")
		}
	})
}

// Close logs the totals, which tell how much sampling left out.
func (l *Log) Close() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.event("end", func(w *fields.Writer) {
		w.Uint("published", l.sent.seen)
		w.Uint("completed", l.completed.seen)
		w.Uint("received", l.received.seen)
		w.Uint("not_shown", l.sent.seen-l.sent.logged+l.received.seen-l.received.logged)
	})
	return nil
}
