package workload

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/rocegen/rocegen/internal/dta"
)

// chunk is a stretch of a sequence of reports that came from outside. One
// goroutine appends to it while any number read what it has published. So reports
// are copied in once, however many workers look at their keys.
type chunk struct {
	reports dta.Reports // at full length
	// manners holds each report's redundancy, and mannerImmediate.
	manners [chunkLen]uint8
	// reporters is nil while no report names its reporter. Only those of a loop do.
	reporters *[chunkLen]uint16
	published atomic.Int64
	next      atomic.Pointer[chunk] // set once the chunk is full
	readers   atomic.Int64          // that have yet to leave it
}

const (
	chunkLen        = 2 * mostBatch
	mannerImmediate = 0x80
)

func newChunk(like *dta.Reports) *chunk {
	c := &chunk{reports: dta.Reports{
		Keys: make([]uint32, chunkLen), Data: make([]byte, chunkLen*like.Width), Width: like.Width,
	}}
	if len(like.Hops) > 0 {
		c.reports.Hops = make([]uint8, chunkLen)
	}
	return c
}

// chain is the writer's end of a row of chunks.
type chain struct {
	first atomic.Pointer[chunk]
	last  *chunk
}

// add copies a batch, into chunks from get.
func (ch *chain) add(batch dta.Reports, get func(like *dta.Reports) *chunk) {
	manner := uint8(batch.Redundancy)
	if batch.Immediate {
		manner |= mannerImmediate
	}
	for batch.Len() > 0 {
		if ch.last == nil || ch.last.published.Load() == chunkLen {
			link := &ch.first
			if ch.last != nil {
				link = &ch.last.next
			}
			ch.last = get(&batch)
			link.Store(ch.last)
		}
		c := ch.last
		at := int(c.published.Load())
		n := copy(c.reports.Keys[at:], batch.Keys)
		copy(c.reports.Data[at*batch.Width:], batch.Data)
		if c.reports.Hops != nil {
			copy(c.reports.Hops[at:], batch.Hops)
		}
		manners := c.manners[at : at+n]
		manners[0] = manner
		for filled := 1; filled < n; filled *= 2 {
			copy(manners[filled:], manners[:filled])
		}
		if batch.Reporter != 0 {
			c.setReporter(at, n, batch.Reporter)
		}
		c.published.Store(int64(at + n))
		batch.Slice(n, batch.Len()-n, &batch)
	}
}

func (c *chunk) setReporter(at, n int, reporter uint16) {
	if c.reporters == nil {
		c.reporters = new([chunkLen]uint16)
	}
	for i := range n {
		c.reporters[at+i] = reporter
	}
}

// read puts in r up to n reports of one manner and one reporter, from the index at on.
func (c *chunk) read(r *dta.Reports, at, n int) {
	end := min(at+n, int(c.published.Load()))
	for i := at; c.reporters != nil && i < end; i++ {
		if c.reporters[i] != c.reporters[at] {
			end = i
		}
	}
	manners := c.manners[at:end]
	n = len(manners)
	if n > 1 && !bytes.Equal(manners[1:], manners[:n-1]) {
		n = slices.IndexFunc(manners, func(manner uint8) bool { return manner != manners[0] })
	}
	c.reports.Slice(at, n, r)
	if n > 0 {
		r.Redundancy = int(manners[0] &^ mannerImmediate)
		r.Immediate = manners[0]&mannerImmediate != 0
	}
	if n > 0 && c.reporters != nil {
		r.Reporter = c.reporters[at]
	}
}

// due returns how many reports a reader at that position may take, of n.
func due(position, limit uint64, n int) int {
	return int(min(uint64(min(n, mostBatch)), limit-min(limit, position)))
}
