package simd

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

func detect() []Level {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasPCLMULQDQ {
		return nil
	}
	// Package cpu tells of this bit only beside AVX-512, which Zen 3 lacks.
	const vpclmulqdq = 1 << 10
	if extendedFeatures()&vpclmulqdq == 0 {
		return []Level{AVX2}
	}
	if !cpu.X86.HasAVX512 {
		return []Level{AVX2, VPCLMUL}
	}
	return []Level{AVX2, VPCLMUL, AVX512}
}

type stamper func(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)

// stampers[b-1][d] is the routine for records of b 16-byte blocks that stamps 1<<d frames at a time, one in each
// 128-bit lane of a vector.
var stampers = [...][3]stamper{
	{stamp1x1, stamp1x2, stamp1x4},
	{stamp2x1, stamp2x2, stamp2x4},
	{stamp3x1, stamp3x2, stamp3x4},
	{stamp4x1, stamp4x2, stamp4x4},
	{stamp5x1, stamp5x2, stamp5x4},
}

// Stamp writes n frames whose PSNs differ in the low byte only. If it cannot, it writes nothing and returns false.
// icrc is the ICRC of the frame with its address, its body and that byte zero. The caller has checked the bounds.
func (f *Frame) Stamp(dst []byte, stride int, records []byte, n int, psn, icrc uint32) bool {
	if !vectors || f.Products == nil {
		return false
	}
	f.stride = stride
	byLanes := &stampers[f.RecordLen/16-1]
	shares := f.Products.PSN[uint8(psn):]
	for done, d := 0, doublings; done < n; d-- {
		if some := (n - done) >> d << d; some > 0 {
			byLanes[d](f, &dst[done*stride], &records[done*f.RecordLen], &shares[done], some, psn+uint32(done), icrc)
			done += some
		}
	}
	return true
}

// KeyWrites writes the address, the checksum and the next 4 bytes of data in the records of the first keys.
func (k *Keyed) KeyWrites(records []byte, keys []uint32, data []byte) (done int) {
	done = eights(len(keys))
	if done > 0 {
		keyWrites(k, &records[:k.RecordLen*k.Redundancy*done][0], &keys[0], &data[:4*done][0], done)
	}
	return done
}

// Increments writes the records of the first keys, each with an 8-byte amount.
func (k *Keyed) Increments(records []byte, keys []uint32, data []byte) (done int) {
	done = eights(len(keys))
	if done > 0 {
		increments(k, &records[:k.RecordLen*k.Redundancy*done][0], &keys[0], &data[:8*done][0], done)
	}
	return done
}

// eights rounds n down to whole vectors of eight. It returns 0 if no vectors are in use.
func eights(n int) int {
	if !vectors {
		return 0
	}
	return n &^ 7
}

func fillLong(to *byte, stride, size int, words *byte, step, n int) bool {
	if !vectors || size < 32 {
		return false
	}
	fill(to, stride, size, words, step, n)
	return true
}

func copyLong(to *byte, stride, size int, from *byte, step, n int) bool {
	if !vectors || size < 32 {
		return false
	}
	copyAll(to, stride, size, from, step, n)
	return true
}

// Count writes consecutive numbers to the first values.
func Count(values []uint32, first uint32) (done int) {
	done = eights(len(values))
	if done > 0 {
		count((*byte)(unsafe.Pointer(&values[0])), done, first, 1)
	}
	return done
}

// CountBigEndian writes 4-byte numbers, step apart, to the start of b, and
// returns how many.
func CountBigEndian(b []byte, first, step uint32) (done int) {
	done = eights(len(b) / 4)
	if done > 0 {
		countBigEndian(&b[0], done, first, step)
	}
	return done
}

// These are in vector_amd64.s, which the generate directory's program writes.

func extendedFeatures() uint32

//go:noescape
func keyWrites(job *Keyed, records *byte, keys *uint32, data *byte, n int)

//go:noescape
func increments(job *Keyed, records *byte, keys *uint32, data *byte, n int)

//go:noescape
func fill(to *byte, stride, size int, words *byte, step, n int)

//go:noescape
func copyAll(to *byte, stride, size int, from *byte, step, n int)

//go:noescape
func count(b *byte, n int, first, step uint32)

//go:noescape
func countBigEndian(b *byte, n int, first, step uint32)

func stamp1x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp1x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp1x4(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp2x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp2x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp2x4(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp3x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp3x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp3x4(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp4x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp4x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp4x4(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp5x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp5x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp5x4(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
