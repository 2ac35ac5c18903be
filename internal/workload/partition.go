package workload

import (
	"slices"
	"unsafe"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/simd"
)

// mixed is a Source whose batches are for any queue pair, of any worker.
type mixed interface {
	next(r *dta.Reports, limit uint64, n int) (more bool)
	Position() uint64
}

// partition returns the source of a share of some mixed reports.
func partition(from mixed, share *Share) Source {
	if share.whole() {
		return undivided{from}
	}
	// A per-QP batch is long enough for a full burst of frames, unless the batches together
	// would then leave the cache. It is a whole number of paths, and an odd multiple
	// of 16, so that batches do not start in the same sets of the cache.
	const longest, shortest, together = 720, 80, 256 << 10
	batchLen := max(shortest, min(longest, together/max(1, len(share.qps))))
	batchLen = (batchLen/shortest - 1 | 1) * shortest
	p := &partitioner{from: from, share: share, more: true, batchLen: batchLen, each: 1, counts: make([]int, len(share.qps))}
	p.batches.Keys = make([]uint32, batchLen*len(share.qps))
	return p
}

// undivided is the source of a worker whose one queue pair takes everything.
type undivided struct{ mixed }

func (u undivided) Next(b *Batch, limit uint64, n int) bool {
	b.QP = 0
	return u.next(&b.Reports, limit, n)
}

// partitioner sorts reports into a batch for each queue pair, so that their frames can
// be built many at a time. It works in rounds. A round ends when a batch is full
// or no more reports are due, and Next gives all its batches before the next round begins.
// So no report waits for its batch to fill, and a slow queue pair lets the others run ahead
// by one batch and their backlogs at most.
//
// A hot key would end each round while the other batches are nearly empty. So a batch
// that fills early in a round is given by itself, and the round continues.
type partitioner struct {
	from  mixed
	share *Share
	more  bool

	in      dta.Reports // what from gave last
	inEach  int         // reports in each of its entries
	picks   []uint32    // the indices of ours in it that are in no batch yet
	scratch [mostBatch + simd.PickSlack]uint32
	places  [mostBatch]uint32 // where in batches each of the picks goes

	batches  dta.Reports // one after the other, batchLen apart
	batchLen int         // in entries, like counts
	each     int         // reports in each entry
	counts   []int       // by batch
	held     int         // reports in all batches, and not yet given
	placed   int         // entries in this round
	ready    int         // reports to be given before more is sorted
	current  int         // the batch that Next is giving
	given    int         // reports of that batch

	paths *pathBatches // nil until there are some
}

// Position is an estimate while reports are held.
func (p *partitioner) Position() uint64 {
	position := p.from.Position()
	if p.held == 0 {
		return position
	}
	held := uint64(p.held+len(p.picks)*p.inEach) * p.share.arcs / uint64(len(p.counts))
	return position - min(position, held)
}

func (p *partitioner) Next(b *Batch, limit uint64, n int) bool {
	if p.ready == 0 {
		p.refill(limit)
	}
	if p.held == 0 {
		*b = Batch{}
		return p.more
	}
	for p.given == p.counts[p.current]*p.each {
		p.current++
		p.given = 0
	}
	n = min(n, p.counts[p.current]*p.each-p.given)
	if p.each == 1 {
		p.batches.Slice(p.current*p.batchLen+p.given, n, &b.Reports)
	} else {
		n = p.givePaths(&b.Reports, n)
	}
	b.QP = p.share.qps[p.current]
	p.given += n
	p.held -= n
	p.ready -= n
	return p.more || p.held+len(p.picks) > 0
}

// refill sorts more reports, and chooses the batches to give.
func (p *partitioner) refill(limit uint64) {
	if p.held == 0 {
		clear(p.counts)
		p.placed = 0
	} else {
		p.counts[p.current] = 0 // it was given by itself
	}
	full := p.round(limit)
	p.current = 0
	p.given = 0
	p.ready = p.held
	if room := len(p.batches.Keys); full && p.held < room/2*p.each && p.placed < room {
		p.current = p.batchOf(p.in.Keys[p.picks[0]])
		p.ready = p.batchLen * p.each
	}
}

func (p *partitioner) batchOf(key uint32) int {
	batch, _ := slices.BinarySearch(p.share.qps, p.share.QP(key))
	return batch
}

