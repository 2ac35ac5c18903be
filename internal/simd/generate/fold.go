package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// fold returns the state of a CRC after n bytes, at least four vectors of so many 128-bit lanes. With
// copying it also stores the bytes at to. Without, it ORs the first 64 with masks.
func fold(lanes int, copying bool) {
	name, second := "fold", "masks"
	if copying {
		name, second = "copyFold", "to"
	}
	TEXT(fmt.Sprint(name, lanes), NOSPLIT, "func(job uintptr, "+second+", from *byte, n int, state uint32) uint32")
	j := job{parameter("job"), "Folding"}
	to := parameter(second)
	masks := to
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
		if !copying && i*width < 64 {
			or(Mem{Base: masks, Disp: i * width}, sums[i], sums[i], lanes)
		}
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
	last := XMM()
	VMOVDQU(Mem{Base: from, Index: n, Scale: 1, Disp: -16}, last)
	if copying {
		VMOVDQU(last, Mem{Base: to, Index: n, Scale: 1, Disp: -16})
	}
	finish(j, sum, last, n)
	VZEROUPPER()
	RET()
}

// advance moves sum on by the distance of its multipliers, and adds what lies there.
func advance(sum, multipliers, next VecVirtual, lanes int) {
	low := vector(lanes)
	VPCLMULQDQ(U8(0x00), multipliers, sum, low)
	VPCLMULQDQ(U8(0x11), multipliers, sum, sum)
	xor(next, low, low, lanes)
	xor(low, sum, sum, lanes)
}

// foldShort is fold with one block at a time, for at least 16 bytes and no more than there are masks.
func foldShort() {
	TEXT("foldShort", NOSPLIT, "func(job uintptr, masks, from *byte, n int, state uint32) uint32")
	j := job{parameter("job"), "Folding"}
	next := inLanes(j.at("By", 16), 1)
	masks, from, n := parameter("masks"), parameter("from"), parameter("n")
	blockBefore := func(end Register) VecVirtual {
		block := XMM()
		VMOVDQU(Mem{Base: from, Index: end, Scale: 1, Disp: -16}, block)
		VPOR(Mem{Base: masks, Index: end, Scale: 1, Disp: -16}, block, block)
		return block
	}
	sum, end := XMM(), GP64()
	VMOVD(Load(Param("state"), GP32()), sum)
	MOVQ(U32(16), end)
	VPXOR(blockBefore(end), sum, sum)
	JMP(LabelRef("test"))
	Label("next")
	advance(sum, next, blockBefore(end), 1)
	Label("test")
	ADDQ(U8(16), end)
	CMPQ(end, n)
	JLE(LabelRef("next"))
	finish(j, sum, blockBefore(n), n)
	RET()
}

// lastBytes has, at each offset, a mask that keeps so many bytes at the end of a block.
var lastBytes = constant("lastBytes", 0, 0, 1<<64-1, 1<<64-1)

// finish returns the state after n bytes. sum stands for their whole blocks, and last holds their last 16.
func finish(j job, sum, last VecVirtual, n Register) {
	masks := GP64()
	LEAQ(lastBytes, masks)
	ANDQ(U8(15), n)
	VPAND(Mem{Base: masks, Index: n, Scale: 1}, last, last)
	zero := XMM()
	VPXOR(zero, zero, zero)
	advance(last, inLanes(j.at("LastBy", 0), 1), zero, 1)
	SHLQ(U8(4), n)
	multipliers := j.at("LastBy", 0)
	multipliers.Index, multipliers.Scale = n, 1
	advance(sum, inLanes(multipliers, 1), last, 1)
	reduce(sum, inLanes(barrett, 1), 1)
	state := GP32()
	VPEXTRD(U8(2), sum, state)
	Store(state, ReturnIndex(0))
}
