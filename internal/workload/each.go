package workload

import (
	"math"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/scenario"
)

// EachBatch visits the reports of a workload that never has to wait, until it ends
// or visit fails. A batch is valid until visit returns.
func EachBatch(w Workload, l *dta.Layout, visit func(batch *dta.Reports) error) error {
	source := w.Open(l, NewShare(l.Primitive, 0, scenario.Shard{}, []int{0}, 0))
	var batch Batch
	for more := true; more; {
		const few = 64 // lists take turns by the batch
		more = source.Next(&batch, math.MaxUint64, few)
		if err := visit(&batch.Reports); err != nil {
			return err
		}
	}
	return nil
}

// EachRun is EachBatch for a workload with a mix. It visits the reports in the order of
// the mix, in runs of one primitive. sizes gives their layouts.
func EachRun(w Workload, mix Mix, sizes dta.Sizes, visit func(p dta.Primitive, run *dta.Reports) error) error {
	var sources [dta.NumStored]Source
	var batches [dta.NumStored]Batch
	for _, p := range mix.Primitives() {
		layout := sizes.Layout(p)
		sources[p] = w.Open(&layout, NewShare(p, 0, scenario.Shard{}, []int{0}, 0))
	}
	order := Order{Mix: mix}
	var run dta.Reports
	for next := order.Next(); ; {
		const few = 64 // as in EachBatch
		p := next
		rest := &batches[p]
		if rest.Len() == 0 {
			sources[p].Next(rest, math.MaxUint64, few)
		}
		if rest.Len() == 0 { // the first primitive to lack a report does so at the end of the mix
			return nil
		}
		n := 0
		for ; next == p && n < rest.Len(); n++ {
			next = order.Next()
		}
		rest.Slice(0, n, &run)
		rest.Slice(n, rest.Len()-n, &rest.Reports)
		if err := visit(p, &run); err != nil {
			return err
		}
	}
}

// Each is EachBatch for one report at a time.
func Each(w Workload, l *dta.Layout, visit func(r *dta.Report) error) error {
	var r dta.Report
	return EachBatch(w, l, func(batch *dta.Reports) error {
		for i, key := range batch.Keys {
			r = dta.Report{Primitive: l.Primitive, Key: key, Data: batch.Data[i*batch.Width:][:batch.Width]}
			if batch.Hops != nil {
				r.Hop = batch.Hops[i]
			}
			if err := visit(&r); err != nil {
				return err
			}
		}
		return nil
	})
}
