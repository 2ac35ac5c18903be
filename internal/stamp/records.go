package stamp

import (
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// Shape is what the frames of one batch have in common.
type Shape struct {
	// Opcode is one of RC's atomics or single-frame SENDs or WRITEs, or AtomicAcknowledge. Immediate
	// data is the low half of the body's first word, taken little-endian.
	Opcode roce.Opcode
	// Repeat says that the record's body is one 8-byte word, which is repeated
	// and cut to Size. Without it Size is at most MaxInline.
	Repeat bool
	// Size is the payload's length, at least 1. For an atomic it is 8: the body is the
	// big-endian addend or new value, and COMPARE_SWAP compares with 0. For
	// AtomicAcknowledge it is 12: the body is the AETH and the earlier value, as on the wire.
	Size uint16
}

// AtomicAnswers is the shape of the answers to FETCH_ADDs.
var AtomicAnswers = Shape{Opcode: roce.AtomicAcknowledge, Size: 12}

// Repeated returns the shape of frames whose payload is a word, over and over.
func Repeated(op roce.Opcode, size int) Shape {
	return Shape{Opcode: op, Size: uint16(size), Repeat: size > 8}
}

func (s Shape) isAtomic() bool { return s.Opcode.Is(roce.HasAtomicETH) }

// hasAddress reports whether a record's address is part of its frame.
func (s Shape) hasAddress() bool { return s.Opcode.Is(roce.HasRETH | roce.HasAtomicETH) }

// bodyOffset returns where the body lies, from the start of the BTH.
func (s Shape) bodyOffset() int {
	if s.isAtomic() {
		return operandOffset
	}
	offset := bthLen
	if s.Opcode.Is(roce.HasRETH) {
		offset += rethLen
	}
	if s.Opcode.Is(roce.HasImmediate) {
		offset += immediateLen
	}
	return offset
}

// MaxInline is the longest body that a record holds.
const MaxInline = 8*simd.RecordWords - RecordBody

// RecordBody is the offset of the body in a record. A record is the compact
// form of one frame: the remote address, big-endian as on the wire, then the
// body, then bytes of no meaning up to a multiple of 16.
const RecordBody = 8

// RecordLen returns the distance between two records of this shape.
func (s Shape) RecordLen() int {
	if s.Repeat {
		return 16
	}
	return (RecordBody + int(s.Size) + 15) &^ 15
}

// Expand sets the opcode, headers and payload of p from one record. It builds a
// repeated payload in scratch, which must then hold Size bytes.
func (s Shape) Expand(p *roce.Packet, record []byte, rkey roce.RKey, scratch []byte) {
	addr := be.Uint64(record)
	body := record[RecordBody:]
	p.Opcode = s.Opcode
	p.Payload = nil
	if s.isAtomic() {
		p.Atomic = roce.AtomicETH{Addr: addr, RKey: rkey, SwapAdd: be.Uint64(body)}
		return
	}
	if s.Opcode == roce.AtomicAcknowledge {
		p.AETH = roce.AETH{Syndrome: roce.Syndrome(body[0]), MSN: roce.MSN(be.Uint32(body) & roce.Mask24)}
		p.Original = be.Uint64(body[4:])
		return
	}
	p.RETH = roce.RETH{Addr: addr, RKey: rkey, Length: uint32(s.Size)}
	if s.Opcode.Is(roce.HasImmediate) {
		p.Immediate = le.Uint32(body)
		p.Solicited = true
	}
	if s.Repeat {
		body = scratch
		Fill(scratch[:s.Size], le.Uint64(record[RecordBody:]))
	}
	p.Payload = body[:s.Size]
}

// Fill writes word to b little-endian, over and over, and cuts the last one.
func Fill(b []byte, word uint64) {
	var words [8]byte
	le.PutUint64(words[:], word)
	simd.Fill(b, 0, len(b), words[:], 0, 1)
}
