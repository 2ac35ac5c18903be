package sender

import (
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload"
)

const (
	// mostSetAside is the bytes of reports that a run keeps for queue pairs that lag.
	mostSetAside = 16 << 20
	// mostLag is the reports that wait for one queue pair, where further ones may be skipped.
	mostLag = 4096
	// keptBatch is the reports from which a batch that is set aside takes no more.
	keptBatch = 1024
)

// backlog is the source of a generator whose senders must not hold each other up. It gives a
// queue pair a batch only when that can take it. While one waits for the collector and
// another has nothing to send, it sets the reports of the first aside, in their order.
type backlog struct {
	workload.Source
	qps  []*queuePair // of the stream
	feed *feed
	// endless says that the workload has no last report, so that none is owed.
	endless bool

	next workload.Batch // of Source, and not placed yet
	more bool

	// The round of reports that the senders are working on: its length, its end and when it began.
	roundLen, roundEnd uint64
	roundAt            clock.Time

	byQP     []qpBacklog
	occupied []int // the indices of those that are not empty
	room     int   // bytes
	stuck    int   // frames
	countAt  clock.Time
	idleAt   int // where the search for an idle queue pair goes on
}

type qpBacklog struct {
	batches   []dta.Reports // oldest first
	reports   int
	hadUnsent bool // its queue pair, when the stuck frames were last counted
}

func (f *generator) newBacklog() *backlog {
	st := f.stream
	load := &f.run.load
	generators := len(st.feeds) * len(f.run.stream.members(load.Mix))
	return &backlog{
		Source: f.source, qps: st.qps, feed: f.feed, endless: load.Endless, more: true,
		byQP: make([]qpBacklog, len(st.qps)), room: mostSetAside / generators,
	}
}

// takes reports whether a queue pair should have a batch now. One that has failed takes all,
// and abandons it.
func (s *backlog) takes(qp *queuePair) bool {
	q := qp.Conn.Requester
	return (q.HasRoom() || q.Unsent() == 0 && !s.feed.pool.Full(s.stuck)) && qp.room() > 0 || qp.ledger.failure != nil
}

// countStuck counts the frames of the queue pairs that wait for the collector and have had no
// ACK for a while, as those must not use up the others' backlog. It returns when to call it again.
func (s *backlog) countStuck(now clock.Time) clock.Time {
	const every = 5 * time.Millisecond
	if !s.feed.pool.Full(0) {
		s.stuck = 0
		return clock.Never
	}
	if now < s.countAt {
		return s.countAt
	}
	s.countAt = now.Add(every)
	s.stuck = 0
	for i, qp := range s.qps {
		if qp.feed != s.feed {
			continue
		}
		q := qp.Conn.Requester
		waiting := &s.byQP[i]
		if waiting.hadUnsent && now.Sub(q.AckedAt()) >= every && q.Next(now, 1) == nil {
			s.stuck += int(q.Unsent())
		}
		waiting.hadUnsent = q.Unsent() > 0
	}
	return now
}

// Next implements workload.Source.
func (s *backlog) Next(b *workload.Batch, limit uint64, n int) bool {
	*b = workload.Batch{}
	if s.recall(b, n) {
		return true
	}
	if s.next.Len() == 0 && s.more {
		s.more = s.Source.Next(&s.next, min(limit, s.endOfRound()), n)
	}
	if s.next.Len() > 0 && s.place(b) {
		s.next.Reset()
	}
	return s.more || s.next.Len() > 0 || len(s.occupied) > 0
}

// endOfRound returns the number of the first report that has to wait for the next round. A
// source gives each queue pair its part of a round in one go. Long rounds are faster, but on
// a slow path the senders would then take turns. So a round is kept to some tens of milliseconds.
func (s *backlog) endOfRound() uint64 {
	const short, long = 10 * time.Millisecond, 40 * time.Millisecond
	const leastEach, most = 2 * dta.Hops, 1 << 30
	position := s.Position()
	if position < s.roundEnd {
		return s.roundEnd
	}
	now := s.feed.worker.Now()
	switch took := now.Sub(s.roundAt); {
	case took < short:
		s.roundLen = min(most, 2*s.roundLen)
	case took > long:
		s.roundLen /= 2
	}
	s.roundLen = max(s.roundLen, uint64(leastEach*len(s.qps)))
	s.roundEnd = position + s.roundLen
	s.roundAt = now
	return s.roundEnd
}

