package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// fold reduces n bytes to 16 that have the same CRC, with vectors of so many 128-bit lanes. n is a
// multiple of 16, and at least four vectors. With copying it also stores the bytes at to.
func fold(lanes int, copying bool) {
	name := "fold"
	if copying {
		name = "copyFold"
	}
	TEXT(fmt.Sprint(name, lanes), NOSPLIT, "func(job uintptr, to, from *byte, n int, state uint32) (low, high uint64)")
	j := job{parameter("job"), "Folding"}
	to := parameter("to")
	from := parameter("from")
	n := parameter("n")
	width := 16 * lanes
	at := GP64()
	XORL(at.As32(), at.As32())

	by := func(blocks, lanes int) VecVirtual { return inLanes(j.at("By", 16*blocks), lanes) }
	take := func(lanes, offset int) VecVirtual {
		v := vector(lanes)
		move(Mem{Base: from, Index: at, Scale: 1, Disp: offset}, v, lanes)
		if copying {
			move(v, Mem{Base: to, Index: at, Scale: 1, Disp: offset}, lanes)
		}
		return v
	}
	// advance moves sum on by the distance of its multipliers, and adds what lies there.
	advance := func(sum, multipliers, next VecVirtual, lanes int) {
		low := vector(lanes)
		VPCLMULQDQ(U8(0x00), multipliers, sum, low)
		VPCLMULQDQ(U8(0x11), multipliers, sum, sum)
		xor(next, low, low, lanes)
		xor(low, sum, sum, lanes)
	}
	// while runs a body for each whole step of the bytes that are left.
	while := func(label string, step int, body func()) {
		end := GP64()
		LEAQ(Mem{Base: n, Disp: -step}, end)
		JMP(LabelRef(label + "Test"))
		Label(label)
		body()
		ADDQ(U32(step), at)
		Label(label + "Test")
		CMPQ(at, end)
		JLE(LabelRef(label))
	}

	var sums [4]VecVirtual
	for i := range sums {
		sums[i] = take(lanes, i*width)
	}
	state := vector(lanes)
	VMOVD(Load(Param("state"), GP32()), state.AsX())
	xor(state, sums[0], sums[0], lanes)
	ADDQ(U32(len(sums)*width), at)
	far := by(len(sums)*lanes, lanes)
	while("four", len(sums)*width, func() {
		for i, sum := range sums {
			advance(sum, far, take(lanes, i*width), lanes)
		}
	})
	near := by(lanes, lanes)
	advance(sums[0], near, sums[1], lanes)
	advance(sums[2], near, sums[3], lanes)
	advance(sums[0], by(2*lanes, lanes), sums[2], lanes)
	sum := sums[0]
	while("one", width, func() { advance(sum, near, take(lanes, 0), lanes) })
	for half := lanes / 2; half > 0; half /= 2 {
		lower, upper := vector(half), vector(half)
		if half == 2 {
			VEXTRACTI64X4(U8(1), sum, upper)
			VMOVDQA(sum.AsY(), lower)
		} else {
			VEXTRACTI128(U8(1), sum, upper)
			VMOVDQA(sum.AsX(), lower)
		}
		advance(lower, by(half, half), upper, half)
		sum = lower
	}
	next := by(1, 1)
	while("block", 16, func() { advance(sum, next, take(1, 0), 1) })
	storeHalves(sum)
	VZEROUPPER()
	RET()
}

// foldMasked is fold for a short message, whose first three blocks are ORed with masks. n is at least 48.
func foldMasked() {
	TEXT("foldMasked", NOSPLIT, "func(job uintptr, masks, from *byte, n int, state uint32) (low, high uint64)")
	next := inLanes(job{parameter("job"), "Folding"}.at("By", 16), 1)
	masks, from, n := parameter("masks"), parameter("from"), parameter("n")
	sum, block := XMM(), XMM()
	VMOVD(Load(Param("state"), GP32()), sum)
	advance := func() {
		low := XMM()
		VPCLMULQDQ(U8(0x00), next, sum, low)
		VPCLMULQDQ(U8(0x11), next, sum, sum)
		VPXOR(block, low, low)
		VPXOR(low, sum, sum)
	}
	for i := range 3 {
		VMOVDQU(Mem{Base: from, Disp: 16 * i}, block)
		VPOR(Mem{Base: masks, Disp: 16 * i}, block, block)
		if i == 0 {
			VPXOR(block, sum, sum)
		} else {
			advance()
		}
	}
	at := GP64()
	MOVQ(U32(48), at)
	JMP(LabelRef("test"))
	Label("next")
	VMOVDQU(Mem{Base: from, Index: at, Scale: 1}, block)
	advance()
	ADDQ(U8(16), at)
	Label("test")
	CMPQ(at, n)
	JLT(LabelRef("next"))
	storeHalves(sum)
	RET()
}

// storeHalves makes the low and the high word of a 128-bit sum the results of the function.
func storeHalves(sum Register) {
	word := GP64()
	VMOVQ(sum, word)
	Store(word, ReturnIndex(0))
	VPEXTRQ(U8(1), sum, word)
	Store(word, ReturnIndex(1))
}
