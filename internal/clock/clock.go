// Package clock owns the notion of time that the protocol machines are handed.
// They never call Now themselves, so a test can run them on a clock of its own.
package clock

import (
	"math"
	"time"
)

// Time is a moment, as the time since an arbitrary origin.
type Time = time.Duration

// Never is the deadline of a machine that waits for nothing.
const Never Time = math.MaxInt64

var origin = time.Now()

// Now reads the monotonic clock.
func Now() Time { return time.Since(origin) }
