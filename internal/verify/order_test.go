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
		for value := range byte(len(steps) + 1) {
			held := slices.Repeat([]byte{value}, 8)
			m := verify.New(0x1000, 8)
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
				m.Observe(qp, &rc.Burst{Packet: roce.Packet{
					BTH: roce.BTH{Opcode: roce.WriteOnly}, RETH: roce.RETH{Addr: 0x1000},
					Payload: slices.Repeat([]byte{last[qp]}, 8),
				}}, 1)
			}
			var c verify.Comparison
			m.Compare(0, held, &c)
			if valid := value != 0 && slices.Contains(last[:], value); c.Compared != 8 || (c.Different == 0) != valid {
				r.Fatalf("the value %d, where %v are valid: %+v", value, last, c)
			}
		}
	})
}
