package workload

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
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

// ZipfExponent makes key k come up in proportion to (k+1)^-ZipfExponent.
const ZipfExponent = 1.1

// Generated is a workload that follows from its fields. With sequential keys,
// report i is:
//
//	write         slot i modulo the slots; the word i, little-endian
//	keywrite      key i; i as 4 big-endian bytes, repeated to the data size
//	append        value i+1 to list i modulo Lists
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
}

func (g *Generated) modulus(l *dta.Layout) uint64 {
	modulus := cmp.Or(g.Modulus, 1<<32)
	if l.Primitive == dta.Write {
		return min(modulus, l.Slots)
	}
	return modulus
}

// Keyspace implements Workload.
func (g *Generated) Keyspace(l *dta.Layout) uint64 {
	switch {
	case g.Keys == Zipf:
		return 0 // the popular keys are neighbours, and must not share a block
	case g.Keys == Sequential && g.Count > 0:
		return min(g.modulus(l), g.Count/l.Primitive.ReportsPerKey())
	}
	return g.modulus(l)
}

// Open implements Workload.
func (g *Generated) Open(l *dta.Layout, share *Share) Source {
	end := cmp.Or(g.Count, math.MaxUint64)
	if !slices.Contains(share.Mine, true) {
		end = 0
	}
	if l.Primitive.Traits().Lists {
		return newListSource(l, max(1, g.Lists), end, share)
	}
	s := &keySource{layout: *l, width: l.Width(), share: share, modulus: g.modulus(l), end: end}
	s.data = make([]byte, mostBatch*s.width)
	random := rand.New(rand.NewPCG(g.Seed, 0))
	switch g.Keys {
	case Uniform:
		s.draw = func() uint64 { return random.Uint64N(s.modulus) }
	case Zipf:
		s.draw = rand.NewZipf(random, ZipfExponent, 1, s.modulus-1).Uint64
	}
	traits := l.Primitive.Traits()
	if traits.ConstantSample {
		l.Sample(s.data, 0, 1)
	}
	if traits.Paths {
		s.hops = make([]uint8, mostBatch+dta.Hops)
		for i := range s.hops {
			s.hops[i] = uint8(i%dta.Hops + 1)
		}
	}
	return s
}

// mostBatch is the most reports in one Batch. It is a whole number of paths.
const mostBatch = 1280

// keySource generates every primitive but Append.
type keySource struct {
	layout    dta.Layout
	width     int
	share     *Share
	modulus   uint64
	draw      func() uint64 // nil for sequential keys
	drawn     uint32        // the last key drawn
	next, end uint64

	keys  [mostBatch + 2*dta.Hops]uint32
	first int // of the batch in keys, after the hops that are past
	data  []byte
	hops  []uint8
}

func (s *keySource) Position() uint64 { return s.next }

func (s *keySource) Next(b *Batch, limit uint64, n int) bool {
	limit = min(limit, s.end)
	n = int(min(uint64(n), mostBatch, limit-min(limit, s.next)))
	b.OneQP = s.draw == nil
	if b.OneQP {
		n = s.sequentialKeys(limit, n)
	} else {
		s.drawKeys(n)
	}
	b.Reports = dta.Reports{Keys: s.keys[s.first:][:n], Data: s.data[:n*s.width], Width: s.width}
	if !s.layout.Primitive.Traits().ConstantSample {
		s.layout.Sample(b.Data, s.next, 1)
	}
	if s.hops != nil {
		b.Hops = s.hops[s.next%dta.Hops:][:n]
	}
	s.next += uint64(n)
	return s.next < s.end
}

// sequentialKeys moves past the blocks of others, and writes up to n keys of one
// block of ours.
func (s *keySource) sequentialKeys(limit uint64, n int) int {
	const mostSkips = 1024
	per := s.layout.Primitive.ReportsPerKey()
	for range mostSkips {
		if s.next >= limit {
			break
		}
		key := s.next / per % s.modulus
		into := s.next % per
		run := min(limit-s.next, min(s.share.blockRest(uint32(key)), s.modulus-key)*per-into)
		if s.share.QP(uint32(key)) < 0 {
			s.next += run
			continue
		}
		n = int(min(uint64(n), run))
		if per == 1 {
			count(s.keys[:n], uint32(key))
		} else {
			countPaths(s.keys[:int(into)+n+dta.Hops-1], uint32(key))
			s.first = int(into)
		}
		return n
	}
	return 0
}

func (s *keySource) drawKeys(n int) {
	for i := range n {
		if s.hops == nil || (s.next+uint64(i))%dta.Hops == 0 {
			s.drawn = uint32(s.draw())
		}
		s.keys[i] = s.drawn
	}
}

// listSource generates Append. It serves one list at a time, in turn, as the
// order between lists means nothing.
type listSource struct {
	layout     dta.Layout
	lists, end uint64
	cursors    []listCursor // of our lists
	turn       int
	keys       [mostBatch]uint32
	data       [mostBatch * 4]byte
}

type listCursor struct {
	list uint32
	next uint64 // the number of the list's next report
}

func newListSource(l *dta.Layout, lists int, end uint64, share *Share) *listSource {
	s := &listSource{layout: *l, lists: uint64(lists), end: end}
	for list := range uint32(lists) {
		if share.QP(list) >= 0 {
			s.cursors = append(s.cursors, listCursor{list, uint64(list)})
		}
	}
	return s
}

func (s *listSource) Position() uint64 {
	least := s.end
	for _, c := range s.cursors {
		least = min(least, c.next)
	}
	return least
}

func (s *listSource) Next(b *Batch, limit uint64, n int) bool {
	*b = Batch{OneQP: true}
	limit = min(limit, s.end)
	for range s.cursors {
		c := &s.cursors[s.turn]
		s.turn = (s.turn + 1) % len(s.cursors)
		if c.next >= limit {
			continue
		}
		n = int(min(uint64(n), mostBatch, (limit-c.next-1)/s.lists+1))
		if s.keys[0] != c.list {
			s.keys[0] = c.list
			for filled := 1; filled < len(s.keys); filled *= 2 {
				copy(s.keys[filled:], s.keys[:filled])
			}
		}
		b.Reports = dta.Reports{Keys: s.keys[:n], Data: s.data[:4*n], Width: 4}
		s.layout.Sample(b.Data, c.next, s.lists)
		c.next += uint64(n) * s.lists
		if c.next < s.end {
			return true
		}
		break
	}
	return s.Position() < s.end
}
