package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func parameter(name string) Register { return Load(Param(name), GP64()) }

// repeatUntil ends the loop at the label "next" when n has counted down, and returns.
func repeatUntil(n Register, step uint8) {
	SUBQ(U8(step), n)
	JNZ(LabelRef("next"))
	VZEROUPPER()
	RET()
}

// putAddress writes a record's address, and spoils the register.
func putAddress(address, record Register) {
	BSWAPQ(address)
	MOVQ(address, Mem{Base: record})
}

// describe writes n descriptors, a multiple of 8, from the first.
func describe() {
	TEXT("describe", NOSPLIT, "func(ring *byte, n int, stride uint64)")
	ring := parameter("ring")
	n := parameter("n")
	stride := parameter("stride")
	pair := YMM()
	step := YMM()
	VMOVQ(stride, step.AsX())
	VMOVQ(Mem{Base: ring}, pair.AsX())
	VPINSRD(U8(2), Mem{Base: ring, Disp: 8}, pair.AsX(), pair.AsX())
	second := XMM()
	VPADDQ(step.AsX(), pair.AsX(), second)
	VINSERTI128(U8(1), second, pair, pair)
	VINSERTI128(U8(1), step.AsX(), step, step)
	VPADDQ(step, step, step)
	Label("next")
	for i := range 4 {
		VMOVDQU(pair, Mem{Base: ring, Disp: 32 * i})
		VPADDQ(step, pair, pair)
	}
	ADDQ(U32(128), ring)
	repeatUntil(n, 8)
}

// batches writes n Append records of size bytes, a multiple of 16.
func batches() {
	TEXT("batches", NOSPLIT, "func(records, values *byte, n, size int, addr uint64)")
	record := parameter("records")
	values := parameter("values")
	n := parameter("n")
	size := parameter("size")
	addr := parameter("addr")
	swap := both(swap32)
	address := GP64()
	at := GP64()
	piece := XMM()
	Label("next")
	MOVQ(addr, address)
	putAddress(address, record)
	XORL(at.As32(), at.As32())
	Label("piece")
	VMOVDQU(Mem{Base: values, Index: at, Scale: 1}, piece)
	VPSHUFB(swap.AsX(), piece, piece)
	VMOVDQU(piece, Mem{Base: record, Index: at, Scale: 1, Disp: 8})
	ADDQ(U8(16), at)
	CMPQ(at, size)
	JNE(LabelRef("piece"))
	ADDQ(size, addr)
	ADDQ(size, values)
	LEAQ(Mem{Base: record, Index: size, Scale: 1, Disp: 16}, record)
	repeatUntil(n, 1)
}

// slots writes n records, a multiple of 8, each of a slot's address and a word.
func slots() {
	TEXT("slots", NOSPLIT, "func(records, indices, words *byte, n int, base, size uint64)")
	record := parameter("records")
	indices := parameter("indices")
	words := parameter("words")
	n := parameter("n")
	spread := func(name string) VecVirtual {
		v := YMM()
		VMOVQ(parameter(name), v.AsX())
		VPBROADCASTQ(v.AsX(), v)
		return v
	}
	base := spread("base")
	size := spread("size")
	swap := both(swap64)
	Label("next")
	address := YMM()
	even := YMM()
	odd := YMM()
	VPMOVZXDQ(Mem{Base: indices}, address)
	VPMULUDQ(size, address, address)
	VPADDQ(base, address, address)
	VPSHUFB(swap, address, address)
	VPUNPCKLQDQ(Mem{Base: words}, address, even)
	VPUNPCKHQDQ(Mem{Base: words}, address, odd)
	for i, pair := range []VecVirtual{even, odd} {
		VMOVDQU(pair.AsX(), Mem{Base: record, Disp: 16 * i})
		VEXTRACTI128(U8(1), pair, Mem{Base: record, Disp: 32 + 16*i})
	}
	ADDQ(U8(16), indices)
	ADDQ(U8(32), words)
	ADDQ(U8(64), record)
	repeatUntil(n, 4)
}
