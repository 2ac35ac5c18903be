package simd

import (
	"bytes"
	"encoding/binary"
	"unsafe"
)

// Matching returns how many frames, from the first, have the given length and start
// with the same n bytes as their pattern. The patterns lie stride bytes apart.
func Matching(frames [][]byte, length int, patterns []byte, stride, n int) int {
	if len(frames) == 0 {
		return 0
	}
	_ = patterns[(len(frames)-1)*stride+n-1]
	if matched, ok := matchShort(frames, length, patterns, stride, min(n, length)); ok {
		return matched
	}
	for i, frame := range frames {
		if len(frame) != length || !bytes.Equal(frame[:n], patterns[i*stride:][:n]) {
			return i
		}
	}
	return len(frames)
}

// Gather copies frames that all have the given length, end to end.
func Gather(to []byte, frames [][]byte, length int) {
	to = to[:len(frames)*length]
	for i := gatherShort(to, frames, length); i < len(frames); i++ {
		copy(to[i*length:][:length], frames[i])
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
