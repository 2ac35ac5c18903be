package sender

import (
	"cmp"
	"context"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/pace"
)

const (
	// checkEvery is how often all lanes are looked at: for failures, and for
	// partial batches, which so wait between one and two of these.
	checkEvery = 50 * time.Millisecond
	// After an interruption, what is posted has finishFor to go out. The rest is
	// then abandoned, and what is in flight has as long again to be acknowledged.
	finishFor = time.Second
	// stampEvery bounds the latency samples, each of which costs an ACK.
	stampEvery = 100 * time.Microsecond
)

// feeder is the task that moves one worker's reports into its lanes and then
// waits for them to drain.
type feeder struct {
	ctx    context.Context
	stream *Stream
	part   *part
	worker *endpoint.Endpoint
	index  int
	load   *Load

	source  workload.Source
	share   *workload.Share
	pacer   *pace.Pacer
	batch   workload.Batch
	run     dta.Reports
	perTurn int // reports that make a full batch of frames
	more    bool

	begun, draining bool
	drained         int // lanes found idle
	stopAt          clock.Time
	checkAt         clock.Time
	stampAt         clock.Time
	interruptedAt   clock.Time
	heldAt          clock.Time // when the last turn found a lane waiting for the collector, or 0
	err             error
}

func (st *Stream) newFeeder(ctx context.Context, worker int, load *Load, pacer *pace.Pacer) *feeder {
	f := &feeder{
		ctx: ctx, stream: st, part: st.parts[worker], worker: st.sender.Station.Workers[worker], index: worker, load: load,
		pacer: pacer, more: true, stopAt: clock.Never, interruptedAt: clock.Never,
		perTurn: max(1, int(endpoint.Batch/st.FramesPerReport()+1e-6)),
	}
	mine, layout := make([]bool, cmp.Or(st.used, len(st.lanes))), st.Layout()
	for i, l := range st.lanes[:len(mine)] {
		mine[i] = l.worker == worker
	}
	f.share = workload.NewShare(layout.Primitive, load.Workload.Keyspace(&layout), st.options.Shard, mine)
	f.share.Worker, f.share.Wake = worker, f.worker.Wake
	f.source = load.Workload.Open(&layout, f.share)
	return f
}

func (f *feeder) begin() {
	f.begun, f.part.running = true, true
	for _, l := range f.part.lanes {
		if l.conn.Requester.OnLatency = nil; f.load.Latency != nil {
			l.conn.Requester.OnLatency = func(sample time.Duration) { f.load.Latency(f.index, sample) }
		}
	}
}

// turn implements endpoint.Task.
func (f *feeder) turn(now clock.Time) (wake clock.Time, done bool) {
	if !f.begun {
		f.begin()
	}
	if f.heldAt != 0 {
		f.part.held, f.heldAt = f.part.held+now-f.heldAt, 0
	}
	if f.interruptedAt == clock.Never && f.ctx.Err() != nil {
		f.interruptedAt, f.stopAt = now, min(f.stopAt, now)
	}
	if now >= f.checkAt {
		f.checkAt = now + checkEvery
		f.check(now)
	}
	if !f.draining {
		if wake = f.feed(now); now < f.stopAt && (f.more || f.batch.Len() > 0) {
			return min(wake, f.checkAt, f.stopAt), false
		}
		f.draining = true
		for _, l := range f.part.lanes {
			l.writer.Flush()
		}
	}
	if !f.drain(now) {
		return f.checkAt, false
	}
	if f.part.running = false; f.stream.sender.options.Transport == rc.Blind {
		f.part.ended = now
	}
	if f.err == nil {
		f.err = f.stream.failureAtEnd(f.index)
	}
	return 0, true
}

func (f *feeder) check(now clock.Time) {
	if f.err == nil && !f.draining {
		f.err = f.stream.partError(now, f.index)
	} else if f.err == nil {
		f.err = f.worker.Err(now, f.stream.sender.timeout())
	}
	if f.err != nil {
		f.interruptedAt, f.stopAt = min(f.interruptedAt, now), min(f.stopAt, now)
	}
	for _, l := range f.part.lanes {
		l.writer.Expire()
		f.stream.spareImmediates(l)
	}
}

