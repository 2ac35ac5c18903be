package simd

// short reports whether n bytes fill a vector, and are too few for a call of the runtime to pay.
func short(n int) bool { return vectors && n >= 32 && n <= 512 }

func matchShort(frames [][]byte, length int, patterns []byte, stride, n int) (matched int, ok bool) {
	if !short(n) {
		return 0, false
	}
	return len(frames) - match(&frames[0], len(frames), length, &patterns[0], stride, n), true
}

func gatherShort(to []byte, frames [][]byte, length int) (done int) {
	if !short(length) || len(frames) == 0 {
		return 0
	}
	return len(frames) - gather(&frames[0], len(frames), length, &to[0], length, length)
}

//go:noescape
func match(frames *[]byte, n, length int, other *byte, stride, size int) (left int)

//go:noescape
func gather(frames *[]byte, n, length int, other *byte, stride, size int) (left int)
