package search

import (
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload"
)

// pathsOf returns how a case's postcards are written, and their share of its reports, which may be 0.
func (j *Job) pathsOf(c *workloadCase) (t dta.Target, share float64) {
	if c.Traits().Paths && j.mix.Total() == 0 {
		return c.Target(), 1
	}
	for _, p := range j.mix.Primitives() {
		if r := c.Request; p.Traits().Paths {
			r.Primitive = p.Name()
			return r.Target(), float64(j.mix[p]) / float64(j.mix.Total())
		}
	}
	return t, 0
}

// rehearsePaths runs postcards through the caches of a sender's queue pairs without sending
// anything. Evictions cost frames, and a trial that is to offer a rate of frames must know
// how many beforehand. It returns the paths that a report makes the caches write, and the
// share of flows that stay whole, both once the caches have filled.
func rehearsePaths(keys workload.Workload, t *dta.Target, c *workloadCase, qps int) (perReport, whole float64) {
	const measured, batchLen = 1 << 20, 1024
	layout := t.Layout
	share := workload.NewShare(layout.Primitive, keys.Keyspace(&layout), c.Shard, make([]int, qps), 0)
	source := keys.Open(&layout, share)
	caches := make([]*dta.PathCache, qps)
	for i := range caches {
		caches[i] = dta.NewPathCache(t.Caching)
	}
	runTo := func(limit uint64) (reports float64) {
		for _, cache := range caches {
			cache.PathCounts = dta.PathCounts{}
		}
		for batch := new(workload.Batch); source.Position() < limit; {
			source.Next(batch, limit, batchLen)
			caches[batch.QP].Count(&batch.Reports)
			reports += float64(batch.Len())
		}
		return reports
	}
	filled := uint64(2 * dta.Hops * c.keys.Interleave)
	runTo(filled)
	reports := runTo(filled + measured - measured%dta.Hops)
	var paths dta.PathCounts
	for _, cache := range caches {
		paths.Add(cache.PathCounts)
	}
	if paths.Evicted == 0 {
		return 1.0 / dta.Hops, 1
	}
	return float64(paths.Whole+paths.Evicted) / reports, min(1, dta.Hops*float64(paths.Whole)/reports)
}
