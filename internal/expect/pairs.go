package expect

import (
	"encoding/binary"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
)

// pairs stands for the queue pairs of a run, among which the keys are dealt out as a
// sender does it. Each has a writer of its own, with its own cache of paths.
type pairs struct {
	store *Store
	share *workload.Share
	all   []pair
	fill  []byte
}

type pair struct {
	requester *rc.Requester
	writer    dta.Writer
}

func newPairs(s *Store, o *sender.StreamOptions, keyspace uint64) *pairs {
	count := max(1, o.QPs)
	if o.Primitive.Traits().Lists {
		count = 1
	}
	p := &pairs{
		store: s, all: make([]pair, count), fill: make([]byte, roce.MaxMTU),
		share: workload.NewShare(o.Primitive, keyspace, workload.Shard{}, make([]int, count), 0),
	}
	pool := new(rc.Pool)
	for i := range p.all {
		requester := rc.NewRequester(rc.Config{Transport: rc.Blind, MTU: roce.MaxMTU, Pool: pool})
		p.all[i] = pair{requester, dta.NewWriter(s.target, requester)}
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

// deal plays a batch, in runs of reports for one queue pair.
func (p *pairs) deal(batch *dta.Reports) {
	var run dta.Reports
	for at := 0; at < batch.Len(); at += run.Len() {
		qp := p.owner(batch.Keys[at])
		n := 1
		for at+n < batch.Len() && p.owner(batch.Keys[at+n]) == qp {
			n++
		}
		batch.Slice(at, n, &run)
		run.Immediate = false // it writes nothing more
		if qp >= 0 {
			p.store.place(&run)
			p.all[qp].writer.Write(&run)
			p.drain(qp)
		}
	}
}

func (p *pairs) flush() {
	for qp := range p.all {
		p.all[qp].writer.Flush()
		p.drain(qp)
	}
}

// drain carries out what a queue pair would send. The store's address is 0.
func (p *pairs) drain(qp int) {
	const atOnce = 256
	requester := p.all[qp].requester
	for b := requester.Next(0, atOnce); b != nil; b = requester.Next(0, atOnce) {
		if b.Records == nil {
			p.store.write(qp, b.Packet.RETH.Addr, b.Packet.Payload)
		}
		for i := 0; b.Records != nil && i < b.Frames; i++ {
			record := b.Records[i*b.Shape.RecordLen():]
			offset := binary.BigEndian.Uint64(record)
			body := record[stamp.RecordBody:]
			switch {
			case b.Shape.Opcode == roce.FetchAdd:
				p.store.add(offset, binary.BigEndian.Uint64(body))
			case b.Shape.Repeat:
				stamp.Fill(p.fill[:b.Shape.Size], binary.LittleEndian.Uint64(body))
				p.store.write(qp, offset, p.fill[:b.Shape.Size])
			default:
				p.store.write(qp, offset, body[:b.Shape.Size])
			}
		}
		requester.Sent(0)
	}
}