// place gives the next batch to b, sets it aside or skips it. It reports whether it did.
func (s *backlog) place(b *workload.Batch) bool {
	qp := s.qps[s.next.QP]
	waiting := &s.byQP[s.next.QP]
	failed := qp.ledger.failure != nil
	switch {
	case waiting.reports == 0 && s.takes(qp) && (!failed || !s.endless):
		*b = s.next
		room := qp.room()
		if room < b.Len() { // the rest has to wait for the ring's consumer
			b.Slice(0, room, &b.Reports)
			s.next.Slice(room, s.next.Len()-room, &s.next.Reports)
			return false
		}
		return true
	case !failed && !s.holdsOthersUp(qp):
		return false
	case s.endless && (failed || waiting.reports >= mostLag || s.room <= 0):
		qp.ledger.skipped += uint64(s.next.Len())
	case s.room <= 0:
		return false
	default:
		s.setAside()
	}
	s.feed.worker.Wake() // b is empty, and there may be more
	return true
}

// holdsOthersUp reports whether a queue pair waits for the collector, and not just for room
// in the port, while another has nothing to send.
func (s *backlog) holdsOthersUp(qp *queuePair) bool {
	if qp.Conn.Requester.Next(s.feed.worker.Now(), 1) != nil {
		return false
	}
	for range s.feed.qps {
		other := s.feed.qps[s.idleAt]
		if other.Conn.Requester.Unsent() == 0 && other.ledger.failure == nil && s.takes(other) {
			return true
		}
		s.idleAt = (s.idleAt + 1) % len(s.feed.qps)
	}
	return false
}

func alike(a, b *dta.Reports) bool { return a.Redundancy == b.Redundancy && a.Immediate == b.Immediate }

func sizeOf(r *dta.Reports) int { return 4*len(r.Keys) + len(r.Data) + len(r.Hops) }

func (s *backlog) setAside() {
	r := &s.next.Reports
	waiting := &s.byQP[s.next.QP]
	if waiting.reports == 0 {
		s.occupied = append(s.occupied, s.next.QP)
	}
	n := len(waiting.batches)
	if n == 0 || !alike(&waiting.batches[n-1], r) || waiting.batches[n-1].Len() >= keptBatch {
		waiting.batches = append(waiting.batches,
			dta.Reports{Width: r.Width, Redundancy: r.Redundancy, Immediate: r.Immediate})
		s.room -= batchOverhead
	}
	last := &waiting.batches[len(waiting.batches)-1]
	last.Keys = append(last.Keys, r.Keys...)
	last.Data = append(last.Data, r.Data...)
	last.Hops = append(last.Hops, r.Hops...)
	waiting.reports += r.Len()
	s.room -= sizeOf(r)
}

// batchOverhead is about what a batch takes beside its reports.
const batchOverhead = 128

// recall puts in b up to n reports of a queue pair that takes them again, if there is one.
func (s *backlog) recall(b *workload.Batch, n int) bool {
	i := slices.IndexFunc(s.occupied, func(qp int) bool { return s.takes(s.qps[qp]) })
	if i < 0 {
		return false
	}
	b.QP = s.occupied[i]
	waiting := &s.byQP[b.QP]
	first := &waiting.batches[0]
	n = min(n, first.Len(), s.qps[b.QP].room())
	first.Slice(0, n, &b.Reports)
	first.Slice(n, first.Len()-n, first)
	waiting.reports -= n
	s.room += sizeOf(&b.Reports)
	if first.Len() == 0 {
		*first = dta.Reports{}
		waiting.batches = waiting.batches[1:]
		s.room += batchOverhead
	}
	s.occupied = slices.Delete(s.occupied, i, i+1)
	if waiting.reports > 0 {
		s.occupied = append(s.occupied, b.QP) // behind the others
	}
	return true
}

// skipRest counts what is still set aside when the run takes no more reports.
func (s *backlog) skipRest() {
	for _, qp := range s.occupied {
		s.qps[qp].ledger.skipped += uint64(s.byQP[qp].reports)
	}
}
