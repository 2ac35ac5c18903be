//go:build !amd64

package kernel

// Fill has no vectors to work with here.
func Fill([]byte, uint64) (done int) { return 0 }

// Count has no vectors to work with here.
func Count([]uint32, uint32) (done int) { return 0 }

// CountBigEndian has no vectors to work with here.
func CountBigEndian([]byte, uint32, uint32) (done int) { return 0 }
