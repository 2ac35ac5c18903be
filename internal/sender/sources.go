package sender

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/scenario"
)

// failQueuePair ends the run for a queue pair that is of no more use, or if the sources are isolated only its sender.
func (f *generator) failQueuePair(now clock.Time, qp *queuePair) {
	if f.stream.request.IsolatesSources() {
		f.giveUp(now, qp)
	} else {
		f.fail(now, qp.Failure())
	}
}

// giveUp takes a queue pair that has failed out of the run, and ends that only with the last.
func (f *generator) giveUp(now clock.Time, qp *queuePair) {
	if qp.ledger.failure != nil {
		return
	}
	err := qp.Failure()
	qp.ledger.failure = err
	qp.abandon()
	switch failed := f.stream.failed.Add(1); {
	case int(failed) == len(f.stream.qps):
		f.fail(now, err)
	case failed == 1 && !f.draining:
		f.stream.dialer.Notice("the sender at %v has failed, and the others go on: %v", qp.Conn.Flow.Src, err)
	}
}

// sourceCounts is what one of many senders has done.
type sourceCounts struct {
	scenario.SourceSummary
	failure error
}

// sources returns the counts of each sender, or nil if there is only one. Call it between runs.
func (st *Stream) sources() []sourceCounts {
	addresses := st.dialer.Node.Addresses
	if len(addresses) < 2 {
		return nil
	}
	whole := st.Progress()
	sources := make([]sourceCounts, len(addresses))
	for _, member := range st.all() {
		for i, qp := range member.qps {
			qp.Worker.Call(func(clock.Time) { sources[i%len(sources)].add(qp, &whole, st) })
		}
	}
	for i := range sources {
		s := &sources[i]
		s.Address = addresses[i]
		if s.Seconds > 0 {
			s.ReportsPerSecond = float64(s.Reports-s.ReportsAbandoned) / s.Seconds
		}
		if s.failure != nil {
			s.Error = s.failure.Error()
		}
	}
	return sources
}

func (s *sourceCounts) add(qp *queuePair, whole *Progress, st *Stream) {
	transport := st.transport
	l := &qp.ledger
	done := cmp.Or(qp.frozen, &frozen{qp.Conn.Requester.Counters, qp.Conn.Requester.AckedAt()})
	s.Reports += l.taken
	s.ReportsAbandoned += l.abandoned
	s.ReportsSkipped += l.skipped
	s.FramesSent += done.Sent
	s.FramesAcked += done.Acked
	s.FramesLost += done.Lost
	s.Retransmits += done.Retransmits
	s.NAKs += done.NAKs
	s.CNPs += done.CNPs
	s.failure = cmp.Or(s.failure, l.failure)
	if left := done.Sent - done.Acked; transport.Resends() && left > 0 && s.failure == nil {
		s.failure = fmt.Errorf("%d frames were still %w when the run was stopped", left, connect.ErrUnconfirmed)
	}
	ended := done.ackedAt
	if st.endless || !transport.AwaitsAcks() || s.failure != nil { // it has no end of its own
		ended = whole.Ended
	}
	if l.taken > 0 {
		s.Seconds = max(s.Seconds, max(max(ended, whole.PacedUntil).Sub(whole.Started), time.Microsecond).Seconds())
	}
}

// noteSources puts the counts of each sender in the summary. It is given the error of a load's last run. Unless
// that tells more, it returns how many senders have failed, and why the first has.
func (st *Stream) noteSources(err error) error {
	sources := st.sources()
	summaries := make([]scenario.SourceSummary, len(sources))
	for i := range sources {
		summaries[i] = sources[i].SourceSummary
	}
	st.note(func(s *scenario.Summary) {
		s.Sources = nil
		result.AddSources(s, summaries)
	})
	if err != nil && !errors.Is(err, connect.ErrUnconfirmed) {
		return err
	}
	var failed []*sourceCounts
	for i := range sources {
		if sources[i].failure != nil {
			failed = append(failed, &sources[i])
		}
	}
	if failed == nil {
		return err
	}
	return fmt.Errorf("%d of the %d senders failed; for the one at %v, %w",
		len(failed), len(sources), failed[0].Address, failed[0].failure)
}
