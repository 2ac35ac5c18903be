package rc

import "github.com/rocegen/rocegen/internal/clock"

// reliable is go-back-N. A frame stays in the queue until it is acknowledged, so
// its count of PSNs is also its position there.
type reliable struct{}

func (reliable) window(r *Requester) int { return r.window.size }

func (reliable) kept(r *Requester) (from, to uint64) { return r.acked, r.high }

func (reliable) sent(r *Requester, now clock.Time, b *Burst) int {
	if r.acked == r.high {
		r.progressAt = now
	}
	end := r.next + uint64(b.psns)
	return int(end - min(end, max(r.high, r.next)))
}

// executed stops at a READ whose data is missing, and asks for that again.
func (reliable) executed(r *Requester, now clock.Time, to uint64) {
	at := r.acked
	for i := 0; at < to && !r.queue.at(i).fetches(); i++ {
		at = min(to, r.queue.at(i).end)
	}
	r.progress(now, at, at-r.acked)
	if at < to && r.readGapAt != at+1 {
		r.readGapAt = at + 1
		r.handleGap(now)
	}
}

func (reliable) wentBack(r *Requester) {
	if r.queue.count > 0 && r.queue.at(0).fetches() {
		r.reads.shrink()
	}
	r.queue.seek(r.acked)
}

func (reliable) timedOut(r *Requester) {
	r.Timeouts++
	if r.stranger != nil {
		r.stranger.doubtTo = r.high
	}
	if r.timer.measured() { // else the round trip may only be longer than the first guess
		r.window.shrink()
	}
	r.goBack()
}

func (reliable) settle(*Requester, clock.Time) bool { return false }
