package sender

import (
	"cmp"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/scenario"
)

// Progress is what streams have done so far.
type Progress struct {
	rc.Counters
	Reports     uint64
	ByPrimitive dta.Counts
	// Abandoned is how many of the reports were not wholly sent.
	Abandoned uint64
	// Consumed is how many of them the heads of so many Rings have passed. Lagging is how long the
	// consumers, added up, left records waiting that they had had for a round trip.
	Consumed uint64
	Rings    int
	Lagging  time.Duration
	Paths    dta.PathCounts
	QPs      int
	// Behind is the time that the slowest worker's pace has lost for good.
	Behind time.Duration
	// PacedUntil is when the time that the reports were given ends, or 0.
	PacedUntil clock.Time
	// Held is how long workers had reports that a queue pair could not take until
	// the collector answered.
	Held time.Duration
	// UnsentAt is when frames were last seen waiting in a queue pair.
	UnsentAt clock.Time
	// Started and Ended are the first data frame and the last acknowledgement, or
	// in the blind transport the last completion. They are 0 before any report.
	Started, Ended clock.Time
}

// Add adds d to p.
func (p *Progress) Add(d *Progress) {
	if p.Reports == 0 || d.Reports > 0 && d.Started < p.Started {
		p.Started = d.Started
	}
	p.Counters.Add(&d.Counters)
	p.Reports += d.Reports
	for primitive, reports := range d.ByPrimitive {
		p.ByPrimitive[primitive] += reports
	}
	p.Abandoned += d.Abandoned
	p.Consumed += d.Consumed
	p.Rings += d.Rings
	p.Lagging += d.Lagging
	p.Paths.Add(d.Paths)
	p.Behind = max(p.Behind, d.Behind)
	p.PacedUntil = max(p.PacedUntil, d.PacedUntil)
	p.QPs += d.QPs
	p.Held += d.Held
	p.UnsentAt = max(p.UnsentAt, d.UnsentAt)
	p.Ended = max(p.Ended, d.Ended)
}

// Seconds returns the time that rates are taken over, which is never 0.
func (p *Progress) Seconds() float64 {
	return max(max(p.Ended, p.PacedUntil).Sub(p.Started), time.Microsecond).Seconds()
}

// Progress returns the stream's counts over all its runs.
func (st *Stream) Progress() (sum Progress) {
	for _, member := range st.all() {
		for _, f := range member.feeds {
			f.worker.Call(func(now clock.Time) { sum.Add(f.progress(now)) })
		}
	}
	return sum
}

func (f *feed) progress(now clock.Time) *Progress {
	p := &Progress{
		Reports: f.reports, QPs: len(f.qps), Held: f.held, UnsentAt: f.unsentAt, Started: f.started, Ended: f.ended,
		ByPrimitive: f.byPrimitive, Behind: f.behind, PacedUntil: f.pacedUntil,
	}
	for _, qp := range f.qps {
		done := cmp.Or(qp.frozen, &frozen{qp.Conn.Requester.Counters, qp.Conn.Requester.AckedAt()})
		p.Counters.Add(&done.Counters)
		p.Ended = max(p.Ended, done.ackedAt)
		p.Abandoned += qp.ledger.abandoned
		p.Paths.Add(dta.PathsOf(qp.writer))
	}
	p.Rings, p.Lagging = len(f.heads), f.lagging
	for _, qp := range f.heads {
		p.Consumed += max(qp.head.consumed, qp.head.first) - qp.head.first
	}
	switch {
	case f.reports == 0:
		p.Ended = 0
	case f.running || p.Ended == 0:
		p.Ended = now
	}
	return p
}

// Summarize adds the link's counts to the progress of a dialer's streams. It may
// be called from any goroutine, also after Close.
func Summarize(d *connect.Dialer, p Progress) scenario.Summary {
	link, injected := d.Node.Counters()
	if !d.Transport().AwaitsAcks() {
		p.Lost = min(link.Port.TxDropped, p.Sent)
	}
	arrivals := d.Node.Arrivals()
	summary := scenario.Summary{
		Backend:            d.Node.Info.Backend,
		Mode:               d.Node.Info.Mode,
		Transport:          d.Transport().String(),
		Reports:            p.Reports,
		ReportsByPrimitive: p.ByPrimitive.ByName(),
		ReportsAbandoned:   p.Abandoned,
		PathsWhole:         p.Paths.Whole,
		PathsEvicted:       p.Paths.Evicted,
		PathsShort:         p.Paths.Short,
		FramesSent:         p.Sent,
		FramesAcked:        p.Acked,
		FramesLost:         p.Lost,
		FramesUnconfirmed:  p.Unconfirmed(),
		Retransmits:        p.Retransmits,
		NAKs:               p.NAKs,
		RNRNAKs:            p.RNRs,
		Gaps:               p.Gaps,
		Timeouts:           p.Timeouts,
		CNPs:               p.CNPs,
		QueuePairs:         p.QPs,
		DroppedLocally:     link.Port.TxDropped,
		Dropped:            link.Dropped(),
		Injected:           injected,
		ViaOtherQueues:     arrivals.ViaOtherQueues,
		Steering:           arrivals.Steering,
		DroppedInNIC:       arrivals.DroppedInNIC,
	}
	if p.Rings > 0 {
		summary.ReportsConsumed = &p.Consumed
	}
	if p.Reports > 0 {
		summary.Seconds = p.Seconds()
		summary.FramesPerSecond = float64(p.Sent) / summary.Seconds
		summary.ReportsPerSecond = float64(p.Reports-p.Abandoned) / summary.Seconds
		summary.WireGbps = 8 * float64(p.WireBytes) / summary.Seconds / 1e9
		executed := float64(p.PayloadBytes) * float64(p.Acked) / float64(max(1, p.Sent))
		summary.PayloadGbps = 8 * executed / summary.Seconds / 1e9
	}
	return summary
}

// Summary is the summary of a dialer that has only this stream.
func (st *Stream) Summary() scenario.Summary {
	s := Summarize(st.dialer, st.Progress())
	st.note(func(known *scenario.Summary) {
		s.InputCounts = known.InputCounts
		s.OfferedReportsPerSecond, s.Verified, s.VerifiedBytes = known.OfferedReportsPerSecond, known.Verified,
			known.VerifiedBytes
		s.VerifyReads, s.VerifySeconds = known.VerifyReads, known.VerifySeconds
		s.Workload, s.Steps, s.Sources, s.SourcesSpread = known.Workload, known.Steps, known.Sources,
			known.SourcesSpread
		s.Store = known.Store
	})
	if s.ReportsConsumed != nil {
		all := result.NewHistogram()
		for _, f := range st.feeds {
			f.worker.Call(func(clock.Time) {
				if f.heads != nil {
					all.Add(f.consumedLatency.Buckets()...)
				}
			})
		}
		latency := all.Percentiles()
		s.ConsumedLatency, s.ConsumedHistogram = &latency, all.Buckets()
	}
	return s
}

// note has f read or change the parts of the summary that are known only between runs.
func (st *Stream) note(f func(*scenario.Summary)) {
	st.mutex.Lock()
	defer st.mutex.Unlock()
	f(&st.outcome)
}
