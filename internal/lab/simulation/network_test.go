// Package simulation runs the cm and rc machines against each other over a
// faulty network, from a seed and on a clock of its own.
package simulation

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// wire is one direction of the network. It carries packets as bytes.
type wire struct {
	random                   *rand.Rand
	loss, duplicate, reorder float64
	delay                    time.Duration
	// Nothing gets through between these two times.
	darkFrom, darkTo clock.Time
	flying           []flight // by time of arrival
}

type flight struct {
	at    clock.Time
	bytes []byte
}

func newWire(random *rand.Rand, reordering bool) *wire {
	chance := func() float64 { return [...]float64{0, 0.01, 0.1, 0.25}[random.IntN(4)] }
	w := &wire{random: random, loss: chance(), duplicate: chance(), delay: time.Duration(1+random.IntN(500)) * time.Microsecond}
	if reordering {
		w.reorder = chance()
	}
	if random.IntN(8) == 0 {
		w.darkFrom = time.Duration(random.IntN(5000)) * time.Microsecond
		w.darkTo = w.darkFrom + time.Duration(random.IntN(500))*time.Millisecond
	}
	return w
}

func (w *wire) send(now clock.Time, b []byte) {
	if w.random.Float64() < w.loss || now >= w.darkFrom && now < w.darkTo {
		return
	}
	for again := true; again; again = w.random.Float64() < w.duplicate {
		at := now + w.delay
		if w.random.Float64() < w.reorder {
			at += time.Duration(w.random.Int64N(int64(4 * w.delay)))
		}
		i := len(w.flying)
		for i > 0 && w.flying[i-1].at > at {
			i--
		}
		w.flying = slices.Insert(w.flying, i, flight{at, b})
	}
}

func (w *wire) nextArrival() clock.Time {
	if len(w.flying) == 0 {
		return clock.Never
	}
	return w.flying[0].at
}

func (w *wire) receive(now clock.Time) (b []byte) {
	if w.nextArrival() <= now {
		b, w.flying = w.flying[0].bytes, w.flying[1:]
	}
	return b
}
