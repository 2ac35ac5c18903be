package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// eachFrame goes through n slices while they have the right length, and returns how
// many are left. It hands work four pairs of vectors that cover the first size bytes,
// from 32 to 128, of the frame and of its counterpart in another buffer.
func eachFrame(name string, work func(frame, other []Mem)) {
	TEXT(name, NOSPLIT, "func(frames *byte, n, length int, other *byte, stride, size int) (left int)")
	frames := parameter("frames")
	n := parameter("n")
	length := parameter("length")
	other := parameter("other")
	stride := parameter("stride")
	last := parameter("size")
	SUBQ(U8(32), last)
	frame := GP64()
	ours := []Mem{{Base: frame}}
	theirs := []Mem{{Base: other}}
	for _, at := range []uint32{32, 64, 96} {
		offset := GP64()
		MOVQ(U32(at), offset)
		CMPQ(last, offset)
		CMOVQLT(last, offset)
		ours = append(ours, Mem{Base: frame, Index: offset, Scale: 1})
		theirs = append(theirs, Mem{Base: other, Index: offset, Scale: 1})
	}
	Label("next")
	CMPQ(Mem{Base: frames, Disp: 8}, length)
	JNE(LabelRef("done"))
	MOVQ(Mem{Base: frames}, frame)
	work(ours, theirs)
	ADDQ(U8(24), frames)
	ADDQ(stride, other)
	DECQ(n)
	JNZ(LabelRef("next"))
	Label("done")
	Store(n, ReturnIndex(0))
	VZEROUPPER()
	RET()
}

// match stops at the first frame that differs from its counterpart.
func match(frame, other []Mem) {
	differ := YMM()
	VPXOR(differ, differ, differ)
	for i := range frame {
		v := YMM()
		VMOVDQU(frame[i], v)
		VPXOR(other[i], v, v)
		VPOR(v, differ, differ)
	}
	VPTEST(differ, differ)
	JNZ(LabelRef("done"))
}

// gather copies each frame to its counterpart.
func gather(frame, other []Mem) {
	for i := range frame {
		v := YMM()
		VMOVDQU(frame[i], v)
		VMOVDQU(v, other[i])
	}
}
