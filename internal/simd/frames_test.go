package simd

import (
	"bytes"
	"testing"
)

func TestVectorsMatchAndGatherFramesOfEveryLength(t *testing.T) {
	for _, level := range Levels {
		Use(level)
		for length := 8; length < 200; length++ {
			frames := make([][]byte, 3)
			for i := range frames {
				for at := range length + i {
					frames[i] = append(frames[i], byte(7*at))
				}
			}
			joined, lengths := Gather([]byte{0xa5}, []int32{1}, frames)
			if !bytes.Equal(joined[1:], bytes.Join(frames, nil)) || len(lengths) != 4 || int(lengths[3]) != length+2 {
				t.Fatalf("%v: frames of %d bytes were gathered as %x, %v", level, length, joined, lengths)
			}
			mask := bytes.Repeat([]byte{0xff}, length)
			mask[length/2] = 0
			for at := range length {
				frames[1][at]++
				if got := Matching(frames, 2, frames[0], 0, mask); (got == 3) != (at == length/2) {
					t.Fatalf("%v: with byte %d of %d changed, %d frames match", level, at, length, got)
				}
				frames[1][at]--
			}
			short := [][]byte{frames[0], frames[0][:length-1]}
			if Matching(frames, 1, frames[0], 0, mask) != 2 || Matching(short, 9, frames[0], 0, mask) != 1 {
				t.Fatalf("%v: a frame matches that is too long or too short for %d bytes", level, length)
			}
		}
	}
}

func TestCopyAllCopiesItsPiecesAndNothingElse(t *testing.T) {
	const n, stride = 3, 140
	from := make([]byte, n*stride)
	for i := range from {
		from[i] = byte(1 + i%251)
	}
	for _, level := range Levels {
		Use(level)
		for size := range stride {
			for _, step := range []int{0, size} {
				got, want := make([]byte, 1+len(from)), make([]byte, 1+len(from))
				for i := range n {
					copy(want[1+i*stride:], from[i*step:][:size])
				}
				if CopyAll(got[1:], stride, size, from, step, n); !bytes.Equal(got, want) {
					t.Fatalf("%v: pieces of %d bytes, %d apart, were copied as %x", level, size, step, got)
				}
			}
		}
	}
}

func TestStreamCopiesAtEveryAlignment(t *testing.T) {
	from := make([]byte, 300)
	for i := range from {
		from[i] = byte(1 + i%251)
	}
	for _, level := range Levels {
		Use(level)
		for at := range lineLen {
			for n := range from {
				got, want := make([]byte, 2*len(from)), make([]byte, 2*len(from))
				copy(want[at:], from[:n])
				if Stream(got[at:], from[:n]); !bytes.Equal(got, want) {
					t.Fatalf("%v: %d bytes at %d were copied as %x", level, n, at, got)
				}
			}
		}
	}
}
