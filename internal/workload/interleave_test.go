package workload

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/dta"
)

type postcard struct {
	key   uint32
	hop   uint8
	value uint32
}

func postcardsOf(g Generated) (all []postcard) {
	_ = Each(&g, &dta.Layout{Primitive: dta.Postcard}, func(r *dta.Report) error {
		all = append(all, postcard{r.Key, r.Hop, binary.BigEndian.Uint32(r.Data)})
		return nil
	})
	return all
}

func TestInterleavingOnlyReordersAsTheManualSays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := Generated{
			Keys: Distribution(rapid.IntRange(0, 2).Draw(t, "keys")), Modulus: 1000,
			Count: rapid.Uint64Range(1, 4000).Draw(t, "count"),
		}
		want := postcardsOf(g)
		g.Interleave = rapid.IntRange(1, 2000).Draw(t, "flows")
		step := func(p postcard) int { return int(p.value-1)/5 + int(p.hop-1)*(g.Interleave-1)/4 }
		slices.SortFunc(want, func(a, b postcard) int { return cmp.Or(step(a)-step(b), int(a.hop)-int(b.hop)) })
		if got := postcardsOf(g); !slices.Equal(got, want) {
			t.Fatalf("%d postcards, want %d, or they are in another order", len(got), len(want))
		}
	})
}

// A path is whole if none of the 2(N-1) flows that overlap it in time has its row.
func TestTheShareOfWholePathsIsThatOfTheFormula(t *testing.T) {
	const flows = 300_000 // the first and the last overlap fewer
	for _, rows := range []int{1000, 8192, 32768} {
		for _, interleave := range []int{1, 100, 1000, 5000} {
			cache := dta.NewPathCache(dta.Caching{Rows: rows})
			g := Generated{Keys: Uniform, Count: dta.Hops * flows, Interleave: interleave}
			_ = EachBatch(&g, &dta.Layout{Primitive: dta.Postcard}, func(batch *dta.Reports) error {
				cache.Count(batch)
				return nil
			})
			got := float64(cache.Whole) / flows
			if want := math.Pow(1-1/float64(rows), 2*float64(interleave-1)); math.Abs(got-want) > 0.01 {
				t.Errorf("%d flows in %d rows: %.4f are whole, want %.4f", interleave, rows, got, want)
			}
		}
	}
}
