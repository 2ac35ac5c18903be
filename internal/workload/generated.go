package workload

import (
	"cmp"
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/scenario"
)

// Distribution is how keys are chosen.
type Distribution uint8

// The distributions.
const (
	Sequential Distribution = iota
	Uniform
	Zipf
)

// DistributionNames lists the names of the distributions, by value.
var DistributionNames = []string{"sequential", "uniform", "zipf"}

var drawers = [...]func(seed, modulus uint64) drawer{
	Sequential: drawSequential, Uniform: drawUniform, Zipf: drawZipf,
}

// Generated is a workload that follows from its fields. With sequential keys,
// report i is:
//
//	write         slot i modulo the slots; the word i, little-endian
//	keywrite      key i; i as 4 big-endian bytes, repeated to the data size
//	append        value i+1, repeated likewise, to list i modulo Lists
//	keyincrement  key i, plus 1
//	postcard      key i/5, hop i%5+1, value i%2^18+1
//
// The other distributions change only the keys and slots.
type Generated struct {
	Keys Distribution
	// Modulus, if not 0, is what keys are taken modulo.
	Modulus uint64
	Seed    uint64
	// Count is the number of reports, or 0 for no end.
	Count uint64
	// Lists is for Append.
	Lists int
	// Interleave is how many flows have postcards on their way at once. It changes only the order.
	Interleave int
	// Mix, if not zero, makes Count and the reports' numbers those of several primitives
	// together. Open returns the part of its layout's primitive.
	Mix Mix
}

// NewGenerated returns the reports that some checked options describe.
func NewGenerated(o *scenario.Options, l *scenario.Load) Generated {
	g := Generated{
		Keys: Distribution(max(0, slices.Index(DistributionNames, string(l.Keys)))), Modulus: l.Keyspace, Seed: l.Seed,
		Count: l.Count, Lists: o.Lists, Interleave: l.Interleave,
	}
	for name, weight := range l.Mix {
		g.Mix[dta.PrimitiveOf(name)] += uint64(weight)
	}
	return g
}

func (g *Generated) interleaves(l *dta.Layout) bool {
	return g.Interleave > 1 && l.Primitive.Traits().Paths
}

func (g *Generated) modulus(l *dta.Layout) uint64 {
	modulus := cmp.Or(g.Modulus, 1<<32)
	if l.Primitive.Traits().Plain {
		return min(modulus, l.Slots)
	}
	return modulus
}

// Keyspace implements Workload.
func (g *Generated) Keyspace(l *dta.Layout) uint64 {
	const fewestForBlocks = 1 << 16
	if g.Keys != Sequential || g.modulus(l) < fewestForBlocks || g.interleaves(l) || l.Routes() {
		return 0
	}
	count := g.Count
	if g.Mix.Total() > 0 {
		count = g.Mix.Count(l.Primitive, count)
	}
	keys := cmp.Or(count, math.MaxUint64) / l.Primitive.ReportsPerKey()
	return max(1, min(g.modulus(l), keys))
}

// Open implements Workload.
func (g *Generated) Open(l *dta.Layout, share *Share) Source {
	return g.Mix.open(l.Primitive, g.Count, func(count uint64) Source { return g.open(l, share, count) })
}

func (g *Generated) open(l *dta.Layout, share *Share, count uint64) Source {
	end := cmp.Or(count, math.MaxUint64)
	if share.Empty() {
		end = 0
	}
	traits := l.Primitive.Traits()
	if traits.Lists {
		return newListSource(l, max(1, g.Lists), end, share)
	}
	if g.interleaves(l) {
		return partition(newInterleaver(l, drawers[g.Keys](g.Seed, g.modulus(l)), g.Interleave, end), share)
	}
	s := &generator{
		layout: *l, draw: drawers[g.Keys](g.Seed, g.modulus(l)), end: end,
		width: l.Width(), data: make([]byte, mostBatch*l.Width()), constant: traits.ConstantSample,
	}
	l.Sample(s.data, 0, 1)
	if traits.Paths {
		s.paths = true
		s.sequential = g.Keys == Sequential
		s.modulus = g.modulus(l)
	}
	if share.inBlocks && !share.whole() {
		return &blockSource{generator: s, share: share, modulus: g.modulus(l), perKey: l.Primitive.ReportsPerKey()}
	}
	return partition(s, share)
}

// generator makes the reports of every primitive that has keys.
type generator struct {
	layout   dta.Layout
	draw     drawer
	position uint64
	end      uint64

	keys     [mostBatch]uint32
	width    int
	data     []byte
	constant bool // data never changes

	// For a primitive with paths.
	paths      bool
	pathKeys   [mostBatch / dta.Hops]uint32
	sequential bool
	modulus    uint64
}

func (s *generator) Position() uint64 { return s.position }

func (s *generator) next(r *dta.Reports, limit uint64, n int) bool {
	limit = min(limit, s.end)
	n = int(min(uint64(n), mostBatch, limit-min(limit, s.position)))
	into := int(s.position % dta.Hops)
	if s.paths && into+n > dta.Hops { // a batch has whole paths, or a part of one
		if n -= n % dta.Hops; into > 0 {
			n = dta.Hops - into
		}
	}
	*r = dta.Reports{Keys: s.keys[:n], Data: s.data[:n*s.width], Width: s.width}
	if !s.paths {
		s.draw(r.Keys, s.position)
	} else {
		s.drawPaths((into + n + dta.Hops - 1) / dta.Hops)
		r.Keys = s.keys[into:][:n]
		r.Hops = dta.HopsInOrder[into:][:n]
		r.Paths = wholeOf(into, n)
	}
	if !s.constant {
		s.layout.Sample(r.Data, s.position, 1)
		s.layout.Route(r)
	}
	s.position += uint64(n)
	return s.position < s.end
}

// drawPaths writes the keys of n paths, each once for every hop.
func (s *generator) drawPaths(n int) {
	path := s.position / dta.Hops
	if first := path % s.modulus; s.sequential && first+uint64(n) <= s.modulus {
		countPaths(s.keys[:n*dta.Hops], uint32(first))
		return
	}
	s.draw(s.pathKeys[:n], path)
	repeatForHops(s.keys[:], s.pathKeys[:n])
}

// blockSource generates sequential keys, and skips the blocks of others.
type blockSource struct {
	*generator
	share           *Share
	modulus, perKey uint64
}

func (s *blockSource) Next(b *Batch, limit uint64, n int) bool {
	const mostSkips = 1024
	limit = min(limit, s.end)
	for range mostSkips {
		if s.position >= limit {
			break
		}
		key := s.position / s.perKey % s.modulus
		keys := min(s.share.blockRest(uint32(key)), s.modulus-key)
		blockEnd := s.position + min(limit-s.position, keys*s.perKey-s.position%s.perKey)
		b.QP = s.share.QP(uint32(key))
		if b.QP >= 0 {
			return s.next(&b.Reports, blockEnd, n)
		}
		s.position = blockEnd
	}
	*b = Batch{}
	return s.position < s.end
}
