package sender

import (
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload"
)

const (
	// mostSetAside is the bytes of reports that one feeder keeps for queue pairs that lag.
	mostSetAside = 32 << 20
	// mostLag is the reports that wait for one queue pair, where further ones may be skipped.
	mostLag = 4096
	// sidingBatch is the reports from which a batch on a siding takes no more.
	sidingBatch = 1024
)

// sidings is the source of a feeder whose senders must not hold each other up. It gives a
// queue pair a batch only when that can take it. While one waits for the collector and
// another has nothing to send, it sets the reports of the first aside, in their order.
type sidings struct {
	workload.Source
	qps  []*queuePair // of the stream
	feed *feed
	// endless says that the workload has no last report, so that none is owed.
	endless bool

	next workload.Batch // of Source, and not placed yet
	more bool

	byQP     []siding
	occupied []int // the indices of those that are not empty
	bytes    int
	stuck    int // frames
	idleAt   int // where the search for an idle queue pair goes on
}

type siding struct {
	batches []dta.Reports // oldest first
	reports int
	posted  uint64 // frames of its queue pair, at the last countStuck
}

func newSidings(source workload.Source, st *Stream, f *feed, endless bool) *sidings {
	return &sidings{Source: source, qps: st.qps, feed: f, endless: endless, more: true, byQP: make([]siding, len(st.qps))}
}

// takes reports whether a queue pair should have a batch now. One that has failed takes all,
// and abandons it.
func (s *sidings) takes(qp *queuePair) bool {
	q := qp.conn.Requester
	return q.Hungry() || q.Unsent() == 0 && !s.feed.pool.Full(s.stuck) || qp.ledger.failure != nil
}

// countStuck is called at intervals. It counts the frames of the queue pairs that have waited
// for the collector since the last call, as those must not use up the others' backlog.
func (s *sidings) countStuck(now clock.Time) {
	s.stuck = 0
	for i, qp := range s.qps {
		if qp.feed != s.feed {
			continue
		}
		q := qp.conn.Requester
		if q.Posted()-q.Unsent() < s.byQP[i].posted && q.Next(now, 1) == nil {
			s.stuck += int(q.Unsent())
		}
		s.byQP[i].posted = q.Posted()
	}
}

// Next implements workload.Source.
func (s *sidings) Next(b *workload.Batch, limit uint64, n int) bool {
	*b = workload.Batch{}
	if s.recall(b, n) {
		return true
	}
	if s.next.Len() == 0 && s.more {
		s.more = s.Source.Next(&s.next, limit, n)
	}
	if s.next.Len() > 0 && s.place(b) {
		s.next.Reset()
	}
	return s.more || s.next.Len() > 0 || len(s.occupied) > 0
}

// place gives the next batch to b, sets it aside or skips it. It reports whether it did.
func (s *sidings) place(b *workload.Batch) bool {
	qp := s.qps[s.next.QP]
	siding := &s.byQP[s.next.QP]
	skips := s.endless && (qp.ledger.failure != nil || siding.reports >= mostLag)
	switch {
	case siding.reports == 0 && s.takes(qp) && !skips:
		*b = s.next
		return true
	case qp.ledger.failure == nil && !s.holdsOthersUp(qp):
		return false
	case skips:
		qp.ledger.skipped += uint64(s.next.Len())
	case s.bytes >= mostSetAside:
		return false
	default:
		s.setAside()
	}
	s.feed.worker.Wake() // b is empty, and there may be more
	return true
}

// holdsOthersUp reports whether a queue pair waits for the collector, and not just for room
// in the port, while another has nothing to send.
func (s *sidings) holdsOthersUp(qp *queuePair) bool {
	if qp.conn.Requester.Next(s.feed.worker.Now(), 1) != nil {
		return false
	}
	for range s.feed.qps {
		other := s.feed.qps[s.idleAt]
		if other.conn.Requester.Unsent() == 0 && other.ledger.failure == nil && s.takes(other) {
			return true
		}
		s.idleAt = (s.idleAt + 1) % len(s.feed.qps)
	}
	return false
}

func alike(a, b *dta.Reports) bool { return a.Copies == b.Copies && a.Immediate == b.Immediate }

func sizeOf(r *dta.Reports) int { return 4*len(r.Keys) + len(r.Data) + len(r.Hops) }

func (s *sidings) setAside() {
	r := &s.next.Reports
	siding := &s.byQP[s.next.QP]
	if siding.reports == 0 {
		s.occupied = append(s.occupied, s.next.QP)
	}
	n := len(siding.batches)
	if n == 0 || !alike(&siding.batches[n-1], r) || siding.batches[n-1].Len() >= sidingBatch {
		siding.batches = append(siding.batches, dta.Reports{Width: r.Width, Copies: r.Copies, Immediate: r.Immediate})
		s.bytes += batchOverhead
	}
	last := &siding.batches[len(siding.batches)-1]
	last.Keys = append(last.Keys, r.Keys...)
	last.Data = append(last.Data, r.Data...)
	last.Hops = append(last.Hops, r.Hops...)
	siding.reports += r.Len()
	s.bytes += sizeOf(r)
}

// batchOverhead is about what a batch takes beside its reports.
const batchOverhead = 128

// recall puts in b up to n reports of a queue pair that takes them again, if there is one.
func (s *sidings) recall(b *workload.Batch, n int) bool {
	i := slices.IndexFunc(s.occupied, func(qp int) bool { return s.takes(s.qps[qp]) })
	if i < 0 {
		return false
	}
	b.QP = s.occupied[i]
	siding := &s.byQP[b.QP]
	first := &siding.batches[0]
	n = min(n, first.Len())
	first.Slice(0, n, &b.Reports)
	first.Slice(n, first.Len()-n, first)
	siding.reports -= n
	s.bytes -= sizeOf(&b.Reports)
	if first.Len() == 0 {
		*first = dta.Reports{}
		siding.batches = siding.batches[1:]
		s.bytes -= batchOverhead
	}
	s.occupied = slices.Delete(s.occupied, i, i+1)
	if siding.reports > 0 {
		s.occupied = append(s.occupied, b.QP) // behind the others
	}
	return true
}
