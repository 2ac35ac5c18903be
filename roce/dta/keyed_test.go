package dta

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/kernel"
	"github.com/rocegen/rocegen/internal/lab/model"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/roce/rc"
)

func TestEveryKernelPlacesCopiesAsTheModelDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		target := Target{Addr: random.Uint64() >> 1, Copies: 1 + random.IntN(MaxCopies), Layout: Layout{
			Primitive: [...]Primitive{KeyWrite, KeyIncrement}[random.IntN(2)], Hash: Hash(random.IntN(2)),
			Size: KeyWriteSizes[random.IntN(3)], Slots: 1 << random.IntN(33),
		}}
		reports := Reports{Width: target.Width()}
		for range 1 + random.IntN(300) {
			reports.Keys = append(reports.Keys, random.Uint32())
			for range reports.Width {
				reports.Data = append(reports.Data, byte(random.Uint32()))
			}
		}
		for _, level := range kernel.Levels {
			kernel.Use(level)
			q := rc.NewRequester(rc.Config{Transport: rc.Blind, MTU: 1024})
			NewWriter(target, q).Write(&reports)
			for i := range reports.Len() * target.Copies {
				var p roce.Packet
				b := q.Next(0, 1)
				b.Shape.Expand(&p, b.Records, 0, nil)
				key, want := reports.Keys[i/target.Copies], reports.Data[i/target.Copies*reports.Width:][:reports.Width]
				addr, got := p.Atomic.Addr, be.AppendUint64(nil, p.Atomic.SwapAdd)
				if target.Primitive == KeyWrite {
					addr, got, want = p.RETH.Addr, p.Payload, append(le.AppendUint32(nil, Checksum(key)), want...)
				}
				slot := model.Slot(target.Hash.String(), key, i%target.Copies, int(target.Slots))
				if addr != target.Addr+uint64(slot*target.SlotLen()) || !bytes.Equal(got, want) {
					t.Fatalf("%v, %+v, frame %d: %x at %#x", level, target, i, got, addr)
				}
				q.Sent(0)
			}
		}
	})
}
