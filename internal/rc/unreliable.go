package rc

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

// Losses is what UC responders have found missing.
type Losses struct {
	// Frames counts the PSNs that were skipped.
	Frames uint64
	// Messages counts those that arrived in part. Two that one gap cuts count as one.
	Messages uint64
}

// handleUnreliable is Handle for the UC service, which answers nothing and never
// dies. A frame that starts a message is taken whatever its PSN. After a gap or a
// failed check, frames are dropped until the next such frame.
func (r *Responder) handleUnreliable(now clock.Time, p *roce.Packet, unpadded bool) Outcome {
	starts := p.Opcode.Is(roce.StartsMessage)
	ahead := p.PSN.Sub(r.config.PSN)
	if ahead > 0 && r.heard {
		r.config.Losses.Frames += uint64(ahead)
	}
	cut := r.open != 0 && (ahead != 0 || starts)
	headless := r.open == 0 && !starts && !r.skipping
	if cut || headless {
		r.config.Losses.Messages++
		r.open = 0
	}
	r.heard = true
	r.config.PSN = p.PSN.Add(1)
	outcome := Broken
	if starts || r.open != 0 {
		outcome = r.execute(now, p, unpadded)
	}
	r.skipping = outcome != Executed && !p.Opcode.Is(roce.EndsMessage)
	if outcome == Executed || outcome == Broken {
		return outcome
	}
	r.open = 0
	if outcome == NotReady {
		r.cause = NoReceive
	}
	return Discarded
}
