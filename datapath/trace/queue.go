package trace

import (
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/internal/fields"
)

func wakeupResult(w, before hub.Wakeups) string {
	switch {
	case w.Calls == before.Calls:
		return "not_needed"
	case w.Last == 0:
		return "ok"
	case w.Last == hub.Hidden:
		return "unknown"
	}
	return unix.ErrnoName(w.Last)
}

// Wrap returns q with its work logged under the number of its NIC queue. It is for the
// backends of package datapath; a program gives them the Log in their options.
func (l *Log) Wrap(q hub.Queue, number int) hub.Queue {
	if l == nil {
		return q
	}
	return &traced{Queue: q, log: l, number: uint64(number)}
}

type traced struct {
	hub.Queue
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
				t.sent(w, after.Arena, index, index == before.Producer)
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
func (t *traced) sent(w *fields.Writer, arena *hub.Arena, index uint32, first bool) {
	continued := func(i uint32) bool { return arena.Descriptor(i).Options&hub.Continued != 0 }
	w.Hex("offset", arena.Descriptor(index).Addr)
	w.Uint("bytes", uint64(arena.Descriptor(index).Len))
	if !first && continued(index-1) {
		w.Bool("continuation", true)
		return
	}
	t.joined = append(t.joined[:0], arena.Buffer(index)...)
	for ; continued(index); index++ {
		t.joined = append(t.joined, arena.Buffer(index+1)...)
	}
	t.log.options.Describe(w, t.joined)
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
				l.options.Describe(w, frames[index-first])
			})
		})
	}
	return frames
}
