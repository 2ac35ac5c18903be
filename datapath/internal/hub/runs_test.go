package hub

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

func TestARunHoldsOnlyFramesThatAreClassifiedAlike(t *testing.T) {
	classify := func(frame []byte) (s steering) {
		s.dst, s.first, s.second = datapath.Classify(frame)
		return s
	}
	for _, level := range simd.Levels {
		simd.Use(level)
		for kind := range 4 {
			addr := netip.MustParseAddr([]string{"192.0.2.2", "2001:db8::2"}[kind%2])
			flow := roce.Flow{Src: addr.Next(), Dst: addr, VLAN: roce.Tag{Present: kind >= 2}}
			first := roce.Encode(nil, &flow, &roce.Packet{BTH: roce.BTH{Opcode: roce.SendOnly, DestQP: 3}})
			long := roce.Packet{BTH: roce.BTH{Opcode: roce.WriteOnly, DestQP: 3, PSN: 9}, Payload: make([]byte, 99)}
			other := roce.Encode(nil, &flow, &long)
			if n := runLen([][]byte{first, other, first}); n != 3 {
				t.Errorf("%v, %+v: the run ends after %d frames", level, flow, n)
			}
			for bit := range 8 * len(first) {
				changed := slices.Clone(other)
				changed[bit/8] ^= 1 << (bit % 8)
				for _, frame := range [][]byte{changed, other[:bit/8]} {
					if runLen([][]byte{first, frame}) == 2 && classify(frame) != classify(first) {
						t.Fatalf("%v: %x is taken to follow %x", level, frame, first)
					}
				}
			}
		}
	}
}
