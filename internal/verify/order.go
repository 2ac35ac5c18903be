package verify

import (
	"bytes"

	"github.com/rocegen/rocegen/internal/dta"
)

// One queue pair's WRITEs are executed in order, and those of different ones in any. So a
// slot that several have written may end with the last WRITE of any of them, and with nothing
// else. page.want has the one that was observed last, and an order has the others.

// order is what is known of the writers of one page.
type order struct {
	slots []lastWrite
	// others locates, in values, the last write of each queue pair that another has followed.
	others map[slotWriter]otherWrite
	values []byte
}

type lastWrite struct {
	epoch  uint32
	writer uint16 // one more than the index of the queue pair, or 0
	// contested says that more than one queue pair has written in that epoch.
	contested bool
}

type slotWriter struct{ slot, writer uint16 }

type otherWrite struct{ epoch, at uint32 }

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
		o = &order{slots: make([]lastWrite, PageLen/m.sharedSlot), others: map[slotWriter]otherWrite{}}
		table.orders[index%tablePages] = o
	}
	for slot := from / m.sharedSlot; slot*m.sharedSlot < to; slot++ {
		switch last := &o.slots[slot]; {
		case last.writer == 0 || last.epoch != m.epoch:
			*last = lastWrite{epoch: m.epoch, writer: writer}
		case last.writer != writer:
			at := slot * m.sharedSlot
			value := table.pages[index%tablePages].want[at:][:m.sharedSlot]
			key := slotWriter{uint16(slot), last.writer}
			if m.known == nil || bytes.HasPrefix(m.known[min(index*PageLen+uint64(at), uint64(len(m.known))):], value) {
				o.keep(key, m.epoch, value)
			} else {
				delete(o.others, key)
			}
			*last = lastWrite{epoch: m.epoch, writer: writer, contested: true}
		}
	}
}

func (o *order) keep(key slotWriter, epoch uint32, value []byte) {
	other, ok := o.others[key]
	if !ok {
		other.at = uint32(len(o.values))
		o.values = append(o.values, value...)
	}
	copy(o.values[other.at:], value)
	if !ok || other.epoch != epoch {
		o.others[key] = otherWrite{epoch, other.at}
	}
}

// Settle gives each slot of a page the outcome that the collector holds, if that is a valid one.
func (m *Model) Settle(index uint64, held []byte) {
	p, o := m.find(index)
	if o == nil {
		return
	}
	for key, other := range o.others {
		last := &o.slots[key.slot]
		if other.epoch != last.epoch || key.writer == last.writer { // a later write has replaced it for certain
			continue
		}
		at := int(key.slot) * m.sharedSlot
		if value := o.values[other.at:][:m.sharedSlot]; p.holds(at, value, held) {
			copy(p.want[at:], value)
		}
	}
}

// Contested reports whether the slot at an offset has more than one valid outcome.
func (m *Model) Contested(offset uint64) bool {
	_, o := m.find(offset / PageLen)
	return o != nil && o.slots[int(offset%PageLen)/m.sharedSlot].contested
}
