package verify

import (
	"bytes"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
)

// One queue pair's WRITEs are executed in order, and those of different ones in any. So a
// slot that several have written may end with the last WRITE of any of them, and with nothing
// else. page.want has the one that was observed last, and an order has the others.

// order is what is known of the writers of one page.
type order struct {
	slots []lastWrite
	// others lists, oldest first, the writes that another queue pair's has followed, and values has their slots.
	// Adding to a list costs no search, and prune keeps it short.
	others  []otherWrite
	values  []byte
	pruneAt int
}

type lastWrite struct {
	epoch  uint32
	writer uint16 // one more than the index of the queue pair, or 0
	// contested says that more than one queue pair has written in that epoch.
	contested bool
}

type slotWriter struct{ slot, writer uint16 }

type otherWrite struct {
	slotWriter
	epoch uint32
}

// Share says that several queue pairs write to the region, and is called before the first
// Observe. They meet in a slot only where a hash places the reports.
func (m *Model) Share(l *dta.Layout) {
	if l.Primitive.Traits().Redundancy > 0 {
		m.sharedSlot = l.SlotLen() // a power of two, so no slot crosses a page
	}
}

// Foreknow tells the model the only memory that it will be compared with, which is empty if
// there is none. It then keeps no other outcome of a slot than the one found there.
func (m *Model) Foreknow(memory []byte) {
	m.known = memory
	if memory == nil {
		m.known = []byte{}
	}
}

// Fence says that the collector will execute none of the frames so far after a later one.
func (m *Model) Fence() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.epoch++
}

// noteWriter is called before a queue pair writes a range of the page that m.page gave last.
func (m *Model) noteWriter(index uint64, writer uint16, from, to int) {
	table := m.last
	if table.orders == nil {
		table.orders = new([tablePages]*order)
	}
	o := table.orders[index%tablePages]
	if o == nil {
		o = &order{slots: make([]lastWrite, PageLen/m.sharedSlot), pruneAt: PageLen / m.sharedSlot * 2}
		table.orders[index%tablePages] = o
	}
	for slot := from / m.sharedSlot; slot*m.sharedSlot < to; slot++ {
		switch last := &o.slots[slot]; {
		case last.writer == 0 || last.epoch != m.epoch:
			*last = lastWrite{epoch: m.epoch, writer: writer}
		case last.writer != writer:
			o.others = append(o.others, otherWrite{slotWriter{uint16(slot), last.writer}, m.epoch})
			o.values = append(o.values, table.pages[index%tablePages].want[slot*m.sharedSlot:][:m.sharedSlot]...)
			*last = lastWrite{epoch: m.epoch, writer: writer, contested: true}
		}
	}
	if len(o.others) >= o.pruneAt {
		m.prune(index, o)
	}
}

// prune leaves only the outcomes that a page may still end with.
func (m *Model) prune(index uint64, o *order) {
	if m.seen == nil {
		m.seen = map[slotWriter]bool{}
	}
	clear(m.seen)
	size, first := m.sharedSlot, len(o.others)
	for i, other := range slices.Backward(o.others) {
		last, value := &o.slots[other.slot], o.values[i*size:][:size]
		if m.seen[other.slotWriter] || other.epoch != last.epoch || other.writer == last.writer {
			continue // a later write has replaced it for certain
		}
		m.seen[other.slotWriter] = true
		at := index*PageLen + uint64(int(other.slot)*size)
		if m.known == nil || bytes.HasPrefix(m.known[min(at, uint64(len(m.known))):], value) {
			first--
			o.others[first] = other
			copy(o.values[first*size:], value)
		}
	}
	o.others, o.values = slices.Delete(o.others, 0, first), slices.Delete(o.values, 0, first*size)
	o.pruneAt = 2 * max(len(o.slots), len(o.others))
}

// Settle gives each slot of a page the outcome that the collector holds, if that is a valid one.
func (m *Model) Settle(index uint64, held []byte) {
	p, o := m.find(index)
	if o == nil || bytes.HasPrefix(p.want[:], held) {
		return
	}
	m.prune(index, o)
	for i, other := range o.others {
		at := int(other.slot) * m.sharedSlot
		if value := o.values[i*m.sharedSlot:][:m.sharedSlot]; p.holds(at, value, held) {
			copy(p.want[at:], value)
		}
	}
}

// Contested reports whether the slot at an offset has more than one valid outcome.
func (m *Model) Contested(offset uint64) bool {
	_, o := m.find(offset / PageLen)
	return o != nil && o.slots[int(offset%PageLen)/m.sharedSlot].contested
}
