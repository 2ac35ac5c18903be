package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// spread32 loads a 32-bit parameter into each element of a vector.
func spread32(name string) VecVirtual {
	v := YMM()
	VMOVD(Load(Param(name), GP32()), v.AsX())
	VPBROADCASTD(v.AsX(), v)
	return v
}

// draw writes n random keys, a multiple of 8, by the formula of Drawing.Key.
func draw() {
	TEXT("draw", NOSPLIT, "func(job uintptr, keys *byte, n int, first uint32)")
	j := job{parameter("job"), "Drawing"}
	keys := parameter("keys")
	n := parameter("n")
	counter := spread32("first")
	step := each32(j.at("Step", 0))
	salt := each32(j.at("Salt", 0))
	mixers := []VecVirtual{each32(j.at("Mixers", 0)), each32(j.at("Mixers", 4))}
	modulus := YMM()
	VPBROADCASTQ(j.at("Modulus", 0), modulus)
	whole := GP32() // the modulus is 2^32
	MOVL(j.at("Modulus", 4), whole)
	VPADDD(ramp, counter, counter)
	VPMULLD(step, counter, counter)
	VPADDD(each32(j.at("Offset", 0)), counter, counter)
	VPSLLD(U8(3), step, step)
	Label("next")
	x := YMM()
	shifted := YMM()
	VPSRLD(U8(16), counter, x)
	VPXOR(counter, x, x)
	VPMULLD(mixers[0], x, x)
	VPXOR(salt, x, x)
	VPSRLD(U8(13), x, shifted)
	VPXOR(shifted, x, x)
	VPMULLD(mixers[1], x, x)
	VPSRLD(U8(16), x, shifted)
	VPXOR(shifted, x, x)
	TESTL(whole, whole)
	JNZ(LabelRef("store"))
	VPSRLQ(U8(32), x, shifted)
	VPMULUDQ(modulus, x, x)
	VPMULUDQ(modulus, shifted, shifted)
	VPSRLQ(U8(32), x, x)
	VPBLENDD(U8(0xaa), shifted, x, x)
	Label("store")
	VMOVDQU(x, Mem{Base: keys})
	VPADDD(step, counter, counter)
	ADDQ(U8(32), keys)
	repeatUntil(n, 8)
}

// pick writes the indices of those of n keys, a multiple of 8, that Range.Has. It
// returns how many that is, and may write 8 more.
func pick() {
	TEXT("pick", NOSPLIT, "func(picks, keys *byte, n int, table *byte, factor, low, last uint32) int")
	picks := parameter("picks")
	keys := parameter("keys")
	n := parameter("n")
	table := parameter("table")
	factor := spread32("factor")
	low := spread32("low")
	last := spread32("last")
	step := each32(constant("eightKeys", 8))
	base := YMM()
	picked := GP64()
	VPXOR(base, base, base)
	XORL(picked.As32(), picked.As32())
	Label("next")
	x := YMM()
	bounded := YMM()
	mask := GP64()
	VPMULLD(Mem{Base: keys}, factor, x)
	VPSUBD(low, x, x)
	VPMINUD(last, x, bounded)
	VPCMPEQD(bounded, x, x)
	VMOVMSKPS(x, mask.As32())
	VPMOVZXBD(Mem{Base: table, Index: mask, Scale: 8}, x)
	VPADDD(base, x, x)
	VMOVDQU(x, Mem{Base: picks, Index: picked, Scale: 4})
	POPCNTL(mask.As32(), mask.As32())
	ADDQ(mask, picked)
	VPADDD(step, base, base)
	ADDQ(U8(32), keys)
	SUBQ(U8(8), n)
	JNZ(LabelRef("next"))
	Store(picked, ReturnIndex(0))
	VZEROUPPER()
	RET()
}

// prefetch asks, with a hint, for the cache line at each record's address plus an offset.
func prefetch(name string, hint func(Op)) {
	TEXT(name, NOSPLIT, "func(records *byte, n, stride int, offset uintptr)")
	record := parameter("records")
	n := parameter("n")
	stride := parameter("stride")
	offset := parameter("offset")
	Label("next")
	address := GP64()
	MOVQ(Mem{Base: record}, address)
	BSWAPQ(address)
	hint(Mem{Base: address, Index: offset, Scale: 1})
	ADDQ(stride, record)
	repeatUntil(n, 1)
}
