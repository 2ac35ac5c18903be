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

// deal returns the source of a share of some mixed reports.
func deal(from mixed, share *Share) Source {
	if share.whole() {
		return undivided{from}
	}
	// A hand is long enough for a full burst of frames, unless the hands together
	// would then leave the cache. It is a whole number of paths, and an odd multiple
	// of 16, so that hands do not start in the same sets of the cache.
	const longest, shortest, together = 720, 80, 256 << 10
	hand := max(shortest, min(longest, together/max(1, len(share.qps))))
	hand = (hand/shortest - 1 | 1) * shortest
	d := &dealer{from: from, share: share, more: true, handLen: hand, counts: make([]int, len(share.qps))}
	d.hands.Keys = make([]uint32, hand*len(share.qps))
	return d
}

// undivided is the source of a worker whose one queue pair takes everything.
type undivided struct{ mixed }

func (u undivided) Next(b *Batch, limit uint64, n int) bool {
	b.QP = 0
	return u.next(&b.Reports, limit, n)
}

// dealer sorts reports into a hand for each queue pair, so that their frames can
// be built in long batches. It deals in rounds. A round ends when a hand is full
// or no more reports are due, and all its hands are played before the next begins.
// So no report waits for company, and a slow queue pair lets the others run ahead
// by one hand and their backlogs at most.
//
// A hot key would end each round while the other hands hold next to nothing. So early
// in a round a full hand is played alone, and the round goes on.
type dealer struct {
	from  mixed
	share *Share
	more  bool

	in      dta.Reports // the last batch of from
	picks   []uint32    // the indices of ours in it that are not dealt yet
	scratch [mostBatch + simd.PickSlack]uint32
	places  [mostBatch]uint32 // where in hands each of the picks goes

	hands   dta.Reports // one after the other, handLen apart
	handLen int
	counts  []int // by hand
	held    int   // in all hands, and not played
	dealt   int   // in this round
	ready   int   // to be played before more is dealt
	playing int   // the hand
	played  int   // of that hand
}

// Position is an estimate while reports are held.
func (d *dealer) Position() uint64 {
	position := d.from.Position()
	if d.held == 0 {
		return position
	}
	held := uint64(d.held+len(d.picks)) * d.share.arcs / uint64(len(d.counts))
	return position - min(position, held)
}

func (d *dealer) Next(b *Batch, limit uint64, n int) bool {
	if d.ready == 0 {
		d.goOn(limit)
	}
	if d.held == 0 {
		*b = Batch{}
		return d.more
	}
	for d.played == d.counts[d.playing] {
		d.playing++
		d.played = 0
	}
	n = min(n, d.counts[d.playing]-d.played)
	d.hands.Slice(d.playing*d.handLen+d.played, n, &b.Reports)
	b.QP = d.share.qps[d.playing]
	d.played += n
	d.held -= n
	d.ready -= n
	return d.more || d.held+len(d.picks) > 0
}

// goOn deals, and chooses the hands to play.
func (d *dealer) goOn(limit uint64) {
	if d.held == 0 {
		clear(d.counts)
		d.dealt = 0
	} else {
		d.counts[d.playing] = 0 // it was played alone
	}
	full := d.round(limit)
	d.playing = 0
	d.played = 0
	d.ready = d.held
	if room := len(d.hands.Keys); full && d.held < room/2 && d.dealt < room {
		d.playing = d.handOf(d.in.Keys[d.picks[0]])
		d.ready = d.handLen
	}
}

func (d *dealer) handOf(key uint32) int {
	hand, _ := slices.BinarySearch(d.share.qps, d.share.QP(key))
	return hand
}

// round deals until it has to stop, and reports whether that is for a full hand.
func (d *dealer) round(limit uint64) (full bool) {
	const mostBatches = 512 // a worker with a tiny share still returns to its loop
	for range mostBatches {
		if len(d.picks) == 0 {
			if !d.more {
				return false
			}
			d.more = d.from.next(&d.in, limit, mostBatch)
			if d.in.Len() == 0 {
				return false
			}
			d.picks = d.share.pick(d.scratch[:], d.in.Keys)
		}
		if d.held > 0 && (d.in.Redundancy != d.hands.Redundancy || d.in.Immediate != d.hands.Immediate) {
			return false
		}
		n := d.place()
		d.move(n)
		d.held += n
		d.dealt += n
		d.picks = d.picks[n:]
		if len(d.picks) > 0 {
			return true
		}
	}
	return false
}

// place deals the keys of the picks until a hand has no room, and returns how many.
func (d *dealer) place() int {
	if len(d.counts) == 1 { // nothing is to be sorted, and a count kept in memory would only slow the loop
		n := min(len(d.picks), d.handLen-d.counts[0])
		placeInOrder(d.hands.Keys, d.places[:], d.counts[0], d.in.Keys, d.picks[:n])
		d.counts[0] += n
		return n
	}
	if !d.share.inBlocks {
		return placeOnArcs(d.hands.Keys, d.places[:], d.counts, d.handLen, d.in.Keys, d.picks, d.share.arcs,
			d.share.firstArc)
	}
	for i, pick := range d.picks {
		key := d.in.Keys[pick]
		hand := d.handOf(key)
		if d.counts[hand] == d.handLen {
			return i
		}
		d.places[i] = uint32(hand*d.handLen + d.counts[hand])
		d.hands.Keys[d.places[i]] = key
		d.counts[hand]++
	}
	return len(d.picks)
}

//go:noinline
func placeInOrder(hand, places []uint32, first int, keys, picks []uint32) {
	places = places[:len(picks)]
	hand = hand[first:][:len(picks)]
	for i, pick := range picks {
		hand[i] = keys[pick]
		places[i] = uint32(first + i)
	}
}

//go:noinline
func placeOnArcs(hands, places []uint32, counts []int, handLen int, keys, picks []uint32, arcs, firstArc uint64) int {
	places = places[:len(picks)]
	for i, pick := range picks {
		key := keys[pick]
		hand := int(uint64(key*golden)*arcs>>32 - firstArc)
		count := counts[hand]
		if count == handLen {
			return i
		}
		counts[hand] = count + 1
		place := hand*handLen + count
		hands[place] = key
		places[i] = uint32(place)
	}
	return len(picks)
}

// move has the other columns of the first n picks follow their keys.
func (d *dealer) move(n int) {
	to := &d.hands
	from := &d.in
	to.Redundancy = from.Redundancy
	to.Immediate = from.Immediate
	if to.Data == nil {
		to.Width = from.Width
		to.Data = make([]byte, len(to.Keys)*to.Width)
		if from.Hops != nil {
			to.Hops = make([]uint8, len(to.Keys))
		}
	}
	picks := d.picks[:n]
	places := d.places[:n]
	switch width := to.Width; width {
	case 4:
		scatter[[4]byte](to.Data, from.Data, places, picks)
	case 8:
		scatter[[8]byte](to.Data, from.Data, places, picks)
	case 12:
		scatter[[12]byte](to.Data, from.Data, places, picks)
	case 20:
		scatter[[20]byte](to.Data, from.Data, places, picks)
	case 28:
		scatter[[28]byte](to.Data, from.Data, places, picks)
	default:
		for i, pick := range picks {
			copy(to.Data[int(places[i])*width:][:width], from.Data[int(pick)*width:])
		}
	}
	if to.Hops != nil {
		scatter[[1]byte](to.Hops, from.Hops, places, picks)
	}
}

type entry interface {
	[1]byte | [4]byte | [8]byte | [12]byte | [20]byte | [28]byte
}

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
