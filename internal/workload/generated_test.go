package workload

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/scenario"
)

// reports holds the text of each key's reports, in order.
type reports map[uint32][]string

// readShares reads every share of a workload, and requires that each key goes one way.
func readShares(t rapid.TB, random *rand.Rand, open func() Workload, l *dta.Layout, shards, workers, qps int) reports {
	got := reports{}
	places := map[uint32][2]int{}
	owners := make([]int, qps)
	for qp := range owners {
		owners[qp] = qp % workers
	}
	for shard := range shards {
		w := open()
		for worker := range workers {
			share := NewShare(l.Primitive, w.Keyspace(l), scenario.Shard{Index: shard, Count: shards}, owners, worker)
			share.Wake = func() {}
			source := w.Open(l, share)
			var b Batch
			var limit uint64
			for more := true; more; {
				limit += random.Uint64N(3000)
				more = source.Next(&b, limit, 1+random.IntN(400))
				for i, key := range b.Keys {
					place := [2]int{shard, b.QP}
					if before, seen := places[key]; seen && before != place || owners[b.QP] != worker {
						t.Fatalf("key %d went to %v, and to %v on worker %d", key, before, place, worker)
					}
					places[key] = place
					hop := b.Hops[min(i, len(b.Hops)):min(i+1, len(b.Hops))]
					got[key] = append(got[key], fmt.Sprintf("%x%x", hop, b.Data[i*b.Width:][:b.Width]))
				}
			}
		}
	}
	return got
}

// documentedKey is key j by the manual's formulas.
func documentedKey(g *Generated, modulus, j uint64) uint64 {
	mixed := func(n uint64) uint64 {
		z := g.Seed + (n+1)*0x9e3779b97f4a7c15
		z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		return z ^ z>>31
	}
	switch g.Keys {
	case Uniform:
		z := mixed(j >> 32)
		x := uint32(j)*0x9e3779b9 + uint32(z)
		x ^= x >> 16
		x *= 0x85ebca6b
		x ^= uint32(z >> 32)
		x ^= x >> 13
		x *= 0xc2b2ae35
		x ^= x >> 16
		return uint64(x) * modulus >> 32
	case Zipf:
		z := mixed(j)
		for _, b := range bandsOf(modulus) {
			if uint64(b.last) >= z>>32 {
				return uint64(b.first) + z&math.MaxUint32*uint64(b.width)>>32
			}
		}
	}
	return j % modulus
}

var knownBands = map[uint64][]band{}

func bandsOf(modulus uint64) []band {
	if knownBands[modulus] == nil {
		knownBands[modulus] = zipfBands(modulus)
	}
	return knownBands[modulus]
}

func documented(g *Generated, l *dta.Layout) reports {
	want := reports{}
	for i := range g.Count {
		key := documentedKey(g, g.Modulus, i)
		text := ""
		switch l.Primitive {
		case dta.Write:
			key = documentedKey(g, min(g.Modulus, l.Slots), i)
			text = fmt.Sprintf("%x", le.AppendUint64(nil, i))
		case dta.KeyWrite:
			for range l.Size / 4 {
				text += fmt.Sprintf("%08x", i)
			}
		case dta.Append:
			key = i % uint64(g.Lists)
			text = strings.Repeat(fmt.Sprintf("%08x", i+1), l.Size/4)
		case dta.KeyIncrement:
			text = "0000000000000001"
		case dta.Postcard:
			key = documentedKey(g, g.Modulus, i/5)
			text = fmt.Sprintf("%02x%08x", i%5+1, i%(1<<18)+1)
		}
		want[uint32(key)] = append(want[uint32(key)], text)
	}
	return want
}

func TestSharesMakeUpTheWholeAndKeepEachKeyInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		simd.Use(simd.Levels[random.IntN(len(simd.Levels))])
		l := &dta.Layout{
			Primitive: dta.Primitive(random.IntN(5)),
			Size:      dta.KeyWriteSizes[random.IntN(3)],
			Slots:     1 + random.Uint64N(200_000),
		}
		g := &Generated{
			Keys:    Distribution(random.IntN(3)),
			Modulus: 1 + random.Uint64N(1<<random.IntN(33)),
			Seed:    random.Uint64(),
			Count:   1 + random.Uint64N(12_000),
			Lists:   1 + random.IntN(7),
		}
		want := documented(g, l)
		qps := 1 + random.IntN(1<<random.IntN(11))
		workers := 1 + random.IntN(3)
		for name, open := range map[string]func() Workload{
			"generated": func() Workload { return g },
			"queued": func() Workload {
				q := NewQueue(workers, int(g.Count))
				pushAll(g, l, q.Push)
				q.Close()
				return q
			},
			"looped": func() Workload {
				loop := &Loop{Count: g.Count}
				pushAll(g, l, func(batch *dta.Reports) { loop.Push(l.Primitive, batch) })
				return loop
			},
		} {
			if !reflect.DeepEqual(readShares(t, random, open, l, 1+random.IntN(3), workers, qps), want) {
				t.Fatalf("the shares of %+v on %+v, %s, are not as documented", g, l, name)
			}
		}
	})
}

func TestAWorkerWithNoQueuePairPassesOverWholePaths(t *testing.T) {
	l, g := &dta.Layout{Primitive: dta.Postcard}, &Generated{Count: 50, Modulus: 1 << 32}
	queued := func() Workload {
		q := NewQueue(2, int(g.Count))
		pushAll(g, l, q.Push)
		q.Close()
		return q
	}
	if !reflect.DeepEqual(readShares(t, rand.New(rand.NewPCG(1, 0)), queued, l, 1, 2, 1), documented(g, l)) {
		t.Error("the shares are not as documented")
	}
}

