package simd

import (
	"encoding/binary"
	"unsafe"
)

// Lines lists lines of the cache that are about to be needed together. It keeps nothing
// alive, and an address that has gone stale does no harm.
type Lines []byte

const lineLen = 64

// Cover adds the lines of what p points to, unless it is nil.
func Cover[T any](l *Lines, p *T) {
	start := uintptr(unsafe.Pointer(p))
	for at := start &^ (lineLen - 1); p != nil && at < start+unsafe.Sizeof(*p); at += lineLen {
		*l = binary.BigEndian.AppendUint64(*l, uint64(at))
	}
}
