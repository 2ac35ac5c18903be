package sender

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// shadow is what a region should hold, judged by the frames that were sent. It
// keeps only the pages that were touched.
type shadow struct {
	base, length uint64
	reader       *lane // the lane that reads the region back

	mutex sync.Mutex
	pages map[uint64]*page
}

// shadowKey tells regions apart: a collector may give each connection its own.
type shadowKey struct {
	port uint16
	addr uint64
}

// pageLen is also the length of one READ.
const pageLen = 16 << 10

type page struct {
	want [pageLen]byte
	// writer is, for each byte, untouched, contested or one more than its lane.
	writer [pageLen]uint16
}

const (
	untouched = 0
	// contested bytes got different values from different queue pairs, between
	// which there is no order.
	contested = 1<<16 - 1
)

func (s *shadow) page(offset uint64) *page {
	p := s.pages[offset/pageLen]
	if p == nil {
		p = new(page)
		s.pages[offset/pageLen] = p
	}
	return p
}

// observe notes the last fresh frames of a burst on the given lane.
func (s *shadow) observe(lane int, b *rc.Burst, fresh int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if b.Records == nil {
		s.write(uint16(lane+1), b.Packet.RETH.Addr-s.base, b.Packet.Payload)
		return
	}
	var p roce.Packet
	var scratch [roce.MaxMTU]byte
	for record := range slices.Chunk(b.Records[(b.Frames-fresh)*b.Shape.RecordLen():], b.Shape.RecordLen()) {
		if b.Shape.Expand(&p, record, 0, scratch[:]); p.Opcode == roce.FetchAdd {
			s.add(p.Atomic.Addr-s.base, p.Atomic.SwapAdd)
		} else {
			s.write(uint16(lane+1), p.RETH.Addr-s.base, p.Payload)
		}
	}
}

func (s *shadow) write(writer uint16, offset uint64, data []byte) {
	for len(data) > 0 {
		p, at := s.page(offset), offset%pageLen
		n := min(len(data), int(pageLen-at))
		for i, b := range data[:n] {
			// A second writer spoils a byte for good: even if it writes the same value
			// now, its earlier or later ones may land in any order with the first's.
			if was := &p.writer[int(at)+i]; *was == untouched || *was == writer {
				*was = writer
			} else {
				*was = contested
			}
			p.want[int(at)+i] = b
		}
		offset, data = offset+uint64(n), data[n:]
	}
}

// add needs no order, as sums have none.
func (s *shadow) add(offset, amount uint64) {
	p, at := s.page(offset), offset%pageLen
	binary.LittleEndian.PutUint64(p.want[at:], binary.LittleEndian.Uint64(p.want[at:])+amount)
	for i := range uint64(8) {
		p.writer[at+i] = 1
	}
}

// baseline notes what a page held before the run, for counters to start from.
func (s *shadow) baseline(index uint64, held []byte) {
	if len(bytes.TrimLeft(held, "\x00")) > 0 {
		copy(s.page(index * pageLen).want[:], held)
	}
}

// Comparison is what a verification found, in bytes.
type Comparison struct {
	Compared, Different, Contested uint64
	// First is the offset of the lowest byte that differs.
	First uint64
}

func (s *shadow) compare(index uint64, held []byte, c *Comparison) {
	p := s.pages[index]
	for i, b := range held {
		switch p.writer[i] {
		case untouched:
		case contested:
			c.Contested++
		default:
			if c.Compared++; b != p.want[i] {
				if c.Different++; c.Different == 1 {
					c.First = index*pageLen + uint64(i)
				}
			}
		}
	}
}
