package simd

import "unsafe"

const vectorLen = 32

func matchVectors(frames [][]byte, spare int, patterns []byte, stride int, mask []byte) (matched int, ok bool) {
	if !vectors || len(mask) < vectorLen {
		return 0, false
	}
	return len(frames) - match(&frames[0], len(frames), spare, &patterns[0], stride, &mask[0], len(mask)), true
}

func gatherVectors(to []byte, frames [][]byte, shortest int) bool {
	if !vectors || len(frames) == 0 || shortest < vectorLen {
		return false
	}
	prefetchForWriting(&to[0], len(to))
	gather(&to[0], &frames[0], len(frames))
	return true
}

// Stream copies from to to, past the cache, which spares reading the lines that it overwrites. Other cores
// may see later stores first, unless Fence comes between.
func Stream(to, from []byte) {
	head := int(-uintptr(unsafe.Pointer(unsafe.SliceData(to))) % lineLen)
	end := head + (len(from)-head)&^(lineLen-1)
	if !vectors || end <= head {
		copy(to, from)
		return
	}
	copy(to, from[:head])
	stream(&to[head:end][0], &from[head], end-head)
	copy(to[end:], from[end:])
}

// Fence puts the stores of Stream before all later ones.
func Fence() { fence() }

//go:noescape
func stream(to, from *byte, n int)

func fence()

//go:noescape
func match(frames *[]byte, n, spare int, pattern *byte, stride int, mask *byte, size int) (left int)

//go:noescape
func gather(to *byte, frames *[]byte, n int)

// prefetchForWriting takes n bytes from the caches of other cores, many lines at once.
//
//go:noescape
func prefetchForWriting(b *byte, n int)
