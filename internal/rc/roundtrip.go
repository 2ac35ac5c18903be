package rc

import (
	"cmp"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// roundTrip times one frame at a time, never a resent one, as TCP does.
type roundTrip struct {
	smoothed, deviation, least time.Duration
	guess                      time.Duration // serves until the first sample
	// floor is the least time-out, and slowFloor that for a slow responder which has lost nothing.
	floor, slowFloor time.Duration
	end              uint64 // one past the frame being timed, or 0
	sentAt           clock.Time
	lossy            bool // the responder has reported a gap
	// backoff is how often the time-out has been doubled since the last sample. A
	// time-out that is too short spoils every sample, so progress alone must not
	// undo the doubling.
	backoff   int
	expiredAt clock.Time // or 0, if there has been progress since

	spread bool
	random uint32
}

func (t *roundTrip) measured() bool { return t.least > 0 }

func (t *roundTrip) start(now clock.Time, end uint64) {
	if t.end == 0 {
		t.end = end
		t.sentAt = now
	}
}

func (t *roundTrip) cancel() { t.end = 0 }

func (t *roundTrip) acknowledged(now clock.Time, upTo uint64) (sample time.Duration, ok bool) {
	// An ACK that comes one round trip after a time-out answers what was sent then. So
	// the time-out was right, and frames or ACKs are being lost.
	sinceExpiry := now.Sub(t.expiredAt)
	known := cmp.Or(t.least, t.guess)
	answersRetry := t.expiredAt != 0 && sinceExpiry >= known/4 && sinceExpiry <= t.longest()
	t.expiredAt = 0
	switch {
	case t.end != 0 && upTo >= t.end:
		sample = max(1, now.Sub(t.sentAt))
		t.end = 0
	case answersRetry && !t.measured():
		sample = max(1, sinceExpiry)
	case answersRetry:
		t.backoff = 0
		return 0, false
	default:
		return 0, false
	}
	t.backoff = 0
	if !t.measured() {
		t.smoothed = sample
		t.deviation = sample / 2
		t.least = sample
	}
	t.deviation += ((sample - t.smoothed).Abs() - t.deviation) / 4
	t.smoothed += (sample - t.smoothed) / 8
	t.least = min(t.least, sample)
	return sample, true
}

// expired notes a time-out, the given number in a row. On a path that is known
// to lose frames it says nothing about the round trip, unless it is that of
// a READ, which may take far longer than the frames that were timed.
func (t *roundTrip) expired(now clock.Time, retries int, reading bool) {
	t.expiredAt = now
	t.random = t.random*1664525 + 1013904223
	// The next ACK may answer a probe, and so make the round trip look longer. That
	// is better than knowing nothing of it, but not than knowing something.
	if t.measured() || t.guess > 0 {
		t.cancel()
	}
	if !t.lossy || reading {
		t.backoff = max(retries, t.backoff+1)
	}
}

// longest returns a time within which nearly every answer comes.
func (t *roundTrip) longest() time.Duration {
	if !t.measured() {
		return 2 * t.guess
	}
	const mostSlack = time.Second
	return t.smoothed + min(4*t.deviation, mostSlack)
}

// timeout returns how long to wait for an ACK after the given number of
// time-outs in a row. On a path that has lost nothing, a late ACK more likely
// means a busy peer, so the floor is high there.
func (t *roundTrip) timeout(retries int) time.Duration {
	const (
		cleanFloor = 100 * time.Millisecond
		lossyFloor = 2 * time.Millisecond
		// Doubling ends here, unless the round trip is not known to be shorter.
		knownCeiling   = time.Second
		unknownCeiling = 3 * time.Second
		mostDoublings  = 10
	)
	floor := max(cleanFloor, t.slowFloor)
	if t.measured() && t.least < slowFrom { // the probe was only late
		floor = cleanFloor
	}
	ceiling := unknownCeiling
	if t.measured() {
		ceiling = knownCeiling
	}
	if t.measured() && t.lossy {
		floor = lossyFloor
	}
	first := max(floor, t.floor, t.smoothed+t.longest())
	doubled := first << min(max(retries, t.backoff), mostDoublings)
	timeout := max(first, min(doubled, ceiling))
	if t.spread {
		timeout += timeout * time.Duration(t.random>>24) / 256
	}
	return timeout
}
