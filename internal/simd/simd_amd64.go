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
	return []Level{AVX2, VPCLMUL}
}

type stamper func(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)

// stampers[b-1][f-1] is the routine for records of b 16-byte blocks that stamps f frames at a time, one in each
// 128-bit lane of a vector.
var stampers = [...][2]stamper{
	{stamp1x1, stamp1x2}, {stamp2x1, stamp2x2}, {stamp3x1, stamp3x2}, {stamp4x1, stamp4x2}, {stamp5x1, stamp5x2},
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
	done := 0
	if wide && n > 1 {
		done = n &^ 1
		byLanes[1](f, &dst[0], &records[0], &shares[0], done, psn, icrc)
	}
	if done < n {
		byLanes[0](f, &dst[done*stride], &records[done*f.RecordLen], &shares[done], n-done, psn+uint32(done), icrc)
	}
	return true
}

// KeyWrites writes the records of the first keys, each with 4 bytes of data.
func (k *Keyed) KeyWrites(records []byte, keys []uint32, data []byte) (done int) {
	done = eights(len(keys))
	if done > 0 {
		keyWrites(k, &records[:16*k.Redundancy*done][0], &keys[0], &data[:4*done][0], done)
	}
	return done
}

// Increments writes the records of the first keys, each with an 8-byte amount.
func (k *Keyed) Increments(records []byte, keys []uint32, data []byte) (done int) {
	done = eights(len(keys))
	if done > 0 {
		increments(k, &records[:16*k.Redundancy*done][0], &keys[0], &data[:8*done][0], done)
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

// Fill repeats word, little-endian, over the first bytes of b: a multiple of 8.
func Fill(b []byte, word uint64) (done int) {
	done = eights(len(b))
	if done < 32 {
		return 0
	}
	fill(&b[0], done, word)
	return done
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
func fill(b *byte, n int, word uint64)

//go:noescape
func count(b *byte, n int, first, step uint32)

//go:noescape
func countBigEndian(b *byte, n int, first, step uint32)

func stamp1x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp1x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp2x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp2x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp3x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp3x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp4x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp4x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp5x1(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
func stamp5x2(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
