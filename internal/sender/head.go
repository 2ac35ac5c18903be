package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/record"
	"github.com/rocegen/rocegen/internal/result"
)

// ErrStalled is a ring whose consumer has stopped.
var ErrStalled = errors.New("stalled")

// The head is READ this often while it moves, and ever less often while it stands still.
const readEvery, readAtLeastEvery = 100 * time.Microsecond, 10 * time.Millisecond

// head is what a queue pair knows of the consumer of its ring. One READ at a time travels among the
// records, and the generator takes no report for which the last answer left no slot.
type head struct {
	// first is the number of our first record, and consumed that of the one which the consumer takes next.
	first, consumed uint64
	err             error

	word    [8]byte
	readEnd uint64 // the position behind the READ, or 0 if there is none
	// covered is the records that were posted before the last READ, and before that those of the one before it.
	covered, before uint64
	answeredAt      clock.Time
	stillSince      clock.Time // when the consumer was first seen to leave records waiting, or 0

	samples []dueRecord // oldest first
}

// dueRecord asks for the time from due until the record before end is consumed.
type dueRecord struct {
	end uint64
	due clock.Time
}

// Failure is that of the connection, or else that of the ring's consumer.
func (qp *queuePair) Failure() error {
	if err := qp.QueuePair.Failure(); err != nil || qp.head == nil {
		return err
	}
	return qp.head.err
}

// room returns how many more reports the queue pair's ring takes.
func (qp *queuePair) room() int {
	if qp.head == nil || qp.ledger.failure != nil {
		return math.MaxInt
	}
	w := qp.records
	return int(w.Ring.Capacity() - min(w.Ring.Capacity(), w.Produced+uint64(w.Kept())-qp.head.consumed))
}

// findPointers has each ring with a head go on from the pointers that it holds.
func (st *Stream) findPointers(ctx context.Context) error {
	for _, qp := range st.qps {
		if !qp.target.HasHead() || qp.Unconnected != nil {
			continue
		}
		ring := &qp.records.Ring
		// The head comes first, so that one which moves meanwhile stays behind the tail.
		values, err := qp.readPointers(ctx, &ring.Head, &ring.Tail)
		if err != nil {
			return fmt.Errorf("READ the head at offset %d, for which the region needs remote read access: %w",
				ring.Head.Offset, err)
		}
		produced, consumed, err := ring.Resume(values[1], values[0])
		if err != nil {
			return fmt.Errorf("%s is %w, so nothing was sent: %w; check %v",
				qp.Name(), connect.ErrUnsuitable, err, option.RecordRing)
		}
		if produced > 0 && ring.LosesLaps() {
			st.dialer.NoticeOnce("the pointers wrap elsewhere than at the ring's end, so this run goes on at the " +
				"right slot only if they have not wrapped yet")
		}
		qp.Worker.Call(func(clock.Time) {
			qp.records.Produced = produced
			qp.head = &head{first: produced, consumed: consumed}
			if qp.feed.heads == nil {
				qp.feed.consumedLatency = result.NewHistogram()
			}
			qp.feed.heads = append(qp.feed.heads, qp)
		})
	}
	return nil
}

// readPointers READs those that exist, and leaves that out of the counts.
func (qp *queuePair) readPointers(ctx context.Context, pointers ...*record.Pointer) (values []uint64, _ error) {
	q := qp.Conn.Requester
	words := make([][8]byte, len(pointers))
	qp.Worker.Call(func(clock.Time) {
		qp.frozen = &frozen{q.Counters, q.AckedAt()}
		for i, p := range pointers {
			if p.Exists() {
				qp.postRead(p, &words[i])
			}
		}
	})
	if err := qp.AwaitUsable(ctx, func(clock.Time) bool { return q.Idle() }); err != nil {
		return nil, err
	}
	qp.Worker.Call(func(clock.Time) {
		q.Restore(qp.frozen.Counters, qp.frozen.ackedAt)
		qp.frozen = nil
	})
	for i, p := range pointers {
		values = append(values, p.Get(words[i][:]))
	}
	return values, nil
}

func (qp *queuePair) postRead(p *record.Pointer, into *[8]byte) {
	qp.Conn.Requester.Post(&rc.Message{
		Operation: rc.Read, Addr: qp.Region.Addr + p.Offset, Length: p.Len, Data: into[:p.Len],
	})
}

