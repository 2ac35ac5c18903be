package sender

import (
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/workload"
)

// Showing each frame to the model of memory costs more than sending it. So a run whose frames follow from
// its workload alone only counts them, and they are made again for the model when it has ended.

// replay is what a generator has to make again.
type replay struct {
	source workload.Source // nil if there is nothing
	parts  map[*queuePair]*replayed
	// flushed says that the writers wrote what they kept at the end.
	flushed bool
}

// replayed is a queue pair's part of a replay.
type replayed struct {
	reports, frames uint64 // that are still to be made
	onSend          func(b *rc.Burst, fresh int)
	requester       *rc.Requester
	writer          dta.Writer
}

// replays reports whether the stream verifies, and the frames of generated reports can be made again.
func (st *Stream) replays() bool {
	qp := st.qps[0]
	return qp.model != nil && qp.target.Repeatable() && !st.request.IsolatesSources() && !st.writes.started
}

// begin takes the model's place at the worker's queue pairs, unless one has reports of an earlier run.
func (r *replay) begin(qps []*queuePair) {
	if r.source == nil || slices.ContainsFunc(qps, func(qp *queuePair) bool { return qp.writer.Kept() > 0 }) {
		return
	}
	r.parts = map[*queuePair]*replayed{}
	for _, qp := range qps {
		part := &replayed{reports: qp.ledger.taken, onSend: qp.Conn.OnSend}
		qp.Conn.OnSend = func(_ *rc.Burst, fresh int) { part.frames += uint64(fresh) }
		r.parts[qp] = part
	}
}

// end gives the model its place back.
func (r *replay) end() {
	for qp, part := range r.parts {
		part.reports = qp.ledger.taken - part.reports
		qp.Conn.OnSend = part.onSend
	}
}

// play shows the model the frames that the run has sent. The workers have no more to do with it.
func (r *replay) play(st *Stream) {
	if r.parts == nil {
		return
	}
	defer func() { r.parts = nil }()
	var left uint64
	pool := new(rc.Pool)
	parts := make([]*replayed, len(st.qps))
	for i, qp := range st.qps {
		if part := r.parts[qp]; part != nil {
			part.requester = rc.NewRequester(rc.Config{Transport: rc.Blind, MTU: st.dialer.Node.MTU, Pool: pool})
			part.writer = dta.NewWriter(qp.target, part.requester)
			left += part.reports
			parts[i] = part
		}
	}
	var batch workload.Batch
	for more := true; more && left > 0; {
		more = r.source.Next(&batch, math.MaxUint64, math.MaxInt)
		if part := parts[batch.QP]; batch.Len() > 0 && part.reports > 0 {
			n := min(part.reports, uint64(batch.Len()))
			batch.Slice(0, int(n), &batch.Reports)
			part.writer.Write(&batch.Reports)
			part.show()
			part.reports -= n
			left -= n
		}
	}
	for _, part := range parts {
		if part != nil && r.flushed {
			part.writer.Flush()
			part.show()
		}
	}
}

// show leaves out the frames that the run abandoned, which are its last.
func (p *replayed) show() {
	const never clock.Time = 0
	for b := p.requester.Next(never, math.MaxInt); b != nil; b = p.requester.Next(never, math.MaxInt) {
		if n := min(p.frames, uint64(b.Frames)); n > 0 {
			p.onSend(p.requester.Next(never, int(n)), int(n))
			p.frames -= n
		}
		p.requester.Sent(never)
	}
}
