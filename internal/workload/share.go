package workload

import (
	"math/bits"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/scenario"
)

// Share says which reports are one worker's. All reports for one key, or one
// list, go to one queue pair of one shard, and so keep their order. Which shard
// that is does not depend on the queue pairs, which shards need not agree on.
//
// Lists, and keys that come in long runs, are assigned round-robin, a block at a time.
// Other keys are placed on a circle by a multiplication. Each shard has an arc of
// that, and so has each of its workers, which makes the test for a worker's keys
// simple enough for vectors.
type Share struct {
	Worker int
	// Wake tells the worker that a Source which had nothing may have more.
	Wake func()

	qps           []int // the indices of this worker's queue pairs
	owners        []int // the worker of each of the shard's queue pairs
	shard, shards uint32

	inBlocks bool
	shift    uint // a block has 1<<shift keys

	arcs     uint64     // of all shards together, one for each queue pair
	firstArc uint64     // this worker's
	arc      simd.Range // all of this worker's
}

// golden is 2^32 over the golden ratio. Its multiples spread evenly round the circle.
const golden = 0x9e3779b9

// NewShare returns a worker's share of a workload with the given keyspace. owners
// names the worker of each queue pair.
func NewShare(p dta.Primitive, keyspace uint64, shard scenario.Shard, owners []int, worker int) *Share {
	s := &Share{
		Worker: worker, owners: owners, shard: uint32(shard.Index), shards: uint32(max(1, shard.Count)),
		inBlocks: keyspace != 0 || p.Traits().Lists,
	}
	// Blocks keep a queue pair's batches long, but there must be enough to go round.
	// Two copies of 256 keys fill a poll. Shards keep to 128, on which every release agrees.
	const enough = 10
	longest := 8
	if s.shards > 1 {
		longest = 7
	}
	if !p.Traits().Lists {
		s.shift = uint(min(longest, max(0, bits.Len64(keyspace/uint64(s.shards))-1-enough)))
	}
	s.arcs = uint64(s.shards) * uint64(len(owners))
	s.firstArc = uint64(s.shard) * uint64(len(owners))
	for qp, owner := range owners {
		if owner < worker {
			s.firstArc++
		} else if owner == worker {
			s.qps = append(s.qps, qp)
		}
	}
	start := func(arc uint64) uint64 { return (arc<<32 + s.arcs - 1) / s.arcs }
	low := start(s.firstArc)
	s.arc = simd.Range{Factor: golden, Low: uint32(low), Last: uint32(start(s.firstArc+uint64(len(s.qps))) - low - 1)}
	return s
}

// Empty reports whether the worker has no queue pair.
func (s *Share) Empty() bool { return len(s.qps) == 0 }

// whole reports whether every report goes to one queue pair of this worker.
func (s *Share) whole() bool { return s.arcs == 1 && !s.Empty() }

// QP returns the index of a key's queue pair, or -1 if it is not this worker's.
func (s *Share) QP(key uint32) int {
	if !s.inBlocks {
		if own := uint64(key*golden)*s.arcs>>32 - s.firstArc; own < uint64(len(s.qps)) {
			return s.qps[own]
		}
		return -1
	}
	block := key >> s.shift
	if s.shards > 1 {
		if block%s.shards != s.shard {
			return -1
		}
		block /= s.shards
	}
	if qp := block % uint32(len(s.owners)); s.owners[qp] == s.Worker {
		return int(qp)
	}
	return -1
}

// blockRest returns how many consecutive keys from key on surely share its queue pair.
func (s *Share) blockRest(key uint32) uint64 {
	return 1<<s.shift - uint64(key)&(1<<s.shift-1)
}

// pick returns the indices of the worker's keys, in the memory of picks. That has
// room for all keys and simd.PickSlack more.
func (s *Share) pick(picks, keys []uint32) []uint32 {
	var done, picked int
	switch {
	case s.Empty():
		return nil
	case s.inBlocks:
		for i, key := range keys {
			if s.QP(key) >= 0 {
				picks[picked] = uint32(i)
				picked++
			}
		}
		return picks[:picked]
	case uint64(len(s.qps)) == s.arcs:
		return everyIndex[:len(keys)]
	}
	done, picked = s.arc.Pick(picks, keys)
	for i := done; i < len(keys); i++ {
		picks[picked] = uint32(i)
		if s.arc.Has(keys[i]) {
			picked++
		}
	}
	return picks[:picked]
}

var everyIndex = func() (indices [mostBatch]uint32) {
	count(indices[:], 0)
	return indices
}()
