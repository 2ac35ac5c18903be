package simd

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

// Range is the keys whose product with Factor, in 32 bits, is from Low to Low+Last.
type Range struct{ Factor, Low, Last uint32 }

// Has reports whether a key is in the range.
func (r Range) Has(key uint32) bool { return key*r.Factor-r.Low <= r.Last }

// PickSlack is how many entries past the last of its picks Range.Pick may write.
const PickSlack = 8
