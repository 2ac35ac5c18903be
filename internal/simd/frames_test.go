package simd

import (
	"bytes"
	"testing"
)

func TestVectorsMatchAndGatherFramesOfEveryLength(t *testing.T) {
	for _, level := range Levels {
		Use(level)
		for length := 1; length < 600; length++ {
			frames := make([][]byte, 3)
			for i := range frames {
				for at := range length {
					frames[i] = append(frames[i], byte(7*at+i))
				}
			}
			joined := bytes.Repeat([]byte{0xa5}, 3*length+1)
			Gather(joined, frames, length)
			if !bytes.Equal(joined, append(bytes.Join(frames, nil), 0xa5)) {
				t.Fatalf("%v: frames of %d bytes were gathered as %x", level, length, joined)
			}
			compared := max(1, length-4)
			for at := range length {
				frames[1][at]++
				if got := Matching(frames, length, joined, length, compared); (got == 1) != (at < compared) {
					t.Fatalf("%v: with byte %d of %d changed, %d frames match", level, at, length, got)
				}
				frames[1][at]--
			}
			frames[2] = append(frames[2], 0)
			if got := Matching(frames, length, joined, length, compared); got != 2 {
				t.Fatalf("%v: %d frames of %d bytes match, one of which is longer", level, got, length)
			}
		}
	}
}
