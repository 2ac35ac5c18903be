// Package workload owns where reports come from: the generators that anyone can
// reproduce, and the queue for reports that arrive from elsewhere. It also owns
// the rule that divides keys between senders and their queue pairs.
package workload

import (
	"math/bits"

	"github.com/rocegen/rocegen/internal/dta"
)

// Workload is a sequence of reports, numbered from 0.
type Workload interface {
	// Keyspace returns a number that all keys stay below. A workload that does
	// not know returns 0.
	Keyspace(l *dta.Layout) uint64
	// Open returns one worker's reader. All workers read the same sequence; a
	// reader may leave out what is not in its share.
	Open(l *dta.Layout, share *Share) Source
}

// Source reads a workload for one goroutine. It never blocks.
type Source interface {
	// Next puts up to n reports in b, all numbered below limit, and reports
	// whether more may come. b may be empty, and is valid until the next call.
	Next(b *Batch, limit uint64, n int) (more bool)
	// Position returns how many reports have been read or left out.
	Position() uint64
}

// Batch is some reports.
type Batch struct {
	dta.Reports
	// OneQP says that they all belong to the queue pair of the first.
	OneQP bool
}

// Share says which reports are one worker's. All reports for one key, or one
// list, go to one queue pair of one shard, and so keep their order.
type Share struct {
	Worker int
	// Mine has an entry for each queue pair of this shard.
	Mine []bool
	// Wake tells the worker that a Source which had nothing may have more.
	Wake func()

	shard, shards uint32
	shift         uint // keys are dealt out in blocks of 1<<shift
	lists         bool
}

// NewShare returns the share for a workload with the given keyspace.
func NewShare(p dta.Primitive, keyspace uint64, shard Shard, mine []bool) *Share {
	s := &Share{
		Mine: mine, shard: uint32(shard.Index), shards: uint32(max(1, shard.Count)), lists: p.Traits().Lists,
	}
	// Blocks keep a queue pair's batches long, but there must be enough to go round.
	// Their size may not depend on the queue pairs, which shards need not agree on.
	const longest, enough = 7, 10
	if !s.lists {
		s.shift = uint(min(longest, max(0, bits.Len64(keyspace/uint64(s.shards))-1-enough)))
	}
	return s
}

// QP returns the index of a key's queue pair, or -1 if it is not this worker's.
func (s *Share) QP(key uint32) int {
	block := key >> s.shift
	if s.shards > 1 {
		if block%s.shards != s.shard {
			return -1
		}
		block /= s.shards
	}
	if qp := block % uint32(len(s.Mine)); s.Mine[qp] {
		return int(qp)
	}
	return -1
}

// Whole reports whether every report goes to one queue pair.
func (s *Share) Whole() bool { return len(s.Mine) == 1 && s.shards == 1 }

// Run returns how many of the keys, from the first, surely share its queue pair.
func (s *Share) Run(keys []uint32) int {
	if s.Whole() {
		return len(keys)
	}
	for i, key := range keys {
		if key>>s.shift != keys[0]>>s.shift {
			return i
		}
	}
	return len(keys)
}

// blockRest returns how many consecutive keys from key on surely share its queue pair.
func (s *Share) blockRest(key uint32) uint64 {
	if s.Whole() {
		return 1 << 32
	}
	return 1<<s.shift - uint64(key)&(1<<s.shift-1)
}
