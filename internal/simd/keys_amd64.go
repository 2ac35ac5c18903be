package simd

import "unsafe"

// Draw writes the first keys for a counter that starts at first.
func (d *Drawing) Draw(keys []uint32, first uint32) (done int) {
	done = eights(len(keys))
	if done > 0 {
		draw(d, &keys[0], done, first)
	}
	return done
}

// setBits lists the set bits of each byte, lowest first.
var setBits = func() (table [256][8]uint8) {
	for mask := range table {
		list := table[mask][:0]
		for bit := range uint8(8) {
			if mask>>bit&1 != 0 {
				list = append(list, bit)
			}
		}
	}
	return table
}()

// Pick looks at the first keys, and writes the indices of those in the range.
func (r Range) Pick(picks, keys []uint32) (done, picked int) {
	done = eights(len(keys))
	if done > 0 {
		picked = pick(&picks[:done+PickSlack][0], &keys[0], done, &setBits, r.Factor, r.Low, r.Last)
	}
	return done, picked
}

// Prefetch hints that mem will be used where some records say. Each starts with a
// big-endian address, and base is that of mem[0]. An address outside does no harm.
func Prefetch(mem []byte, base uint64, records []byte, stride int) {
	if n := len(records) / stride; vectors && n > 0 {
		prefetch(&records[0], n, stride, uintptr(unsafe.Pointer(unsafe.SliceData(mem)))-uintptr(base))
	}
}

//go:noescape
func draw(job *Drawing, keys *uint32, n int, first uint32)

//go:noescape
func pick(picks, keys *uint32, n int, table *[256][8]uint8, factor, low, last uint32) int

//go:noescape
func prefetch(records *byte, n, stride int, offset uintptr)
