package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// The keys of eight paths fill five vectors.
const hops, pathKeys = 5, 40

// tabulated returns a vector of f(first) to f(first+7).
func tabulated(name string, first int, f func(i int) uint32) Mem {
	var words [4]uint64
	for i := range 8 {
		words[i/2] |= uint64(f(first+i)) << (32 * (i % 2))
	}
	return constant(fmt.Sprint(name, first), words[:]...)
}

// countPaths writes n keys, a multiple of 40: consecutive numbers, each five times.
func countPaths() {
	var ramps [hops]Mem
	for i := range ramps {
		ramps[i] = tabulated("pathOf", 8*i, func(i int) uint32 { return uint32(i / hops) })
	}
	eight := constant("eight", 8)
	TEXT("countPaths", NOSPLIT, "func(keys *byte, n int, first uint32)")
	keys := parameter("keys")
	n := parameter("n")
	first := YMM()
	step := each32(eight)
	VMOVD(Load(Param("first"), GP32()), first.AsX())
	VPBROADCASTD(first.AsX(), first)
	Label("next")
	for i, ramp := range ramps {
		out := YMM()
		VPADDD(ramp, first, out)
		VMOVDQU(out, Mem{Base: keys, Disp: 32 * i})
	}
	VPADDD(step, first, first)
	ADDQ(U32(4*pathKeys), keys)
	repeatUntil(n, pathKeys)
}

// wholePaths goes through n keys, 40 at a time, while each five are equal. It
// returns how many are left.
func wholePaths() {
	offsets := []int{0, 8, 16, 24, 31}
	masks := []Mem{} // each key is compared with the next
	for _, at := range offsets {
		masks = append(masks, tabulated("inPath", at, func(i int) uint32 { return -uint32(min(1, (i+1)%hops)) }))
	}
	TEXT("wholePaths", NOSPLIT, "func(keys *byte, n int) int")
	keys := parameter("keys")
	n := parameter("n")
	differ := YMM()
	VPXOR(differ, differ, differ)
	Label("next")
	for i, at := range offsets {
		v := YMM()
		VMOVDQU(Mem{Base: keys, Disp: 4 * at}, v)
		VPXOR(Mem{Base: keys, Disp: 4*at + 4}, v, v)
		VPAND(masks[i], v, v)
		VPOR(v, differ, differ)
	}
	VPTEST(differ, differ)
	JNZ(LabelRef("done"))
	ADDQ(U32(4*pathKeys), keys)
	SUBQ(U8(pathKeys), n)
	JNZ(LabelRef("next"))
	Label("done")
	Store(n, ReturnIndex(0))
	VZEROUPPER()
	RET()
}

// paths writes copy 0 of n whole Postcarding paths, stride bytes apart.
func paths() {
	TEXT("paths", NOSPLIT, "func(tables, records, keys, values *byte, n, stride int, base, mask uint64)")
	tables := parameter("tables")
	record := parameter("records")
	keys := parameter("keys")
	values := parameter("values")
	n := parameter("n")
	stride := parameter("stride")
	base := parameter("base")
	mask := parameter("mask")
	Label("next")
	masks := XMM()
	last := GP64()
	index := GP64()
	VMOVDQU(Mem{Base: values}, masks)
	MOVL(Mem{Base: values, Disp: 16}, last.As32())
	for row := range 4 {
		MOVBLZX(Mem{Base: keys, Disp: row}, index.As32())
		SHLL(U8(5), index.As32())
		entry := Mem{Base: tables, Index: index, Scale: 1, Disp: row * 256 * 32}
		VPXOR(entry, masks, masks)
		XORQ(entry.Offset(16), last)
	}
	VMOVDQU(masks, Mem{Base: record, Disp: 8})
	MOVQ(last, Mem{Base: record, Disp: 24})
	SHRQ(U8(32), last)
	ANDQ(mask, last)
	SHLQ(U8(5), last)
	ADDQ(base, last)
	putAddress(last, record)
	ADDQ(U8(20), keys)
	ADDQ(U8(20), values)
	ADDQ(stride, record)
	repeatUntil(n, 1)
}
