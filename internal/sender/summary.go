package sender

import (
	"cmp"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
)

// Progress is what streams have done so far.
type Progress struct {
	rc.Counters
	Reports     uint64
	ByPrimitive dta.Counts
	// Abandoned is how many of the reports were not wholly sent.
	Abandoned uint64
	Paths     dta.PathCounts
	QPs       int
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
		done := cmp.Or(qp.frozen, &frozen{qp.conn.Requester.Counters, qp.conn.Requester.AckedAt()})
		p.Counters.Add(&done.Counters)
		p.Ended = max(p.Ended, done.ackedAt)
		p.Abandoned += qp.ledger.abandoned
		p.Paths.Add(dta.PathsOf(qp.writer))
	}
	switch {
	case f.reports == 0:
		p.Ended = 0
	case f.running || p.Ended == 0:
		p.Ended = now
	}
	return p
}

// Summary is the result of a run, field for field as the root package exports it.
type Summary struct {
	Backend   string        `json:"backend"`
	Mode      datapath.Mode `json:"mode,omitempty"`
	Transport string        `json:"transport"`

	Reports            uint64            `json:"reports"`
	ReportsByPrimitive map[string]uint64 `json:"reports_by_primitive,omitempty"`
	ReportsAbandoned   uint64            `json:"reports_abandoned"`
	PathsWhole         uint64            `json:"paths_whole"`
	PathsEvicted       uint64            `json:"paths_evicted"`
	PathsShort         uint64            `json:"paths_short"`
	FramesSent         uint64            `json:"frames_sent"`
	FramesAcked        uint64            `json:"frames_acked"`
	FramesLost         uint64            `json:"frames_lost"`
	FramesUnconfirmed  uint64            `json:"frames_unconfirmed"`
	Retransmits        uint64            `json:"retransmits"`
	NAKs               uint64            `json:"naks"`
	RNRNAKs            uint64            `json:"rnr_naks"`
	Gaps               uint64            `json:"gaps"`
	Timeouts           uint64            `json:"timeouts"`
	CNPs               uint64            `json:"cnps"`
	QueuePairs         int               `json:"qps"`
	// DroppedLocally counts frames that this host's kernel or driver dropped on
	// their way out, and Dropped those that came in and were of no use, by reason.
	DroppedLocally uint64            `json:"frames_dropped_locally"`
	Dropped        map[string]uint64 `json:"dropped,omitempty"`
	Injected       map[string]uint64 `json:"injected,omitempty"`
	// These three are those of node.Arrivals.
	ViaOtherQueues uint64 `json:"frames_via_other_queues"`
	Steering       string `json:"steering_command,omitempty"`
	DroppedInNIC   uint64 `json:"frames_dropped_in_nic"`

	Seconds                 float64 `json:"seconds"`
	FramesPerSecond         float64 `json:"frames_per_second"`
	ReportsPerSecond        float64 `json:"reports_per_second"`
	OfferedReportsPerSecond float64 `json:"offered_reports_per_second,omitempty"`
	WireGbps                float64 `json:"wire_gbps"`
	PayloadGbps             float64 `json:"payload_gbps"`
	Verified                *bool   `json:"verified,omitempty"`
	VerifiedBytes           uint64  `json:"verified_bytes,omitempty"`
}

// Summary adds the link's counts to the progress of the sender's streams. It may
// be called from any goroutine, also after Close.
func (s *Sender) Summary(p Progress) Summary {
	link, injected := s.Node.Counters()
	if !s.options.Transport.AwaitsAcks() {
		p.Lost = min(link.Port.TxDropped, p.Sent)
	}
	arrivals := s.Node.Arrivals()
	summary := Summary{
		Backend:            s.Node.Info.Backend,
		Mode:               s.Node.Info.Mode,
		Transport:          s.options.Transport.String(),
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

// Summary is the sender's summary of this stream alone.
func (st *Stream) Summary() Summary {
	summary := st.sender.Summary(st.Progress())
	st.mutex.Lock()
	defer st.mutex.Unlock()
	if c := st.comparison; c.Compared > 0 {
		same := c.Different == 0
		summary.Verified = &same
		summary.VerifiedBytes = c.Compared
	}
	summary.OfferedReportsPerSecond = st.offered
	return summary
}