// round sorts reports until it has to stop, and reports whether that is for a full batch.
func (p *partitioner) round(limit uint64) (full bool) {
	const mostBatches = 512 // a worker with a tiny share still returns to its loop
	for range mostBatches {
		if len(p.picks) == 0 {
			if !p.more {
				return false
			}
			p.more = p.from.next(&p.in, limit, mostBatch)
			if p.in.Len() == 0 {
				return false
			}
			p.joinPaths()
			p.picks = p.share.pick(p.scratch[:], p.in.Keys)
		}
		alike := p.in.Redundancy == p.batches.Redundancy && p.in.Immediate == p.batches.Immediate && p.inEach == p.each
		if p.held > 0 && !alike {
			return false
		}
		p.batches.Redundancy, p.batches.Immediate, p.each = p.in.Redundancy, p.in.Immediate, p.inEach
		var n int
		if p.each == 1 {
			n = p.place()
			p.move(n)
		} else {
			n = p.placePaths()
		}
		p.held += n * p.each
		p.placed += n
		p.picks = p.picks[n:]
		if len(p.picks) > 0 {
			return true
		}
	}
	return false
}

// place puts the picked keys in their batches until one is full, and returns how many.
func (p *partitioner) place() int {
	if len(p.counts) == 1 { // nothing is to be sorted, and a count kept in memory would only slow the loop
		n := min(len(p.picks), p.batchLen-p.counts[0])
		placeInOrder(p.batches.Keys, p.places[:], p.counts[0], p.in.Keys, p.picks[:n])
		p.counts[0] += n
		return n
	}
	if !p.share.inBlocks {
		return placeOnArcs(p.batches.Keys, p.places[:], p.counts, p.batchLen, p.in.Keys, p.picks, p.share.arcs,
			p.share.firstArc)
	}
	for i, pick := range p.picks {
		key := p.in.Keys[pick]
		batch := p.batchOf(key)
		if p.counts[batch] == p.batchLen {
			return i
		}
		p.places[i] = uint32(batch*p.batchLen + p.counts[batch])
		p.batches.Keys[p.places[i]] = key
		p.counts[batch]++
	}
	return len(p.picks)
}

//go:noinline
func placeInOrder(batch, places []uint32, first int, keys, picks []uint32) {
	places = places[:len(picks)]
	batch = batch[first:][:len(picks)]
	for i, pick := range picks {
		batch[i] = keys[pick]
		places[i] = uint32(first + i)
	}
}

//go:noinline
func placeOnArcs(
	batches, places []uint32, counts []int, batchLen int, keys, picks []uint32, arcs, firstArc uint64,
) int {
	places = places[:len(picks)]
	for i, pick := range picks {
		key := keys[pick]
		batch := int(uint64(key*golden)*arcs>>32 - firstArc)
		count := counts[batch]
		if count == batchLen {
			return i
		}
		counts[batch] = count + 1
		place := batch*batchLen + count
		batches[place] = key
		places[i] = uint32(place)
	}
	return len(picks)
}

// move has the other columns of the first n picks follow their keys.
func (p *partitioner) move(n int) {
	to := &p.batches
	from := &p.in
	if to.Data == nil {
		to.Width = from.Width
		to.Data = make([]byte, len(to.Keys)*to.Width)
		if from.Hops != nil {
			to.Hops = make([]uint8, len(to.Keys))
		}
	}
	picks := p.picks[:n]
	places := p.places[:n]
	switch width := to.Width; width {
	case 4:
		scatter[[4]byte](to.Data, from.Data, places, picks)
	case 8:
		scatter[[8]byte](to.Data, from.Data, places, picks)
	default:
		scatterWide(to.Data, from.Data, width, places, picks)
	}
	if to.Hops != nil {
		scatter[[1]byte](to.Hops, from.Hops, places, picks)
	}
}

// scatterWide copies entries of more than 8 bytes.
//
//go:noinline
func scatterWide(to, from []byte, width int, places, picks []uint32) {
	places = places[:len(picks)]
	for i, pick := range picks {
		simd.Move(unsafe.Pointer(&to[int(places[i])*width:][:width][0]), unsafe.Pointer(&from[int(pick)*width:][:width][0]), width)
	}
}

type entry interface{ [1]byte | [4]byte | [8]byte }

// scatter copies entries of a fixed length, which takes no call for each.
func scatter[Entry entry](to, from []byte, places, picks []uint32) {
	toEntries := entries[Entry](to)
	fromEntries := entries[Entry](from)
	places = places[:len(picks)]
	for i, pick := range picks {
		toEntries[places[i]] = fromEntries[pick]
	}
}

func entries[Entry entry](b []byte) []Entry {
	var one Entry
	return unsafe.Slice((*Entry)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/len(one))
}
