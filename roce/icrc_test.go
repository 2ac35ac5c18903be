package roce

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/rocegen/rocegen/internal/simd"
)

// plainICRC follows annex A17 of the specification: ones for the local route header and for each variant
// field, in a copy of the bytes.
func plainICRC(b []byte, v1 bool) uint32 {
	b, bthAt := bytes.Clone(b), 40
	if b[0]>>4 == 4 && !v1 {
		bthAt = 4 * max(5, int(b[0]&0xf))
		b[1], b[8], b[10], b[11] = 0xff, 0xff, 0xff, 0xff
	} else {
		b[0], b[1], b[2], b[3], b[7] = b[0]|0xf, 0xff, 0xff, 0xff, 0xff
	}
	if !v1 {
		bthAt += 8
		b[bthAt-2], b[bthAt-1] = 0xff, 0xff
	}
	if len(b) < bthAt+12 {
		return 0
	}
	b[bthAt+4] = 0xff
	return crc32.ChecksumIEEE(append(bytes.Repeat([]byte{0xff}, 8), b...))
}

func TestICRCEqualsThePlainOneBehindEveryHeader(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for _, level := range simd.Levels {
		simd.Use(level)
		for first := byte(0x40); first < 0x70; first++ {
			for _, v1 := range []bool{false, true} {
				headersLen := 48
				if first>>4 == 4 && !v1 {
					headersLen = 4*max(5, int(first&0xf)) + 8
				}
				for n := headersLen; n < 600; n += 1 + n/100*rng.IntN(9) {
					b := append([]byte{first}, randomBytes(rng, n-1)...)
					if got, want := ICRC(b, v1), plainICRC(b, v1); got != want {
						t.Fatalf("%v, v1 %v: %#x, want %#x, for %x", level, v1, got, want, b)
					}
				}
			}
		}
	}
}
