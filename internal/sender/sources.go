package sender

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// A link with several source addresses is as many senders. A stream deals its queue pairs
// out to them in turn, and the keys follow the queue pairs as always.

// sourceFlow returns the headers of a stream's queue pair with that index.
func (s *Sender) sourceFlow(flow roce.Flow, qp int) roce.Flow {
	sources := s.Node.Addresses
	flow.Src = sources[qp%len(sources)]
	return flow
}

// checkSources says why not every sender can have a queue pair.
func (o *StreamOptions) checkSources(with *Options) error {
	senders := len(with.Link.Sources)
	lists := o.Shard.Share(max(1, o.Lists))
	switch hasLists := o.Primitive.Traits().Lists; {
	case senders < 2:
	case o.LocalQPN != 0:
		return with.checkOneSender("Options.LocalQPN")
	case hasLists && lists < senders:
		return usage.Errorf("a list has one writer, so %d senders need as many lists, and have %d; "+
			"raise %v, which is at most %d, or give %v fewer addresses",
			senders, lists, option.Lists, dta.MaxLists, option.SrcIP)
	case !hasLists && o.QPs != 0 && o.QPs < senders:
		return usage.Errorf("each of the %d senders of %v needs a queue pair; "+
			"raise or drop %v", senders, option.SrcIP, option.QueuePairs)
	}
	return nil
}

func (o *Options) checkOneSender(name string) error {
	if senders := len(o.Link.Sources); senders > 1 {
		return usage.Errorf("%s is for one sender; drop it, or give %v one address in place of %d",
			name, option.SrcIP, senders)
	}
	return nil
}

// failQueuePair ends the run for a queue pair that is of no more use, or under Apart only its sender.
func (f *generator) failQueuePair(now clock.Time, qp *queuePair) {
	if f.stream.options.Apart {
		f.giveUp(now, qp)
	} else {
		f.fail(now, f.stream.sender.failure(qp))
	}
}

// giveUp takes a queue pair that has failed out of the run, and ends that only with the last.
func (f *generator) giveUp(now clock.Time, qp *queuePair) {
	if qp.ledger.failure != nil {
		return
	}
	err := f.stream.sender.failure(qp)
	qp.ledger.failure = err
	qp.abandon()
	switch failed := f.stream.failed.Add(1); {
	case int(failed) == len(f.stream.qps):
		f.fail(now, err)
	case failed == 1 && !f.draining:
		f.stream.sender.notice("the sender at %v has failed, and the others go on: %v", qp.conn.Flow.Src, err)
	}
}

// SourceSummary is what one of many senders has done.
type SourceSummary struct {
	Address          netip.Addr `json:"address"`
	Reports          uint64     `json:"reports"`
	ReportsAbandoned uint64     `json:"reports_abandoned"`
	// ReportsSkipped came while it could take none, in a workload with no end, or were still
	// waiting for it when the run was stopped.
	ReportsSkipped uint64 `json:"reports_skipped"`
	FramesSent     uint64 `json:"frames_sent"`
	FramesAcked    uint64 `json:"frames_acked"`
	FramesLost     uint64 `json:"frames_lost"`
	Retransmits    uint64 `json:"retransmits"`
	NAKs           uint64 `json:"naks"`
	CNPs           uint64 `json:"cnps"`
	// Seconds is from the start of the run to the sender's last ACK, or to the run's end if its
	// share of the workload has none.
	Seconds          float64 `json:"seconds"`
	ReportsPerSecond float64 `json:"reports_per_second"`
	Error            string  `json:"error,omitempty"`

	failure error
}

// Sources returns the counts of each sender, or nil if there is only one. Call it between runs.
func (st *Stream) Sources() []SourceSummary {
	addresses := st.sender.Node.Addresses
	if len(addresses) < 2 {
		return nil
	}
	whole := st.Progress()
	sources := make([]SourceSummary, len(addresses))
	for _, member := range st.all() {
		for i, qp := range member.qps {
			qp.worker.Call(func(clock.Time) { sources[i%len(sources)].add(qp, &whole, st) })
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

func (s *SourceSummary) add(qp *queuePair, whole *Progress, st *Stream) {
	transport := st.transport
	l := &qp.ledger
	done := cmp.Or(qp.frozen, &frozen{qp.conn.Requester.Counters, qp.conn.Requester.AckedAt()})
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
		s.failure = fmt.Errorf("%d frames were still %w when the run was stopped", left, ErrUnconfirmed)
	}
	ended := done.ackedAt
	if st.endless || !transport.AwaitsAcks() || s.failure != nil { // it has no end of its own
		ended = whole.Ended
	}
	if l.taken > 0 {
		s.Seconds = max(s.Seconds, max(max(ended, whole.PacedUntil).Sub(whole.Started), time.Microsecond).Seconds())
	}
}

// WithSources is given the error of a load's last run. Unless that tells more, it returns how
// many senders have failed, and why the first has.
func (st *Stream) WithSources(err error) error {
	if err != nil && !errors.Is(err, ErrUnconfirmed) {
		return err
	}
	sources := st.Sources()
	var failed []*SourceSummary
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
