package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// sums writes the CRC of each of n records behind the bytes that it covers, with one record in each 128-bit lane.
func sums(lanes int) {
	TEXT(fmt.Sprint("sums", lanes), NOSPLIT, "func(job uintptr, records *byte, stride, n int)")
	j := job{parameter("job"), "Summing"}
	record := parameter("records")
	stride := parameter("stride")
	n := parameter("n")
	threeStrides := GP64()
	LEAQ(Mem{Base: stride, Index: stride, Scale: 2}, threeStrides)
	rowsAt := func(base Register) []Mem {
		return []Mem{
			{Base: base}, {Base: base, Index: stride, Scale: 1}, {Base: base, Index: stride, Scale: 2},
			{Base: base, Index: threeStrides, Scale: 1},
		}[:lanes]
	}
	last := j.load("Len")
	SUBQ(U8(16), last)
	zeros := GP32()
	MOVL(j.at("OfZeros", 0), zeros)
	mask := inLanes(j.at("LastMask", 0), lanes)
	lastBy := inLanes(j.at("LastBy", 0), lanes)
	reduction := inLanes(barrett, lanes)

	Label("next")
	end, block, at := GP64(), GP64(), GP64()
	sum, high := vector(lanes), vector(lanes)
	LEAQ(Mem{Base: record, Index: last, Scale: 1}, end)
	v := fromRows(rowsAt(end))
	and(mask, v, v, lanes)
	VPCLMULQDQ(U8(0x00), lastBy, v, sum)
	VPCLMULQDQ(U8(0x11), lastBy, v, high)
	xor(high, sum, sum, lanes)
	XORL(at.As32(), at.As32())
	Label("block")
	LEAQ(Mem{Base: record, Index: at, Scale: 1}, block)
	multipliers := j.at("By", 0)
	multipliers.Index, multipliers.Scale = at, 1
	v, by := fromRows(rowsAt(block)), inLanes(multipliers, lanes)
	VPCLMULQDQ(U8(0x11), by, v, high)
	VPCLMULQDQ(U8(0x00), by, v, v)
	xor(high, v, v, lanes)
	xor(v, sum, sum, lanes)
	ADDQ(U8(16), at)
	CMPQ(at, last)
	JLT(LabelRef("block"))
	reduce(sum, reduction, lanes)
	for lane, row := range rowsAt(end) {
		word := GP32()
		VPEXTRD(U8(2), laneOf(sum, lane, lanes), word)
		XORL(zeros, word)
		MOVL(word, row.Offset(16))
	}
	LEAQ(Mem{Base: record, Index: stride, Scale: uint8(lanes)}, record)
	repeatUntil(n, uint8(lanes))
}
