package workload

import (
	"encoding/binary"
	"unsafe"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/simd"
)

// Where a partitioner is given only whole paths, it sorts each as one entry.

// path is the postcards of one flow.
type path struct {
	first [16]byte // the values, in pieces that are copied without a call
	last  uint32
	key   uint32
}

const pathLen, entryLen = dta.Hops * hopLen, int(unsafe.Sizeof(path{}))

// pathBatches is the part of a partitioner for paths.
type pathBatches struct {
	entries []path // as partitioner.batches has reports
	inKeys  [mostBatch / dta.Hops]uint32
	// What was given last.
	keys   [mostBatch]uint32
	values [mostBatch * hopLen]byte
}

// joinPaths leaves one key for each path, if from gave only whole ones.
func (p *partitioner) joinPaths() {
	p.inEach = 1
	paths := p.in.WholePaths(0)
	if paths*dta.Hops != p.in.Len() || p.share.inBlocks || p.share.Empty() {
		return
	}
	if p.paths == nil {
		p.paths = &pathBatches{entries: make([]path, len(p.batches.Keys))}
	}
	keys, all := p.paths.inKeys[:paths], p.in.Keys
	for i := range keys {
		keys[i] = all[i*dta.Hops]
	}
	p.in.Keys = keys
	p.inEach = dta.Hops
}

// placePaths is place and move for paths.
func (p *partitioner) placePaths() int {
	keys, counts, batchLen := p.in.Keys, p.counts, p.batchLen
	arcs, firstArc := p.share.arcs, p.share.firstArc
	// Each pick has a key, and each batch has batchLen entries, so these need no checks of their own.
	values, entries := unsafe.Pointer(&p.in.Data[:len(keys)*pathLen][0]), unsafe.Pointer(&p.paths.entries[0])
	for i, pick := range p.picks {
		key := keys[pick]
		batch := int(uint64(key*golden)*arcs>>32 - firstArc)
		count := counts[batch]
		if count == batchLen {
			return i
		}
		counts[batch] = count + 1
		from := (*[pathLen]byte)(unsafe.Add(values, int(pick)*pathLen))
		to := (*path)(unsafe.Add(entries, (batch*batchLen+count)*entryLen))
		to.first, to.last, to.key = [16]byte(from[:]), binary.LittleEndian.Uint32(from[16:]), key
	}
	return len(p.picks)
}

// givePaths gives up to n reports of the current batch, and returns how many.
func (p *partitioner) givePaths(r *dta.Reports, n int) int {
	b := p.paths
	first, into := p.current*p.batchLen+p.given/dta.Hops, p.given%dta.Hops
	n = min(n, mostBatch-into)
	paths := b.entries[first:][:(into+n+dta.Hops-1)/dta.Hops]
	if next := p.current + 1; p.given == 0 && next < len(p.counts) { // many batches together leave the cache
		ahead := b.entries[next*p.batchLen:][:p.counts[next]]
		simd.PrefetchForReading(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(ahead))), len(ahead)*entryLen))
	}
	for i := range paths {
		to := (*[pathLen]byte)(unsafe.Add(unsafe.Pointer(&b.values), i*pathLen))
		*(*[16]byte)(to[:]) = paths[i].first
		binary.LittleEndian.PutUint32(to[16:], paths[i].last)
		repeatKey(unsafe.Add(unsafe.Pointer(&b.keys), i*pathLen), paths[i].key)
	}
	*r = dta.Reports{
		Keys: b.keys[into:][:n], Hops: dta.HopsInOrder[into:][:n], Data: b.values[into*hopLen:][:n*hopLen], Width: hopLen,
		Paths: wholeOf(into, n), Redundancy: p.batches.Redundancy, Immediate: p.batches.Immediate,
	}
	return n
}

// wholeOf returns the Paths of n postcards in order, which start so many hops into a path.
func wholeOf(into, n int) int {
	if into > 0 || n%dta.Hops != 0 {
		return 0
	}
	return n / dta.Hops
}
