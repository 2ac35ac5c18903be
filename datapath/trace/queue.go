package trace

import (
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/fields"

	"github.com/rocegen/rocegen/datapath"
)

// Queue is what a backend provides: one socket on one NIC queue. The first five
// methods keep the contract of datapath.Port, except that Receive returns frames
// whoever claimed them, and RxFrames is left to the port.
type Queue interface {
	Reserve(n, size int) datapath.Slots
	Commit(n int)
	Flush() (pending int, err error)
	Receive() [][]byte
	Counters() datapath.Counters
	// Rings shows the state of the queue, for the trace.
	Rings() Rings
	// FD returns a file descriptor that polls readable when Receive has frames, or -1.
	FD() int
	Close() error
}

// Rings is the state of a queue. The indices run free.
type Rings struct {
	Tx                     TxRing
	Producer, Consumer     uint32 // of the TX ring
	Completed              uint32 // the consumer of the completion ring
	RxProducer, RxConsumer uint32
	Wakeups                Wakeups
}

// Wakeups counts the system calls that tell the kernel of frames to send.
type Wakeups struct {
	Calls uint32
	Last  unix.Errno
}

// Hidden is the result of a call that a library made and does not report.
const Hidden = ^unix.Errno(0)

// Add notes one call.
func (w *Wakeups) Add(result unix.Errno) {
	w.Calls++
	w.Last = result
}

// TxRing shows the descriptors of a TX ring, by their free-running index.
type TxRing interface {
	Buffer(i uint32) []byte
	// Place returns the offset of a buffer in the link's memory, and whether its frame goes on in the next.
	Place(i uint32) (offset uint64, continued bool)
}

func wakeupResult(w, before Wakeups) string {
	switch {
	case w.Calls == before.Calls:
		return "not_needed"
	case w.Last == 0:
		return "ok"
	case w.Last == Hidden:
		return "unknown"
	}
	return unix.ErrnoName(w.Last)
}

// Wrap returns q with its work logged under the number of its NIC queue. A backend calls it for
// the Log in its options.
func (l *Log) Wrap(q Queue, number int) Queue {
	if l == nil {
		return q
	}
	return &traced{Queue: q, log: l, number: uint64(number)}
}

type traced struct {
	Queue
	log    *Log
	number uint64
	joined []byte
}

// ring logs an event on a ring, with the indices as they are after it.
func (t *traced) ring(event, ring string, producer, consumer uint32, count int, more func(w *fields.Writer)) {
	if t.log.options.OnTraffic != nil {
		t.log.options.OnTraffic()
	}
	t.log.event(event, func(w *fields.Writer) {
		w.Uint("queue", t.number)
		w.Text("ring", ring)
		w.Uint("producer", uint64(producer))
		w.Uint("consumer", uint64(consumer))
		w.Uint("count", uint64(count))
		more(w)
	})
}

// descriptors lists n entries of a ring from the index first on.
func descriptors(w *fields.Writer, first uint32, n int, entry func(index uint32)) {
	w.List("descriptors")
	for i := range uint32(n) {
		w.Begin()
		if !w.JSON {
			w.Plain("\n   ")
		}
		w.Uint("index", uint64(first+i))
		entry(first + i)
		w.End()
	}
	w.EndList()
}

// Flush logs after the fact. The buffers are then still as they were published,
// since only the next Reserve hands them out again.
func (t *traced) Flush() (pending int, err error) {
	before := t.Rings()
	pending, err = t.Queue.Flush()
	after := t.Rings()
	published := int(after.Producer - before.Producer)
	completed := int(after.Completed - before.Completed)
	if published+completed == 0 && after.Wakeups == before.Wakeups {
		return pending, err
	}
	l := t.log
	l.mutex.Lock()
	defer l.mutex.Unlock()
	shown := 0 // frames
	logDoorbell := false
	if published > 0 {
		shown = l.sent.admit(published, l.options.InFull)
		logDoorbell = shown > 0
	} else if after.Wakeups != before.Wakeups {
		logDoorbell = l.repeats.admit(1, l.options.InFull) > 0
	}
	if logDoorbell {
		t.ring("doorbell", "tx", after.Producer, after.Consumer, published, func(w *fields.Writer) {
			w.Uint("wakeups", uint64(after.Wakeups.Calls-before.Wakeups.Calls))
			w.Text("result", wakeupResult(after.Wakeups, before.Wakeups))
			descriptors(w, before.Producer, shown, func(index uint32) {
				t.sent(w, after.Tx, index, index == before.Producer)
			})
		})
	}
	if completed > 0 && l.completed.admit(completed, l.options.InFull) > 0 {
		t.ring("completion", "completion", after.Completed, after.Completed, completed, func(w *fields.Writer) {
			w.Uint("pending", uint64(pending))
		})
	}
	return pending, err
}

// sent describes a TX descriptor. A frame that spans several is told at its first.
func (t *traced) sent(w *fields.Writer, tx TxRing, index uint32, first bool) {
	continued := func(i uint32) bool {
		_, continued := tx.Place(i)
		return continued
	}
	offset, _ := tx.Place(index)
	w.Hex("offset", offset)
	w.Uint("bytes", uint64(len(tx.Buffer(index))))
	if !first && continued(index-1) {
		w.Bool("continuation", true)
		return
	}
	t.joined = append(t.joined[:0], tx.Buffer(index)...)
	for ; continued(index); index++ {
		t.joined = append(t.joined, tx.Buffer(index+1)...)
	}
	t.log.describe(t.joined)
}

func (t *traced) Receive() [][]byte {
	frames := t.Queue.Receive()
	if len(frames) == 0 {
		return frames
	}
	l := t.log
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if shown := l.received.admit(len(frames), l.options.InFull); shown > 0 {
		r := t.Rings()
		first := r.RxConsumer - uint32(len(frames))
		t.ring("receive", "rx", r.RxProducer, r.RxConsumer, len(frames), func(w *fields.Writer) {
			descriptors(w, first, shown, func(index uint32) {
				w.Uint("bytes", uint64(len(frames[index-first])))
				l.describe(frames[index-first])
			})
		})
	}
	return frames
}
