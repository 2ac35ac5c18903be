package dta

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// The cache's size in DTA's switch, and the most that a user may choose.
const (
	DefaultCacheRows = 1 << 15
	MaxCacheRows     = 1 << 24
)

// Caching says how postcards are gathered. The zero Caching is the switch's.
type Caching struct {
	Rows int
	// Timeout, if not 0, is how long after its first postcard a short path is written out.
	Timeout time.Duration
	// Live is for postcards that come when they please. A short path is then written out after
	// liveTimeout by default, and keeps its row, so that later hops add to it.
	Live bool
}

// liveTimeout leaves room for the ticks, so that a path is seen within a second.
const liveTimeout = 500 * time.Millisecond

// ExpireEvery returns the interval at which Writer.Expire is to be called. Writers
// read no clock, and count those calls.
func (c Caching) ExpireEvery() time.Duration {
	const shortest, longest = 250 * time.Microsecond, 50 * time.Millisecond
	return max(shortest, min(longest, cmp.Or(c.Timeout/4, longest)))
}

// PathCounts tells how paths have left a cache.
type PathCounts struct {
	Whole uint64
	// Evicted paths were short, and another flow needed their row. The rest of such a flow
	// may be evicted again.
	Evicted uint64
	// Short paths were written at their time-out or at the end of a run. In a live cache one may
	// be written again, as it gains hops.
	Short uint64
}

// Add adds d to c.
func (c *PathCounts) Add(d PathCounts) {
	c.Whole += d.Whole
	c.Evicted += d.Evicted
	c.Short += d.Short
}

// row is the postcards of one flow so far.
type row struct {
	key     uint32
	index   uint32 // in the cache
	begun   uint32 // the cache's tick at the first postcard that is not written
	present uint8  // a bit for each hop; 0 in an entry that holds no row
	fresh   uint8  // those of them that came since the path was last whole
	copies  uint8
	// lasting says that the path was written while short. Hops of the flow's next path cannot be
	// told from its late ones, so the row stays until another flow needs it.
	lasting bool
	reports uint16 // that have gone into it, and are not written
	values  [pathLen]byte
}

const allHops = 1<<Hops - 1

// PathCache gathers postcards into paths. It acts as the switch's array of rows, and holds
// only those in use, so that a thousand caches stay small.
type PathCache struct {
	PathCounts
	rows uint32
	// patience is the ticks that a row may stay, or 0 for ever.
	tick, patience uint32
	live           bool
	// entries is a hash table by the index of the row, with linear probing. Its length is a
	// power of two, and it is at most half full.
	entries []row
	used    int
	kept    int // postcards in all rows
	leave   func(r *row)
}

// NewPathCache returns a cache that only counts the paths.
func NewPathCache(c Caching) *PathCache {
	every := c.ExpireEvery()
	if c.Live {
		c.Timeout = cmp.Or(c.Timeout, liveTimeout)
	}
	return &PathCache{
		rows: uint32(cmp.Or(c.Rows, DefaultCacheRows)), entries: make([]row, 2), leave: func(*row) {},
		patience: uint32(min(math.MaxInt32, (c.Timeout+every-1)/every)), live: c.Live,
	}
}

// Count gathers a batch of postcards.
func (c *PathCache) Count(r *Reports) {
	for i, key := range r.Keys {
		c.gather(key, r.Hops[i]-1, [valueLen]byte{}, 1)
	}
}

// gather puts one postcard in the cache, and reports whether it completed its row.
func (c *PathCache) gather(key uint32, hop uint8, value [valueLen]byte, copies int) bool {
	_, _, hashes := hashPath(key)
	index := uint32(hashes>>32) % c.rows
	at := c.find(index)
	r := &c.entries[at]
	switch {
	case r.present == 0:
		c.used++
		*r = row{key: key, index: index, begun: c.tick}
	case r.key != key:
		if r.reports > 0 {
			c.Evicted++
			c.writeOut(r)
		}
		*r = row{key: key, index: index, begun: c.tick}
	case r.reports == 0:
		r.begun = c.tick
	}
	r.copies = uint8(copies)
	r.present |= 1 << hop
	r.fresh |= 1 << hop
	if r.reports < math.MaxUint16 {
		r.reports++
		c.kept++
	}
	*(*[valueLen]byte)(r.values[hop*valueLen:]) = value
	if r.fresh == allHops {
		c.Whole++
		c.writeOut(r)
		r.fresh = 0
		if !r.lasting {
			c.remove(at)
		}
		return true
	}
	if 2*c.used > len(c.entries) {
		c.grow()
	}
	return false
}

func (c *PathCache) writeOut(r *row) {
	c.kept -= int(r.reports)
	r.reports = 0
	c.leave(r)
}

// find returns the entry that holds a row, or the free one that would.
func (c *PathCache) find(index uint32) int {
	mask := len(c.entries) - 1
	at := int(index) & mask
	for c.entries[at].present != 0 && c.entries[at].index != index {
		at = (at + 1) & mask
	}
	return at
}

// remove frees an entry, and moves up those that find would no longer reach.
func (c *PathCache) remove(hole int) {
	mask := len(c.entries) - 1
	for at := (hole + 1) & mask; c.entries[at].present != 0; at = (at + 1) & mask {
		if (at-int(c.entries[at].index))&mask >= (at-hole)&mask {
			c.entries[hole] = c.entries[at]
			hole = at
		}
	}
	c.entries[hole].present = 0
	c.used--
}

func (c *PathCache) grow() {
	old := c.entries
	c.entries = make([]row, 2*len(old))
	for _, r := range old {
		if r.present != 0 {
			c.entries[c.find(r.index)] = r
		}
	}
}

// Kept implements Writer.
func (c *PathCache) Kept() int { return c.kept }

// Expire implements Writer. Without a time-out it writes nothing, as the switch does.
func (c *PathCache) Expire() {
	c.tick++
	if c.patience != 0 {
		c.writeOutShort(c.patience + 1) // the first tick may come at once
	}
}

// Flush implements Writer.
func (c *PathCache) Flush() { c.writeOutShort(0) }

// writeOutShort writes out the paths that have seen so many ticks, in the order of their rows.
func (c *PathCache) writeOutShort(ticks uint32) {
	if c.kept == 0 {
		return
	}
	var due []uint32
	for i := range c.entries {
		if r := &c.entries[i]; r.present != 0 && r.reports > 0 && c.tick-r.begun >= ticks {
			due = append(due, r.index)
		}
	}
	slices.Sort(due)
	for _, index := range due {
		at := c.find(index)
		r := &c.entries[at]
		if r.present != allHops {
			c.Short++
		}
		c.writeOut(r)
		r.lasting = c.live
		if !r.lasting {
			c.remove(at)
		}
	}
}
