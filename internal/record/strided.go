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
	const piece, longest = 32, 128
	length := len(template)
	if length < piece || length > longest {
		for i := range n {
			copy(to[i*stride:], template)
		}
		return
	}
	p := start(to, stride, n, length)
	for offset := 0; offset < length; offset += piece { // a fixed length takes no call
		offset := min(offset, length-piece)
		part := [piece]byte(template[offset:])
		for end := offset + n*stride; offset < end; offset += stride {
			*at[[piece]byte](p, offset) = part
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
	mask := t.Max()
	for i := range n {
		var value uint64
		switch t.Len {
		case 1:
			value = uint64(*at[byte](p, i*stride))
		case 2:
			value = uint64(le.Uint16(at[[2]byte](p, i*stride)[:]))
		case 4:
			value = uint64(le.Uint32(at[[4]byte](p, i*stride)[:]))
		default:
			value = le.Uint64(at[[8]byte](p, i*stride)[:])
		}
		if (t.order(value)-low)&mask >= span {
			return false
		}
		low += step
	}
	return true
}

// putKeys is putAll for keys in four bytes.
func putKeys(to []byte, stride int, keys []uint32, bigEndian bool) {
	p := start(to, stride, len(keys), 4)
	for i, key := range keys {
		if bigEndian {
			key = bits.ReverseBytes32(key)
		}
		le.PutUint32(at[[4]byte](p, i*stride)[:], key)
	}
}

// putCount is putAll for consecutive numbers in eight bytes, little-endian.
func putCount(to []byte, stride, n int, value uint64) {
	p := start(to, stride, n, 8)
	for offset := 0; offset < n*stride; offset += stride {
		le.PutUint64(at[[8]byte](p, offset)[:], value)
		value++
	}
}

// addShares gives each sum the shares of four bytes of its record, which lie before end.
func addShares(sums []uint64, records []byte, stride, end int, g *byteGroup) {
	p := start(records, stride, len(sums), end)
	a, b, c, d := unsafe.Add(p, g.at[0]), unsafe.Add(p, g.at[1]), unsafe.Add(p, g.at[2]), unsafe.Add(p, g.at[3])
	shares := &g.shares
	offset := 0
	for i := range sums {
		sums[i] ^= uint64(shares[0][*at[byte](a, offset)] ^ shares[1][*at[byte](b, offset)] ^
			shares[2][*at[byte](c, offset)] ^ shares[3][*at[byte](d, offset)])
		offset += stride
	}
}
