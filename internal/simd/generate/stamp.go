package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// stamp writes frames from records of so many 16-byte blocks, with one frame in
// each 128-bit lane.
func stamp(lanes, blocks int) {
	TEXT(fmt.Sprintf("stamp%dx%d", blocks, lanes), NOSPLIT,
		"func(job uintptr, frame, record, psnShares *byte, frames int, psn, icrc uint32)")
	j := job{Load(Param("job"), GP64()), "Frame"}
	frame := Load(Param("frame"), GP64())
	record := Load(Param("record"), GP64())
	shares := Load(Param("psnShares"), GP64())
	frames := Load(Param("frames"), GP64())
	psn := Load(Param("psn"), GP32())
	icrc := Load(Param("icrc"), GP32())
	BSWAPL(psn) // only its low byte changes, which is now the top one
	stride := j.load("stride")
	psnAt := j.load("PSNAt")
	bodyAt := j.load("BodyAt")
	icrcAt := j.load("ICRCAt")
	products := j.load("Products")
	header := []VecVirtual{YMM(), YMM(), YMM()}
	for i, h := range header {
		VMOVDQU(j.at("Header", 32*i), h)
	}
	p := job{products, "Products"}
	reduction := inLanes(barrett, lanes)
	mask := inLanes(p.at("Masks", 16*(blocks-1)), lanes)
	var multipliers []VecVirtual
	for b := range blocks {
		multipliers = append(multipliers, inLanes(p.at("Multipliers", 16*b), lanes))
	}
	size := 16 * blocks

	Label("next")
	sum := vector(lanes)
	var last VecVirtual
	for b, by := range multipliers {
		block := vector(lanes)
		if blocks == 1 {
			move(Mem{Base: record}, block, lanes)
		} else {
			var rows []Mem
			for lane := range lanes {
				rows = append(rows, Mem{Base: record, Disp: lane*size + 16*b})
			}
			block = fromRows(rows)
		}
		if b == blocks-1 {
			and(mask, block, block, lanes)
			last = block
		}
		low := vector(lanes)
		high := vector(lanes)
		VPCLMULQDQ(U8(0x00), by, block, low)
		VPCLMULQDQ(U8(0x11), by, block, high)
		if b == 0 {
			xor(low, high, sum, lanes)
		} else {
			xor(low, high, low, lanes)
			xor(low, sum, sum, lanes)
		}
	}
	reduce(sum, reduction, lanes)

	for lane := range lanes {
		sum, last := laneOf(sum, lane, lanes), laneOf(last, lane, lanes)
		for i, h := range header {
			VMOVDQU(h, Mem{Base: frame, Disp: 32 * i})
		}
		word := GP64()
		MOVL(psn, Mem{Base: frame, Index: psnAt, Scale: 1})
		MOVQ(Mem{Base: record, Disp: lane * size}, word)
		MOVQ(word, Mem{Base: frame, Index: psnAt, Scale: 1, Disp: 4})
		body := Mem{Base: frame, Index: bodyAt, Scale: 1}
		if blocks == 1 {
			VMOVHPS(last, body)
		} else {
			for at := 0; at < size-24; at += 32 { // what a wide piece has too much, last covers
				piece := vector(min(2, (size-8-at)/16))
				VMOVDQU(Mem{Base: record, Disp: lane*size + 8 + at}, piece)
				VMOVDQU(piece, body.Offset(at))
			}
			VMOVDQU(last, body.Offset(size-24))
		}
		VPEXTRD(U8(2), sum, word.As32())
		XORL(Mem{Base: shares, Disp: 4 * lane}, word.As32())
		XORL(icrc, word.As32())
		MOVL(word.As32(), Mem{Base: frame, Index: icrcAt, Scale: 1})
		ADDL(U32(1<<24), psn)
		ADDQ(stride, frame)
	}
	ADDQ(U32(lanes*size), record)
	ADDQ(U8(4*lanes), shares)
	SUBQ(U8(lanes), frames)
	JNZ(LabelRef("next"))
	VZEROUPPER()
	RET()
}
