package dta

import "runtime"

// PrefetchKeys is a good number of keys for one Prefetch.
const PrefetchKeys = 64

// Prefetch reads the slots of keys that are about to be queried. In a large store
// a query spends its time waiting for memory, and here those waits overlap.
func (l *Layout) Prefetch(mem []byte, keys []uint32, copies int) {
	var touched byte
	mask, slotLen := l.Slots-1, uint64(l.SlotLen())
	for _, key := range keys {
		first := firstCopy(Checksum(key))
		if l.Primitive == Postcard {
			first, _ = PathHashes(key)
		}
		for n := range copies {
			touched ^= mem[uint64(l.Hash.place(key, first, n))&mask*slotLen]
		}
	}
	runtime.KeepAlive(touched)
}
