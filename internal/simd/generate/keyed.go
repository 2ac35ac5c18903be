package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// affine XORs onto sum a map of x that is tabulated three bits at a time.
func affine(tables job, field string, groups int, x, sum VecVirtual) {
	for group := range groups {
		part := YMM()
		VPSRLD(U8(3*group), x, part)
		VPERMD(tables.at(field, 32*group), part, part)
		VPXOR(part, sum, sum)
	}
}

// keyed writes the first 16 bytes of the records of eight keys at a time.
func keyed(name string, withChecksum bool) {
	TEXT(name, NOSPLIT, "func(job uintptr, records, keys, data *byte, n int)")
	j := job{Load(Param("job"), GP64()), "Keyed"}
	records := Load(Param("records"), GP64())
	keys := Load(Param("keys"), GP64())
	data := Load(Param("data"), GP64())
	n := Load(Param("n"), GP64())
	tables := job{j.load("Hashes"), "Hashes"}
	copies := j.load("Redundancy")
	stride := GP64()
	threeStrides := GP64()
	MOVQ(copies, stride)
	IMULQ(j.at("RecordLen", 0), stride)
	IMUL3Q(U8(3), stride, threeStrides)
	base := YMM()
	zero := YMM()
	slotBits := XMM()
	VMOVQ(j.at("SlotBits", 0), slotBits)
	swap := both(swap64)
	mask := each32(j.at("Mask", 0))
	VPBROADCASTQ(j.at("Base", 0), base)
	VPXOR(zero, zero, zero)
	mixers := []VecVirtual{each32(tables.at("Mixers", 0)), each32(tables.at("Mixers", 4))}

	Label("keys")
	key := YMM()
	checksum := YMM()
	first := YMM()
	hash := YMM()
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
	copyNumber := GP64()
	low := GP64()
	high := GP64()
	XORL(copyNumber.As32(), copyNumber.As32())
	MOVQ(records, low)
	VMOVDQA(first, hash)

	Label("store")
	LEAQ(Mem{Base: low, Index: stride, Scale: 4}, high)
	VPAND(mask, hash, hash)
	widenings := []func(a, b, c Op){
		func(a, b, c Op) { VPUNPCKLDQ(a, b, c) },
		func(a, b, c Op) { VPUNPCKHDQ(a, b, c) },
	}
	rows := []Mem{{}, {Index: stride, Scale: 1}, {Index: stride, Scale: 2}, {Index: threeStrides, Scale: 1}}
	for half, widen := range widenings {
		address := YMM()
		widen(zero, hash, address)
		VPSLLQ(slotBits, address, address)
		VPADDQ(base, address, address)
		VPSHUFB(swap, address, address)
		for odd, join := range []func(ops ...Op){VPUNPCKLQDQ, VPUNPCKHQDQ} {
			pair := YMM()
			join(bodies[half], address, pair)
			at := rows[2*half+odd]
			at.Base = low
			VMOVDQU(pair.AsX(), at)
			at.Base = high
			VEXTRACTI128(U8(1), pair, at)
		}
	}
	ADDQ(j.at("RecordLen", 0), low)
	INCQ(copyNumber)
	CMPQ(copyNumber, copies)
	JEQ(LabelRef("done"))
	salt := j.at("Salts", 0)
	salt.Index = copyNumber
	salt.Scale = 4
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
		VPXOR(shifted, hash, hash)
		if step < len(mixers) {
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