// feed posts up to a batch of frames, and returns when there may be more to post.
func (f *feeder) feed(now clock.Time) (wake clock.Time) {
	if now >= f.interruptedAt {
		return now
	}
	limit := f.pacer.Due(min(now, f.stopAt-1), f.source.Position())
	for budget := f.perTurn; budget > 0; {
		if f.batch.Len() == 0 {
			if !f.more {
				return now
			}
			before := f.source.Position()
			if f.more = f.source.Next(&f.batch, limit, budget); f.batch.Len() == 0 {
				return f.waitForReports(now, before, limit)
			}
		}
		n := f.batch.Len()
		if !f.batch.OneLane {
			n = f.share.Run(f.batch.Keys)
		}
		lane := f.share.Lane(f.batch.Keys[0])
		if lane >= 0 && !f.stream.lanes[lane].conn.Requester.Hungry() {
			f.noteUnsent(now, f.stream.lanes[lane])
			return clock.Never // an ACK or room in the port brings the next turn
		}
		if f.batch.Cut(n, &f.run); lane >= 0 {
			f.write(now, f.stream.lanes[lane])
		}
		budget -= n
	}
	return now
}

// noteUnsent notes that a lane has frames to send, and whether they wait for the collector.
func (f *feeder) noteUnsent(now clock.Time, l *lane) {
	if q := l.conn.Requester; q.Unsent() > 0 {
		if f.part.unsentAt = now; q.Next(now, 1) == nil {
			f.heldAt = now
		}
	}
}

func (f *feeder) waitForReports(now clock.Time, before, limit uint64) (wake clock.Time) {
	switch position := f.source.Position(); {
	case position >= limit:
		return f.pacer.Wake(now, position)
	case position > before: // it skipped the reports of others
		return now
	}
	return clock.Never // the source will wake us
}

func (f *feeder) write(now clock.Time, l *lane) {
	if f.part.reports == 0 {
		f.part.started = now
	}
	f.part.reports += uint64(f.run.Len())
	l.signals = l.signals || f.run.Immediate
	l.writer.Write(&f.run)
	if f.load.Latency != nil && now >= f.stampAt {
		f.stampAt = now + stampEvery
		due := f.pacer.At(f.source.Position() - uint64(f.batch.Len()) - 1)
		if due == 0 || due > now {
			due = now
		}
		l.conn.Requester.Time(due)
	}
}

// drain reports whether there is nothing more to wait for.
func (f *feeder) drain(now clock.Time) bool {
	lanes := f.part.lanes
	if now-f.interruptedAt >= finishFor {
		for _, l := range lanes[f.drained:] {
			l.abandoned = l.abandoned || l.conn.Requester.Unsent() > 0
			l.conn.Requester.Abandon()
		}
	}
	for ; f.drained < len(lanes); f.drained++ {
		l := lanes[f.drained]
		if q := l.conn.Requester; l.usable() {
			if q.Settle(now) {
				l.conn.Kick()
			}
			if !q.Idle() {
				f.noteUnsent(now, l)
				break
			}
		} else if f.err == nil && !q.Idle() {
			f.err, f.interruptedAt = f.stream.sender.laneError(l), min(f.interruptedAt, now)
		}
	}
	return f.drained == len(lanes) && !f.worker.Pending() || now-f.interruptedAt >= 2*finishFor ||
		f.err != nil && f.worker.Err(now, f.stream.sender.timeout()) != nil
}

// failureAtEnd returns the failure of a lane that has come to light too late to
// stop the run, as a fatal NAK in the blind transport can.
func (st *Stream) failureAtEnd(worker int) error {
	for _, l := range st.parts[worker].lanes {
		if l.conn.Requester.Err() != nil {
			return st.sender.laneError(l)
		}
	}
	return nil
}

// spareImmediates gives up on notifying a collector that posts no receive, as
// DTA's own does not, rather than let one report hold up all the others.
func (st *Stream) spareImmediates(l *lane) {
	if q := l.conn.Requester; l.signals && q.StripImmediates() && !l.stripped {
		l.stripped = true
		st.sender.notice("%s posts no receive for immediate data; reports that ask for it are written without", st.sender.name(l.port))
	}
}
