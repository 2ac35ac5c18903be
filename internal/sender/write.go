package sender

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// writeQueue holds a program's own WRITEs until the first queue pair has room. The
// program fills one half while the worker posts from the other, so neither waits
// for the other at each WRITE.
type writeQueue struct {
	posting writes // the worker's
	next    int    // of its runs
	at      int    // in its records
	addrAt  int    // in its addrs
	posted  uint64 // the offset in the ring behind the last payload
	stopped bool

	_      [64]byte    // the worker reads this at every poll
	filled atomic.Bool // filling is not empty

	_       [64]byte // the program writes these at every WRITE
	started bool
	mutex   sync.Mutex
	filling writes
	failure error
	ring    payloadRing
}

// writes is some WRITEs, in order.
type writes struct {
	runs    []writeRun
	records []byte   // of the small ones, end to end
	addrs   []uint64 // of the others
	count   int
	bytes   int // of all payloads
}

// writeRun is WRITEs of one length. Small ones each fit a record, and the payloads of others lie end to end.
type writeRun struct {
	size  int
	count int
	data  []byte
	end   uint64 // the offset in the ring behind data
}

func isSmall(size int) bool { return size > 0 && size <= stamp.MaxInline }

// Each half of a writeQueue takes WRITEs until it has reached one of these.
const mostWrites, mostWriteBytes = 1 << 16, 4 << 20

func (w *writes) full() bool { return w.count >= mostWrites || w.bytes >= mostWriteBytes }

func smallWrites(size int) stamp.Shape {
	return stamp.Shape{Opcode: roce.WriteOnly, Size: uint16(size)}
}

// add reports whether the ring had room, if the WRITE needs any.
func (w *writes) add(addr uint64, data []byte, ring *payloadRing) bool {
	size := len(data)
	var last *writeRun
	if n := len(w.runs); n > 0 && w.runs[n-1].size == size {
		last = &w.runs[n-1]
	}
	if isSmall(size) {
		w.addSmall(last, addr, data)
	} else if payload := ring.take(size); payload != nil {
		w.addLong(last, addr, payload, ring.taken)
		copy(payload, data)
	} else {
		return false
	}
	w.count++
	w.bytes += size
	return true
}

// addSmall and addLong take the last run if it has the same size.
func (w *writes) addSmall(last *writeRun, addr uint64, data []byte) {
	if last == nil {
		w.runs = append(w.runs, writeRun{size: len(data), count: 1})
	} else {
		last.count++
	}
	at := len(w.records)
	recordLen := smallWrites(len(data)).RecordLen()
	w.records = slices.Grow(w.records, recordLen)[:at+recordLen]
	be.PutUint64(w.records[at:], addr)
	copy(w.records[at+stamp.RecordBody:], data)
}

func (w *writes) addLong(last *writeRun, addr uint64, payload []byte, end uint64) {
	w.addrs = append(w.addrs, addr)
	if last == nil || !adjoins(last.data, payload) {
		w.runs = append(w.runs, writeRun{size: len(payload), count: 1, data: payload, end: end})
		return
	}
	last.count++
	last.data, last.end = last.data[:len(last.data)+len(payload)], end
}

// adjoins reports whether b lies right behind a, in the same memory.
func adjoins(a, b []byte) bool {
	return len(b) > 0 && cap(a) > len(a) && &a[:len(a)+1][len(a)] == &b[0]
}

// Write queues one WRITE of a copy of data for the first queue pair. It waits only
// while the collector is behind. A run that begins afterwards waits for the WRITE,
// as does one that is still taking reports.
func (st *Stream) Write(ctx context.Context, offset uint64, data []byte) error {
	qp := st.qps[0]
	if err := st.checkMessage(rc.Write, offset, len(data)); err != nil {
		return err
	}
	if err := st.catchUp(ctx); err != nil {
		return err
	}
	q := &st.writes
	if !q.started {
		q.started = true
		qp.Worker.Go(context.Background(), func(clock.Time) (clock.Time, bool) { return st.postWrites(qp) })
	}
	for {
		waiting, err := q.add(qp.target.Addr+offset, data)
		if waiting == 1 {
			qp.Worker.Wake()
		}
		if waiting > 0 || err != nil {
			return err
		}
		taken := q.ring.taken
		hasRoom := func() bool { return !q.filled.Load() && q.ring.halfFree(taken) }
		if endpoint.YieldUntil(hasRoom) {
			continue
		}
		if err := qp.AwaitUsable(ctx, func(clock.Time) bool { return hasRoom() }); err != nil {
			return err
		}
	}
}

// add returns how many WRITEs the program's half now holds, or 0 if it did not take this one.
func (q *writeQueue) add(addr uint64, data []byte) (waiting int, err error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.failure != nil || q.filling.full() || !q.filling.add(addr, data, &q.ring) {
		return 0, q.failure
	}
	if q.filling.count == 1 {
		q.filled.Store(true)
	}
	return q.filling.count, nil
}

// empty reports whether every WRITE has been posted. It runs on the worker.
func (q *writeQueue) empty() bool { return q.next == len(q.posting.runs) && !q.filled.Load() }

// writesWaitFor reports whether WRITEs are still to be posted to a queue pair. It runs on its worker.
func (st *Stream) writesWaitFor(qp *queuePair) bool { return qp == st.qps[0] && !st.writes.empty() }

// postWrites is the task that moves WRITEs into the queue pair, until that fails or
// the stream is closed.
func (st *Stream) postWrites(qp *queuePair) (wake clock.Time, done bool) {
	q := &st.writes
	if q.stopped {
		return clock.Never, true
	}
	if !qp.Usable() {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		q.failure = qp.Failure()
		return clock.Never, false
	}
	for !q.empty() && qp.Conn.Requester.HasRoom() {
		if q.next == len(q.posting.runs) {
			q.swap()
		} else {
			q.postRun(qp.Conn.Requester)
		}
	}
	q.ring.follow(q.posted, qp.Conn.Requester)
	return clock.Never, false
}

func (q *writeQueue) swap() {
	clear(q.posting.runs)
	q.posting = writes{runs: q.posting.runs[:0], records: q.posting.records[:0], addrs: q.posting.addrs[:0]}
	q.next, q.at, q.addrAt = 0, 0, 0
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.posting, q.filling = q.filling, q.posting
	q.filled.Store(false)
}

// postRun posts the next run, or as much of it as the requester takes at once.
func (q *writeQueue) postRun(to *rc.Requester) {
	run := &q.posting.runs[q.next]
	if isSmall(run.size) {
		shape := smallWrites(run.size)
		n := min(run.count, rc.MostWorkRequests(shape))
		q.at += copy(to.Reserve(shape, n), q.posting.records[q.at:])
		run.count -= n
	} else {
		q.postLong(to, run)
	}
	if run.count == 0 {
		q.next++
	}
}

func (q *writeQueue) postLong(to *rc.Requester, run *writeRun) {
	const atOnce = 64 // the ring is freed in such steps
	n := 1
	if addrs := q.posting.addrs[q.addrAt:]; run.count > 1 && run.size <= int(to.MTU()) {
		n = min(run.count, atOnce)
		to.PostWrites(addrs[:n], run.data[:n*run.size])
	} else {
		to.Post(&rc.Message{Addr: addrs[0], Length: run.size, Data: run.data[:run.size]})
	}
	q.addrAt += n
	run.count -= n
	run.data = run.data[n*run.size:]
	q.posted = run.end - uint64(len(run.data))
}
