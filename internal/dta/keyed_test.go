package dta

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

func TestEveryKernelPlacesCopiesAsTheModelDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		target := Target{Addr: random.Uint64() >> 1, Redundancy: 1 + random.IntN(MaxRedundancy), Layout: Layout{
			Primitive: [...]Primitive{KeyWrite, KeyIncrement}[random.IntN(2)], Hash: Hash(random.IntN(2)),
			Size: 4 * max(1, random.IntN(21)-5), Slots: 1 << random.IntN(33),
		}}
		reports := Reports{Width: target.Width()}
		for range 1 + random.IntN(300) {
			reports.Keys = append(reports.Keys, random.Uint32())
			for range reports.Width {
				reports.Data = append(reports.Data, byte(random.Uint32()))
			}
		}
		for _, level := range simd.Levels {
			simd.Use(level)
			q := rc.NewRequester(rc.Config{Transport: rc.Blind, MTU: 1024})
			NewWriter(target, q).Write(&reports)
			for i := range reports.Len() * target.Redundancy {
				var p roce.Packet
				b := q.Next(0, 1)
				b.Shape.Expand(&p, b.Records, 0, nil)
				key := reports.Keys[i/target.Redundancy]
				want := reports.Data[i/target.Redundancy*reports.Width:][:reports.Width]
				addr := p.Atomic.Addr
				got := be.AppendUint64(nil, p.Atomic.SwapAdd)
				if target.Primitive == KeyWrite {
					addr = p.RETH.Addr
					got = p.Payload
					want = append(le.AppendUint32(nil, Checksum(key)), want...)
					want = append(want, make([]byte, target.SlotLen()-len(want))...)
				}
				slot := model.Slot(target.Hash.String(), key, i%target.Redundancy, int(target.Slots))
				if addr != target.Addr+uint64(slot*target.SlotLen()) || !bytes.Equal(got, want) {
					t.Fatalf("%v, %+v, frame %d: %x at %#x", level, target, i, got, addr)
				}
				q.Sent(0)
			}
		}
	})
}

// The portable code of the other primitives is held to the model by their own tests.
func TestEveryKernelWritesWhatThePortableCodeDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		target := Target{
			Addr:       random.Uint64() >> 1,
			Redundancy: 1,
			Batch:      1 << random.IntN(5),
			Layout: Layout{
				Primitive: [...]Primitive{Append, Postcard, Write}[random.IntN(3)], Hash: Hash(random.IntN(2)),
				Size: 1 + random.IntN(1024), Slots: 1 << random.IntN(33),
			},
		}
		if target.Primitive == Append {
			target.Size = valueLen // longer entries have no kernel
		}
		reports := Reports{Width: target.Width()}
		target.Head = random.Uint64N(target.Slots)
		if target.Primitive == Postcard {
			target.Redundancy += random.IntN(MaxRedundancy)
		}
		for i, key := 0, uint32(0); i < 5*(1+random.IntN(300)); i++ {
			if i%Hops == 0 || target.Primitive == Write {
				key = random.Uint32()
			}
			reports.Keys = append(reports.Keys, key)
			reports.Hops = append(reports.Hops, uint8(i%Hops+1))
			reports.Data = le.AppendUint64(reports.Data, random.Uint64())[:(i+1)*reports.Width]
		}
		for range random.IntN(3) { // another flow's postcard within a path
			reports.Keys[random.IntN(len(reports.Keys))]++
		}
		var want []byte
		for _, level := range simd.Levels {
			simd.Use(level)
			q := rc.NewRequester(rc.Config{Transport: rc.Blind, MTU: 1024})
			NewWriter(target, q).Write(&reports)
			var got []byte
			for b := q.Next(0, 1); b != nil; b = q.Next(0, 1) {
				b.Shape.Expand(&b.Packet, b.Records, 0, make([]byte, 1024))
				got = b.Packet.Append(got)
				q.Sent(0)
			}
			if level == simd.Portable {
				want = got
			} else if !bytes.Equal(got, want) {
				t.Fatalf("%v differs for %+v", level, target)
			}
		}
	})
}
