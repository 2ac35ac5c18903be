package collector

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// bucketDepth is how much unused time a bucket saves up.
const bucketDepth = 20 * time.Millisecond

// bucket is a token bucket that any goroutine may take from. It counts time in
// sixteenths of a nanosecond, so that high rates are exact too.
type bucket struct {
	every  int64 // below 0 for never
	paidTo atomic.Int64
}

const ticks = 16

func newBucket(perSecond float64) *bucket {
	const longest = 1 << 56
	if perSecond <= 0 {
		return &bucket{every: int64(cmp.Compare(perSecond, 0))}
	}
	return &bucket{every: int64(min(max(1, ticks*1e9/perSecond), longest))}
}

// take pays for something that came between since and now. It may have been the
// earlier, so what queued up while the collector was not running costs no more
// than if it had been read on time.
func (b *bucket) take(since, now clock.Time) bool {
	for b.every > 0 {
		paidTo := b.paidTo.Load()
		from := max(paidTo, ticks*int64(since))
		if from > ticks*int64(now.Add(bucketDepth)) {
			break
		}
		if b.paidTo.CompareAndSwap(paidTo, from+b.every) {
			return true
		}
	}
	return false
}