// takeHeads acts on the READs that have been answered.
func (f *generator) takeHeads(now clock.Time) {
	for _, qp := range f.feed.heads {
		h := qp.head
		if h.readEnd == 0 || !qp.Conn.Requester.Completed(h.readEnd) {
			continue
		}
		h.readEnd = 0
		if h.err = f.takeHead(now, qp); h.err != nil {
			f.failQueuePair(now, qp)
		}
	}
}

func (f *generator) takeHead(now clock.Time, qp *queuePair) error {
	h, w := qp.head, qp.records
	ring := &w.Ring
	value := ring.Head.Get(h.word[:])
	moved, ok := ring.Advance(&ring.Head, h.consumed, value)
	if !ok || moved > w.Produced-h.consumed {
		return fmt.Errorf("%s is %w: the head at offset %d went from %d to %d, which is backwards or beyond the tail "+
			"at %d; check head= and pointers= in %v", qp.Name(), connect.ErrUnsuitable, ring.Head.Offset,
			ring.Value(&ring.Head, h.consumed), value, ring.Value(&ring.Head, w.Produced), option.RecordRing)
	}
	h.consumed += moved
	if h.consumed < h.before { // it has had those records for a whole round trip
		f.feed.lagging += now.Sub(h.answeredAt)
	}
	h.answeredAt = now
	done := 0
	for ; done < len(h.samples) && h.samples[done].end <= h.consumed; done++ {
		f.noteConsumed(now.Sub(h.samples[done].due))
	}
	if done > 0 {
		h.samples = h.samples[:copy(h.samples, h.samples[done:])]
	}
	if moved > 0 || h.consumed >= h.covered {
		h.stillSince = 0
		return nil
	}
	if h.stillSince = cmp.Or(h.stillSince, now); now.Sub(h.stillSince) < f.stream.dialer.Timeout() {
		return nil
	}
	return fmt.Errorf("%s has %w: the head at offset %d has stood at %d for %v, with %d records waiting; see why its "+
		"program consumes nothing, or raise %v", qp.Name(), ErrStalled, ring.Head.Offset, value,
		f.stream.dialer.Timeout(), w.Produced-h.consumed, option.Timeout)
}

func (f *generator) noteConsumed(sample time.Duration) {
	f.feed.consumedLatency.Record(sample)
	if latency := f.run.load.ConsumedLatency; latency != nil {
		latency(f.feed.index, sample)
	}
}

// awaits reports whether the run still waits for a queue pair's consumer.
func (f *generator) awaits(now clock.Time, qp *queuePair) bool {
	h := qp.head
	return h != nil && h.consumed < qp.records.Produced && h.err == nil && qp.ledger.failure == nil &&
		qp.Usable() && now.Sub(f.interruptedAt) < finishFor
}

// readHeads posts the READs that are due, and returns when the next is.
func (f *generator) readHeads(now clock.Time) clock.Time {
	wake := clock.Never
	for _, qp := range f.feed.heads {
		h, w := qp.head, qp.records
		if h.readEnd != 0 || !f.awaits(now, qp) {
			continue
		}
		pause := readEvery
		if h.stillSince != 0 {
			pause = min(max(pause, now.Sub(h.stillSince)/8), readAtLeastEvery)
		}
		// A ring that fills fast cannot wait for the clock.
		if due := h.answeredAt.Add(pause); now < due && w.Produced-h.covered <= w.Ring.Capacity()/4 {
			wake = min(wake, due)
			continue
		}
		qp.postRead(&w.Ring.Head, &h.word)
		h.readEnd = qp.Conn.Requester.Posted()
		h.before, h.covered = h.covered, w.Produced
	}
	return wake
}

// time asks for the latency of the report that was taken last.
func (h *head) time(end uint64, due clock.Time) {
	const mostSamples = 1 << 14
	if len(h.samples) < mostSamples {
		h.samples = append(h.samples, dueRecord{end, due})
	}
}

// rewind forgets what was posted behind a position and a record, and has been abandoned.
func (h *head) rewind(position, produced uint64) {
	if h.readEnd > position {
		h.readEnd = 0
	}
	h.covered, h.before = min(h.covered, produced), min(h.before, produced)
	h.consumed = min(h.consumed, produced)
	for len(h.samples) > 0 && h.samples[len(h.samples)-1].end > produced {
		h.samples = h.samples[:len(h.samples)-1]
	}
}
