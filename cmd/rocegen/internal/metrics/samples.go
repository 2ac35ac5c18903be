package metrics

import (
	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/translator"
)

// Sample is one figure at one moment.
type Sample struct {
	// Name is the JSON field. Prometheus gets rocegen_NAME, and _total for a counter.
	Name, Help string
	Gauge      bool
	Value      float64
	// ByReason, if not nil, takes the place of Value.
	ByReason map[string]uint64
}

// Counter is a figure that never falls.
func Counter(name, help string, n uint64) Sample {
	return Sample{Name: name, Help: help, Value: float64(n)}
}

// Gauge is a figure that may fall.
func Gauge(name, help string, value float64) Sample {
	return Sample{Name: name, Help: help, Value: value, Gauge: true}
}

func dropped(byReason map[string]uint64) Sample {
	return Sample{Name: "dropped", Help: "Frames that arrived and were of no use.", ByReason: byReason}
}

// OfSender returns the figures of a command that sends RDMA.
func OfSender(s rocegen.Summary) []Sample {
	samples := []Sample{
		Counter("reports", "Reports taken.", s.Reports),
		Counter("frames_sent", "Data frames sent for the first time.", s.FramesSent),
		Counter("frames_acked", "Frames that the collector is known to have executed.", s.FramesAcked),
		Gauge("frames_lost", "Frames that the collector is known not to have executed. It falls if one arrives late.",
			float64(s.FramesLost)),
		Gauge("frames_unconfirmed", "Frames that are neither acknowledged nor known to be lost.",
			float64(s.FramesUnconfirmed)),
		Counter("frames_dropped_locally", "Frames that this host dropped on their way out.", s.DroppedLocally),
		Counter("retransmits", "Frames sent again.", s.Retransmits),
		Counter("gaps", "Times that the collector was found to wait for an earlier frame.", s.Gaps),
		Counter("timeouts", "Times that the retransmission timer ran out.", s.Timeouts),
		Counter("naks", "NAKs that a sender received, or a collector sent.", s.NAKs),
		Counter("cnps", "Congestion notifications that a sender received, or a collector sent.", s.CNPs),
		Gauge("qps", "Queue pairs of the sender.", float64(s.QueuePairs)),
		dropped(s.Dropped),
		droppedInNIC(s.DroppedInNIC),
	}
	if s.ReportsConsumed != nil {
		samples = append(samples, consumed(*s.ReportsConsumed))
	}
	return samples
}

func consumed(n uint64) Sample {
	return Counter("reports_consumed", "Records that the program behind a ring has taken.", n)
}

func droppedInNIC(n uint64) Sample {
	return Counter("frames_dropped_in_nic", "Frames that the NIC had no room for, the host's own included.", n)
}

// OfCollector returns the figures of a collector.
func OfCollector(s rocegen.CollectorSummary) []Sample {
	samples := []Sample{
		Counter("frames_executed", "Frames carried out.", s.FramesExecuted),
		Counter("executed_bytes", "Payload of the frames carried out.", s.BytesExecuted),
		Counter("connections", "Connections established.", s.Connections),
		Counter("connections_rejected", "Connect requests refused.", s.Rejected),
		Counter("connections_evicted", "Idle connections ended to make room.", s.Evicted),
		Gauge("connections_open", "Connections that are established now.", float64(s.Open)),
		Counter("naks", "NAKs that a sender received, or a collector sent.", s.NAKs),
		Counter("cnps", "Congestion notifications that a sender received, or a collector sent.", s.CNPs),
		dropped(s.Dropped),
		droppedInNIC(s.DroppedInNIC),
	}
	if r := s.RecordCounts; r != nil {
		samples = append(samples, consumed(r.ReportsConsumed),
			Counter("records_bad", "Records that failed a check.", r.RecordsBad),
			Counter("records_overrun", "Records that were overwritten before they were consumed.", r.RecordsOverrun))
	}
	return samples
}

// OfTranslator returns the figures of a translator.
func OfTranslator(s translator.Summary) []Sample {
	return append(OfSender(s.Summary),
		Counter("reports_rejected", "Reports that were malformed, or unfit for their store.", s.ReportsRejected),
		Counter("reports_dropped", "Reports for which there was no room.", s.ReportsDropped),
		Gauge("reports_queued", "Reports that wait for the collector.", float64(s.ReportsQueued)),
		Counter("frames_abandoned", "Frames whose connection ended before they were sent.", s.FramesAbandoned),
		Counter("reconnects", "Connections that were made anew.", s.Reconnects),
		Gauge("stores", "Stores that are connected now.", float64(s.Stores)),
	)
}
