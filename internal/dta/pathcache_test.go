package dta

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/e2e/model"
)

// The switch's array of rows, with nothing left out.
func TestTheCacheActsAsAnArrayOfRows(t *testing.T) {
	type plainRow struct {
		key  uint32
		hops map[uint8]bool
		age  int
	}
	rapid.Check(t, func(t *rapid.T) {
		rows := make([]plainRow, rapid.IntRange(1, 70).Draw(t, "rows"))
		timeout := rapid.SampledFrom([]time.Duration{0, 8 * time.Millisecond}).Draw(t, "timeout")
		cache := NewPathCache(Caching{Rows: len(rows), Timeout: timeout})
		var want PathCounts
		writeOut := func(age int) {
			for i := range rows {
				if rows[i].hops != nil && rows[i].age >= age {
					rows[i] = plainRow{}
					want.Short++
				}
			}
		}
		for _, n := range rapid.SliceOfN(rapid.Uint32Range(0, 130), 200, 1500).Draw(t, "postcards") {
			if key := n / Hops; key < 25 {
				hop := uint8(n%Hops + 1)
				cache.Count(&Reports{Keys: []uint32{key}, Hops: []uint8{hop}})
				r := &rows[model.PathSlot(key, len(rows))]
				if r.hops != nil && r.key != key {
					want.Evicted++
				}
				if r.hops == nil || r.key != key {
					*r = plainRow{key: key, hops: map[uint8]bool{}}
				}
				r.hops[hop] = true
				if len(r.hops) == Hops {
					*r = plainRow{}
					want.Whole++
				}
				continue
			}
			cache.Expire()
			for i := range rows {
				rows[i].age++
			}
			if timeout != 0 {
				writeOut(5) // four whole intervals have passed
			}
		}
		cache.Flush()
		writeOut(0)
		if cache.PathCounts != want || cache.Kept() != 0 {
			t.Fatalf("%+v with %d kept, want %+v", cache.PathCounts, cache.Kept(), want)
		}
	})
}

// While no other flow needs its row, what was written last of a path has the latest value of each hop.
func TestALiveCacheLosesNoHop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		caching := Caching{Live: true}
		cache := NewPathCache(caching)
		var want, written [pathLen]byte
		cache.leave = func(r *row) { written = r.values }
		writeOut := func(byTimer bool) {
			for i := time.Duration(0); byTimer && i < time.Second; i += caching.ExpireEvery() {
				cache.Expire()
			}
			if !byTimer {
				cache.Flush()
			}
			if written != want || cache.Kept() != 0 {
				t.Fatalf("%x was written and %d are kept, want %x", written, cache.Kept(), want)
			}
		}
		for i, hop := range rapid.SliceOfN(rapid.Uint8Range(0, Hops-1), 1, 40).Draw(t, "hops") {
			value := [valueLen]byte{3: byte(i + 1)}
			cache.gather(7, hop, value, 1)
			copy(want[hop*valueLen:], value[:])
			if i == 0 || rapid.IntRange(0, 3).Draw(t, "pause") == 0 {
				writeOut(rapid.Bool().Draw(t, "by the timer"))
			}
		}
		writeOut(false)
	})
}
