package simulation

import (
	"math"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// Wire is what happens to frames in one direction. The chances are from 0 to 1.
type Wire struct {
	Delay                    time.Duration
	Loss, Duplicate, Reorder float64
	// Nothing gets through between these two times.
	DarkFrom, DarkTo clock.Time
}

type flight struct {
	at    clock.Time
	frame []byte
}

// RoundTrip draws one from 1 µs to 2 s, as often in each power of ten.
func (w *World) RoundTrip() time.Duration {
	const shortest, longest = time.Microsecond, 2 * time.Second
	if w.Random.IntN(20) == 0 {
		return longest
	}
	return time.Duration(float64(shortest) * math.Pow(float64(longest/shortest), w.Random.Float64()))
}

// FaultyWire draws one direction of a path with the given round trip.
func (w *World) FaultyWire(roundTrip time.Duration) *Wire {
	chance := func() float64 { return [...]float64{0, 0.01, 0.1, 0.25}[w.Random.IntN(4)] }
	wire := &Wire{Delay: roundTrip / 2, Loss: chance(), Duplicate: chance(), Reorder: chance()}
	if w.Random.IntN(8) == 0 {
		wire.DarkFrom = w.now.Add(w.Below(10 * roundTrip))
		wire.DarkTo = wire.DarkFrom.Add(w.Below(500 * time.Millisecond))
	}
	return wire
}

// Below draws a duration from 0 to d.
func (w *World) Below(d time.Duration) time.Duration {
	return time.Duration(w.Random.Int64N(int64(d) + 1))
}

func (w *World) send(wire *Wire, frame []byte) {
	if w.Random.Float64() < wire.Loss || w.now >= wire.DarkFrom && w.now < wire.DarkTo {
		return
	}
	for again := true; again; again = w.Random.Float64() < wire.Duplicate {
		at := w.now.Add(wire.Delay)
		if w.Random.Float64() < wire.Reorder {
			at = at.Add(w.Below(4 * wire.Delay))
		}
		i := len(w.flying)
		for i > 0 && w.flying[i-1].at > at {
			i--
		}
		w.flying = slices.Insert(w.flying, i, flight{at, frame})
	}
}

func (w *World) deliver() {
	for len(w.flying) > 0 && w.flying[0].at <= w.now {
		for _, h := range w.hosts {
			h.receive(w.flying[0].frame)
		}
		w.flying = w.flying[1:]
	}
}
