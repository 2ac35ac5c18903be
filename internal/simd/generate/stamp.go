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
	width := func(v VecVirtual) Register {
		if lanes == 1 {
			return v.AsX()
		}
		return v
	}
	header := []VecVirtual{YMM(), YMM(), YMM()}
	for i, h := range header {
		VMOVDQU(j.at("Header", 32*i), h)
	}
	p := job{products, "Products"}
	reduction := both(barrett)
	mask := both(p.at("Masks", 16*(blocks-1)))
	multipliers := both(p.at("Multipliers", 0))
	size := 16 * blocks

	Label("next")
	sum := YMM()
	last := YMM()
	for b := range blocks {
		block := YMM()
		low := YMM()
		high := YMM()
		if blocks == 1 {
			VMOVDQU(Mem{Base: record}, width(block))
		} else {
			VMOVDQU(Mem{Base: record, Disp: 16 * b}, block.AsX())
			if lanes == 2 {
				VINSERTI128(U8(1), Mem{Base: record, Disp: size + 16*b}, block, block)
			}
		}
		by := multipliers
		if b > 0 { // there are not registers enough to keep them all
			by = both(p.at("Multipliers", 16*b))
		}
		if b == blocks-1 {
			VPAND(width(mask), width(block), width(last))
			block = last
		}
		VPCLMULQDQ(U8(0x00), width(by), width(block), width(low))
		VPCLMULQDQ(U8(0x11), width(by), width(block), width(high))
		if b == 0 {
			VPXOR(width(low), width(high), width(sum))
		} else {
			VPXOR(width(low), width(high), width(low))
			VPXOR(width(low), width(sum), width(sum))
		}
	}
	quotient := YMM()
	VPCLMULQDQ(U8(0x00), width(reduction), width(sum), width(quotient))
	VPCLMULQDQ(U8(0x10), width(reduction), width(quotient), width(quotient))
	VPXOR(width(quotient), width(sum), width(sum)) // the share is in the third word of each lane

	for lane := range lanes {
		if lane == 1 {
			VEXTRACTI128(U8(1), sum, sum.AsX())
			VEXTRACTI128(U8(1), last, last.AsX())
		}
		for i, h := range header {
			VMOVDQU(h, Mem{Base: frame, Disp: 32 * i})
		}
		word := GP64()
		MOVL(psn, Mem{Base: frame, Index: psnAt, Scale: 1})
		MOVQ(Mem{Base: record, Disp: lane * size}, word)
		MOVQ(word, Mem{Base: frame, Index: psnAt, Scale: 1, Disp: 4})
		body := Mem{Base: frame, Index: bodyAt, Scale: 1}
		if blocks == 1 {
			VMOVHPS(last.AsX(), body)
		} else {
			for b := range blocks - 1 {
				piece := XMM()
				VMOVDQU(Mem{Base: record, Disp: lane*size + 8 + 16*b}, piece)
				VMOVDQU(piece, body.Offset(16*b))
			}
			VMOVDQU(last.AsX(), body.Offset(size-24))
		}
		VPEXTRD(U8(2), sum.AsX(), word.As32())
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
