package sender

import (
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/rc"
)

// Progress is what streams have done so far.
type Progress struct {
	rc.Counters
	Reports uint64
	QPs     int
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
	p.Held, p.UnsentAt = p.Held+d.Held, max(p.UnsentAt, d.UnsentAt)
	p.Reports, p.QPs, p.Ended = p.Reports+d.Reports, p.QPs+d.QPs, max(p.Ended, d.Ended)
}

// Progress returns the stream's counts over all its runs.
func (st *Stream) Progress() (sum Progress) {
	for worker, p := range st.parts {
		st.sender.Station.Workers[worker].Call(func(now clock.Time) {
			part := Progress{Reports: p.reports, QPs: len(p.lanes), Held: p.held, UnsentAt: p.unsentAt, Started: p.started, Ended: p.ended}
			for _, l := range p.lanes {
				part.Counters.Add(&l.conn.Requester.Counters)
				part.Ended = max(part.Ended, l.conn.Requester.AckedAt())
			}
			if p.running || part.Ended == 0 {
				part.Ended = now
			}
			if p.reports == 0 {
				part.Ended = 0
			}
			sum.Add(&part)
		})
	}
	return sum
}

// Summary is the result of a run, as --json prints it.
type Summary struct {
	Backend   string        `json:"backend"`
	Mode      datapath.Mode `json:"mode,omitempty"`
	Transport string        `json:"transport"`

	Reports           uint64 `json:"reports"`
	FramesSent        uint64 `json:"frames_sent"`
	FramesAcked       uint64 `json:"frames_acked"`
	FramesLost        uint64 `json:"frames_lost"`
	FramesUnconfirmed uint64 `json:"frames_unconfirmed"`
	Retransmits       uint64 `json:"retransmits"`
	NAKs              uint64 `json:"naks"`
	RNRNAKs           uint64 `json:"rnr_naks"`
	Gaps              uint64 `json:"gaps"`
	Timeouts          uint64 `json:"timeouts"`
	CNPs              uint64 `json:"cnps"`
	QPs               int    `json:"qps"`
	// DroppedLocally counts frames that this host's kernel or driver dropped on
	// their way out, and Dropped those that came in and were of no use, by reason.
	DroppedLocally uint64            `json:"frames_dropped_locally"`
	Dropped        map[string]uint64 `json:"dropped,omitempty"`
	Injected       map[string]uint64 `json:"injected,omitempty"`

	Seconds          float64 `json:"seconds"`
	FramesPerSecond  float64 `json:"frames_per_second"`
	ReportsPerSecond float64 `json:"reports_per_second"`
	WireGbps         float64 `json:"wire_gbps"`
	Verified         *bool   `json:"verified,omitempty"`
	Error            string  `json:"error,omitempty"`
}

// Summary adds the link's counts to the progress of the sender's streams. It may
// be called from any goroutine, also after Close.
func (s *Sender) Summary(p Progress) Summary {
	link, injected := s.Station.Counters()
	if s.options.Transport == rc.Blind {
		p.Lost = min(link.Port.TxDropped, p.Sent)
	}
	summary := Summary{
		Backend: s.Station.Info.Backend, Mode: s.Station.Info.Mode, Transport: s.options.Transport.String(),
		Reports: p.Reports, FramesSent: p.Sent, FramesAcked: p.Acked, FramesLost: p.Lost, FramesUnconfirmed: p.Unconfirmed(),
		Retransmits: p.Retransmits, NAKs: p.NAKs, RNRNAKs: p.RNRs, Gaps: p.Gaps, Timeouts: p.Timeouts, CNPs: p.CNPs, QPs: p.QPs,
		DroppedLocally: link.Port.TxDropped, Dropped: link.Dropped(), Injected: injected,
	}
	if p.Reports > 0 {
		summary.Seconds = max(p.Ended-p.Started, time.Microsecond).Seconds()
		summary.FramesPerSecond, summary.ReportsPerSecond = float64(p.Sent)/summary.Seconds, float64(p.Reports)/summary.Seconds
		summary.WireGbps = 8 * float64(link.WireBytes) / summary.Seconds / 1e9
	}
	return summary
}

// Summary is the sender's summary of this stream alone.
func (st *Stream) Summary() Summary {
	summary := st.sender.Summary(st.Progress())
	st.mutex.Lock()
	defer st.mutex.Unlock()
	summary.Verified = st.verified
	return summary
}
