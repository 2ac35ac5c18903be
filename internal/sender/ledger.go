package sender

import (
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
)

// ledger knows which reports the frames of a queue pair stand for, until those
// frames have been sent. So every report that was taken is either wholly sent or
// counted as abandoned. What became of a frame that was sent, the requester counts.
type ledger struct {
	entries []entry // oldest first
	// unwritten reports were taken and have no frame yet, as the writer keeps them back.
	unwritten        uint64
	taken, abandoned uint64
	// If the sources are isolated, failure is why the queue pair was given up, and skipped counts the reports
	// of its share that were not taken.
	failure error
	skipped uint64
	// writtenOff is the frames that an earlier transport of the queue pair left without an ACK.
	writtenOff uint64
}

// entry is some reports, and the positions of their frames in the send queue.
type entry struct{ reports, from, to uint64 }

// write has the writer do something, for so many more reports.
func (qp *queuePair) write(reports int, do func(dta.Writer)) {
	l := &qp.ledger
	q := qp.Conn.Requester
	from := q.Posted()
	do(qp.writer)
	l.taken += uint64(reports)
	l.unwritten += uint64(reports)
	if q.Posted() == from {
		return
	}
	if n := len(l.entries); n > 0 && l.entries[n-1].to <= q.Posted()-q.Unsent() {
		l.entries = l.entries[:0]
	} else if n == cap(l.entries) {
		sent := q.Posted() - q.Unsent()
		l.entries = slices.DeleteFunc(l.entries, func(e entry) bool { return e.to <= sent })
	}
	kept := uint64(qp.writer.Kept())
	l.entries = append(l.entries, entry{l.unwritten - kept, from, q.Posted()})
	l.unwritten = kept
}

// abandon gives up the frames that have never been sent. Within one entry, reports
// are taken to have equal shares of the frames, which only a short path or a split
// batch does not.
func (qp *queuePair) abandon() {
	q := qp.Conn.Requester
	if qp.records != nil {
		qp.abandonRecords()
		return
	}
	if q.Unsent() == 0 {
		return
	}
	qp.abandonedFrames += q.Unsent()
	qp.broken = q.Abandon() || qp.broken
	l := &qp.ledger
	for _, e := range l.entries {
		frames := e.to - e.from
		unsent := e.to - min(e.to, max(e.from, q.Posted()))
		l.abandoned += (e.reports*unsent + frames - 1) / frames
	}
	l.entries = l.entries[:0]
}

// abandonRecords is abandon for a writer that knows the reports of each frame itself.
func (qp *queuePair) abandonRecords() {
	q := qp.Conn.Requester
	qp.abandonedFrames += q.Unsent()
	reports, broken := qp.records.Abandon()
	qp.broken = qp.broken || broken
	l := &qp.ledger
	l.abandoned, l.unwritten, l.entries = l.abandoned+reports, 0, l.entries[:0]
	if qp.head != nil {
		qp.head.rewind(q.Posted(), qp.records.Produced)
	}
}
