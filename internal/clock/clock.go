// Package clock owns the notion of time that the protocol machines are handed.
// They never call Now themselves, so a test can run them on a clock of its own.
// It is a package of its own because every machine imports it, and nothing else.
package clock

import (
	"math"
	"time"
)

// Time is an instant, in nanoseconds since an arbitrary origin. The zero Time
// lies before all that happens.
type Time int64

// Never is the deadline of a machine that waits for nothing.
const Never Time = math.MaxInt64

var origin = time.Now()

// Now reads the monotonic clock.
func Now() Time { return Time(time.Since(origin)) }

// Add returns the instant d after t, which is not Never.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u until t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

func (t Time) String() string { return time.Duration(t).String() }
