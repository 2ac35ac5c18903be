package xdp

import (
	"github.com/cilium/ebpf/asm"

	"github.com/rocegen/rocegen/datapath/internal/wire"
)

// This file has the program's ways of reading a frame.
//
// A driver may leave any part of a frame in fragments. Above a link MTU of 3498, mlx5 leaves all of
// it there. So a program for such a link judges a frame in place as far as that goes, and
// else starts again on a copy of the headers.

// headersLen is the most that the program reads of a frame, in whole stack slots.
const headersLen = (wire.EthernetLen + 4 + 40 + wire.CMEnd + ipAlignment + 7) &^ 7

// ipAlignment puts the words of a copy's headers at multiples of 4, as the stack requires.
const ipAlignment = 2

// source is where the cursor points.
type source uint8

const (
	whole  source = iota // into a frame that has no fragments
	linear               // into the part of a frame before its fragments
	copied               // into a copy on the stack; the register end then counts the bytes from the cursor on
)

// own returns the name of a label that each source has for itself.
func (a *assembler) own(name string) string {
	if a.source == copied {
		return name + " in the copy"
	}
	return name
}

// need goes to otherwise unless the frame has n bytes from the cursor.
func (a *assembler) need(n int32, otherwise string) {
	switch a.source {
	case copied:
		a.emit(asm.JLT.Imm(end, n, otherwise))
		return
	case linear:
		otherwise = "fragments"
	}
	a.emit(asm.Mov.Reg(asm.R2, cursor), asm.Add.Imm(asm.R2, n), asm.JGT.Reg(asm.R2, end, otherwise))
}

func (a *assembler) advance(n int32) {
	a.emit(asm.Add.Imm(cursor, n))
	if a.source == copied {
		a.emit(asm.Sub.Imm(end, n))
	}
}

// measure puts the frame's length in a register, cut to most. It passes one that is too short to judge.
func (a *assembler) measure(to asm.Register, most int32, measured string) {
	a.emit(
		asm.Mov.Reg(asm.R1, metadata),
		asm.FnXdpGetBuffLen.Call(),
		asm.Mov.Reg(to, asm.R0),
		asm.JLT.Imm(to, wire.EthernetLen, "pass"),
		asm.JLE.Imm(to, most, measured),
		asm.Mov.Imm(to, most),
	)
	a.label(measured)
}

// copyHeaders points the cursor at a copy of the start of the frame.
func (a *assembler) copyHeaders() {
	a.label("fragments")
	a.measure(end, headersLen-ipAlignment, "headers measured")
	a.clear(headers, headersLen)
	a.emit(
		asm.Mov.Reg(cursor, asm.RFP),
		asm.Add.Imm(cursor, headers+ipAlignment),
		asm.Mov.Reg(asm.R1, metadata),
		asm.Mov.Imm(asm.R2, 0),
		asm.Mov.Reg(asm.R3, cursor),
		asm.Mov.Reg(asm.R4, end),
		asm.FnXdpLoadBytes.Call(), // it cannot fail within the frame's own length
	)
	a.source = copied
}

// expect goes to otherwise unless the field at the offset has the value.
func (a *assembler) expect(offset int16, size asm.Size, value int32, otherwise string) {
	a.emit(asm.LoadMem(asm.R2, cursor, offset, size), asm.JNE.Imm(asm.R2, value, otherwise))
}

// loadWord puts a big-endian word of the frame in R2.
func (a *assembler) loadWord(offset int16) {
	a.emit(asm.LoadMem(asm.R2, cursor, offset, asm.Word), asm.HostTo(asm.BE, asm.R2, asm.Word))
}

// store writes a whole stack slot. Without CAP_PERFMON, Linux 6.1 refuses to write a part
// of a slot whose start has been written from a register.
func (a *assembler) store(slot int16, from asm.Register) {
	a.emit(asm.StoreMem(asm.RFP, slot, from, asm.DWord))
}

// set writes a number to a stack slot, by way of R2.
func (a *assembler) set(slot int16, value int64) {
	a.emit(asm.LoadImm(asm.R2, value, asm.DWord))
	a.store(slot, asm.R2)
}

func (a *assembler) clear(from, n int16) {
	a.emit(asm.Mov.Imm(asm.R2, 0))
	for at := int16(0); at < n; at += 8 {
		a.store(from+at, asm.R2)
	}
}

// copyWord writes a stack slot with a word of the frame in its upper half, and R2 in its lower.
func (a *assembler) copyWord(from, slot int16) {
	a.emit(asm.LoadMem(asm.R3, cursor, from, asm.Word), asm.LSh.Imm(asm.R3, 32), asm.Or.Reg(asm.R2, asm.R3))
	a.store(slot, asm.R2)
}

// copySlots copies n bytes of the frame, a multiple of 8, to the stack.
func (a *assembler) copySlots(from, to, n int16) {
	for i := int16(0); i < n; i += 8 {
		a.emit(asm.LoadMem(asm.R2, cursor, from+i, asm.Word))
		a.copyWord(from+i+4, to+i)
	}
}
