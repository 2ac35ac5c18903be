package reporter

import (
	"sync/atomic"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/roce"
)

// bitsPerReport returns what a report takes on the wire: the mean of the options' mix, or
// without one what a datagram of that length takes.
func (o *Options) bitsPerReport(headerLen, length int) float64 {
	bits := func(length int) float64 {
		return float64(8 * (max(shortestFrame, headerLen+length) + roce.WireOverhead))
	}
	primitives := o.Mix.Primitives()
	if len(primitives) < 2 {
		return bits(length)
	}
	var sum float64
	for _, p := range primitives {
		layout := o.Sizes.Layout(p)
		report := dta.Report{Primitive: p, Long: !o.Short, Data: make([]byte, layout.Width())}
		sum += float64(o.Mix[p]) * bits(len(report.Append(nil)))
	}
	return sum / float64(o.Mix.Total())
}

// tally counts reports by primitive. One goroutine adds to it, and any may read it.
type tally [dta.NumStored]atomic.Uint64

// add counts datagrams that have no tag.
func (t *tally) add(datagrams []Datagram) {
	var counts dta.Counts
	for len(datagrams) > 0 { // a run at a time, as a count in memory is slow to raise
		opcode := datagrams[0].bytes[0]
		n := 1
		for n < len(datagrams) && datagrams[n].bytes[0] == opcode {
			n++
		}
		counts[opcode-1] += uint64(n)
		datagrams = datagrams[n:]
	}
	for p := range t {
		if counts[p] > 0 {
			t[p].Add(counts[p])
		}
	}
}

func (t *tally) counts() (counts dta.Counts) {
	for p := range t {
		counts[p] = t[p].Load()
	}
	return counts
}
