package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// These pick the instruction for vectors of 1, 2 or 4 lanes of 128 bits. Only 4 need AVX-512.

func vector(lanes int) VecVirtual {
	return map[int]func() VecVirtual{1: XMM, 2: YMM, 4: ZMM}[lanes]()
}

func move(from, to Op, lanes int) {
	if lanes == 4 {
		VMOVDQU64(from, to)
	} else {
		VMOVDQU(from, to)
	}
}

func xor(a, b, to Op, lanes int) {
	if lanes == 4 {
		VPXORQ(a, b, to)
	} else {
		VPXOR(a, b, to)
	}
}

func or(a, b, to Op, lanes int) {
	if lanes == 4 {
		VPORQ(a, b, to)
	} else {
		VPOR(a, b, to)
	}
}

func and(a, b, to Op, lanes int) {
	if lanes == 4 {
		VPANDQ(a, b, to)
	} else {
		VPAND(a, b, to)
	}
}

// inLanes loads 16 bytes into each lane of a vector.
func inLanes(m Mem, lanes int) VecVirtual {
	v := vector(lanes)
	switch lanes {
	case 1:
		VMOVDQU(m, v)
	case 2:
		VBROADCASTI128(m, v)
	default:
		VBROADCASTI32X4(m, v)
	}
	return v
}

// fromRows loads 16 bytes from each row into a lane of a vector.
func fromRows(rows []Mem) VecVirtual {
	v := inLanes(rows[0], len(rows))
	for lane := 1; lane < len(rows); lane++ {
		if len(rows) == 4 {
			VINSERTI32X4(U8(lane), rows[lane], v, v)
		} else {
			VINSERTI128(U8(lane), rows[lane], v, v)
		}
	}
	return v
}

// reduce turns each lane's sum of products into its share of a CRC, in the lane's third word.
func reduce(sum, reduction VecVirtual, lanes int) {
	quotient := vector(lanes)
	VPCLMULQDQ(U8(0x00), reduction, sum, quotient)
	VPCLMULQDQ(U8(0x10), reduction, quotient, quotient)
	xor(quotient, sum, sum, lanes)
}

// laneOf returns one lane of a vector.
func laneOf(v VecVirtual, lane, lanes int) Register {
	if lane == 0 {
		return v.AsX()
	}
	x := XMM()
	if lanes == 4 {
		VEXTRACTI32X4(U8(lane), v, x)
	} else {
		VEXTRACTI128(U8(lane), v, x)
	}
	return x
}
