package sender

import (
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
)

// The end of a run: the generator takes no more reports, and waits for its queue
// pairs side by side until the fate of every frame is known.

func (f *generator) startDraining() {
	f.draining = true
	f.run.stop()
	f.feed.pacedUntil = min(f.pacer.End(f.source.Position()), f.stopAt)
	if f.run.load.Patient {
		f.stopAt = f.interruptedAt
	}
	f.feed.behind += f.pacer.WrittenOff
	if f.backlog != nil {
		f.backlog.skipRest()
	}
	f.busy = slices.Clone(f.feed.qps)
	f.replay.flushed = !f.run.load.Unflushed && !f.run.keepsBack.Load()
	for _, qp := range f.busy {
		if f.replay.flushed {
			qp.write(0, dta.Writer.Flush)
		}
	}
}

// drain reports whether there is nothing more to wait for.
func (f *generator) drain(now clock.Time) bool {
	f.busy = slices.DeleteFunc(f.busy, func(qp *queuePair) bool {
		drained := f.drained(now, qp)
		if drained {
			f.leave(qp)
		}
		return drained
	})
	switch {
	case len(f.busy) == 0 && !f.feed.worker.Endpoint.Pending():
		return true
	case now.Sub(f.interruptedAt) >= 2*finishFor:
		return true
	case len(f.busy) > 0 && f.overdue(now):
		return true
	}
	return f.err != nil && f.linkError(now) != nil
}

// overdue reports whether a run has outstayed its duration. A transport that does not
// resend has only a probe to wait for, which its requester's patience bounds. A ring's
// consumer has as long as its head moves.
func (f *generator) overdue(now clock.Time) bool {
	const roundTrips = 3
	late := now.Sub(f.stopAt) - 2*finishFor
	return f.stream.transport.Resends() && f.stopAt != clock.Never && f.feed.heads == nil &&
		late >= roundTrips*f.busy[0].Conn.Requester.RoundTrip()
}

// drained reports whether a queue pair has nothing more to tell.
func (f *generator) drained(now clock.Time, qp *queuePair) bool {
	q := qp.Conn.Requester
	if !qp.Usable() {
		unconsumed := qp.head != nil && qp.head.consumed < qp.records.Produced
		if !q.Idle() || f.stream.writesWaitFor(qp) || q.Overtaken > 0 || unconsumed {
			f.failQueuePair(now, qp)
		}
		qp.abandon()
		return true
	}
	if f.stream.writesWaitFor(qp) {
		return false
	}
	awaited := f.awaits(now, qp)
	if now.Sub(f.stopAt) >= finishFor && !awaited {
		qp.abandon()
	}
	if q.Settle(now) {
		qp.Conn.Kick()
	}
	f.noteUnsent(now, qp)
	return q.Idle() && !awaited
}

// leave notes what a queue pair has in flight as the run stops waiting for it. What
// Stream.Write posts from then on is the next run's to wait for.
func (f *generator) leave(qp *queuePair) {
	if q := &qp.Conn.Requester.Counters; qp.ledger.failure == nil { // else that tells of them
		f.unconfirmed += q.Sent - q.Acked - qp.ledger.writtenOff
	}
}

func (f *generator) end(now clock.Time) {
	for _, qp := range f.busy {
		qp.abandon()
		f.leave(qp)
	}
	f.feed.running = false
	f.endReplay()
	f.steps.finish(f.feed.pacedUntil, now, f.feed)
	if f.run.keepsBack.Load() {
		f.steps.handOver()
	}
	if !f.stream.transport.AwaitsAcks() {
		f.feed.ended = now
	}
	// A failure may have come to light too late to stop the run, as a fatal NAK in
	// the blind transport can.
	for _, qp := range f.feed.qps {
		qp.Conn.Requester.Space(0)
		if qp.Conn.Requester.Err() != nil {
			f.failQueuePair(now, qp)
		}
	}
}
