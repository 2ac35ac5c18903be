package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// cells goes through a line 64 bytes at a time. The length is -1 if the line does not end in the first n,
// a multiple of 64.
func cells() {
	TEXT("cells", NOSPLIT, "func(b *byte, n int, delimiter byte, ends *uint16, wanted int) (length, delimiters int)")
	b := Load(Param("b"), GP64())
	n := Load(Param("n"), GP64())
	ends := Load(Param("ends"), GP64())
	wanted := Load(Param("wanted"), GP64())
	delimiter := YMM()
	VMOVD(Load(Param("delimiter"), GP32()), delimiter.AsX())
	VPBROADCASTB(delimiter.AsX(), delimiter)
	// Each of the quote, LF and CR stands at the index of its low four bits.
	stops := both(constant("stops", 0x22<<16|0xff, 0x0d<<40|0x0a<<16))
	at, count, found, stopped := GP64(), GP64(), GP64(), GP64()
	XORQ(at, at)
	XORQ(count, count)

	Label("next")
	low, high := YMM(), YMM()
	VMOVDQU(Mem{Base: b, Index: at, Scale: 1}, low)
	VMOVDQU(Mem{Base: b, Index: at, Scale: 1, Disp: 32}, high)
	mask := func(to GPVirtual, like func(text VecVirtual) VecVirtual) {
		upper := GP64()
		for i, text := range []VecVirtual{low, high} {
			equal := YMM()
			VPCMPEQB(like(text), text, equal)
			VPMOVMSKB(equal, []GPVirtual{to, upper}[i].As32())
		}
		SHLQ(U8(32), upper)
		ORQ(upper, to)
	}
	mask(found, func(VecVirtual) VecVirtual { return delimiter })
	mask(stopped, func(text VecVirtual) VecVirtual {
		stop := YMM()
		VPSHUFB(text, stops, stop)
		return stop
	})
	before, to := GP64(), GP64()
	BLSMSKQ(stopped, before)
	ANDQ(before, found)
	LEAQ(Mem{Base: ends, Index: count, Scale: 2}, to)
	POPCNTQ(found, before)
	CMPQ(count, wanted)
	LEAQ(Mem{Base: count, Index: before, Scale: 1}, count)
	JGE(LabelRef("counted"))

	// Storing more places than there are spares a branch that cannot be predicted.
	const atOnce = 10
	Label("store")
	for i := range atOnce {
		place := GP64()
		TZCNTQ(found, place)
		ADDQ(at, place)
		MOVW(place.As16(), Mem{Base: to, Disp: 2 * i})
		BLSRQ(found, found)
	}
	LEAQ(Mem{Base: to, Disp: 2 * atOnce}, to)
	JZ(LabelRef("counted"))
	LEAQ(Mem{Base: ends, Index: wanted, Scale: 2}, before)
	CMPQ(to, before)
	JCS(LabelRef("store"))

	Label("counted")
	TZCNTQ(stopped, stopped)
	JCC(LabelRef("ended"))
	ADDQ(U8(64), at)
	CMPQ(at, n)
	JLT(LabelRef("next"))
	MOVQ(I32(-1), stopped)
	XORQ(at, at)
	Label("ended")
	ADDQ(stopped, at)
	Store(at, Return("length"))
	Store(count, Return("delimiters"))
	VZEROUPPER()
	RET()
}
