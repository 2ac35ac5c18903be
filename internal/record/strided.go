package record

import (
	"math/bits"
	"unsafe"
)

// These loops each touch one field of every record of a batch. They go through raw pointers, because a
// check of bounds would cost as much as the work, and start checks the whole batch.

// start returns the first of n pieces of a length that lie stride bytes apart in b.
func start(b []byte, stride, n, length int) unsafe.Pointer {
	_ = b[(n-1)*stride+length-1]
	return unsafe.Pointer(&b[0])
}

func at[T any](p unsafe.Pointer, offset int) *T { return (*T)(unsafe.Add(p, offset)) }

// order turns a number of the type's width into the one that has its bytes little-endian, and back.
func (t Type) order(value uint64) uint64 {
	if t.BigEndian {
		return bits.ReverseBytes64(value) >> ((64 - 8*t.Len) & 63)
	}
	return value
}

// copyAll makes n copies of a template.
func copyAll(to []byte, stride, n int, template []byte) {
	switch length := len(template); {
	case length < 16 || length > longRecord:
		for i := range n {
			copy(to[i*stride:], template)
		}
	case length < 64:
		copyPieces[[16]byte](to, stride, n, template)
	default:
		copyPieces[[64]byte](to, stride, n, template)
	}
}

// copyPieces is copyAll in pieces of a fixed length, which take no call.
func copyPieces[Piece [16]byte | [64]byte](to []byte, stride, n int, template []byte) {
	var piece Piece
	p := start(to, stride, n, len(template))
	for offset := 0; offset < len(template); offset += len(piece) {
		offset := min(offset, len(template)-len(piece))
		piece = Piece(template[offset:])
		for end := offset + n*stride; offset < end; offset += stride {
			*at[Piece](p, offset) = piece
		}
	}
}

// putAll stores numbers, and may change them.
func (t Type) putAll(to []byte, stride int, values []uint64) {
	p := start(to, stride, len(values), t.Len)
	if t.BigEndian {
		for i, value := range values {
			values[i] = t.order(value)
		}
	}
	switch t.Len {
	case 1:
		for i, value := range values {
			*at[byte](p, i*stride) = byte(value)
		}
	case 2:
		for i, value := range values {
			le.PutUint16(at[[2]byte](p, i*stride)[:], uint16(value))
		}
	case 4:
		for i, value := range values {
			le.PutUint32(at[[4]byte](p, i*stride)[:], uint32(value))
		}
	default:
		for i, value := range values {
			le.PutUint64(at[[8]byte](p, i*stride)[:], value)
		}
	}
}

// allWithin reports whether each number i is one of span from low+i*step on, cut to the type's width.
func (t Type) allWithin(from []byte, stride, n int, low, step, span uint64) bool {
	p := start(from, stride, n, t.Len)
	switch t.Len {
	case 1:
		return within[uint8](p, stride, n, false, low, step, span)
	case 2:
		return within[uint16](p, stride, n, t.BigEndian, low, step, span)
	case 4:
		return within[uint32](p, stride, n, t.BigEndian, low, step, span)
	}
	return within[uint64](p, stride, n, t.BigEndian, low, step, span)
}

// within is allWithin for one width, on a little-endian host.
//
//go:noinline
func within[T uint8 | uint16 | uint32 | uint64](
	p unsafe.Pointer, stride, n int, bigEndian bool, first, step, span uint64,
) bool {
	low, end, offset := T(first), n*stride, 0
	if bigEndian {
		for ; offset < end; offset, low = offset+stride, low+T(step) {
			if uint64(T(bits.ReverseBytes64(uint64(*at[T](p, offset)))>>(64-8*unsafe.Sizeof(low)))-low) >= span {
				return false
			}
		}
		return true
	}
	for ; offset < end-stride; offset, low = offset+2*stride, low+2*T(step) {
		if uint64(*at[T](p, offset)-low) >= span || uint64(*at[T](p, offset+stride)-low-T(step)) >= span {
			return false
		}
	}
	return offset >= end || uint64(*at[T](p, offset)-low) < span
}

// putKeys is putAll for keys in four bytes.
//
//go:noinline
func putKeys(to []byte, stride int, keys []uint32, bigEndian bool) {
	p, offset := start(to, stride, len(keys), 4), 0
	if bigEndian {
		for _, key := range keys {
			be.PutUint32(at[[4]byte](p, offset)[:], key)
			offset += stride
		}
		return
	}
	for _, key := range keys {
		le.PutUint32(at[[4]byte](p, offset)[:], key)
		offset += stride
	}
}

// putCount is putAll for consecutive numbers in eight bytes, little-endian.
//
//go:noinline
func putCount(to []byte, stride, n int, value uint64) {
	p := start(to, stride, n, 8)
	for offset := 0; offset < n*stride; offset += stride {
		le.PutUint64(at[[8]byte](p, offset)[:], value)
		value++
	}
}
