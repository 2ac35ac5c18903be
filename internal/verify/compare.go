package verify

import (
	"bytes"
	"math/bits"
)

// Baseline notes what a page holds where no frame has written, for atomics to start from.
func (m *Model) Baseline(index uint64, held []byte) {
	m.mark()
	if Empty(held) {
		return
	}
	p := m.page(index)
	for i, b := range held {
		if !p.wrote(i) {
			p.want[i] = b
		}
	}
}

// Empty reports whether memory is all zeros.
func Empty(memory []byte) bool { return bytes.Count(memory, []byte{0}) == len(memory) }

// Read fills to with what the region should hold from an offset on. Bytes that no frame
// wrote are those of the baseline, or zeros.
func (m *Model) Read(to []byte, offset uint64) {
	for len(to) > 0 {
		n := min(len(to), PageLen-int(offset%PageLen))
		if p, _ := m.find(offset / PageLen); p != nil {
			copy(to[:n], p.want[offset%PageLen:])
		} else {
			clear(to[:n])
		}
		to = to[n:]
		offset += uint64(n)
	}
}

// Written reports whether a frame wrote the byte at an offset.
func (m *Model) Written(offset uint64) bool {
	m.mark()
	p, _ := m.find(offset / PageLen)
	return p != nil && p.wrote(int(offset%PageLen))
}

func (p *page) wrote(at int) bool { return p.written[at/8]>>(at%8)&1 != 0 }

// holds reports whether held has a value at an offset, in the bytes that were written.
func (p *page) holds(at int, value, held []byte) bool {
	for i, b := range value {
		if p.wrote(at+i) && held[at+i] != b {
			return false
		}
	}
	return true
}

// Comparison counts bytes over the pages of one or more regions.
type Comparison struct {
	Compared, Different uint64
	// First is the offset of the first byte that differed.
	First uint64
}

// Compare holds every byte that was written to a page against what the collector has there.
func (m *Model) Compare(index uint64, held []byte, c *Comparison) {
	m.mark()
	m.Settle(index, held)
	p := m.page(index)
	for _, written := range &p.written {
		c.Compared += uint64(bits.OnesCount8(written))
	}
	if bytes.Equal(held, p.want[:len(held)]) {
		return
	}
	for i, b := range held {
		if b == p.want[i] || !p.wrote(i) {
			continue
		}
		if c.Different == 0 {
			c.First = index*PageLen + uint64(i)
		}
		c.Different++
	}
}