func whole(p dta.Primitive) *Share { return NewShare(p, 0, scenario.Shard{}, []int{0}, 0) }

func pushAll(g *Generated, l *dta.Layout, push func(*dta.Reports)) {
	source := g.Open(l, whole(l.Primitive))
	var b Batch
	for source.Next(&b, math.MaxUint64, 777) {
		push(&b.Reports)
	}
	push(&b.Reports)
}

func TestALoopRepeatsItsReports(t *testing.T) {
	l := &dta.Layout{Primitive: dta.KeyWrite, Size: 4}
	for _, length := range []uint64{1, 7, chunkLen, chunkLen + 1} {
		loop := &Loop{Count: 3*chunkLen + 5}
		pushAll(&Generated{Count: length}, l, func(batch *dta.Reports) { loop.Push(dta.KeyWrite, batch) })
		var i uint64
		err := Each(loop, l, func(r *dta.Report) error {
			if uint64(r.Key) != i%length {
				return fmt.Errorf("report %d has key %d", i, r.Key)
			}
			i++
			return nil
		})
		if err != nil || i != loop.Count {
			t.Errorf("a loop of %d: %d reports, %v", length, i, err)
		}
	}
}

// The manual publishes these.
func TestPublishedKeys(t *testing.T) {
	for _, c := range []struct {
		keys           Distribution
		modulus, first uint64
		want           string
	}{
		{Uniform, 1 << 32, 0, "[3021902047 238045189 3732264437 2295273196]"},
		{Uniform, 1_000_000, 1<<32 - 2, "[187508 812913 161802 905210]"},
		{Zipf, 1_000_000, 0, "[161 2540 413619 35]"},
	} {
		for _, level := range simd.Levels {
			simd.Use(level)
			keys := make([]uint32, 32)
			drawers[c.keys](1, c.modulus)(keys, c.first)
			for i, key := range keys {
				want := documentedKey(&Generated{Keys: c.keys, Seed: 1}, c.modulus,
					c.first+uint64(i))
				if uint64(key) != want {
					t.Errorf("%v: key %d of %+v is %d, not %d", level, i, c, key, want)
				}
			}
			if got := fmt.Sprint(keys[:4]); got != c.want {
				t.Errorf("%v: %+v: %s", level, c, got)
			}
		}
	}
}

func TestKeysFollowTheirDistribution(t *testing.T) {
	const draws, modulus = 1 << 21, 1000
	for keys, weight := range map[Distribution]func(key float64) float64{
		Uniform: func(float64) float64 { return 1 },
		Zipf:    func(key float64) float64 { return math.Pow(key+1, -ZipfExponent) },
	} {
		drawn := make([]uint32, draws)
		drawers[keys](5, modulus)(drawn, 0)
		var counts [modulus]float64
		for _, key := range drawn {
			counts[key]++
		}
		var total, chiSquare float64
		for key := range modulus {
			total += weight(float64(key))
		}
		for key, n := range counts {
			want := draws * weight(float64(key)) / total
			chiSquare += (n - want) * (n - want) / want
		}
		// With 999 degrees of freedom the mean is 999, and the deviation 45.
		if chiSquare < 800 || chiSquare > 1200 {
			t.Errorf("%s: chi-square is %.0f", DistributionNames[keys], chiSquare)
		}
	}
}

func TestRandomKeysSpreadEvenlyOverQueuePairs(t *testing.T) {
	const reports, qps = 1 << 18, 64
	l := &dta.Layout{Primitive: dta.KeyWrite, Size: 4}
	for _, g := range []*Generated{{Keys: Uniform}, {Keys: Uniform, Modulus: 10_000}, {Modulus: 4096}} {
		g.Count = reports
		source := g.Open(l, NewShare(l.Primitive, g.Keyspace(l), scenario.Shard{}, make([]int, qps), 0))
		var counts [qps]int
		var b Batch
		batches := 0
		for more := true; more; batches++ {
			more = source.Next(&b, math.MaxUint64, 128)
			counts[b.QP] += b.Len()
		}
		if least := slices.Min(counts[:]); least < reports/qps*9/10 || batches > reports/64 {
			t.Errorf("%+v: a queue pair has only %d reports; %d batches", g, least, batches)
		}
	}
}

func TestHotKeysNeitherShortenBatchesNorHoldOthersBack(t *testing.T) {
	const reports, qps, mostOvertaken = 1 << 20, 1024, 256 << 10
	l := &dta.Layout{Primitive: dta.KeyWrite, Size: 4}
	g := &Generated{Keys: Zipf, Modulus: 1 << 20, Count: reports}
	source := g.Open(l, NewShare(l.Primitive, g.Keyspace(l), scenario.Shard{}, make([]int, qps), 0))
	next := map[uint32]uint32{}
	var b Batch
	var batches, played int
	for more := true; more; batches++ {
		more = source.Next(&b, math.MaxUint64, 128)
		for i, key := range b.Keys {
			number := be.Uint32(b.Data[4*i:])
			if number < next[key] || played > int(number)+mostOvertaken {
				t.Fatalf("report %d of key %d came after %d others, and %d was due", number, key, played, next[key])
			}
			next[key] = number + 1
			played++
		}
	}
	if played != reports || batches > reports/32 {
		t.Errorf("%d reports in %d batches", played, batches)
	}
}

var be, le = binary.BigEndian, binary.LittleEndian
