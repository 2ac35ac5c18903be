package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// lineStops has each of the quote, LF and CR at the index of its low four bits.
var lineStops = constant("stops", 0x22<<16|0xff, 0x0d<<40|0x0a<<16)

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
	stops := both(lineStops)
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
	endLine(n, at, count, stopped)
}

// endLine closes the loop of cells and compressCells. It goes back to "next" until a line stop is found, and
// returns a length of -1 when the text has none or after a jump to "fail".
func endLine(n Register, at, count, stopped GPVirtual) {
	TZCNTQ(stopped, stopped)
	JCC(LabelRef("ended"))
	ADDQ(U8(64), at)
	CMPQ(at, n)
	JLT(LabelRef("next"))
	Label("fail")
	MOVQ(I32(-1), stopped)
	XORQ(at, at)
	Label("ended")
	ADDQ(stopped, at)
	Store(at, Return("length"))
	Store(count, Return("delimiters"))
	VZEROUPPER()
	RET()
}

// compressCells is cells with AVX-512, which gathers the places of 64 bytes in one step. It stores 32 of
// them, and gives up on a line that has more.
func compressCells() {
	TEXT("compressCells", NOSPLIT,
		"func(b *byte, n int, delimiter byte, ends *uint16, wanted int) (length, delimiters int)")
	b, n, ends, wanted := parameter("b"), parameter("n"), parameter("ends"), parameter("wanted")
	var indices []uint64
	for i := range uint64(8) {
		indices = append(indices, 0x0706050403020100+i*0x0808080808080808)
	}
	delimiter, stops, text, places := Z0, Z1, Z2, Z3
	VPBROADCASTB(Load(Param("delimiter"), GP32()), delimiter)
	VBROADCASTI32X4(lineStops, stops)
	at, count, found, stopped, before := GP64(), GP64(), GP64(), GP64(), GP64()
	XORQ(at, at)
	XORQ(count, count)

	Label("next")
	VMOVDQU64(Mem{Base: b, Index: at, Scale: 1}, text)
	VPCMPEQB(delimiter, text, K1)
	VPSHUFB(text, stops, places)
	VPCMPEQB(places, text, K2)
	KMOVQ(K1, found)
	KMOVQ(K2, stopped)
	BLSMSKQ(stopped, before)
	ANDQ(before, found)
	POPCNTQ(found, found)
	CMPQ(count, wanted)
	JGE(LabelRef("stored"))
	CMPQ(found, U8(32))
	JGT(LabelRef("fail"))
	VMOVDQU64(constant("indices", indices...), places)
	VPCOMPRESSB(places, K1, places)
	VPMOVZXBW(Y3, places)
	VPBROADCASTW(at.As32(), text)
	VPADDW(text, places, places)
	VMOVDQU64(places, Mem{Base: ends, Index: count, Scale: 2})
	Label("stored")
	ADDQ(found, count)
	endLine(n, at, count, stopped)
}

// addresses reads an IPv4 address in each lane. The places of its dots and its end choose the shuffle that
// gives each octet a 32-bit element.
func addresses() {
	TEXT("addresses", NOSPLIT, "func(first, second *byte, ends uint32, shapes *byte) (both uint64, ok bool)")
	each := func(name string, element uint64) Mem {
		word := element<<32 | element
		return constant(name, word, word, word, word)
	}
	text, shuffle, values, wrong := YMM(), YMM(), YMM(), YMM()
	VMOVDQU(Mem{Base: Load(Param("first"), GP64())}, text.AsX())
	VINSERTI128(U8(1), Mem{Base: Load(Param("second"), GP64())}, text, text)
	shapes := job{Load(Param("shapes"), GP64()), "addressShapes"}
	ends := Load(Param("ends"), GP32())
	dots, inside, differs := GP32(), GP32(), GP32()
	VPCMPEQB(each("dots", 0x2e2e2e2e), text, wrong)
	VPMOVMSKB(wrong, dots)
	MOVL(ends, inside)
	SUBL(U32(0x10001), inside)
	ANDL(inside, dots)
	ORL(ends, dots)
	XORL(differs, differs)
	for lane := range 2 {
		mask, index := GP32(), GP64()
		MOVWLZX(dots.As16(), mask)
		SHRL(U8(16), dots)
		IMUL3L(U32(0xa0eadcd), mask, index.As32()) // as in addressShapes
		SHRL(U8(24), index.As32())
		XORL(shapes.at("masks", 0).Idx(index, 4), mask)
		ORL(mask, differs)
		ADDL(index.As32(), index.As32())
		if from := shapes.at("shuffles", 0).Idx(index, 8); lane == 0 {
			VMOVDQU(from, shuffle.AsX())
		} else {
			VINSERTI128(U8(1), from, shuffle, shuffle)
		}
	}
	VPSUBB(each("zeroDigits", 0x30303030), text, text)
	VPSHUFB(shuffle, text, text)
	VPSUBUSB(each("nines", 0x09090909), text, wrong)
	VPMADDUBSW(each("digitWeights", 100<<16|10<<8|1), text, values)
	VPMADDWD(each("wordOnes", 1<<16|1), values, values)
	VPSRLD(U8(8), values, text)
	VPOR(text, wrong, wrong)
	VPADDB(shuffle, shuffle, shuffle) // this drops the top bit, and leaves twice the least value
	VPSRLD(U8(25), shuffle, shuffle)
	VPCMPGTD(values, shuffle, text)
	VPOR(text, wrong, wrong)
	VEXTRACTI128(U8(1), values, text.AsX())
	VPACKUSDW(text.AsX(), values.AsX(), values.AsX())
	VPACKUSWB(values.AsX(), values.AsX(), values.AsX())
	result, isRight, hasShape := GP64(), GP8(), GP8()
	VMOVQ(values.AsX(), result)
	VPTEST(wrong, wrong)
	SETEQ(isRight)
	TESTL(differs, differs)
	SETEQ(hasShape)
	ANDB(hasShape, isRight)
	Store(result, Return("both"))
	Store(isRight, Return("ok"))
	VZEROUPPER()
	RET()
}
