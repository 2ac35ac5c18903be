package crc

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/internal/simd"
)

func TestCopyEqualsTheStandardLibraryAtEveryLength(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	all := make([]byte, 4200)
	_, _ = random.Read(all) // it never fails
	for _, level := range simd.Levels {
		simd.Use(level)
		for n := range len(all) - 8 {
			from, state := all[n%8:][:n], uint32(random.Uint64())
			want := ^crc32.Update(^state, crc32.IEEETable, from)
			to := make([]byte, n+1)
			if copied, summed := Copy(state, to, from), Update(state, from); copied != want || summed != want {
				t.Fatalf("%v, %d bytes: %#x with a copy and %#x without, want %#x", level, n, copied, summed, want)
			}
			if !bytes.Equal(to[:n], from) || to[n] != 0 {
				t.Fatalf("%v: %d bytes were copied as %x", level, n, to)
			}
		}
	}
}

func TestMaskedEqualsTheStandardLibraryAtEveryLength(t *testing.T) {
	random := rand.NewChaCha8([32]byte{2})
	for _, level := range simd.Levels {
		simd.Use(level)
		for n := range 1200 {
			var masks Masks
			b, state := make([]byte, n), uint32(random.Uint64())
			_, _ = random.Read(b)
			_, _ = random.Read(masks[:min(simd.MaskedLen, n&^7)])
			got := Masked(state, b, &masks)
			for i, mask := range masks[:min(simd.MaskedLen, n&^7)] {
				b[i] |= mask
			}
			if want := ^crc32.Update(^state, crc32.IEEETable, b); got != want {
				t.Fatalf("%v, %d bytes: %#x, want %#x", level, n, got, want)
			}
		}
	}
}

func TestSealEqualsTheStandardLibraryAtEveryLength(t *testing.T) {
	random := rand.NewChaCha8([32]byte{3})
	for _, level := range simd.Levels {
		simd.Use(level)
		for length := range 300 {
			stride, n := length+4+length%3, 1+length%11
			got := make([]byte, n*stride)
			_, _ = random.Read(got)
			want := bytes.Clone(got)
			for record := range slices.Chunk(want, stride) {
				binary.LittleEndian.PutUint32(record[length:], crc32.ChecksumIEEE(record[:length]))
			}
			if NewSealer(length).Seal(got, stride, n); !bytes.Equal(got, want) {
				t.Fatalf("%v, %d bytes:\n got %x\nwant %x", level, length, got, want)
			}
		}
	}
}

func BenchmarkCopy(b *testing.B) {
	from, to := make([]byte, 4096), make([]byte, 4096)
	for _, level := range simd.Levels {
		simd.Use(level)
		b.Run(string(level), func(b *testing.B) {
			b.SetBytes(int64(len(from)))
			for b.Loop() {
				Copy(0, to, from)
			}
		})
	}
}
