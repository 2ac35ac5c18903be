//go:build !amd64 && !arm64

package simd

func detect() []Level { return nil }

// Stamp has no instructions to work with here.
func (*Frame) Stamp([]byte, int, []byte, int, uint32, uint32) bool { return false }

// KeyWrites has no instructions to work with here.
func (*Keyed) KeyWrites([]byte, []uint32, []byte) (done int) { return 0 }

// Increments has no instructions to work with here.
func (*Keyed) Increments([]byte, []uint32, []byte) (done int) { return 0 }
