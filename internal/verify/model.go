// Package verify owns the memory that a run must leave. A [Model] is shown the frames
// that queue pairs send, and is then held against what a collector has. `--verify`
// shows it the frames of a real run, and `rocegen expect` those of a run that is not sent.
package verify

import (
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

var be, le = binary.BigEndian, binary.LittleEndian

// PageLen is the length of the pieces in which a Model is kept and compared.
const PageLen = 16 << 10

// tablePages is the number of pages in one page table.
const tablePages = 1 << 13

// Model is what one region should hold. It keeps only the pages that were written.
// Several goroutines may call Observe at once, but none while another method runs.
type Model struct {
	base, length uint64

	// sharedSlot, if not 0, is the length of the slots that several queue pairs write.
	sharedSlot int
	known      []byte // see Foreknow
	epoch      uint32 // see Fence

	mutex  sync.Mutex
	tables map[uint64]*pageTable
	last   *pageTable // nearly every region has only one
	spare  []page
	made   int // pages
	// marking says that page.written is complete. Until then all writes were whole words, and
	// only those of zeros are marked, which spares each of the others a miss of the cache.
	marking bool

	// Scratch space.
	repeated [roce.MaxMTU]byte
	lines    simd.Lines
	seen     map[slotWriter]bool
}

type pageTable struct {
	number uint64
	pages  [tablePages]*page
	// orders is nil unless several queue pairs write.
	orders *[tablePages]*order
}

type page struct {
	want    [PageLen]byte
	written [PageLen / 8]uint8 // a bit for each byte
}

// New returns the model of a region that no frame has written yet.
func New(base, length uint64) *Model {
	return &Model{base: base, length: length, tables: map[uint64]*pageTable{}}
}

// Len returns the length of the region.
func (m *Model) Len() uint64 { return m.length }

// Pages returns the number of pages that the region has. The last may be short.
func (m *Model) Pages() uint64 { return (m.length + PageLen - 1) / PageLen }

// LenOf returns the length of a page.
func (m *Model) LenOf(index uint64) int { return int(min(PageLen, m.length-index*PageLen)) }

// Kept returns the indices of the pages that may have been written, in order.
func (m *Model) Kept() (indices []uint64) {
	for _, number := range slices.Sorted(maps.Keys(m.tables)) {
		for i, p := range &m.tables[number].pages {
			if p != nil {
				indices = append(indices, number*tablePages+uint64(i))
			}
		}
	}
	return indices
}

// Prefault takes the memory for every page now, so that a run which covers the region meets
// no page faults.
func (m *Model) Prefault() {
	for index := range m.Pages() {
		if p := m.page(index); *p == (page{}) { // a baseline stays
			*p = page{}
		}
	}
}

// page returns a page, which it makes if need be. m.last is then its table.
func (m *Model) page(index uint64) *page {
	if number := index / tablePages; m.last == nil || m.last.number != number {
		if m.tables[number] == nil {
			m.tables[number] = &pageTable{number: number}
		}
		m.last = m.tables[number]
	}
	p := &m.last.pages[index%tablePages]
	if *p == nil {
		*p = m.newPage()
	}
	return *p
}

// find returns a page and its order, either of which may be nil.
func (m *Model) find(index uint64) (p *page, o *order) {
	table := m.last
	if table == nil || table.number != index/tablePages {
		table = m.tables[index/tablePages]
	}
	if table == nil {
		return nil, nil
	}
	if table.orders != nil {
		o = table.orders[index%tablePages]
	}
	return table.pages[index%tablePages], o
}

// newPage takes pages from ever larger slabs. Keys are scattered, so the kernel is
// asked for huge pages there, each of which saves hundreds of misses of the TLB.
func (m *Model) newPage() *page {
	const hugeFrom, largest, smallPage = 256, 1024, 4096
	if len(m.spare) == 0 {
		m.spare = make([]page, min(1+m.made, largest))
		m.made += len(m.spare)
		if len(m.spare) >= hugeFrom {
			slab := unsafe.Slice((*byte)(unsafe.Pointer(&m.spare[0])), len(m.spare)*int(unsafe.Sizeof(page{})))
			_ = unix.Madvise(slab[:len(slab)&^(smallPage-1)], unix.MADV_HUGEPAGE) // only a wish
		}
	}
	p := &m.spare[0]
	m.spare = m.spare[1:]
	return p
}

// mark completes page.written.
func (m *Model) mark() {
	if m.marking {
		return
	}
	m.marking = true
	for _, index := range m.Kept() {
		p := m.page(index)
		for i := range p.written {
			if le.Uint64(p.want[8*i:]) != 0 {
				p.written[i] = 0xff
			}
		}
	}
}
