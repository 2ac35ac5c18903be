package sender

import (
	"cmp"
	"slices"
	"time"
	"unsafe"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/workload"
)

const (
	// After an interruption or the end of a duration, what is posted has finishFor to go
	// out. The rest is then abandoned, and what is in flight has as long again to be
	// acknowledged; after a duration also a few round trips.
	finishFor = time.Second
	// timeEvery bounds the latency samples, each of which costs an ACK.
	timeEvery = 100 * time.Microsecond
)

// generator is the task that moves one worker's reports of a run into its queue
// pairs, and then waits for them to drain.
type generator struct {
	run       *Run
	stream    *Stream
	feed      *feed
	primitive dta.Primitive

	source  workload.Source
	backlog *backlog // the source, if the sources are isolated
	replay  replay
	pacer   *workload.Pacer
	steps   *stepWatch
	batch   workload.Batch
	perPoll int  // reports that make a full batch of frames
	more    bool // the source has not ended
	// ahead holds for a queue pair the state of the worker's next one. Many of them do
	// not fit in the cache, and they mostly take their turns in order.
	ahead []simd.Lines

	begun, draining bool
	timing          bool         // somebody wants latency samples
	busy            []*queuePair // while draining, those that are not idle yet
	unconfirmed     uint64       // frames that had no ACK when the run stopped waiting for them
	stopAt          clock.Time   // when to take no more reports
	// checkAt is when all queue pairs are next looked at: for failures, and for what their
	// writers have kept too long.
	checkAt       clock.Time
	timeAt        clock.Time
	interruptedAt clock.Time
	heldAt        clock.Time // when the last poll found a queue pair waiting for the collector, or 0
	err           error
}

func (r *Run) newGenerator(st *Stream, feed *feed, pacer *workload.Pacer, start clock.Time) *generator {
	frames, bytes := st.qps[0].target.Cost(st.dialer.Node.MTU)
	f := &generator{
		run: r, stream: st, feed: feed, pacer: pacer, more: true, stopAt: clock.Never, interruptedAt: clock.Never,
		perPoll: max(1, int(min(endpoint.Batch/frames, endpoint.BatchLen/bytes)+1e-6)),
	}
	if r.load.Duration > 0 {
		f.stopAt = start.Add(r.load.Duration)
	}
	parts := len(st.feeds) * max(1, st.request.Shard.Count) * max(1, len(r.load.Mix.Primitives()))
	f.steps = r.load.timeline.watch(r.load.Schedule.Steps, 1/float64(parts), start)
	owners := make([]int, cmp.Or(st.used, len(st.qps)))
	for i := range owners {
		owners[i] = st.qps[i].feed.index
	}
	layout := st.Layout()
	f.primitive = layout.Primitive
	keyspace := r.load.Workload.Keyspace(&layout)
	if len(st.dialer.Node.Addresses) > 1 && r.load.Endless && st.request.Shard.Count <= 1 {
		keyspace = 0 // in blocks of keys the senders would take turns, and a short run would not reach all
	}
	share := workload.NewShare(layout.Primitive, keyspace, st.request.Shard, owners, feed.index)
	share.Wake = feed.worker.Wake
	f.source = r.load.Workload.Open(&layout, share)
	if r.generated != nil && r.load.worthReplaying() && st.replays() {
		f.replay.source = r.generated.Open(&layout, share)
	}
	if st.request.IsolatesSources() {
		f.backlog = f.newBacklog()
		f.source = f.backlog
	}
	return f
}

func (f *generator) begin(now clock.Time) {
	f.begun = true
	f.feed.running = true
	var onLatency func(time.Duration)
	f.timing = f.run.load.Latency != nil || f.steps != nil || f.stream.request.Events.Latency != nil
	if f.timing {
		onLatency = f.noteLatency
	}
	f.steps.begin(now, f.feed)
	f.beginReplay()
	for _, qp := range f.feed.qps {
		qp.Conn.Requester.OnLatency = onLatency
		qp.Conn.Requester.Space(f.run.spacing)
		if qp.records != nil {
			qp.records.Seed = f.run.load.Schedule.Seed
		}
	}
}

func (f *generator) noteLatency(sample time.Duration) {
	f.steps.sample(sample)
	if latency := f.run.load.Latency; latency != nil {
		latency(f.feed.index, sample)
	}
	if latency := f.stream.request.Events.Latency; latency != nil {
		latency(sample)
	}
}

// poll implements endpoint.Task.
func (f *generator) poll(now clock.Time) (wake clock.Time, done bool) {
	if !f.begun {
		f.begin(now)
	}
	f.steps.poll(now)
	if f.heldAt != 0 {
		f.feed.held += now.Sub(f.heldAt)
		f.heldAt = 0
	}
	if f.interruptedAt == clock.Never && f.run.interrupted.Err() != nil {
		f.interrupt(now)
	}
	if now >= f.checkAt || f.feed.changed {
		f.feed.changed = false
		f.check(now)
	}
	if now >= f.checkAt {
		f.checkAt = now.Add(f.stream.qps[0].target.Caching.ExpireEvery())
		f.expire()
		f.lookAhead()
	}
	f.takeHeads(now)
	if !f.draining {
		wake = f.post(now)
		if f.backlog != nil {
			wake = min(wake, f.backlog.countStuck(now))
		}
		if now < f.stopAt && (f.more || f.batch.Len() > 0) {
			return min(wake, f.checkAt, f.stopAt, f.readHeads(now)), false
		}
		f.startDraining()
	}
	if !f.drain(now) {
		return min(f.checkAt, f.readHeads(now)), false
	}
	f.end(now)
	return 0, true
}

func (f *generator) interrupt(now clock.Time) {
	f.interruptedAt = min(f.interruptedAt, now)
	f.stopAt = min(f.stopAt, now)
}

