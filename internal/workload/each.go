package workload

import (
	"math"

	"github.com/rocegen/rocegen/internal/dta"
)

// Each visits the reports of a workload that never has to wait, one at a time,
// until it ends or visit fails. A report is valid until visit returns.
func Each(w Workload, l *dta.Layout, visit func(r *dta.Report) error) error {
	source := w.Open(l, NewShare(l.Primitive, 0, Shard{}, []int{0}, 0))
	var batch Batch
	var r dta.Report
	for more := true; more; {
		const few = 64 // lists take turns by the batch
		more = source.Next(&batch, math.MaxUint64, few)
		for i, key := range batch.Keys {
			r = dta.Report{Primitive: l.Primitive, Key: key, Data: batch.Data[i*batch.Width:][:batch.Width]}
			if batch.Hops != nil {
				r.Hop = batch.Hops[i]
			}
			if err := visit(&r); err != nil {
				return err
			}
		}
	}
	return nil
}
