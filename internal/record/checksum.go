package record

import (
	"math/bits"
	"slices"

	"github.com/rocegen/rocegen/internal/crc"
)

func sum(b []byte) uint32 { return ^crc.Update(^uint32(0), b) }

// checksum makes a CRC32 field. The CRC is linear, so it is that of the template XOR a share for
// each byte that differs between records.
type checksum struct {
	Field
	// linear is false where so many bytes vary that their tables would leave the cache.
	linear bool
	groups []byteGroup
	// steady has the upper bytes of sequence numbers. Where the first and the last of some records agree
	// in those, all do.
	steady []byteGroup
}

// byteGroup is up to four bytes of a record, and what each value of each adds to a checksum.
type byteGroup struct {
	at     [4]int
	shares crc.Table32
}

func (g *byteGroup) of(record []byte) (share uint32) {
	for i, at := range g.at {
		share ^= g.shares[i][record[at]]
	}
	return share
}

func (f *Format) newChecksum(field Field) checksum {
	const mostBytes, mostChecksums, busyBytes = 48, 4, 2
	c := checksum{Field: field}
	var varying, steady []int
	for _, other := range f.Fields {
		if other.Source <= Constant || other.Source == Now || other.Source == Sender || other.Offset >= field.Offset {
			continue
		}
		length := other.Len
		if other.Source == Random && other.span != 0 {
			length = (bits.Len64(other.add+other.span-1) + 7) / 8
		}
		if len(varying)+len(steady)+length > mostBytes || len(f.checksums) >= mostChecksums {
			return c
		}
		for significance := range length {
			at := other.Offset + significance
			if other.BigEndian {
				at = other.Offset + other.Len - 1 - significance
			}
			if other.Source == Seq && significance >= busyBytes {
				steady = append(steady, at)
			} else {
				varying = append(varying, at)
			}
		}
	}
	c.linear = len(f.checksums) < mostChecksums
	c.groups, c.steady = newGroups(varying, &field), newGroups(steady, &field)
	if c.groups == nil {
		c.groups = make([]byteGroup, 1) // it adds only what all share
	}
	return c
}

// newGroups returns the groups of some bytes before a checksum. Their shares are in its byte order.
func newGroups(offsets []int, checksum *Field) (groups []byteGroup) {
	for some := range slices.Chunk(offsets, 4) {
		g := byteGroup{shares: *crc.NewTable32(func(values uint32) (share uint32) {
			for i, at := range some {
				if value := byte(values >> (8 * i)); value != 0 {
					share ^= crc.Skip(crc.Short(0, []byte{value}), checksum.Offset-at-1)
				}
			}
			return uint32(checksum.order(uint64(share)))
		})}
		copy(g.at[:], some)
		groups = append(groups, g)
	}
	return groups
}

// sumTemplate notes the checksums of the template, whose varying bytes are zeros.
func (e *Encoder) sumTemplate() {
	for i := range e.format.checksums {
		if c := &e.format.checksums[i]; c.linear {
			e.shared[i] = sum(e.template[:c.Offset])
		}
	}
}

// Seal writes the checksums of n records, once after Encode. filled says that a program has changed them since.
func (e *Encoder) Seal(to []byte, stride, n int, filled bool) {
	for i := range e.format.checksums {
		c := &e.format.checksums[i]
		for first := 0; first < n; first += atOnce {
			records, count := to[first*stride:], min(atOnce, n-first)
			if !filled && c.linear && c.add(records, stride, count, e.shared[i]) {
				continue
			}
			for i := range count {
				record := records[i*stride:]
				c.Put(record[c.Offset:], uint64(sum(record[:c.Offset])))
			}
		}
	}
}

// add works the sums out from that of the template, unless a steady byte changes among the records.
func (c *checksum) add(records []byte, stride, n int, shared uint32) bool {
	shared = uint32(c.order(uint64(shared)))
	last := records[(n-1)*stride:]
	for i := range c.steady {
		share := c.steady[i].of(records)
		if share != c.steady[i].of(last) {
			return false
		}
		shared ^= share
	}
	for i := range c.groups {
		addShares(records, stride, n, c.Offset, &c.groups[i], shared)
		shared = 0
	}
	return true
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
	last.Put(good[last.Offset:], uint64(sum(good[:last.Offset])))
	for state := ^uint32(0); len(f.runSums) <= atOnce; state = crc.Update(state, good) {
		f.runSums = append(f.runSums, ^state)
	}
}
