package sender

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// expectation is what a region should hold, judged by the frames that were sent.
// It keeps only the pages that were touched.
type expectation struct {
	base, length uint64
	reader       *queuePair // the one that reads the region back
	shared       bool       // several queue pairs write to the region

	mutex sync.Mutex
	books map[uint64]*book
	last  *book // nearly every region is one book
	// writers is for a shared region. It has, by page, for each byte that was written,
	// contested or one more than the index of its queue pair.
	writers map[*page]*[pageLen]uint16
	spare   []page
	made    int // pages
	// marking says that page.touched is complete. Until then all writes were whole words, and
	// only those of zeros are marked, which spares each of the others a miss of the cache.
	marking bool
}

// pageLen is also the length of one READ.
const pageLen, bookPages = 16 << 10, 1 << 13

// book is a stretch of pages.
type book struct {
	number uint64
	pages  [bookPages]*page
}

type page struct {
	want    [pageLen]byte
	touched [pageLen / 8]uint8 // a bit for each byte
}

// contested bytes got values from different queue pairs, between which there is no order.
const contested = 1<<16 - 1

func (e *expectation) page(index uint64) *page {
	if number := index / bookPages; e.last == nil || e.last.number != number {
		if e.books[number] == nil {
			e.books[number] = &book{number: number}
		}
		e.last = e.books[number]
	}
	p := &e.last.pages[index%bookPages]
	if *p == nil {
		*p = e.newPage()
	}
	return *p
}

// newPage takes pages from ever larger slabs. Keys are scattered, so the kernel is
// asked for huge pages there, each of which saves hundreds of misses of the TLB.
func (e *expectation) newPage() *page {
	const hugeFrom, largest, smallPage = 256, 1024, 4096
	if len(e.spare) == 0 {
		e.spare = make([]page, min(1+e.made, largest))
		e.made += len(e.spare)
		if len(e.spare) >= hugeFrom {
			slab := unsafe.Slice((*byte)(unsafe.Pointer(&e.spare[0])), len(e.spare)*int(unsafe.Sizeof(page{})))
			_ = unix.Madvise(slab[:len(slab)&^(smallPage-1)], unix.MADV_HUGEPAGE) // only a wish
		}
	}
	p := &e.spare[0]
	e.spare = e.spare[1:]
	return p
}

func (e *expectation) prefault() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for index := range (e.length + pageLen - 1) / pageLen {
		if p := e.page(index); *p == (page{}) { // a baseline stays
			*p = page{}
		}
	}
}

// pages returns the indices of the pages that are kept, in order.
func (e *expectation) pages() (indices []uint64) {
	for _, number := range slices.Sorted(maps.Keys(e.books)) {
		for i, p := range &e.books[number].pages {
			if p != nil {
				indices = append(indices, number*bookPages+uint64(i))
			}
		}
	}
	return indices
}

// observe notes the last fresh frames of a burst on the queue pair with that index.
func (e *expectation) observe(qp int, b *rc.Burst, fresh int) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	writer := uint16(qp + 1)
	switch p := &b.Packet; {
	case b.Records != nil:
	case p.Opcode.Is(roce.HasAtomicETH):
		e.atomic(p.Atomic.Addr-e.base, p.Opcode, &p.Atomic)
		return
	case p.Opcode.Is(roce.IsWrite):
		e.write(writer, p.RETH.Addr-e.base, p.Payload)
		return
	default:
		return
	}
	size := int(b.Shape.Size)
	recordLen := b.Shape.RecordLen()
	var repeated []byte
	if b.Shape.Repeat {
		repeated = make([]byte, roce.MaxMTU)[:size]
	}
	from := b.Frames - fresh
	if b.Shape == wordWrites && !e.shared {
		from += e.writeWords(b.Records[from*recordLen:])
	}
	for i := from; i < b.Frames; i++ {
		record := b.Records[i*recordLen:]
		offset := be.Uint64(record) - e.base
		body := record[stamp.RecordBody:]
		switch {
		case b.Shape.Opcode.Is(roce.IsSend):
		case b.Payloads != nil:
			e.write(writer, offset, b.Payloads[i])
		case b.Shape.Opcode.Is(roce.HasAtomicETH):
			e.atomic(offset, b.Shape.Opcode, &roce.AtomicETH{SwapAdd: be.Uint64(body)})
		case b.Shape.Repeat:
			stamp.Fill(repeated, le.Uint64(body))
			e.write(writer, offset, repeated)
		default:
			e.write(writer, offset, body[:size])
		}
	}
}

