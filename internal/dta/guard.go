package dta

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"
)

// Seqlocks let a query, in any process, read a slot that is being written. A slot of
// one word needs none, as one instruction writes it and one reads it.
//
// Slot s has guard s modulo their number. A guard's upper half counts the writes, and
// its lower half is 0, or one more than the slot that is being written. So a writer
// that dies hides only the slot that it tore.
type Seqlocks [256]atomic.Uint64

const (
	atomicLen  = 8
	maxSlotLen = 64
	oneWrite   = 1 << 32
)

// NeedsSeqlock reports whether the slots need Seqlocks. A list's cursor does their job.
func (l *Layout) NeedsSeqlock() bool { return l.SlotLen() > atomicLen && !l.Primitive.Traits().Lists }

func (g *Seqlocks) of(slot uint64) *atomic.Uint64 { return &g[slot%uint64(len(g))] }

// Write copies b to an offset of mem, slot by slot. Any goroutine may call it.
func (g *Seqlocks) Write(mem []byte, slotLen, offset int, b []byte) {
	for slot := uint32(offset) / uint32(slotLen); len(b) > 0; slot++ {
		guard := g.of(uint64(slot))
		idle := guard.Load() &^ (oneWrite - 1)
		if !guard.CompareAndSwap(idle, idle|uint64(slot+1)) {
			idle = await(guard, slot)
		}
		n := copy(mem[offset:int(slot+1)*slotLen], b)
		guard.Store(idle + oneWrite)
		offset += n
		b = b[n:]
	}
}

// await takes a guard that another writer has, and returns its idle value. A guard
// that stays taken is no writer's: its file has been overwritten.
func await(guard *atomic.Uint64, slot uint32) (idle uint64) {
	const patience = 5 * time.Second
	for since := time.Now(); ; runtime.Gosched() {
		was := guard.Load()
		idle = was &^ (oneWrite - 1)
		if (was == idle || time.Since(since) > patience) && guard.CompareAndSwap(was, idle|uint64(slot+1)) {
			return idle
		}
	}
}

// Repair empties the slots that a dead writer tore. No writer may be running.
func (g *Seqlocks) Repair(mem []byte, l *Layout) {
	for i := range g {
		guard := g[i].Load()
		if torn := uint32(guard); torn != 0 {
			clear(l.slot(mem, torn-1))
			g[i].Store(guard - uint64(torn) + oneWrite)
		}
	}
}

// slotCopy is a slot as it stood at one moment, in words.
type slotCopy [maxSlotLen / atomicLen]uint64

// read copies the slot of a hash. One that is being written all the while reads as
// empty. g is nil where nobody writes.
func (c *slotCopy) read(mem []byte, l *Layout, g *Seqlocks, hash uint32) []byte {
	const tries = 64
	slot := l.slot(mem, hash)
	copied := unsafe.Slice((*byte)(unsafe.Pointer(c)), len(slot))
	if g == nil {
		copy(copied, slot)
		return copied
	}
	words := unsafe.Slice((*atomic.Uint64)(unsafe.Pointer(&slot[0])), len(slot)/atomicLen)
	if len(words) == 1 {
		c[0] = words[0].Load()
		return copied
	}
	index := uint64(hash) & (l.Slots - 1)
	guard := g.of(index)
	for range tries {
		before := guard.Load()
		for i := range words {
			c[i] = words[i].Load()
		}
		if uint32(before) != uint32(index)+1 && guard.Load() == before {
			return copied
		}
	}
	clear(copied)
	return copied
}
