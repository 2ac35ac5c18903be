package translator

import (
	"maps"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/sender"
)

// Summary is what a translator has done, as --json prints it. Reports, rejected,
// dropped and queued add up to all that arrived; at the end none is queued. Of the
// reports, those abandoned were not wholly sent when their connection ended.
type Summary struct {
	rocegen.Summary
	ReportsRejected uint64 `json:"reports_rejected"`
	ReportsDropped  uint64 `json:"reports_dropped"`
	ReportsQueued   uint64 `json:"reports_queued,omitempty"`
	// RejectedBy and DroppedBy divide those two counts by reason.
	RejectedBy map[string]uint64 `json:"reports_rejected_by,omitempty"`
	DroppedBy  map[string]uint64 `json:"reports_dropped_by,omitempty"`
	// FramesAbandoned were made from reports, and their connection ended before
	// they were sent.
	FramesAbandoned uint64 `json:"frames_abandoned"`
	Reconnects      uint64 `json:"reconnects"`
	Error           string `json:"error,omitempty"`
	// Stores is how many are connected.
	Stores int `json:"-"`
}

// Summary may be called from any goroutine, also after Run.
func (t *Translator) Summary() Summary {
	var s Summary
	var progress sender.Progress
	var stranded uint64
	for _, out := range t.outlets {
		c, connected := out.counts()
		progress.Add(&c.Progress)
		if connected {
			s.Stores++
		}
		stranded += c.stranded
		s.FramesAbandoned += c.unsent
		s.Reconnects += c.reconnects
	}
	s.Summary = rocegen.Summary(t.sender.Summary(progress))

	accepted := t.intake.Accepted()
	t.intake.mutex.Lock()
	counts := t.intake.counts
	t.intake.mutex.Unlock()

	t.mutex.Lock()
	t.countSocketDrops()
	kernel := t.socketDrops
	waiting := accepted - progress.Reports
	if t.ended || stranded > waiting {
		stranded = waiting
	}
	t.mutex.Unlock()
	kernel += t.droppedInRings()
	s.ReportsQueued = waiting - stranded
	s.RejectedBy, s.ReportsRejected = total(map[string]uint64{
		"malformed": counts.malformed, "no_store": counts.noStore, "wrong_size": counts.wrongSize,
	})
	s.DroppedBy, s.ReportsDropped = total(map[string]uint64{
		"queue_full": counts.noRoom, "kernel": kernel, "out_of_sequence": counts.outOfSequence, "not_written": stranded,
	})
	return s
}

// countSocketDrops extends the kernel's 32-bit count. The caller holds the mutex.
func (t *Translator) countSocketDrops() {
	if n, err := t.socket.drops(); err == nil {
		t.socketDrops += uint64(n - uint32(t.socketDrops))
	}
}

// total returns the counts that are not 0, and their sum.
func total(counts map[string]uint64) (_ map[string]uint64, sum uint64) {
	maps.DeleteFunc(counts, func(_ string, n uint64) bool {
		sum += n
		return n == 0
	})
	return counts, sum
}
