package simd

import "bytes"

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
