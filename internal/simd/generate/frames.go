package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// eachVector runs work for offsets, from 0 up to last, of vectors that cover 32 bytes more than that.
func eachVector(last Register, work func(at Register)) {
	at := GP64()
	XORL(at.As32(), at.As32())
	Label("vector")
	work(at)
	ADDQ(U8(32), at)
	CMPQ(at, last)
	JLT(LabelRef("vector"))
	work(last)
}

// match returns how many of n frames are left from the first that does not fit its pattern, as Matching has it.
// The mask has size bytes, at least 32.
func match() {
	TEXT("match", NOSPLIT, "func(frames *byte, n, spare int, pattern *byte, stride int, mask *byte, size int) (left int)")
	frames := parameter("frames")
	n := parameter("n")
	spare := parameter("spare")
	pattern := parameter("pattern")
	stride := parameter("stride")
	mask := parameter("mask")
	size := parameter("size")
	last := GP64()
	frame := GP64()
	LEAQ(Mem{Base: size, Disp: -32}, last)
	Label("next")
	MOVQ(Mem{Base: frames, Disp: 8}, frame)
	SUBQ(size, frame)
	CMPQ(frame, spare)
	JHI(LabelRef("done"))
	MOVQ(Mem{Base: frames}, frame)
	eachVector(last, func(at Register) {
		v := YMM()
		VMOVDQU(Mem{Base: frame, Index: at, Scale: 1}, v)
		VPXOR(Mem{Base: pattern, Index: at, Scale: 1}, v, v)
		VPTEST(Mem{Base: mask, Index: at, Scale: 1}, v)
		JNZ(LabelRef("done"))
	})
	ADDQ(U8(24), frames)
	ADDQ(stride, pattern)
	DECQ(n)
	JNZ(LabelRef("next"))
	Label("done")
	Store(n, ReturnIndex(0))
	VZEROUPPER()
	RET()
}

// gather copies n frames, of at least 32 bytes each, end to end.
func gather() {
	TEXT("gather", NOSPLIT, "func(to, frames *byte, n int)")
	to := parameter("to")
	frames := parameter("frames")
	n := parameter("n")
	last := GP64()
	frame := GP64()
	Label("next")
	MOVQ(Mem{Base: frames}, frame)
	MOVQ(Mem{Base: frames, Disp: 8}, last)
	SUBQ(U8(32), last)
	copyVectors(to, frame, last)
	LEAQ(Mem{Base: to, Index: last, Scale: 1, Disp: 32}, to)
	ADDQ(U8(24), frames)
	repeatUntil(n, 1)
}

// copyAll copies n pieces of size bytes, at least 32.
func copyAll() {
	TEXT("copyAll", NOSPLIT, "func(to *byte, stride, size int, from *byte, step, n int)")
	to, stride, last := parameter("to"), parameter("stride"), parameter("size")
	from, step, n := parameter("from"), parameter("step"), parameter("n")
	SUBQ(U8(32), last)
	Label("next")
	copyVectors(to, from, last)
	ADDQ(stride, to)
	ADDQ(step, from)
	repeatUntil(n, 1)
}

// copyVectors copies up to the end of the vector at last.
func copyVectors(to, from, last Register) {
	eachVector(last, func(at Register) {
		v := YMM()
		VMOVDQU(Mem{Base: from, Index: at, Scale: 1}, v)
		VMOVDQU(v, Mem{Base: to, Index: at, Scale: 1})
	})
}

// stream copies n bytes with non-temporal stores. They make up whole lines of to.
func stream() {
	TEXT("stream", NOSPLIT, "func(to, from *byte, n int)")
	to, from, n := parameter("to"), parameter("from"), parameter("n")
	Label("next")
	for at := 0; at < 64; at += 32 {
		v := YMM()
		VMOVDQU(Mem{Base: from, Disp: at}, v)
		VMOVNTDQ(v, Mem{Base: to, Disp: at})
	}
	ADDQ(U8(64), from)
	ADDQ(U8(64), to)
	repeatUntil(n, 64)
}

func fence() {
	TEXT("fence", NOSPLIT, "func()")
	SFENCE()
	RET()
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
	far := GP64()
	LEAQ(Mem{Base: end, Disp: -128}, far)
	JMP(LabelRef("fourTest"))
	Label("four")
	for i := range 4 {
		VMOVDQA(aligned, Mem{Base: at, Disp: 32 * (i + 1)})
	}
	SUBQ(I8(-128), at)
	Label("fourTest")
	CMPQ(at, far)
	JCS(LabelRef("four"))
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
