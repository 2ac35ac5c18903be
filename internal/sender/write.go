package sender

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// writeQueue holds a program's own WRITEs until the first queue pair has room. The
// program fills one half while the worker posts from the other, so neither waits
// for the other at each WRITE.
type writeQueue struct {
	started bool
	filled  atomic.Bool // filling is not empty

	mutex   sync.Mutex
	filling writes
	failure error

	posting writes // the worker's
	next    int    // of posting
	at      int    // in its small
	stopped bool
}

// writes is some WRITEs, in order.
type writes struct {
	list  []write
	small []byte // the payloads that fit a record, end to end
	bytes int    // of all payloads
}

type write struct {
	addr uint64
	size int
	data []byte // nil for a small one
}

// Each half of a writeQueue takes WRITEs until it has reached one of these.
const mostWrites, mostWriteBytes = 1 << 13, 4 << 20

func (w *writes) full() bool { return len(w.list) >= mostWrites || w.bytes >= mostWriteBytes }

// Write queues one WRITE of a copy of data for the first queue pair. It waits only
// while the collector is behind. A run that begins afterwards waits for the WRITE,
// as does one that is still taking reports.
func (st *Stream) Write(ctx context.Context, offset uint64, data []byte) error {
	s := st.sender
	qp := st.qps[0]
	if err := st.checkMessage(rc.Write, offset, len(data)); err != nil {
		return err
	}
	q := &qp.writes
	if !q.started {
		q.started = true
		qp.worker.Go(context.Background(), func(clock.Time) (clock.Time, bool) { return st.postWrites(qp) })
	}
	for {
		added, err := q.add(qp.target.Addr+offset, data)
		if added && !q.filled.Swap(true) {
			qp.worker.Wake()
		}
		if added || err != nil {
			return err
		}
		var failure error
		_, err = s.await(ctx, qp, clock.Never, func(clock.Time) bool {
			failure = s.failure(qp)
			return failure != nil || !q.filled.Load()
		})
		if err := cmp.Or(failure, err); err != nil {
			return err
		}
	}
}

func (q *writeQueue) add(addr uint64, data []byte) (added bool, err error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	to := &q.filling
	if q.failure != nil || to.full() {
		return false, q.failure
	}
	w := write{addr: addr, size: len(data)}
	if w.size == 0 || w.size > stamp.MaxInline {
		w.data = append([]byte{}, data...)
	} else {
		to.small = append(to.small, data...)
	}
	to.list = append(to.list, w)
	to.bytes += w.size
	return true, nil
}

// empty reports whether every WRITE has been posted. It runs on the worker.
func (q *writeQueue) empty() bool { return q.next == len(q.posting.list) && !q.filled.Load() }

// postWrites is the task that moves WRITEs into the queue pair, until that fails or
// the stream is closed.
func (st *Stream) postWrites(qp *queuePair) (wake clock.Time, done bool) {
	q := &qp.writes
	if q.stopped {
		return clock.Never, true
	}
	if !qp.usable() {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		q.failure = st.sender.failure(qp)
		return clock.Never, false
	}
	for !q.empty() && qp.conn.Requester.Hungry() {
		if q.next == len(q.posting.list) {
			q.swap()
		} else {
			q.postRun(qp.conn.Requester)
		}
	}
	return clock.Never, false
}

func (q *writeQueue) swap() {
	clear(q.posting.list)
	q.posting = writes{list: q.posting.list[:0], small: q.posting.small[:0]}
	q.next = 0
	q.at = 0
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.posting, q.filling = q.filling, q.posting
	q.filled.Store(false)
}

// postRun posts the next WRITE, and the small ones of the same length behind it.
func (q *writeQueue) postRun(to *rc.Requester) {
	list := q.posting.list[q.next:]
	first := &list[0]
	if first.data != nil {
		to.Post(&rc.Message{Addr: first.addr, Length: first.size, Data: first.data})
		q.next++
		return
	}
	shape := stamp.Shape{Opcode: roce.WriteOnly, Size: uint16(first.size)}
	n := 1
	for n < min(len(list), rc.MostRecords(shape)) && list[n].size == first.size {
		n++
	}
	records := to.Reserve(shape, n)
	recordLen := shape.RecordLen()
	for i := range list[:n] {
		record := records[i*recordLen:]
		be.PutUint64(record, list[i].addr)
		q.at += copy(record[stamp.RecordBody:], q.posting.small[q.at:][:first.size])
	}
	q.next += n
}
