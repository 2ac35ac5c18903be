package workload

import (
	"math"
	"math/bits"
	"sort"

	"github.com/rocegen/rocegen/internal/simd"
)

// The formulas of random keys are published in docs/formats.md. Key j of a run
// follows from j and the seed alone, so any worker can compute any of them.

// drawer writes the keys from number first on.
type drawer func(keys []uint32, first uint64)

func drawSequential(_, modulus uint64) drawer {
	return func(keys []uint32, first uint64) {
		for key := first % modulus; len(keys) > 0; key = 0 {
			n := min(uint64(len(keys)), modulus-key)
			count(keys[:n], uint32(key))
			keys = keys[n:]
		}
	}
}

func drawUniform(seed, modulus uint64) drawer {
	d := simd.Drawing{Modulus: modulus, Step: golden, Mixers: [2]uint32{0x85ebca6b, 0xc2b2ae35}}
	return func(keys []uint32, first uint64) {
		for len(keys) > 0 { // twice where the counter's upper half changes
			z := simd.SplitMix(seed, first>>32)
			d.Offset = uint32(z)
			d.Salt = uint32(z >> 32)
			counter := uint32(first)
			some := keys[:min(uint64(len(keys)), 1<<32-uint64(counter))]
			for i := d.Draw(some, counter); i < len(some); i++ {
				some[i] = d.Key(counter + uint32(i))
			}
			keys = keys[len(some):]
			first += uint64(len(some))
		}
	}
}

// ZipfExponent makes key k come up in proportion to (k+1)^-ZipfExponent.
const ZipfExponent = 1.1

// band is some consecutive keys that a Zipf workload draws equally often. None is
// wider than a 64th of its first key, so that is within 1% of the truth.
type band struct {
	first, width uint32
	// last is the highest 32-bit draw that falls in this band or an earlier one.
	last uint32
}

func zipfBands(modulus uint64) (bands []band) {
	var sums []float64
	var sum float64
	for first := uint64(0); first < modulus; {
		width := min(uint64(1)<<max(0, bits.Len64(first)-7), modulus-first)
		bands = append(bands, band{first: uint32(first), width: uint32(width)})
		sum += float64(float64(width) * math.Pow(float64(first)+float64(width+1)/2, -ZipfExponent))
		sums = append(sums, sum)
		first += width
	}
	for i := range bands {
		bands[i].last = uint32(sums[i]/sum*(1<<32) - 1)
	}
	return bands
}

func drawZipf(seed, modulus uint64) drawer {
	// The guide knows the first band that a draw with those top bits can fall in.
	const guideBits = 13
	bands := zipfBands(modulus)
	var guide [1 << guideBits]uint16
	for top := range guide {
		lowest := uint32(top) << (32 - guideBits)
		guide[top] = uint16(sort.Search(len(bands), func(i int) bool { return bands[i].last >= lowest }))
	}
	return func(keys []uint32, first uint64) {
		for i := range keys {
			z := simd.SplitMix(seed, first+uint64(i))
			draw := z >> 32
			at := uint64(guide[z>>(64-guideBits)])
			at += (uint64(bands[at].last) - draw) >> 63 // the usual single step costs no branch
			for uint64(bands[at].last) < draw {
				at++
			}
			keys[i] = bands[at].first + uint32(uint64(uint32(z))*uint64(bands[at].width)>>32)
		}
	}
}
