package stamp

import (
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// Shape is what the messages of one batch have in common. Each is a single
// frame: a WRITE Only or a FETCH_ADD.
type Shape struct {
	// Opcode is WriteOnly or FetchAdd.
	Opcode roce.Opcode
	// Repeat says that the record's body is one 8-byte word, which is repeated
	// and cut to Size. Without it Size is at most MaxInline.
	Repeat bool
	// Size is the payload's length, at least 1. For FetchAdd it is 8: the body
	// is the big-endian addend.
	Size uint16
}

// MaxInline is the longest body that a record holds.
const MaxInline = 8*simd.RecordWords - RecordBody

// RecordBody is the offset of the body in a record. A record is the compact
// form of one message: the remote address, big-endian as on the wire, then the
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
	if s.Opcode == roce.FetchAdd {
		p.Atomic = roce.AtomicETH{Addr: addr, RKey: rkey, SwapAdd: be.Uint64(body)}
		return
	}
	p.RETH = roce.RETH{Addr: addr, RKey: rkey, Length: uint32(s.Size)}
	if s.Repeat {
		body = scratch
		Fill(scratch[:s.Size], le.Uint64(record[RecordBody:]))
	}
	p.Payload = body[:s.Size]
}

// Fill writes word to b little-endian, over and over, and cuts the last one.
func Fill(b []byte, word uint64) {
	b = b[simd.Fill(b, word):]
	for ; len(b) >= 32; b = b[32:] {
		le.PutUint64(b, word)
		le.PutUint64(b[8:], word)
		le.PutUint64(b[16:], word)
		le.PutUint64(b[24:], word)
	}
	for ; len(b) >= 8; b = b[8:] {
		le.PutUint64(b, word)
	}
	for i := range b {
		b[i] = byte(word >> (8 * i))
	}
}
