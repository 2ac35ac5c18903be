package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// eachFrame goes through n slices while they have the right length, and returns how many are left.
// It hands work pairs of vectors that cover the first size bytes, at least 32, of the frame and of its
// counterpart in another buffer.
func eachFrame(name string, work func(frame, other Mem)) {
	TEXT(name, NOSPLIT, "func(frames *byte, n, length int, other *byte, stride, size int) (left int)")
	frames := parameter("frames")
	n := parameter("n")
	length := parameter("length")
	other := parameter("other")
	stride := parameter("stride")
	last := parameter("size")
	SUBQ(U8(32), last)
	frame := GP64()
	at := GP64()
	Label("next")
	CMPQ(Mem{Base: frames, Disp: 8}, length)
	JNE(LabelRef("done"))
	MOVQ(Mem{Base: frames}, frame)
	XORL(at.As32(), at.As32())
	Label("vector")
	work(Mem{Base: frame, Index: at, Scale: 1}, Mem{Base: other, Index: at, Scale: 1})
	ADDQ(U8(32), at)
	CMPQ(at, last)
	JLT(LabelRef("vector"))
	work(Mem{Base: frame, Index: last, Scale: 1}, Mem{Base: other, Index: last, Scale: 1})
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
func match(frame, other Mem) {
	v := YMM()
	VMOVDQU(frame, v)
	VPXOR(other, v, v)
	VPTEST(v, v)
	JNZ(LabelRef("done"))
}

// gather copies each frame to its counterpart.
func gather(frame, other Mem) {
	v := YMM()
	VMOVDQU(frame, v)
	VMOVDQU(v, other)
}

// fill repeats each of n words, which lie step bytes apart, over size bytes, at least 32. All stores
// but the first and the last are aligned, so none of those spans two cache lines.
func fill() {
	TEXT("fill", NOSPLIT, "func(to *byte, stride, size int, words *byte, step, n int)")
	to := parameter("to")
	stride := parameter("stride")
	last := parameter("size")
	words := parameter("words")
	step := parameter("step")
	n := parameter("n")
	SUBQ(U8(32), last)
	end := GP64()
	at := GP64()
	// turned loads the word as it lies at an offset from the start, which is in RCX.
	turned := func() VecVirtual {
		word := GP64()
		v := YMM()
		MOVQ(Mem{Base: words}, word)
		SHLL(U8(3), ECX)
		RORQ(CL, word)
		VMOVQ(word, v.AsX())
		VPBROADCASTQ(v.AsX(), v)
		return v
	}
	Label("next")
	first := YMM()
	VPBROADCASTQ(Mem{Base: words}, first)
	VMOVDQU(first, Mem{Base: to})
	LEAQ(Mem{Base: to, Index: last, Scale: 1}, end)
	MOVQ(to, RCX)
	NEGQ(RCX)
	aligned := turned()
	MOVQ(to, at)
	ANDQ(I8(-32), at)
	JMP(LabelRef("test"))
	Label("vector")
	VMOVDQA(aligned, Mem{Base: at})
	Label("test")
	ADDQ(U8(32), at)
	CMPQ(at, end)
	JCS(LabelRef("vector"))
	MOVQ(last, RCX)
	VMOVDQU(turned(), Mem{Base: end})
	ADDQ(stride, to)
	ADDQ(step, words)
	repeatUntil(n, 1)
}
