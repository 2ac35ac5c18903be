package workload

import (
	"math"

	"github.com/rocegen/rocegen/internal/dta"
)

// EachBatch visits the reports of a workload that never has to wait, until it ends
// or visit fails. A batch is valid until visit returns.
func EachBatch(w Workload, l *dta.Layout, visit func(batch *dta.Reports) error) error {
	source := w.Open(l, NewShare(l.Primitive, 0, Shard{}, []int{0}, 0))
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
