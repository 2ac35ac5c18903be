// Generate writes the amd64 assembly of package simd. It is a module of its
// own, so that building rocegen needs no avo. `make generate` runs it.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func main() {
	for blocks := 1; blocks <= 5; blocks++ {
		stamp(1, blocks)
		stamp(2, blocks)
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

func both(m Mem) VecVirtual {
	v := YMM()
	VBROADCASTI128(m, v)
	return v
}

func each32(m Mem) VecVirtual {
	v := YMM()
	VPBROADCASTD(m, v)
	return v
}

// stamp writes frames from records of so many 16-byte blocks, with one frame in
// each 128-bit lane.
func stamp(lanes, blocks int) {
	TEXT(fmt.Sprintf("stamp%dx%d", blocks, lanes), NOSPLIT, "func(job uintptr, frame, record, psnShares *byte, frames int, psn, icrc uint32)")
	j := job{Load(Param("job"), GP64()), "Frame"}
	frame, record, shares := Load(Param("frame"), GP64()), Load(Param("record"), GP64()), Load(Param("psnShares"), GP64())
	frames, psn, icrc := Load(Param("frames"), GP64()), Load(Param("psn"), GP32()), Load(Param("icrc"), GP32())
	BSWAPL(psn) // only its low byte changes, which is now the top one
	stride, psnAt, bodyAt, icrcAt, products := j.load("stride"), j.load("PSNAt"), j.load("BodyAt"), j.load("ICRCAt"), j.load("Products")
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
	reduction, mask := both(barrett), both(p.at("Masks", 16*(blocks-1)))
	multipliers := both(p.at("Multipliers", 0))
	size := 16 * blocks

	Label("next")
	sum, last := YMM(), YMM()
	for b := range blocks {
		block, low, high := YMM(), YMM(), YMM()
		if blocks == 1 {
			VMOVDQU(Mem{Base: record}, width(block))
		} else if VMOVDQU(Mem{Base: record, Disp: 16 * b}, block.AsX()); lanes == 2 {
			VINSERTI128(U8(1), Mem{Base: record, Disp: size + 16*b}, block, block)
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

// affine XORs onto sum a map of x that is tabulated three bits at a time.
func affine(tables job, field string, groups int, x, sum VecVirtual) {
	for group := range groups {
		part := YMM()
		VPSRLD(U8(3*group), x, part)
		VPERMD(tables.at(field, 32*group), part, part)
		VPXOR(part, sum, sum)
	}
}

// keyed writes the 16-byte records of eight keys at a time.
func keyed(name string, withChecksum bool) {
	TEXT(name, NOSPLIT, "func(job uintptr, records, keys, data *byte, n int)")
	j := job{Load(Param("job"), GP64()), "Keyed"}
	records, keys, data, n := Load(Param("records"), GP64()), Load(Param("keys"), GP64()), Load(Param("data"), GP64()), Load(Param("n"), GP64())
	tables, copies := job{j.load("Hashes"), "Hashes"}, j.load("Copies")
	stride, threeStrides := GP64(), GP64()
	IMUL3Q(U8(16), copies, stride)
	IMUL3Q(U8(48), copies, threeStrides)
	base, zero, swap, mask := YMM(), YMM(), both(swap64), each32(j.at("Mask", 0))
	VPBROADCASTQ(j.at("Base", 0), base)
	VPXOR(zero, zero, zero)
	mixers := []VecVirtual{each32(tables.at("Mixers", 0)), each32(tables.at("Mixers", 4))}

	Label("keys")
	key, checksum, first, hash := YMM(), YMM(), YMM(), YMM()
	VMOVDQU(Mem{Base: keys}, key)
	VPXOR(checksum, checksum, checksum)
	affine(tables, "Checksum", 11, key, checksum)
	VPSRLD(U8(8), checksum, first)
	affine(tables, "First", 3, checksum, first)
	// Unpacking works within lanes: bodies[0] is for keys 0, 1, 4 and 5.
	bodies := []VecVirtual{YMM(), YMM()}
	if withChecksum {
		VPUNPCKLDQ(Mem{Base: data}, checksum, bodies[0])
		VPUNPCKHDQ(Mem{Base: data}, checksum, bodies[1])
		ADDQ(U8(32), data)
	} else {
		for half, body := range bodies {
			VMOVDQU(Mem{Base: data, Disp: 16 * half}, body.AsX())
			VINSERTI128(U8(1), Mem{Base: data, Disp: 32 + 16*half}, body, body)
		}
		ADDQ(U8(64), data)
	}
	copyNumber, low, high := GP64(), GP64(), GP64()
	XORL(copyNumber.As32(), copyNumber.As32())
	MOVQ(records, low)
	VMOVDQA(first, hash)

	Label("store")
	LEAQ(Mem{Base: low, Index: stride, Scale: 4}, high)
	VPAND(mask, hash, hash)
	for half, widen := range []func(a, b, c Op){func(a, b, c Op) { VPUNPCKLDQ(a, b, c) }, func(a, b, c Op) { VPUNPCKHDQ(a, b, c) }} {
		address := YMM()
		widen(zero, hash, address)
		VPSLLQ(U8(3), address, address)
		VPADDQ(base, address, address)
		VPSHUFB(swap, address, address)
		for odd, join := range []func(ops ...Op){VPUNPCKLQDQ, VPUNPCKHQDQ} {
			pair := YMM()
			join(bodies[half], address, pair)
			at := []Mem{{}, {Index: stride, Scale: 1}, {Index: stride, Scale: 2}, {Index: threeStrides, Scale: 1}}[2*half+odd]
			at.Base = low
			VMOVDQU(pair.AsX(), at)
			at.Base = high
			VEXTRACTI128(U8(1), pair, at)
		}
	}
	ADDQ(U8(16), low)
	INCQ(copyNumber)
	CMPQ(copyNumber, copies)
	JEQ(LabelRef("done"))
	salt := j.at("Salts", 0)
	salt.Index, salt.Scale = copyNumber, 4
	VPBROADCASTD(salt, hash)
	CMPB(j.at("Mixed", 0), U8(0))
	JNE(LabelRef("mix"))
	VPXOR(first, hash, hash)
	JMP(LabelRef("store"))

	Label("mix")
	VPADDD(key, hash, hash)
	for step, shift := range []uint8{16, 13, 16} {
		shifted := YMM()
		VPSRLD(U8(shift), hash, shifted)
		if VPXOR(shifted, hash, hash); step < len(mixers) {
			VPMULLD(mixers[step], hash, hash)
		}
	}
	JMP(LabelRef("store"))

	Label("done")
	LEAQ(Mem{Base: records, Index: stride, Scale: 8}, records)
	ADDQ(U8(32), keys)
	SUBQ(U8(8), n)
	JNZ(LabelRef("keys"))
	VZEROUPPER()
	RET()
}

// fill repeats a word over n bytes, at least 32 and a multiple of 8. All but the
// first and last store are aligned, so none of those spans two cache lines.
func fill() {
	TEXT("fill", NOSPLIT, "func(b *byte, n int, word uint64)")
	b, end, word, v := Load(Param("b"), GP64()), Load(Param("n"), GP64()), Load(Param("word"), GP64()), YMM()
	LEAQ(Mem{Base: b, Index: end, Scale: 1, Disp: -32}, end)
	VMOVQ(word, v.AsX())
	VPBROADCASTQ(v.AsX(), v)
	VMOVDQU(v, Mem{Base: b})
	VMOVDQU(v, Mem{Base: end})
	IMUL3Q(U8(8), b, RCX)
	ROLQ(CL, word)
	VMOVQ(word, v.AsX())
	VPBROADCASTQ(v.AsX(), v)
	ANDQ(I8(-32), b)
	JMP(LabelRef("test"))
	Label("next")
	VMOVDQA(v, Mem{Base: b})
	Label("test")
	ADDQ(U8(32), b)
	CMPQ(b, end)
	JCS(LabelRef("next"))
	VZEROUPPER()
	RET()
}

// count writes n 32-bit numbers, step apart; n is a multiple of 8.
func count(name string, bigEndian bool) {
	TEXT(name, NOSPLIT, "func(b *byte, n int, first, step uint32)")
	b, n := Load(Param("b"), GP64()), Load(Param("n"), GP64())
	spread := func(name string) VecVirtual {
		v := YMM()
		VMOVD(Load(Param(name), GP32()), v.AsX())
		VPBROADCASTD(v.AsX(), v)
		return v
	}
	values, step, out := spread("first"), spread("step"), YMM()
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
