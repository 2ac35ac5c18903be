package sender

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// expectation is what a region should hold, judged by the frames that were sent. It
// keeps only the pages that were touched.
type expectation struct {
	base, length uint64
	reader       *queuePair // the one that reads the region back

	mutex sync.Mutex
	pages map[uint64]*page
}

// pageLen is also the length of one READ.
const pageLen = 16 << 10

type page struct {
	want [pageLen]byte
	// writer is, for each byte, untouched, contested or one more than the index of its queue pair.
	writer [pageLen]uint16
}

const (
	untouched = 0
	// contested bytes got different values from different queue pairs, between
	// which there is no order.
	contested = 1<<16 - 1
)

func (e *expectation) page(offset uint64) *page {
	p := e.pages[offset/pageLen]
	if p == nil {
		p = new(page)
		e.pages[offset/pageLen] = p
	}
	return p
}

// observe notes the last fresh frames of a burst on the queue pair with that index.
func (e *expectation) observe(qp int, b *rc.Burst, fresh int) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if b.Records == nil {
		e.write(uint16(qp+1), b.Packet.RETH.Addr-e.base, b.Packet.Payload)
		return
	}
	var p roce.Packet
	var scratch [roce.MaxMTU]byte
	recordLen := b.Shape.RecordLen()
	for record := range slices.Chunk(b.Records[(b.Frames-fresh)*recordLen:], recordLen) {
		b.Shape.Expand(&p, record, 0, scratch[:])
		if p.Opcode == roce.FetchAdd {
			e.add(p.Atomic.Addr-e.base, p.Atomic.SwapAdd)
		} else {
			e.write(uint16(qp+1), p.RETH.Addr-e.base, p.Payload)
		}
	}
}

func (e *expectation) write(writer uint16, offset uint64, data []byte) {
	for len(data) > 0 {
		p := e.page(offset)
		at := offset % pageLen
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
		offset += uint64(n)
		data = data[n:]
	}
}

// add needs no order, as sums have none.
func (e *expectation) add(offset, amount uint64) {
	p := e.page(offset)
	at := offset % pageLen
	binary.LittleEndian.PutUint64(p.want[at:], binary.LittleEndian.Uint64(p.want[at:])+amount)
	for i := range uint64(8) {
		p.writer[at+i] = 1
	}
}

// baseline notes what a page held before the run, for counters to start from.
func (e *expectation) baseline(index uint64, held []byte) {
	if len(bytes.TrimLeft(held, "\x00")) > 0 {
		copy(e.page(index * pageLen).want[:], held)
	}
}

// comparison is what a verification found, in bytes.
type comparison struct {
	Compared, Different, Contested uint64
	// First is the offset of the lowest byte that differs.
	First uint64
}

func (e *expectation) compare(index uint64, held []byte, c *comparison) {
	p := e.pages[index]
	for i, b := range held {
		switch p.writer[i] {
		case untouched:
		case contested:
			c.Contested++
		default:
			c.Compared++
			if b == p.want[i] {
				continue
			}
			if c.Different == 0 {
				c.First = index*pageLen + uint64(i)
			}
			c.Different++
		}
	}
}
