package verify_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/verify"
	"github.com/rocegen/rocegen/roce"
)

// A slot passes with the last write of each queue pair since the last fence before a write, and
// with no other value.
func TestExactlyTheLastWritesPass(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		const fence = 3
		steps := rapid.SliceOfN(rapid.IntRange(0, fence), 1, 30).Draw(r, "queue pairs")
		steps[0] = 0
		busyAt := rapid.IntRange(0, 100).Draw(r, "the step before which the model has to prune")
		for value := range byte(len(steps) + 1) {
			held := append(slices.Repeat([]byte{value}, 8), make([]byte, 8)...)
			m := verify.New(0x1000, 16)
			m.Share(&dta.Layout{Primitive: dta.KeyWrite})
			if value%2 == 0 {
				m.Foreknow(held)
			}
			var last [fence]byte
			fenced := false
			for i, qp := range steps {
				if qp == fence {
					m.Fence()
					fenced = true
					continue
				}
				if fenced {
					last, fenced = [fence]byte{}, false
				}
				last[qp] = byte(i + 1)
				for n := 0; i == busyAt && n < 5000; n++ {
					write(m, n%2, 0x1008, 0)
				}
				write(m, qp, 0x1000, last[qp])
			}
			var c verify.Comparison
			m.Compare(0, held, &c)
			if valid := value != 0 && slices.Contains(last[:], value); c.Compared < 8 || (c.Different == 0) != valid {
				r.Fatalf("the value %d, where %v are valid: %+v", value, last, c)
			}
		}
	})
}

func write(m *verify.Model, qp int, addr uint64, value byte) {
	m.Observe(qp, &rc.Burst{Frames: 1, Packet: roce.Packet{
		BTH: roce.BTH{Opcode: roce.WriteOnly}, RETH: roce.RETH{Addr: addr}, Payload: slices.Repeat([]byte{value}, 8),
	}}, 1)
}