// fail notes the first error, if err is one, and stops every worker of the run.
func (f *generator) fail(now clock.Time, err error) {
	if err != nil && f.err == nil {
		f.err = err
		f.interrupt(now)
		f.run.interrupt()
	}
}

func (f *generator) linkError(now clock.Time) error {
	return f.feed.worker.Endpoint.Err(now, f.stream.dialer.Timeout())
}

func (f *generator) check(now clock.Time) {
	f.fail(now, f.linkError(now))
	if f.draining { // a queue pair that has delivered everything may then fail
		return
	}
	for _, qp := range f.feed.qps {
		if !qp.Usable() {
			f.failQueuePair(now, qp)
		}
	}
}

func (f *generator) expire() {
	for _, qp := range f.feed.qps {
		qp.write(0, dta.Writer.Expire)
		f.spareImmediates(qp)
	}
}

func (f *generator) lookAhead() {
	const fitInCache = 32
	if len(f.feed.qps) <= fitInCache {
		return
	}
	if f.ahead == nil {
		f.ahead = make([]simd.Lines, len(f.stream.qps))
	}
	next := f.feed.qps[0]
	for i, qp := range slices.Backward(f.stream.qps) {
		if qp.feed != f.feed {
			continue
		}
		lines := f.ahead[i][:0]
		simd.Cover(&lines, &next.Conn)
		simd.Cover(&lines, &next.writer)
		simd.Cover(&lines, &next.head)
		simd.Cover(&lines, &next.ledger)
		simd.Cover(&lines, &next.signals)
		simd.Cover(&lines, unsafe.SliceData(next.ledger.entries))
		dta.Cover(&lines, next.writer)
		next.Conn.Cover(&lines)
		f.ahead[i] = lines
		next = qp
	}
}

// spareImmediates gives up on notifying a collector that posts no receive, as
// DTA's own does not, rather than let one report hold up all the others.
func (f *generator) spareImmediates(qp *queuePair) {
	if qp.signals && qp.Conn.Requester.StripImmediates() && !qp.stripped {
		qp.stripped = true
		d := f.stream.dialer
		d.Notice("%s posts no receive for immediate data; reports that ask for it are written without", qp.Name())
	}
}

// post posts up to a batch of frames, and returns when there may be more to post.
func (f *generator) post(now clock.Time) (wake clock.Time) {
	if now >= f.interruptedAt {
		return now
	}
	limit := f.pacer.Due(min(now, f.stopAt-1), f.source.Position())
	f.steps.reach(f.pacer.Step(), now, f.feed)
	for budget := f.perPoll; budget > 0; {
		if f.batch.Len() == 0 {
			if !f.more {
				return now
			}
			before := f.source.Position()
			f.more = f.source.Next(&f.batch, limit, budget)
			if f.batch.Len() == 0 {
				return f.waitForReports(now, before, limit)
			}
		}
		qp := f.stream.qps[f.batch.QP]
		if !qp.Conn.Requester.HasRoom() && f.backlog == nil { // it has asked already
			f.noteUnsent(now, qp)
			return clock.Never // an ACK or room in the port brings the next poll
		}
		if qp.head != nil && qp.room() < f.batch.Len() {
			return f.fillRing(now, qp)
		}
		if f.ahead != nil && f.batch.Len() < f.perPoll/2 { // behind a longer batch that costs more than it saves
			f.ahead[f.batch.QP].Prefetch()
		}
		budget -= f.batch.Len()
		f.write(now, qp)
		f.batch.Reset()
	}
	return now
}

// fillRing writes as much of the batch as a ring has room for. The answer to a READ brings the next poll.
func (f *generator) fillRing(now clock.Time, qp *queuePair) (wake clock.Time) {
	if room := qp.room(); room > 0 {
		var rest dta.Reports
		f.batch.Slice(room, f.batch.Len()-room, &rest)
		f.batch.Slice(0, room, &f.batch.Reports)
		f.write(now, qp)
		f.batch.Reports = rest
	}
	f.heldAt = now
	return clock.Never
}

// noteUnsent notes that a queue pair has frames to send, and whether they wait
// for the collector.
func (f *generator) noteUnsent(now clock.Time, qp *queuePair) {
	q := qp.Conn.Requester
	if q.Unsent() == 0 {
		return
	}
	f.feed.unsentAt = now
	if q.Next(now, 1) == nil {
		f.heldAt = now
	}
}

func (f *generator) waitForReports(now clock.Time, before, limit uint64) (wake clock.Time) {
	switch position := f.source.Position(); {
	case position >= limit:
		return f.pacer.Wake(now, position)
	case position > before: // it skipped the reports of others
		return now
	}
	return clock.Never // the source will wake us
}

func (f *generator) write(now clock.Time, qp *queuePair) {
	if f.feed.reports == 0 {
		f.feed.started = now
	}
	f.feed.reports += uint64(f.batch.Len())
	f.feed.byPrimitive[f.primitive] += uint64(f.batch.Len())
	qp.signals = qp.signals || f.batch.Immediate
	qp.write(f.batch.Len(), func(w dta.Writer) { w.Write(&f.batch.Reports) })
	if qp.ledger.failure != nil {
		qp.abandon()
	}
	if (f.timing || qp.head != nil) && now >= f.timeAt {
		f.timeAt = now.Add(timeEvery)
		due := f.pacer.At(max(1, f.source.Position()) - 1)
		if due == 0 || due > now {
			due = now
		}
		if f.timing {
			qp.Conn.Requester.Time(due)
		}
		if qp.head != nil {
			qp.head.time(qp.records.Produced+uint64(qp.records.Kept()), due)
		}
	}
}
