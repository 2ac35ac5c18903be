package workload

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/simd"
)

// reports holds the text of each key's reports, in order.
type reports map[uint32][]string

// read adds one worker's share to got, and notes which lane each key went to.
func read(t *rapid.T, random *rand.Rand, source Source, share *Share, got reports, place func(key uint32, lane int)) {
	for b, more := new(Batch), true; more; {
		more = source.Next(b, math.MaxUint64, 1+random.IntN(400))
		for i, key := range b.Keys {
			lane := share.QP(key)
			if b.OneQP && lane != share.QP(b.Keys[0]) {
				t.Fatalf("keys %d and %d are in one batch", b.Keys[0], key)
			}
			if lane >= 0 {
				place(key, lane)
				got[key] = append(got[key], fmt.Sprintf("%x%x",
					b.Hops[min(i, len(b.Hops)):min(i+1, len(b.Hops))], b.Data[i*b.Width:][:b.Width]))
			}
		}
	}
}

func documented(g *Generated, l *dta.Layout) reports {
	want := reports{}
	for i := range g.Count {
		key := i % g.Modulus
		text := ""
		switch l.Primitive {
		case dta.Write:
			key = i % min(g.Modulus, l.Slots)
			text = fmt.Sprintf("%x", le.AppendUint64(nil, i))
		case dta.KeyWrite:
			for range l.Size / 4 {
				text += fmt.Sprintf("%08x", i)
			}
		case dta.Append:
			key = i % uint64(g.Lists)
			text = fmt.Sprintf("%08x", i+1)
		case dta.KeyIncrement:
			text = "0000000000000001"
		case dta.Postcard:
			key = i / 5 % g.Modulus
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
			Slots:     1 + random.Uint64N(20_000),
		}
		g := &Generated{
			Keys:    Distribution(random.IntN(3)),
			Modulus: 1 + random.Uint64N(1<<random.IntN(33)),
			Seed:    3,
			Count:   1 + random.Uint64N(12_000),
			Lists:   1 + random.IntN(7),
		}
		readAll := func(shards, workers, lanes int) reports {
			got := reports{}
			places := map[uint32][2]int{}
			for part := range shards * workers {
				mine := make([]bool, lanes)
				for lane := range mine {
					mine[lane] = lane%workers == part%workers
				}
				share := NewShare(l.Primitive, g.Keyspace(l), Shard{part / workers, shards}, mine)
				read(t, random, g.Open(l, share), share, got, func(key uint32, lane int) {
					if before, seen := places[key]; seen && before != [2]int{part, lane} {
						t.Fatalf("key %d went two ways", key)
					}
					places[key] = [2]int{part, lane}
				})
			}
			return got
		}
		want := readAll(1, 1, 1)
		if g.Keys == Sequential && !reflect.DeepEqual(want, documented(g, l)) {
			t.Fatalf("%+v on %+v is not as documented", g, l)
		}
		if got := readAll(1+random.IntN(3), 1+random.IntN(3), 1+random.IntN(5)); !reflect.DeepEqual(got, want) {
			t.Fatalf("the shares of %+v on %+v differ from the whole", g, l)
		}
	})
}

var be, le = binary.BigEndian, binary.LittleEndian
