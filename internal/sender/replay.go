package sender

import (
	"context"
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/workload"
)

// Showing each frame to the model of memory costs more than sending it. So a fast run whose frames follow from
// its workload alone only counts them, and they are made again when the model is next needed.

// replay is what a generator has to make again.
type replay struct {
	source workload.Source // nil if there is nothing
	parts  []*replayed     // by queue pair, and nil for those of other workers
	left   uint64          // reports in all parts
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

// worthReplaying reports whether a load is fast and has an end. One that only a signal ends has to be verified at once.
func (l *Load) worthReplaying() bool {
	const fast = 1e6 // reports a second
	return (!l.Endless || l.Duration > 0) && (l.Schedule.Rate.Value == 0 || l.Schedule.Rate.Value >= fast)
}

// replays reports whether the stream verifies, and the frames of generated reports can be made again.
func (st *Stream) replays() bool {
	qp := st.qps[0]
	return qp.model != nil && qp.target.Repeatable() && !st.request.IsolatesSources() && !st.writes.started
}

// beginReplay takes the model's place at the worker's queue pairs, unless one has reports of an earlier run.
func (f *generator) beginReplay() {
	r := &f.replay
	if r.source == nil || slices.ContainsFunc(f.feed.qps, func(qp *queuePair) bool { return qp.writer.Kept() > 0 }) {
		return
	}
	pool := new(rc.Pool)
	r.parts = make([]*replayed, len(f.stream.qps))
	for i, qp := range f.stream.qps {
		if qp.feed != f.feed {
			continue
		}
		part := &replayed{reports: qp.ledger.taken, onSend: qp.Conn.OnSend}
		part.requester = rc.NewRequester(rc.Config{Transport: rc.Blind, MTU: qp.Conn.Requester.MTU(), Pool: pool})
		part.writer = dta.NewWriter(qp.target, part.requester)
		qp.Conn.OnSend = func(_ *rc.Burst, fresh int) { part.frames += uint64(fresh) }
		r.parts[i] = part
	}
}

// endReplay gives the model its place back.
func (f *generator) endReplay() {
	for i, part := range f.replay.parts {
		if part != nil {
			qp := f.stream.qps[i]
			part.reports = qp.ledger.taken - part.reports
			f.replay.left += part.reports
			qp.Conn.OnSend = part.onSend
		}
	}
}

// catchUp brings the models up to date with the last run. If ctx ends first, the next call goes on.
func (st *Stream) catchUp(ctx context.Context) error {
	if st.lastRun == nil {
		return nil
	}
	for _, f := range st.lastRun.generators {
		if err := f.replay.play(ctx); err != nil {
			return err
		}
	}
	if st.lastRun.executed {
		st.fence()
	}
	st.lastRun = nil
	return nil
}

func (r *replay) play(ctx context.Context) error {
	var batch workload.Batch
	for more := true; more && r.left > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		more = r.source.Next(&batch, math.MaxUint64, math.MaxInt)
		if part := r.parts[batch.QP]; batch.Len() > 0 && part.reports > 0 {
			n := min(part.reports, uint64(batch.Len()))
			batch.Slice(0, int(n), &batch.Reports)
			part.writer.Write(&batch.Reports)
			part.show()
			part.reports -= n
			r.left -= n
		}
	}
	for _, part := range r.parts {
		if part != nil && r.flushed {
			part.writer.Flush()
			part.show()
		}
	}
	return nil
}

// show leaves out the frames that the run abandoned, which are its last.
func (p *replayed) show() {
	const never clock.Time = 0
	for b := p.requester.Next(never, math.MaxInt); b != nil; b = p.requester.Next(never, math.MaxInt) {
		if n := min(p.frames, uint64(b.Frames)); n > 0 {
			if n < uint64(b.Frames) {
				b = p.requester.Next(never, int(n))
			}
			p.onSend(b, int(n))
			p.frames -= n
		}
		p.requester.Sent(never)
	}
}
