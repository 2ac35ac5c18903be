package simd

import "math/bits"

// Drawing is a formula that turns a counter into random keys.
type Drawing struct {
	// Modulus is from 1 to 2^32.
	Modulus            uint64
	Step, Offset, Salt uint32
	Mixers             [2]uint32
}

// Key returns the key for one value of the counter.
func (d *Drawing) Key(counter uint32) uint32 {
	x := counter*d.Step + d.Offset
	x = (x^x>>16)*d.Mixers[0] ^ d.Salt
	x = (x ^ x>>13) * d.Mixers[1]
	return uint32(uint64(x^x>>16) * d.Modulus >> 32)
}

// Spread is a formula that turns the number of a report into a random value.
type Spread struct {
	// Span is how many values there are from Low on, or 0 for all.
	Seed, Low, Span uint64
}

// SplitMix returns number n, from 0, of the SplitMix64 sequence of a seed.
func SplitMix(seed, n uint64) uint64 {
	z := seed + (n+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Of returns the value for one number.
func (s *Spread) Of(number uint64) uint64 {
	z := SplitMix(s.Seed, number)
	if s.Span != 0 {
		z, _ = bits.Mul64(z, s.Span)
	}
	return s.Low + z
}

// Range is the keys whose product with Factor, in 32 bits, is from Low to Low+Last.
type Range struct{ Factor, Low, Last uint32 }

// Has reports whether a key is in the range.
func (r Range) Has(key uint32) bool { return key*r.Factor-r.Low <= r.Last }

// PickSlack is how many entries past the last of its picks Range.Pick may write.
const PickSlack = 8
