package expect

import (
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// pairs stands for the queue pairs of a run, among which the keys are partitioned as a
// sender does it. Each has a writer of its own, with its own cache of paths.
type pairs struct {
	store *Store
	share *workload.Share
	all   []pair
}

type pair struct {
	requester *rc.Requester
	writer    dta.Writer
}

func newPairs(s *Store, qps int, keyspace, seed uint64) *pairs {
	count := max(1, qps)
	if s.target.Primitive.Traits().Lists {
		count = 1
	}
	p := &pairs{
		store: s, all: make([]pair, count),
		share: workload.NewShare(s.target.Primitive, keyspace, scenario.Shard{}, make([]int, count), 0),
	}
	if count > 1 {
		s.model.Share(&s.target.Layout)
	}
	pool := new(rc.Pool)
	for i := range p.all {
		requester := rc.NewRequester(rc.Config{Transport: rc.Blind, MTU: roce.MaxMTU, Pool: pool})
		target := s.target
		if s.placed != nil {
			target = s.placed[i]
		}
		p.all[i] = pair{requester, dta.NewWriter(target, requester)}
		if records := dta.RecordWriterOf(p.all[i].writer); records != nil {
			records.Seed = seed
		}
	}
	return p
}

// owner returns the index of a key's queue pair, or -1 for another list than the store's.
func (p *pairs) owner(key uint32) int {
	if !p.store.target.Primitive.Traits().Lists {
		return p.share.QP(key)
	}
	if key != p.store.list {
		return -1
	}
	return 0
}

// deal plays a batch, in runs of reports for one queue pair, and lists those of the store.
func (p *pairs) deal(batch *dta.Reports, list *table) error {
	var run dta.Reports
	for at := 0; at < batch.Len(); at += run.Len() {
		qp := p.owner(batch.Keys[at])
		n := 1
		for at+n < batch.Len() && p.owner(batch.Keys[at+n]) == qp {
			n++
		}
		batch.Slice(at, n, &run)
		run.Immediate = false // it writes nothing more
		if qp < 0 {
			continue
		}
		p.store.place(&run)
		p.all[qp].writer.Write(&run)
		p.drain(qp)
		if err := list.add(&run); err != nil {
			return err
		}
	}
	return nil
}

func (p *pairs) flush() {
	for qp := range p.all {
		p.all[qp].writer.Flush()
		p.drain(qp)
	}
}

// drain carries out what a queue pair would send.
func (p *pairs) drain(qp int) {
	const atOnce = 256
	requester := p.all[qp].requester
	for b := requester.Next(0, atOnce); b != nil; b = requester.Next(0, atOnce) {
		p.store.model.Observe(qp, b, b.Frames)
		requester.Sent(0)
	}
}
