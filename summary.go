package rocegen

import (
	"maps"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/sender"
)

// Counters tell what a Sender has done. FramesSent is the sum of the next three.
type Counters struct {
	Reports           uint64
	FramesSent        uint64
	FramesAcked       uint64 // known to be executed
	FramesLost        uint64 // known not to be executed
	FramesUnconfirmed uint64
	Retransmits       uint64
	NAKs              uint64
	CNPs              uint64
}

// Counters returns the counts so far. It works after Close too.
func (s *Sender) Counters() Counters {
	c := s.Summary()
	return Counters{
		c.Reports, c.FramesSent, c.FramesAcked, c.FramesLost, c.FramesUnconfirmed, c.Retransmits, c.NAKs, c.CNPs,
	}
}

// Summary is all that is known of a Sender's work. Its JSON is that of `rocegen send`.
type Summary struct {
	Backend string `json:"backend"`
	// Mode is what the kernel granted. It is empty if the link was never opened.
	Mode      datapath.Mode `json:"mode,omitempty"`
	Transport string        `json:"transport"`

	Reports uint64 `json:"reports"`
	// ReportsByPrimitive divides them by the name of their Primitive.
	ReportsByPrimitive map[string]uint64 `json:"reports_by_primitive,omitempty"`
	// ReportsAbandoned is how many of those were not wholly sent, as the run was stopped or
	// failed first.
	ReportsAbandoned uint64 `json:"reports_abandoned"`
	// PathsWhole counts the postcard paths that were written with all their hops. The others
	// were evicted, as another flow needed their row of the cache, or were still short at
	// their time-out or at the end.
	PathsWhole   uint64 `json:"paths_whole"`
	PathsEvicted uint64 `json:"paths_evicted"`
	PathsShort   uint64 `json:"paths_short"`
	// FramesSent counts each data frame once, and is the sum of the next three.
	FramesSent        uint64 `json:"frames_sent"`
	FramesAcked       uint64 `json:"frames_acked"` // known to be executed
	FramesLost        uint64 `json:"frames_lost"`  // known not to be executed
	FramesUnconfirmed uint64 `json:"frames_unconfirmed"`
	Retransmits       uint64 `json:"retransmits"`
	NAKs              uint64 `json:"naks"`
	RNRNAKs           uint64 `json:"rnr_naks"`
	// Gaps counts the times that the collector was found to wait for an earlier frame.
	Gaps       uint64 `json:"gaps"`
	Timeouts   uint64 `json:"timeouts"`
	CNPs       uint64 `json:"cnps"`
	QueuePairs int    `json:"qps"`
	// DroppedLocally counts frames that this host's kernel or driver dropped on
	// their way out, and Dropped those that came in and were of no use, by reason.
	DroppedLocally uint64            `json:"frames_dropped_locally"`
	Dropped        map[string]uint64 `json:"dropped,omitempty"`
	// Injected counts the faults of Link.Inject.
	Injected map[string]uint64 `json:"injected,omitempty"`
	// ViaOtherQueues counts frames that came in through NIC queues with no worker, in
	// copy mode. If there were any, Steering is the shell command that prevents that.
	ViaOtherQueues uint64 `json:"frames_via_other_queues"`
	Steering       string `json:"steering_command,omitempty"`
	// DroppedInNIC counts frames that the NIC had no room for, the host's own included.
	DroppedInNIC uint64 `json:"frames_dropped_in_nic"`

	// Seconds is from the first report to the last acknowledgement, or to the end of the
	// time that a rate gave the reports, if that is later.
	Seconds          float64 `json:"seconds"`
	FramesPerSecond  float64 `json:"frames_per_second"`
	ReportsPerSecond float64 `json:"reports_per_second"`
	// OfferedReportsPerSecond is what the last Load with a Rate asked for.
	OfferedReportsPerSecond float64 `json:"offered_reports_per_second,omitempty"`
	// WireGbps has all overhead and resent frames. PayloadGbps has only the payload that is
	// known to have been executed or read.
	WireGbps    float64 `json:"wire_gbps"`
	PayloadGbps float64 `json:"payload_gbps"`
	// Verified is nil unless a verification has compared something.
	Verified *bool `json:"verified,omitempty"`
	// VerifiedBytes is how many bytes it compared: each that was written, once.
	VerifiedBytes uint64 `json:"verified_bytes,omitempty"`
}

// Summary returns the figures so far. It works after Close too.
func (s *Sender) Summary() Summary {
	switch {
	case s.stream != nil:
		summary := Summary(s.stream.Summary())
		if stranded := s.stranded.Load(); stranded > 0 {
			summary.Reports += stranded
			summary.ReportsAbandoned += stranded
			counts := map[string]uint64{}
			maps.Copy(counts, summary.ReportsByPrimitive)
			counts[s.config.Stream.Primitive.String()] += stranded
			summary.ReportsByPrimitive = counts
		}
		return summary
	case s.link != nil:
		return Summary(s.link.Summary(sender.Progress{}))
	}
	return Summary{Backend: string(s.config.Link.Backend), Transport: s.config.Transport.String()}
}
