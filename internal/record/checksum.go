package record

import (
	"slices"

	"github.com/rocegen/rocegen/internal/crc"
)

// checksum makes a CRC32 field.
type checksum struct {
	Field
	crc.Sealer
}

// Seal writes the checksums of n records.
func (f *Format) Seal(records []byte, stride, n int) {
	for i := range f.checksums {
		c := &f.checksums[i]
		c.Seal(records, stride, n)
		for i := 0; i < n && c.BigEndian; i++ {
			slices.Reverse(records[i*stride+c.Offset:][:c.Len])
		}
	}
}

// compileRuns prepares the check of many records at once. One that ends in its own CRC leaves the
// register in a state that does not depend on its bytes, and so does a run of them.
func (f *Format) compileRuns() {
	const longest = 256 // a longer one is as fast by itself
	last := &f.Fields[len(f.Fields)-1]
	if last.Source != CRC32 || last.BigEndian || f.Len > longest {
		return
	}
	good := make([]byte, f.Len)
	last.Put(good[last.Offset:], uint64(crc.Sum(good[:last.Offset])))
	for state := ^uint32(0); len(f.runSums) <= atOnce; state = crc.Update(state, good) {
		f.runSums = append(f.runSums, ^state)
	}
}
