package rc

import (
	"math"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// The constants of DCQCN (Zhu and others, SIGCOMM 2015). Rates are in frames a
// second. The period is longer than a NIC's 55 µs, as software sees CNPs later,
// and the steps are shares of the rate at which congestion began, as software
// does not know a line rate.
const (
	// dcqcnKeep is what is left of alpha after a microsecond, by NVIDIA's default. A CNP
	// adds the rest of 1. So a lone CNP cuts little, once the first is forgotten.
	dcqcnKeep     = 1019.0 / 1024
	dcqcnPeriod   = 500 * time.Microsecond
	fastRecovery  = 5 // periods that return half way to the target, without raising it
	additiveStep  = 1.0 / 200
	leastRate     = 1000
	meteredPeriod = 2 * time.Millisecond
)

// congestion is the reaction point of DCQCN. It limits nothing before the first
// CNP, nor once the rate has climbed well past where it was then.
type congestion struct {
	enabled  bool
	limiting bool
	rate     float64
	target   float64
	line     float64
	alpha    float64
	alphaAt  clock.Time // of the last CNP
	marks    int        // CNPs since the last cut
	periods  int        // since the last cut
	periodAt clock.Time
	cutAt    clock.Time
	paidTo   clock.Time // the frames sent so far use up the time until then

	meteredAt   clock.Time
	metered     int
	meteredRate float64
}

func (c *congestion) notified(now clock.Time) {
	if !c.enabled {
		return
	}
	c.alpha = c.alpha*math.Pow(dcqcnKeep, float64(1+now.Sub(c.alphaAt).Microseconds())) + 1 - dcqcnKeep
	if c.line == 0 {
		c.alpha = 1
	}
	c.alphaAt = now
	c.marks++
	if c.limiting && now.Sub(c.cutAt) < dcqcnPeriod {
		return
	}
	if !c.limiting {
		if c.meteredRate == 0 {
			c.meteredRate = float64(c.metered) / max(now.Sub(c.meteredAt), dcqcnPeriod).Seconds()
		}
		c.line = max(c.meteredRate, leastRate)
		c.limiting = true
		c.rate = c.line
		c.paidTo = now
	}
	c.target = c.rate
	// A NIC cuts for each CNP. Here a period's cuts are made at once, and at most halve the rate.
	c.rate = max(leastRate, c.rate*max(0.5, math.Pow(1-c.alpha/2, float64(c.marks))))
	c.marks = 0
	c.periods = 0
	c.periodAt = now
	c.cutAt = now
}

func (c *congestion) allowance(now clock.Time) int {
	if !c.limiting {
		return math.MaxInt
	}
	if now < c.paidTo {
		return 0
	}
	return 1 + int(min(now.Sub(c.paidTo), dcqcnPeriod).Seconds()*c.rate)
}

func (c *congestion) deadline(now clock.Time) clock.Time {
	if c.limiting && c.paidTo > now {
		return c.paidTo
	}
	return clock.Never
}

func (c *congestion) sent(now clock.Time, frames int) {
	if !c.enabled {
		return
	}
	if elapsed := now.Sub(c.meteredAt); elapsed >= meteredPeriod || c.metered == 0 {
		c.meteredRate = float64(c.metered) / max(elapsed, 1).Seconds()
		c.meteredAt = now
		c.metered = 0
	}
	c.metered += frames
	if !c.limiting {
		return
	}
	cost := time.Duration(float64(frames) / c.rate * 1e9)
	c.paidTo = max(c.paidTo, now.Add(-dcqcnPeriod)).Add(cost)
	for c.limiting && now.Sub(c.periodAt) >= dcqcnPeriod {
		c.periodAt = c.periodAt.Add(dcqcnPeriod)
		c.periods++
		switch {
		case c.periods > 2*fastRecovery: // hyper increase
			c.target += float64(c.periods-2*fastRecovery) * additiveStep * c.line
		case c.periods > fastRecovery:
			c.target += additiveStep * c.line
		}
		c.rate = (c.rate + c.target) / 2
		c.limiting = c.rate < 2*c.line
	}
}

// notifyEvery is the least time between two CNPs for one queue pair.
const notifyEvery = 50 * time.Microsecond

// Notifier is the notification point of DCQCN. The zero Notifier is ready for use.
type Notifier struct{ quietUntil clock.Time }

// Marked takes a frame with a congestion mark and reports whether to send a CNP.
func (n *Notifier) Marked(now clock.Time) bool {
	if now < n.quietUntil {
		return false
	}
	n.quietUntil = now.Add(notifyEvery)
	return true
}
