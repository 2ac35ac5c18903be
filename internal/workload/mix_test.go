package workload

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/scenario"
)

func drawMix(t *rapid.T, most uint64) (m Mix) {
	for p := range dta.NumStored {
		m[p] = rapid.Uint64Range(0, most).Draw(t, "weight")
	}
	m[rapid.IntRange(0, int(dta.NumStored)-1).Draw(t, "sure")]++
	return m
}

func TestAMixDividesItsCountByWeight(t *testing.T) {
	m := Mix{dta.KeyWrite: 70, dta.Append: 20, dta.Postcard: 10}
	order := Order{Mix: m}
	var start []string
	for range 10 {
		start = append(start, order.Next().String())
	}
	got := fmt.Sprint(m.Count(dta.KeyWrite, 1000), m.Count(dta.Append, 1000), m.Count(dta.Postcard, 1000),
		" ", &m, start)
	if want := "700 200 100 keywrite=7,append=2,postcard=1 " +
		"[keywrite keywrite keywrite append keywrite keywrite append keywrite keywrite postcard]"; got != want {
		t.Error(got)
	}
}

func TestTheOrderTheCountsAndTheNumbersOfAMixAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMix(t, rapid.SampledFrom([]uint64{3, 100, MaxWeight}).Draw(t, "most"))
		order := Order{Mix: m}
		var seen Mix
		for n := range uint64(500) {
			p := order.Next()
			if m.Count(p, n) != seen[p] || m.Count(p, n+1) != seen[p]+1 || m.number(p, seen[p]) != n {
				t.Fatalf("%v: report %d is number %d of %v", m, n, seen[p], p)
			}
			seen[p]++
		}
		n := rapid.Uint64Range(0, 1<<50).Draw(t, "far")
		for _, p := range m.Primitives() {
			count := m.Count(p, n)
			if share := float64(n) * float64(m[p]) / float64(m.Total()); math.Abs(float64(count)-share) > 4 ||
				m.number(p, count) < n || count > 0 && m.number(p, count-1) >= n {
				t.Fatalf("%v: %d of %d reports are %v", m, count, n, p)
			}
		}
	})
}

func TestEachPrimitiveOfAMixHasItsUsualSequence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := Generated{
			Mix: drawMix(t, 30), Count: rapid.Uint64Range(1, 2000).Draw(t, "count"), Lists: 1,
			Keys: Distribution(rapid.IntRange(0, 1).Draw(t, "keys")),
		}
		sizes := dta.Sizes{Size: 20, EntrySize: 12}
		var got, want [dta.Write][]byte
		order := Order{Mix: g.Mix}
		_ = EachRun(&g, g.Mix, sizes, func(p dta.Primitive, run *dta.Reports) error {
			for i, key := range run.Keys {
				if due := order.Next(); due != p {
					t.Fatalf("a %v came in place of a %v", p, due)
				}
				got[p] = fmt.Append(got[p], key, run.Data[i*run.Width:][:run.Width])
			}
			return nil
		})
		for p := range dta.Write {
			alone := Generated{Count: g.Mix.Count(p, g.Count), Lists: 1, Keys: g.Keys}
			if layout := sizes.Layout(p); alone.Count > 0 {
				_ = Each(&alone, &layout, func(r *dta.Report) error {
					want[p] = fmt.Append(want[p], r.Key, r.Data)
					return nil
				})
			}
			if !slices.Equal(got[p], want[p]) {
				t.Fatalf("%+v: the %v reports differ", g, p)
			}
		}
	})
}

// Sources take turns in any order, and one that found nothing sleeps until it is woken, as a generator does.
func TestSourcesOfAMixKeepTheSkewLimitAndAllEnd(t *testing.T) {
	type reader struct {
		Source
		asleep, ended bool
	}
	rapid.Check(t, func(t *rapid.T) {
		g := &Generated{
			Mix: drawMix(t, 50), Count: rapid.Uint64Range(1, 10*MostLead).Draw(t, "count"), Lists: 3,
			Keys: Distribution(rapid.IntRange(0, 1).Draw(t, "keys")),
		}
		owners := rapid.SliceOfN(rapid.IntRange(0, 1), 1, 3).Draw(t, "owners")
		w := LimitSkew(g)
		var readers []*reader
		for _, p := range g.Mix.Primitives() {
			for worker := range 2 {
				r := new(reader)
				layout := dta.Sizes{}.Layout(p)
				share := NewShare(p, w.Keyspace(&layout), scenario.Shard{}, owners, worker)
				share.Wake = func() { r.asleep = false }
				r.Source = w.Open(&layout, share)
				if !share.Empty() {
					readers = append(readers, r)
				}
			}
		}
		var reports, slowest uint64
		for turn := rapid.IntRange(0, 7).Draw(t, "favourite"); len(readers) > 0; {
			awake := slices.DeleteFunc(slices.Clone(readers), func(r *reader) bool { return r.asleep })
			if len(awake) == 0 {
				t.Fatalf("%+v: all sleep after %d reports", g, reports)
			}
			r := awake[turn%len(awake)]
			var batch Batch
			before := r.Position()
			slowest = math.MaxUint64 - MostLead
			for _, other := range readers {
				slowest = min(slowest, other.Position())
			}
			r.ended = !r.Next(&batch, math.MaxUint64, 200)
			r.asleep = batch.Len() == 0 && r.Position() == before
			reports += uint64(batch.Len())
			if batch.Len() > 0 && before >= slowest+2*MostLead && slowest < g.Count {
				t.Fatalf("%+v: a source at %d goes on, and the slowest is at %d", g, before, slowest)
			}
			readers = slices.DeleteFunc(readers, func(r *reader) bool { return r.ended })
		}
		if reports != g.Count {
			t.Fatalf("%+v: %d reports", g, reports)
		}
	})
}
