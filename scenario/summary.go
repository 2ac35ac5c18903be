package scenario

import (
	"net/netip"

	"github.com/rocegen/rocegen/datapath"
)

// Summary is all that is known of a sender's work. Its JSON is that of `rocegen send`.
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
	// ReportsConsumed is set for a ring with a head, and counts the records that the head has passed.
	// ConsumedLatency is from when a record was due until the head was seen behind it.
	ReportsConsumed   *uint64         `json:"reports_consumed,omitempty"`
	ConsumedLatency   *Latency        `json:"consumed_latency_us,omitempty"`
	ConsumedHistogram []LatencyBucket `json:"consumed_latency_histogram_ns,omitempty"`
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
	// VerifyReads is how many READ requests that took, repeats included, and VerifySeconds how long.
	VerifyReads   uint64  `json:"verify_reads,omitempty"`
	VerifySeconds float64 `json:"verify_seconds,omitempty"`

	// Workload is what was sent, as the options and the collector settled it.
	Workload *Workload `json:"workload,omitempty"`
	// Store is what they settled about the store.
	Store *StoreSummary `json:"store,omitempty"`
	// Steps is for the last load that had Steps.
	Steps []StepSummary `json:"steps,omitempty"`
	// Sources has the counts of each of Link.Sources, once a load has ended.
	Sources []SourceSummary `json:"sources,omitempty"`
	SourcesSpread
	InputCounts
}

// StoreSummary is the store that a sender has written to.
type StoreSummary struct {
	// Hash is there if a hash places the reports, and Slots unless a mix has several stores.
	Hash  Hash   `json:"hash,omitempty"`
	Slots uint64 `json:"slots,omitempty"`
}

// StepSummary is what happened during one step of a load. Reports and latency belong to the
// step in which they were due, and the other counts to that in which they grew. Those of the
// wait at the end go to the last step.
type StepSummary struct {
	Seconds                 float64 `json:"seconds"`
	OfferedReportsPerSecond float64 `json:"offered_reports_per_second"`
	ReportsPerSecond        float64 `json:"reports_per_second"`
	Reports                 uint64  `json:"reports"`
	FramesSent              uint64  `json:"frames_sent"`
	FramesAcked             uint64  `json:"frames_acked"`
	FramesLost              uint64  `json:"frames_lost"`
	Retransmits             uint64  `json:"retransmits"`
	NAKs                    uint64  `json:"naks"`
	CNPs                    uint64  `json:"cnps"`

	Latency   Latency         `json:"latency_us"`
	Histogram []LatencyBucket `json:"latency_histogram_ns,omitempty"`
}

// Latency sums up samples of the time from when a frame was due until its ACK, in microseconds.
type Latency struct {
	P50     float64 `json:"p50"`
	P99     float64 `json:"p99"`
	P999    float64 `json:"p999"`
	Max     float64 `json:"max"`
	Samples int64   `json:"samples"`
}

// LatencyBucket is the highest nanoseconds of one bucket of a histogram, and its count.
type LatencyBucket [2]int64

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
}

// SourcesSpread sums up the senders or reporters at many addresses. It is zero for one.
type SourcesSpread struct {
	Spread *Spread `json:"spread_reports_per_second,omitempty"`
	Failed *int    `json:"sources_failed,omitempty"`
}

// Spread is the lowest, the middle and the highest of some rates.
type Spread struct {
	Min    float64 `json:"min"`
	Median float64 `json:"median"`
	Max    float64 `json:"max"`
}
