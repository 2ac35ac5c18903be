// Generate writes the amd64 assembly of package simd. It is a module of its
// own, so that building rocegen needs no avo. `make generate` runs it.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func main() {
	for blocks := 1; blocks <= 5; blocks++ {
		stamp(1, blocks)
		stamp(2, blocks)
		stamp(4, blocks)
	}
	for _, lanes := range []int{1, 2, 4} {
		fold(lanes, false)
		fold(lanes, true)
		sums(lanes)
	}
	keyed("keyWrites", true)
	keyed("increments", false)
	fill()
	count("count", false)
	count("countBigEndian", true)
	describe()
	batches()
	paths()
	countPaths()
	wholePaths()
	slots()
	draw()
	splitMix()
	pick()
	foldShort()
	cells()
	compressCells()
	addresses()
	prefetch("prefetchNear", PREFETCHT0)
	prefetch("prefetchFar", PREFETCHT1)
	match()
	gather()
	copyAll()
	stream()
	fence()
	cpuid()
	Generate()
}

// job is a pointer to a struct of package simd, whose offsets go_asm.h gives.
type job struct {
	base Register
	name string
}

func (j job) at(field string, offset int) Mem {
	return Mem{Base: j.base, Symbol: Symbol{Name: j.name + "_" + field}, Disp: offset}
}

func (j job) load(field string) GPVirtual {
	r := GP64()
	MOVQ(j.at(field, 0), r)
	return r
}

func constant(name string, words ...uint64) Mem {
	m := GLOBL(name, RODATA|NOPTR)
	for i, word := range words {
		DATA(8*i, U64(word))
	}
	return m
}

var (
	// The quotient x^95/P and the polynomial P, reflected, for Barrett's reduction.
	barrett = constant("barrett", 0xb4e5b025f7011641, 0x1db710641)
	swap64  = constant("swap64", 0x0001020304050607, 0x08090a0b0c0d0e0f)
	swap32  = constant("swap32", 0x0405060700010203, 0x0c0d0e0f08090a0b)
	ramp    = constant("ramp", 1<<32, 3<<32|2, 5<<32|4, 7<<32|6)
)

func both(m Mem) VecVirtual { return inLanes(m, 2) }

// each32 loads four bytes into each 32-bit element of a vector.
func each32(m Mem) VecVirtual {
	v := YMM()
	VPBROADCASTD(m, v)
	return v
}

// count writes n 32-bit numbers, step apart; n is a multiple of 8.
func count(name string, bigEndian bool) {
	TEXT(name, NOSPLIT, "func(b *byte, n int, first, step uint32)")
	b := Load(Param("b"), GP64())
	n := Load(Param("n"), GP64())
	values := spread32("first")
	step := spread32("step")
	out := YMM()
	VPMULLD(ramp, step, out)
	VPADDD(out, values, values)
	VPSLLD(U8(3), step, step)
	if bigEndian {
		swap := both(swap32)
		Label("next")
		VPSHUFB(swap, values, out)
	} else {
		Label("next")
		out = values
	}
	VMOVDQU(out, Mem{Base: b})
	VPADDD(step, values, values)
	ADDQ(U8(32), b)
	SUBQ(U8(8), n)
	JNZ(LabelRef("next"))
	VZEROUPPER()
	RET()
}

func cpuid() {
	TEXT("extendedFeatures", NOSPLIT, "func() uint32")
	MOVL(U32(7), EAX)
	XORL(ECX, ECX)
	CPUID()
	Store(ECX, ReturnIndex(0))
	RET()
}