var wordWrites = stamp.Shape{Opcode: roce.WriteOnly, Size: 8}

// writeWords is write for the first records of the usual slot, and returns how many.
// Its loop is short, so that many of its misses of the cache overlap.
func (e *expectation) writeWords(records []byte) (done int) {
	const recordLen = stamp.RecordBody + 8
	for ; len(records) >= recordLen; records = records[recordLen:] {
		offset := be.Uint64(records) - e.base
		if offset%8 != 0 {
			break
		}
		var p *page
		if index := offset / pageLen; e.last != nil && index/bookPages == e.last.number {
			p = e.last.pages[index%bookPages]
		}
		if p == nil {
			p = e.page(offset / pageLen)
		}
		// Indexing p would first read its start, to check for nil: one more miss of the TLB.
		at := uintptr(offset % pageLen)
		word := le.Uint64(records[stamp.RecordBody:])
		le.PutUint64((*[8]byte)(unsafe.Add(unsafe.Pointer(p), unsafe.Offsetof(p.want)+at))[:], word)
		if word == 0 || e.marking {
			p.touched[at/8] = 0xff
		}
		done++
	}
	return done
}

// mark completes page.touched.
func (e *expectation) mark() {
	if e.marking {
		return
	}
	e.marking = true
	for _, index := range e.pages() {
		p := e.page(index)
		for i := range p.touched {
			if le.Uint64(p.want[8*i:]) != 0 {
				p.touched[i] = 0xff
			}
		}
	}
}

func (e *expectation) write(writer uint16, offset uint64, data []byte) {
	e.mark()
	for len(data) > 0 {
		p := e.page(offset / pageLen)
		from := int(offset % pageLen)
		n := copy(p.want[from:], data)
		for at := from; at < from+n; at = at&^7 + 8 {
			p.touched[at/8] |= uint8(1<<min(8, from+n-at&^7) - 1<<(at%8))
		}
		if e.shared {
			e.noteWriter(p, writer, from, n)
		}
		offset += uint64(n)
		data = data[n:]
	}
}

// noteWriter lets a second writer spoil a byte for good. Even if it writes the same
// value now, its earlier or later ones may land in any order with the first's.
func (e *expectation) noteWriter(p *page, writer uint16, from, n int) {
	writers := e.writers[p]
	if writers == nil {
		writers = new([pageLen]uint16)
		e.writers[p] = writers
	}
	for i, was := range writers[from : from+n] {
		if was == 0 {
			writers[from+i] = writer
		} else if was != writer {
			writers[from+i] = contested
		}
	}
}

// atomic notes no writer: sums need no order, and one slot's swaps come from one queue pair.
func (e *expectation) atomic(offset uint64, op roce.Opcode, operands *roce.AtomicETH) {
	e.mark()
	p := e.page(offset / pageLen)
	counter := p.want[offset%pageLen:]
	if held := le.Uint64(counter); op == roce.FetchAdd {
		le.PutUint64(counter, held+operands.SwapAdd)
	} else if held == operands.Compare {
		le.PutUint64(counter, operands.SwapAdd)
	}
	p.touched[offset%pageLen/8] = 0xff
}

// baseline notes what a page held before the run, for counters to start from.
func (e *expectation) baseline(index uint64, held []byte) {
	e.mark()
	if len(bytes.TrimLeft(held, "\x00")) > 0 {
		copy(e.page(index).want[:], held)
	}
}

// comparison is what a verification found, in bytes.
type comparison struct {
	Compared, Different, Contested uint64
	// First is the offset of the lowest byte that differs.
	First uint64
}

func (e *expectation) compare(index uint64, held []byte, c *comparison) {
	e.mark()
	p := e.page(index)
	writers := e.writers[p]
	if writers == nil && bytes.Equal(held, p.want[:len(held)]) {
		for _, touched := range &p.touched {
			c.Compared += uint64(bits.OnesCount8(touched))
		}
		return
	}
	for i, b := range held {
		switch {
		case p.touched[i/8]>>(i%8)&1 == 0:
		case writers != nil && writers[i] == contested:
			c.Contested++
		case b == p.want[i]:
			c.Compared++
		default:
			if c.Different == 0 {
				c.First = index*pageLen + uint64(i)
			}
			c.Compared++
			c.Different++
		}
	}
}

var be, le = binary.BigEndian, binary.LittleEndian
