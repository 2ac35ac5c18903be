package simd

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"
)

// Matching returns how many frames, from the first, equal their pattern in the bits of a mask. Each is at
// least as long as the mask, and at most spare bytes longer. The patterns lie stride bytes apart, and the mask
// has at least 8 bytes.
func Matching(frames [][]byte, spare int, patterns []byte, stride int, mask []byte) int {
	if len(frames) == 0 {
		return 0
	}
	_ = patterns[(len(frames)-1)*stride+len(mask)-1]
	if matched, ok := matchVectors(frames, spare, patterns, stride, mask); ok {
		return matched
	}
	word, last := binary.LittleEndian.Uint64, len(mask)-8
	for i, frame := range frames {
		if uint(len(frame)-len(mask)) > uint(spare) {
			return i
		}
		pattern := patterns[i*stride:]
		differ := (word(frame[last:]) ^ word(pattern[last:])) & word(mask[last:])
		for at := 0; at < last; at += 8 {
			differ |= (word(frame[at:]) ^ word(pattern[at:])) & word(mask[at:])
		}
		if differ != 0 {
			return i
		}
	}
	return len(frames)
}

// Gather appends frames to bytes, end to end, and their lengths to lengths.
func Gather(bytes []byte, lengths []int32, frames [][]byte) ([]byte, []int32) {
	size, shortest := 0, math.MaxInt
	lengths = slices.Grow(lengths, len(frames))[:len(lengths)+len(frames)]
	for i, added := 0, lengths[len(lengths)-len(frames):]; i < len(frames) && i < len(added); i++ {
		added[i] = int32(len(frames[i]))
		size += len(frames[i])
		shortest = min(shortest, len(frames[i]))
	}
	bytes = slices.Grow(bytes, size)
	if gatherVectors(bytes[len(bytes):][:size], frames, shortest) {
		return bytes[:len(bytes)+size], lengths
	}
	for _, frame := range frames {
		bytes = append(bytes, frame...)
	}
	return bytes, lengths
}

// CopyAll copies n pieces of size bytes, which lie step bytes apart, to places that lie stride bytes apart.
func CopyAll(to []byte, stride, size int, from []byte, step, n int) {
	if n == 0 || size == 0 {
		return
	}
	_, _ = to[(n-1)*stride+size-1], from[(n-1)*step+size-1]
	if copyLong(&to[0], stride, size, &from[0], step, n) {
		return
	}
	for i := range n {
		if size < 8 {
			copy(to[i*stride:], from[i*step:][:size])
		} else {
			Move(unsafe.Pointer(&to[i*stride]), unsafe.Pointer(&from[i*step]), size)
		}
	}
}

// Fill repeats each of n little-endian words, which lie step bytes apart, over size bytes of to, and cuts
// the last repeat. Those pieces lie stride bytes apart.
func Fill(to []byte, stride, size int, words []byte, step, n int) {
	if n == 0 || size == 0 {
		return
	}
	_, _ = to[(n-1)*stride+size-1], words[(n-1)*step+7]
	if fillLong(&to[0], stride, size, &words[0], step, n) {
		return
	}
	for i := range n {
		b, word := to[i*stride:][:size], binary.LittleEndian.Uint64(words[i*step:])
		for ; len(b) >= 8; b = b[8:] {
			binary.LittleEndian.PutUint64(b, word)
		}
		for at := range b {
			b[at] = byte(word >> (8 * at))
		}
	}
}

// Move copies n bytes, at least 8, and checks no bounds. For a few words it is much cheaper than a call of copy.
func Move(to, from unsafe.Pointer, n int) {
	for n -= 8; n > 8; n -= 16 {
		*(*[16]byte)(unsafe.Add(to, n-8)) = *(*[16]byte)(unsafe.Add(from, n-8))
	}
	if n > 0 {
		*(*[8]byte)(unsafe.Add(to, n)) = *(*[8]byte)(unsafe.Add(from, n))
	}
	*(*[8]byte)(to) = *(*[8]byte)(from)
}
