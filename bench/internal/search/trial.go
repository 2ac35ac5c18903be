package search

import (
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// Verdict is what a trial showed.
type Verdict string

// The verdicts. All but Pass are failures.
const (
	Pass Verdict = "pass"

	Loss     Verdict = "loss"     // frames left this host and were not executed
	Pushback Verdict = "pushback" // pause frames or CNPs came
	Backlog  Verdict = "backlog"  // all were executed, but more slowly than they came
	Waiting  Verdict = "waiting"  // the sender had to wait for answers

	Unconsumed Verdict = "unconsumed" // the collector's program did not keep up

	LocalLoss Verdict = "local_loss" // this host dropped frames
	Windowed  Verdict = "window"     // the sender waited for answers because an option told it to
	Short     Verdict = "short"      // the sender did not reach the rate

	LineRate Verdict = "line_rate" // the link was full
	Apart    Verdict = "apart"     // merged senders did not send at the same time
)

// Limit is who set the limit.
type Limit string

// The limits.
const (
	Application Limit = "application"
	Collector   Limit = "collector"
	Sender      Limit = "sender"
	Link        Limit = "link"
	Unknown     Limit = "unknown"
)

// AtCollector reports whether the limit lies in the collector, be it in its RDMA stack or in its program.
func (l Limit) AtCollector() bool { return l == Collector || l == Application }

// Blames returns whose limit a failure shows.
func (v Verdict) Blames() Limit {
	switch v {
	case Loss, Pushback, Backlog, Waiting:
		return Collector
	case Unconsumed:
		return Application
	case LocalLoss, Windowed, Short:
		return Sender
	case LineRate:
		return Link
	}
	return Unknown
}

// Trial is one offered rate, held for a time. Rates are frames a second.
type Trial struct {
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// Confirming marks a longer trial at the rate that the search found.
	Confirming bool    `json:"confirming,omitempty"`
	Verdict    Verdict `json:"verdict"`
	// Search counts, from 0, which of several searches the trial belongs to.
	Search int `json:"search,omitempty"`

	// Burst is the frames that a burst was to have. Seconds is then the time until the fate of all was known.
	Burst uint64 `json:"burst_frames,omitempty"`

	// Offered is 0 for a burst or a trial of goodput that has no limit.
	Offered   float64 `json:"offered_frames_per_second"`
	Achieved  float64 `json:"achieved_frames_per_second"`
	Delivered float64 `json:"delivered_frames_per_second"`

	Sent               uint64            `json:"frames_sent"`
	Acked              uint64            `json:"frames_acked"`
	Lost               uint64            `json:"frames_lost"`
	Gaps               uint64            `json:"gaps"`
	Retransmits        uint64            `json:"retransmits,omitempty"`
	ReportsByPrimitive map[string]uint64 `json:"reports_by_primitive,omitempty"`
	PathsWhole         uint64            `json:"paths_whole,omitempty"`
	PathsEvicted       uint64            `json:"paths_evicted,omitempty"`
	// Unconfirmed counts the frames that are known neither as executed nor as lost.
	Unconfirmed uint64 `json:"frames_unconfirmed"`
	// AfterGap counts the lost frames, except the first of each gap and those dropped locally. A responder discards
	// them unseen, whether or not it had room.
	AfterGap       uint64 `json:"frames_discarded_after_gap"`
	DroppedLocally uint64 `json:"frames_dropped_locally"`
	RepliesDropped uint64 `json:"replies_dropped_locally"`
	NAKs           uint64 `json:"naks"`
	CNPs           uint64 `json:"cnps"`
	Pauses         uint64 `json:"pause_frames"`
	// DrainSeconds is how long ACKs went on after the trial, less the round trip.
	DrainSeconds float64 `json:"drain_seconds"`
	// HeldSeconds is how long the sender had frames and waited for an answer.
	HeldSeconds float64 `json:"held_seconds"`

	Latency   scenario.Latency         `json:"latency_us"`
	Histogram []scenario.LatencyBucket `json:"latency_histogram_ns,omitempty"`
	// Consumption is nil where only the ACKs tell what was ingested.
	*Consumption
}

// pushedBack reports whether the sender was asked to slow down. Some NICs send a CNP
// with every NAK, which tells of that NAK and not of congestion.
func (t *Trial) pushedBack() bool { return t.CNPs > t.NAKs || t.Pauses > 0 }

// Rules is what Judge needs to know besides the counts.
type Rules struct {
	// Loss is the share of frames that may be lost.
	Loss float64
	// LineRate is the frames a second that fill the link, or 0 if unknown.
	LineRate float64
	// Windowed says that the user limited the frames in flight.
	Windowed bool
	// With a Witness that is ByHead frames are resent, and a loss matters only by the time that it costs.
	Witness Witness
}

// leastReached is the share of its rate that a trial must reach.
const leastReached = 0.99

// leastDrain is the seconds of backlog that any trial may leave behind.
const leastDrain = 0.02

// allowedDrain returns the seconds of backlog that a trial may leave. A queue in the collector hides an
// overload for as long as it has room. That shows in the time that it takes to empty.
func allowedDrain(t *Trial) float64 {
	const drainShare = 0.02
	return max(leastDrain, drainShare*t.Seconds)
}

// Judge returns a trial's verdict. reached is the share of the reports that were
// due which the sender took.
func (r Rules) Judge(t *Trial, reached float64) Verdict {
	const fullLink = 0.97
	lossy := float64(t.Sent-min(t.Sent, t.Acked)) > r.Loss*float64(t.Sent) || t.Unconfirmed > 0 || t.Retransmits > 0
	lossy = lossy && r.Witness != ByHead
	short := reached < leastReached
	late := t.DrainSeconds > allowedDrain(t)
	// A virtual link may carry more than its stated speed, and is then not full.
	full := r.LineRate > 0 && t.Achieved >= fullLink*r.LineRate && t.Achieved <= r.LineRate/fullLink
	// The wait for answers counts if it explains at least half of the shortfall.
	held := t.HeldSeconds >= (1-reached)*t.Seconds/2
	// A sender that stalls reads its ACKs late too, so a shortfall excuses all but a gross backlog.
	swamped := late && t.Delivered < t.Achieved/2
	switch {
	case t.pushedBack() && !lossy:
		return Pushback
	case lossy && t.DroppedLocally >= max(1, t.Gaps) && !t.pushedBack(): // local drops explain every gap
		return LocalLoss
	case lossy:
		return Loss
	case (short || late) && full:
		return LineRate
	case (short && held || late) && r.Windowed:
		return Windowed
	case short && held:
		return Waiting
	case short && !swamped:
		return Short
	case late:
		return Backlog
	}
	return Pass
}

// JudgeUnpaced is Judge for a burst or a trial of goodput, whose rate, if it has one, is only a limit.
func (r Rules) JudgeUnpaced(t *Trial) Verdict {
	switch {
	case t.Burst > 0 && t.HeldSeconds < t.Seconds/2:
		return r.Judge(t, 1)
	case t.Burst == 0 && t.Offered > 0:
		return r.Judge(t, t.Delivered/t.Offered)
	}
	return r.Judge(t, 0)
}

// Evidence says in a sentence why a trial failed.
func (t *Trial) Evidence() string {
	n := units.Grouped
	at := fmt.Sprintf("at %sframes/s ", units.SI(t.Offered))
	switch {
	case t.Burst > 0:
		at = fmt.Sprintf("in a burst of %s frames, ", n(t.Sent))
	case t.Offered == 0:
		at = ""
	}
	reached := fmt.Sprintf("the sender reached %sframes/s", units.SI(t.Achieved))
	switch t.Verdict {
	case Loss:
		if t.Retransmits > 0 {
			return at + fmt.Sprintf("%s frames were sent again to deliver %s, after %s gaps; this host dropped %s",
				n(t.Retransmits), n(t.Acked), n(t.Gaps), n(t.DroppedLocally))
		}
		return at + fmt.Sprintf("%s of %s frames were not acknowledged, in %s gaps; this host dropped %s",
			n(t.Sent-min(t.Sent, t.Acked)), n(t.Sent), n(t.Gaps), n(t.DroppedLocally))
	case Unconsumed:
		if t.Consumption == nil { // a stored result may lack it
			break
		}
		if t.Consumed < t.Reports {
			return at + fmt.Sprintf("the program consumed %s of %s reports", n(t.Consumed), n(t.Reports))
		}
		return at + fmt.Sprintf("the program had records waiting for %.0f ms, and took %.0f ms to consume %s",
			1e3*t.LagSeconds, 1e3*(t.Seconds+t.DrainSeconds), n(t.Consumed))
	case Pushback:
		return at + fmt.Sprintf("%s pause frames and %s CNPs came back", n(t.Pauses), n(t.CNPs))
	case Backlog:
		return at + fmt.Sprintf("nothing was lost, but frames queued up: ACKs went on for %.0f ms after the trial",
			1e3*t.DrainSeconds)
	case Waiting:
		return at + reached + fmt.Sprintf(", and waited %.0f ms for the collector's answers", 1e3*t.HeldSeconds)
	case LocalLoss:
		return at + fmt.Sprintf("this host dropped %s frames, which explains all %s gaps",
			n(t.DroppedLocally), n(t.Gaps))
	case Windowed:
		return fmt.Sprintf("%s%s, held back by %v or %v", at, reached, option.Window, option.Outstanding)
	case Short:
		if t.DrainSeconds > allowedDrain(t) {
			return at + reached + fmt.Sprintf(", and ACKs went on for %.0f ms after the trial", 1e3*t.DrainSeconds)
		}
		return at + reached + ", and the collector kept up with that"
	case LineRate:
		return at + reached + ", which fills the link"
	case Apart:
		return at + "the senders did not send at the same time; give them one --start-at, and set their clocks"
	}
	return at + string(t.Verdict)
}
