package rc

import (
	"sync/atomic"
	"unsafe"

	"github.com/rocegen/rocegen/roce"
)

// Access is a set of things that a peer may do to a region.
type Access uint8

// The kinds of access.
const (
	RemoteWrite Access = 1 << iota
	RemoteRead
	RemoteAtomic
)

// Region is memory that a peer may use. Responders on several goroutines may
// share one; as on a NIC, only atomics are then ordered between them.
type Region struct {
	// Addr is the address by which the peer knows Mem[0]. For atomics, both it and
	// Mem are aligned to 8 bytes.
	Addr   uint64
	RKey   roce.RKey
	Access Access
	Mem    []byte
	// Watcher may be nil.
	Watcher Watcher
	// Write, if set, puts the bytes of WRITEs at an offset of Mem, in place of a copy.
	Write func(offset int, b []byte)
	// WriteRun, if set, is a quicker Write for the first of some compact work requests, which lie stride bytes
	// apart and have size bytes of data. base is Addr. It returns how many it wrote, and stops before one that
	// is outside Mem.
	WriteRun func(base uint64, requests []byte, stride, size int) (written int)
}

// Watcher follows the WRITEs to a region.
type Watcher interface {
	// Writing is called before a WRITE changes its first byte.
	Writing(offset, length int)
	// Written is called when that WRITE is complete, before it is acknowledged.
	Written()
}

func (r *Region) write(offset int, b []byte) {
	if r.Write != nil {
		r.Write(offset, b)
		return
	}
	copy(r.Mem[offset:], b)
}

// streams reports whether a payload had better go past the cache, which would not keep the region anyway.
func (r *Region) streams(size int) bool {
	const leastPayload, leastRegion = 1024, 4 << 20
	return size >= leastPayload && len(r.Mem) >= leastRegion && r.Write == nil && r.Watcher == nil
}

// open returns the offset of a range that the peer may use in the given way.
func (r *Region) open(rkey roce.RKey, addr uint64, length uint32, access Access) (offset int, ok bool) {
	if r == nil || rkey != r.RKey || r.Access&access == 0 || addr < r.Addr {
		return 0, false
	}
	at := addr - r.Addr
	size := uint64(len(r.Mem))
	return int(at), at <= size && uint64(length) <= size-at
}

// atomic executes FETCH_ADD or COMPARE_SWAP on a counter in host byte order, as
// Soft-RoCE keeps it, and returns its earlier value.
func (r *Region) atomic(offset int, op roce.Opcode, swapAdd, compare uint64) uint64 {
	counter := (*uint64)(unsafe.Pointer(&r.Mem[offset]))
	if op == roce.FetchAdd {
		return atomic.AddUint64(counter, swapAdd) - swapAdd
	}
	for {
		old := atomic.LoadUint64(counter)
		if old != compare || atomic.CompareAndSwapUint64(counter, old, swapAdd) {
			return old
		}
	}
}
