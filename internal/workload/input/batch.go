package input

import (
	"errors"

	"github.com/rocegen/rocegen/internal/dta"
)

// batchLen is the most reports in a batch.
const batchLen = 4096

var errEnough = errors.New("the count is reached")

// BatchVisitor takes a batch, which is valid until it returns.
type BatchVisitor func(p dta.Primitive, batch *dta.Reports) error

// batcher gathers reports of one kind in columns, and hands them over when they are
// a full batch or another kind comes.
type batcher struct {
	visit BatchVisitor
	// left is how many more reports may be handed over.
	left      uint64
	primitive dta.Primitive
	reports   dta.Reports
	lent      dta.Reports // to visit
}

// room returns how many more reports the batch takes, which is at least 1.
func (b *batcher) room() int { return int(min(batchLen, b.left)) - b.reports.Len() }

func (b *batcher) add(r *dta.Report) error {
	to := &b.reports
	if r.Primitive != b.primitive || len(r.Data) != to.Width || int(r.Redundancy) != to.Redundancy ||
		r.Immediate != to.Immediate {
		if err := b.flush(); err != nil {
			return err
		}
		b.primitive = r.Primitive
		to.Width = len(r.Data)
		to.Redundancy = int(r.Redundancy)
		to.Immediate = r.Immediate
	}
	to.Keys = append(to.Keys, r.Key)
	to.Data = append(to.Data, r.Data...)
	if r.Primitive.Traits().Paths {
		to.Hops = append(to.Hops, r.Hop)
	}
	return b.flushIfFull()
}

// setReporter names the reporter of what is added next.
func (b *batcher) setReporter(number uint16) error {
	if number == b.reports.Reporter {
		return nil
	}
	err := b.flush()
	b.reports.Reporter = number
	return err
}

func (b *batcher) flushIfFull() error {
	if b.room() > 0 {
		return nil
	}
	return b.flush()
}

// flush returns errEnough once no more reports are wanted.
func (b *batcher) flush() error {
	if b.reports.Len() == 0 {
		return nil
	}
	batch := &b.lent
	b.reports.Slice(0, b.reports.Len(), batch)
	b.reports.Reset()
	b.left -= uint64(batch.Len())
	if err := b.visit(b.primitive, batch); err != nil || b.left > 0 {
		return err
	}
	return errEnough
}
