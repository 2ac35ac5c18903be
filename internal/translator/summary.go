package translator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// tooHigh is why a postcard above Options.MaxValue is rejected.
const tooHigh = "value_too_high"

// Summary is what a translator has done, as --json prints it. Reports, rejected,
// dropped, repeated, queued and awaited add up to all that arrived; at the end none is
// queued or awaited. Of the reports, those abandoned were not wholly sent when their connection ended.
type Summary struct {
	scenario.Summary
	ReportsRejected uint64 `json:"reports_rejected"`
	ReportsDropped  uint64 `json:"reports_dropped"`
	ReportsQueued   uint64 `json:"reports_queued,omitempty"`
	// ReportsRepeated are numbered reports that were counted before, and reporters' questions.
	ReportsRepeated uint64 `json:"reports_repeated"`
	// ReportsAwaited are numbered reports that were turned away, and that their reporter is to send again.
	ReportsAwaited uint64 `json:"reports_awaited,omitempty"`
	// RejectedBy and DroppedBy divide the rejected and the dropped by reason.
	RejectedBy map[string]uint64 `json:"reports_rejected_by,omitempty"`
	DroppedBy  map[string]uint64 `json:"reports_dropped_by,omitempty"`
	// FramesAbandoned were made from reports, and their connection ended before
	// they were sent.
	FramesAbandoned uint64 `json:"frames_abandoned"`
	Reconnects      uint64 `json:"reconnects"`
	// Stores is how many are connected.
	Stores int `json:"-"`
	// unserved is that of demultiplexerCounts.
	unserved uint64
}

// Summary may be called from any goroutine, also after Run.
func (t *Translator) Summary() Summary {
	var s Summary
	var progress sender.Progress
	var stranded uint64
	for _, out := range t.egresses {
		c, connected := out.counts()
		progress.Add(&c.Progress)
		if connected {
			s.Stores++
		}
		stranded += c.stranded
		s.FramesAbandoned += c.unsent
		s.Reconnects += c.reconnects
	}
	s.Summary = sender.Summarize(t.dialer, progress)

	accepted := t.demultiplexer.Accepted()
	t.demultiplexer.mutex.Lock()
	counts := t.demultiplexer.counts
	t.demultiplexer.mutex.Unlock()

	t.mutex.Lock()
	t.countSocketDrops()
	kernel := t.socketDrops
	waiting := accepted - progress.Reports
	if t.ended || stranded > waiting {
		stranded = waiting
	}
	s.ReportsAwaited = counts.awaited
	if t.ended {
		s.ReportsAwaited = 0
	}
	t.mutex.Unlock()
	s.ReportsRepeated = counts.repeats
	s.unserved = counts.unserved
	kernel += t.droppedInRings()
	s.ReportsQueued = waiting - stranded
	s.RejectedBy, s.ReportsRejected = total(map[string]uint64{
		"malformed": counts.malformed, "no_store": counts.noStore, "wrong_size": counts.wrongSize,
		tooHigh:        counts.tooHigh,
		"bad_checksum": t.screening.badChecksum.Load(), "not_allowed": t.screening.notAllowed.Load(),
		"refused_by_host": t.screening.refusedByHost(),
	})
	s.DroppedBy, s.ReportsDropped = total(map[string]uint64{
		"queue_full": counts.noRoom, "kernel": kernel, "not_written": stranded,
		"out_of_sequence": counts.foreign + counts.awaited - s.ReportsAwaited,
	})
	return s
}

// losses returns what a translator that has ended did not deliver, or nil. Frames that a transport
// loses on purpose do not count.
func (t *Translator) losses() (err error) {
	s := t.Summary()
	reasons := map[string]uint64{"no_store": s.unserved, "abandoned": s.ReportsAbandoned}
	maps.Copy(reasons, s.DroppedBy)
	if reasons, lost := total(reasons); lost > 0 {
		var parts []string
		for _, reason := range slices.Sorted(maps.Keys(reasons)) {
			parts = append(parts, units.Grouped(reasons[reason])+" "+reason)
		}
		err = fmt.Errorf("%s valid reports were %w (%s); check that the collector ran with their stores, "+
			"and if it was too slow, lower the reporters' rate or have them retransmit",
			units.Grouped(lost), dta.ErrLost, strings.Join(parts, ", "))
	}
	if n := s.RejectedBy[tooHigh]; n > 0 {
		err = errors.Join(err, fmt.Errorf("%s postcards were %w (%s), as no query would have found them; "+
			"raise %v", units.Grouped(n), dta.ErrLost, tooHigh, option.MaxValue))
	}
	if t.dialer.Transport().Resends() && s.FramesAcked != s.FramesSent {
		err = errors.Join(err,
			fmt.Errorf("%d frames were %w when their connection ended; the collector may or may not have them, "+
				"and they were not sent again", s.FramesSent-s.FramesAcked, connect.ErrUnconfirmed))
	}
	return err
}

// countSocketDrops extends the kernel's 32-bit count. The caller holds the mutex.
func (t *Translator) countSocketDrops() {
	if n, err := t.sockets.drops(); err == nil && !t.deaf {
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
