//go:build !amd64

package simd

import "sync/atomic"

// StoreRelease is Store here.
func StoreRelease(word *atomic.Uint64, value uint64) { word.Store(value) }

func fillLong(*byte, int, int, *byte, int, int) bool { return false }
func copyLong(*byte, int, int, *byte, int, int) bool { return false }

// Copy has no vectors to work with here.
func (*Folding) Copy(state uint32, _, _ []byte) (_ uint32, done bool) { return state, false }

// Count has no vectors to work with here.
func Count([]uint32, uint32) (done int) { return 0 }

// CountBigEndian has no vectors to work with here.
func CountBigEndian([]byte, uint32, uint32) (done int) { return 0 }

// Describe has no vectors to work with here.
func Describe([]Descriptor, uint64) (done int) { return 0 }

// Batches has no vectors to work with here.
func Batches([]byte, uint64, []byte, int) bool { return false }

// Paths has no vectors to work with here.
func Paths(*PathTables, []byte, int, []uint32, []byte, uint64, uint32) bool { return false }

// Slots has no vectors to work with here.
func Slots([]byte, []uint32, []byte, uint64, uint32) (done int) { return 0 }

// CountPaths has no vectors to work with here.
func CountPaths([]uint32, uint32) (done int) { return 0 }

// WholePaths has no vectors to work with here.
func WholePaths([]uint32) (done int) { return 0 }

// Seal has no vectors to work with here.
func (*Summing) Seal([]byte, int, int) bool { return false }

// Draw has no vectors to work with here.
func (*Drawing) Draw([]uint32, uint32) (done int) { return 0 }

// Draw has no vectors to work with here.
func (*Spread) Draw([]uint64, []byte) (done int) { return 0 }

// Pick has no vectors to work with here.
func (Range) Pick([]uint32, []uint32) (done, picked int) { return 0, 0 }

// Cells has no vectors to work with here.
func Cells([]byte, byte, []uint16) (length, delimiters int, done bool) { return 0, 0, false }

// Addresses has no vectors to work with here.
func Addresses(_, _ *[16]byte, _, _ int) (both uint64, done bool) { return 0, false }

// Masked has no vectors to work with here.
func (*Folding) Masked(state uint32, _ []byte, _ *Masks) (_ uint32, done bool) { return state, false }

// Prefetch gives no hint here.
func Prefetch([]byte, uint64, []byte, int) {}

// Prefetch gives no hint here.
func (Lines) Prefetch() {}

// PrefetchForReading gives no hint here.
func PrefetchForReading([]byte) {}

// Stream is copy here.
func Stream(to, from []byte) { copy(to, from) }

// Fence has nothing to wait for here.
func Fence() {}

func matchVectors([][]byte, int, []byte, int, []byte) (matched int, ok bool) { return 0, false }

func gatherVectors([]byte, [][]byte, int) bool { return false }
