package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// each64 loads eight bytes into each 64-bit element of a vector.
func each64(m Mem) VecVirtual {
	v := YMM()
	VPBROADCASTQ(m, v)
	return v
}

// splitMix turns n numbers, a multiple of 4, into random ones by the formula of Spread.Of.
func splitMix() {
	factors := constant("splitMixFactors", 0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb)
	TEXT("splitMix", NOSPLIT, "func(job uintptr, values, numbers *byte, n int)")
	j := job{parameter("job"), "Spread"}
	values := parameter("values")
	numbers := parameter("numbers")
	n := parameter("n")
	var lower, upper [3]VecVirtual
	for i := range lower {
		lower[i], upper[i] = each64(factors.Offset(8*i)), each32(factors.Offset(8*i+4))
	}
	seed, low, span := each64(j.at("Seed", 0)), each64(j.at("Low", 0)), each64(j.at("Span", 0))
	VPADDQ(lower[0], seed, seed) // the sequence counts from 1
	z, a, b := YMM(), YMM(), YMM()
	multiply := func(i int) { // AVX2 multiplies only halves
		VPSRLQ(U8(32), z, a)
		VPMULUDQ(lower[i], a, a)
		VPMULUDQ(upper[i], z, b)
		VPADDQ(a, b, a)
		VPSLLQ(U8(32), a, a)
		VPMULUDQ(lower[i], z, z)
		VPADDQ(a, z, z)
	}
	shift := func(bits uint8) {
		VPSRLQ(U8(bits), z, a)
		VPXOR(a, z, z)
	}
	Label("next")
	VMOVDQU(Mem{Base: numbers}, z)
	multiply(0)
	VPADDQ(seed, z, z)
	shift(30)
	multiply(1)
	shift(27)
	multiply(2)
	shift(31)
	CMPQ(j.at("Span", 0), U8(0))
	JEQ(LabelRef("store"))
	VPSRLQ(U8(32), z, a)
	VPMULUDQ(span, a, a)
	VPMULUDQ(span, z, z)
	VPSRLQ(U8(32), z, z)
	VPADDQ(a, z, z)
	VPSRLQ(U8(32), z, z)
	VPADDQ(low, z, z)
	Label("store")
	VMOVDQU(z, Mem{Base: values})
	ADDQ(U8(32), numbers)
	ADDQ(U8(32), values)
	repeatUntil(n, 4)
}
