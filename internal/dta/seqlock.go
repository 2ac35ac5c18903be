package dta

import (
	"math/bits"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
)

// Seqlocks let a query, in any process, read a slot that is being written. A slot of
// one word needs none, as one instruction writes it and one reads it.
//
// Slot n has seqlock n modulo their number. A seqlock's upper half counts the writes, and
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

func (s *Seqlocks) of(slot uint64) *atomic.Uint64 { return &s[slot%uint64(len(s))] }

// Write copies b to an offset of mem, slot by slot. slotLen is a power of two. Any goroutine may call it.
func (s *Seqlocks) Write(mem []byte, slotLen, offset int, b []byte) {
	for slot := uint32(offset >> bits.TrailingZeros(uint(slotLen))); len(b) > 0; slot++ {
		lock := s.of(uint64(slot))
		idle := lock.Load() &^ (oneWrite - 1)
		if !lock.CompareAndSwap(idle, idle|uint64(slot+1)) {
			idle = await(lock, slot)
		}
		n := min(len(b), int(slot+1)*slotLen-offset)
		if to := mem[offset:][:n]; n >= atomicLen {
			simd.Move(unsafe.Pointer(&to[0]), unsafe.Pointer(&b[0]), n)
		} else {
			copy(to, b)
		}
		simd.StoreRelease(lock, idle+oneWrite)
		offset += n
		b = b[n:]
	}
}

// WriteRun is Write for rc.Region.WriteRun. It also stops before a request that goes
// past a slot's end, or would have to wait.
func (s *Seqlocks) WriteRun(mem []byte, slotLen int, base uint64, requests []byte, stride, size int) int {
	if size < atomicLen || size > slotLen {
		return 0
	}
	to, from := unsafe.Pointer(&mem[0]), unsafe.Pointer(unsafe.SliceData(requests))
	slotBits, room := bits.TrailingZeros(uint(slotLen))&63, uint64(slotLen-size)
	at := 0
	for ; at+stride <= len(requests); at += stride {
		addr := be.Uint64((*[8]byte)(unsafe.Add(from, at))[:])
		offset := addr - base
		slot := offset >> slotBits
		lock := s.of(slot)
		idle := lock.Load() &^ (oneWrite - 1)
		if addr < base || offset >= uint64(len(mem)) || offset-slot<<slotBits > room ||
			!lock.CompareAndSwap(idle, idle|uint64(uint32(slot+1))) {
			break
		}
		simd.Move(unsafe.Add(to, offset), unsafe.Add(from, at+stamp.RecordBody), size)
		simd.StoreRelease(lock, idle+oneWrite)
	}
	return at / stride
}

// await takes a lock that another writer has, and returns its idle value. A lock
// that stays taken is no writer's: its file has been overwritten.
func await(lock *atomic.Uint64, slot uint32) (idle uint64) {
	const patience = 5 * time.Second
	for since := time.Now(); ; runtime.Gosched() {
		was := lock.Load()
		idle = was &^ (oneWrite - 1)
		if (was == idle || time.Since(since) > patience) && lock.CompareAndSwap(was, idle|uint64(slot+1)) {
			return idle
		}
	}
}

// Repair empties the slots that a dead writer tore. No writer may be running.
func (s *Seqlocks) Repair(mem []byte, l *Layout) {
	for i := range s {
		lock := s[i].Load()
		if torn := uint32(lock); torn != 0 {
			clear(l.slot(mem, torn-1))
			s[i].Store(lock - uint64(torn) + oneWrite)
		}
	}
}

// slotCopy is a slot as it stood at one moment, in words.
type slotCopy [maxSlotLen / atomicLen]uint64

// read copies the slot of a hash. One that is being written all the while reads as
// empty. s is nil where nobody writes.
func (c *slotCopy) read(mem []byte, l *Layout, s *Seqlocks, hash uint32) []byte {
	const tries = 64
	slot := l.slot(mem, hash)
	copied := unsafe.Slice((*byte)(unsafe.Pointer(c)), len(slot))
	if s == nil {
		copy(copied, slot)
		return copied
	}
	words := unsafe.Slice((*atomic.Uint64)(unsafe.Pointer(&slot[0])), len(slot)/atomicLen)
	if len(words) == 1 {
		c[0] = words[0].Load()
		return copied
	}
	index := uint64(hash) & (l.Slots - 1)
	lock := s.of(index)
	for range tries {
		before := lock.Load()
		for i := range words {
			c[i] = words[i].Load()
		}
		if uint32(before) != uint32(index)+1 && lock.Load() == before {
			return copied
		}
	}
	clear(copied)
	return copied
}
