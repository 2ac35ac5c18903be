package stamp

import (
	"bytes"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// Matcher checks received frames the way that a Template builds them. It takes the
// record out of each frame, stamps that anew and compares. So a frame matches only
// if it is, byte for byte, what the plain encoder makes of its record with the
// headers of a frame that the plain parser has accepted.
type Matcher struct {
	template *Template
	rkey     roce.RKey
}

// MatchLen is the most frames that are matched at once. They stay in the cache.
const MatchLen = 128

// Scratch is the memory that one goroutine's Matchers work in.
type Scratch struct {
	records [MatchLen * (RecordBody + MaxInline)]byte
	frames  [MatchLen * matchStride]byte
}

const matchStride = simd.HeaderLen + MaxInline + icrcLen + Slack // three cache lines

// Follow prepares for the frames behind one that has been parsed and accepted. It
// reports false if the next is not like that one, or the kind cannot be matched.
func (m *Matcher) Follow(frame []byte, parsed *roce.Frame, next []byte) bool {
	if len(next) != len(frame) || parsed.V1 {
		return false
	}
	shape, rkey := shapeOf(&parsed.Packet)
	if shape.Size == 0 || shape.Size > MaxInline {
		return false
	}
	bthAt := cap(frame) - cap(parsed.Transport)
	constant := frame[:bthAt+psnOffset]
	if bthAt+bthLen+rethLen > simd.HeaderLen || !bytes.HasPrefix(next, constant) {
		return false
	}
	t := m.template
	if t != nil && t.shape == shape && m.rkey == rkey && bytes.Equal(t.frame.Header[:t.frame.PSNAt], constant) {
		return true
	}
	p := roce.Packet{BTH: parsed.BTH}
	p.PSN = 0
	p.AckReq = false
	shape.Expand(&p, make([]byte, shape.RecordLen()), rkey, nil)
	p.RETH.Length = uint32(len(parsed.Payload)) // without immediate data
	zeroed := p.Append(slices.Clone(frame[:bthAt]))
	copy(zeroed, constant) // with the reserved bits that the parser leaves out
	ipAt := cap(frame) - cap(parsed.Covered)
	m.template = templateOf(le.AppendUint32(zeroed, roce.ICRC(zeroed[ipAt:], false)), bthAt, shape)
	m.rkey = rkey
	return true
}

// shapeOf returns no shape for a packet that has no record. Immediate data counts as the start of the body.
func shapeOf(p *roce.Packet) (Shape, roce.RKey) {
	size := uint16(len(p.Payload))
	if size > 0 && p.Opcode.Is(roce.HasImmediate) {
		size += immediateLen
	}
	switch op := p.Opcode &^ roce.UC; op {
	case roce.FetchAdd, roce.CompareSwap:
		return Shape{Opcode: op, Size: 8}, p.Atomic.RKey
	case roce.AtomicAcknowledge:
		return AtomicAnswers, 0
	case roce.WriteOnly, roce.WriteOnlyImmediate:
		return Shape{Opcode: roce.WriteOnly, Size: size}, p.RETH.RKey
	case roce.SendOnly, roce.SendOnlyImmediate:
		return Shape{Opcode: roce.SendOnly, Size: size}, 0
	}
	return Shape{}, 0
}

// Run is frames of one shape with consecutive PSNs, as records.
type Run struct {
	Shape   Shape
	Frames  int
	Records []byte
	PSN     roce.PSN // the first
	AckReq  bool     // of the last
}

// Next turns p from the SEND or WRITE before frame i of the run into that frame.
func (r *Run) Next(p *roce.Packet, i int) {
	record := r.Records[i*r.Shape.RecordLen():]
	p.PSN, p.AckReq = r.PSN.Add(i), r.AckReq && i == r.Frames-1
	p.RETH.Addr, p.Payload = be.Uint64(record), record[RecordBody:][:r.Shape.Size]
	if p.Opcode.Is(roce.HasImmediate) {
		p.Immediate, p.Payload = be.Uint32(p.Payload), p.Payload[immediateLen:]
	}
}

// Extract returns the run that the frames seem to start with. Nothing in it may be
// trusted before Confirm.
func (m *Matcher) Extract(s *Scratch, frames [][]byte, psn roce.PSN) Run {
	t := m.template
	records := s.records[:]
	recordLen := t.frame.RecordLen
	n := extractWords(records, recordLen, frames[:min(len(frames), MatchLen)], t.FrameLen(), t.frame.PSNAt,
		t.frame.BodyAt, psn)
	if t.shape.Size > 8 {
		extractBodies(records, recordLen, frames[:n], t.frame.BodyAt, int(t.shape.Size))
	}
	return Run{
		Shape: t.shape, Frames: n, Records: records[:n*recordLen], PSN: psn,
		AckReq: n > 0 && frames[n-1][t.frame.PSNAt] != 0,
	}
}

// extractWords takes the address and the first word of the body from the frames that
// have the next PSNs, up to the first that asks for an ACK. It returns their number.
// The pad and the ICRC make up a word of a shorter body.
//
//go:noinline
func extractWords(records []byte, recordLen int, frames [][]byte, frameLen, psnAt, bodyAt int, psn roce.PSN) int {
	// With these bounds, the length of a frame is all that the loop has to check.
	if psnAt+4+RecordBody > frameLen || bodyAt+8 > frameLen || len(frames)*recordLen > len(records) {
		return 0
	}
	to := unsafe.Pointer(&records[0])
	for i, b := range frames {
		if len(b) != frameLen {
			return i
		}
		frame := unsafe.Pointer(unsafe.SliceData(b))
		word := bits.ReverseBytes32(load32(frame, psnAt))
		if word&^(ackReqBit<<24) != (uint32(psn)+uint32(i))&roce.Mask24 {
			return i
		}
		store64(to, i*recordLen, load64(frame, psnAt+4))
		store64(to, i*recordLen+RecordBody, load64(frame, bodyAt))
		if word>>24 != 0 {
			return i + 1
		}
	}
	return len(frames)
}

// extractBodies takes the whole bodies of the frames that extractWords has checked.
//
//go:noinline
func extractBodies(records []byte, recordLen int, frames [][]byte, bodyAt, size int) {
	to := unsafe.Pointer(&records[RecordBody])
	for i, frame := range frames {
		simd.Move(unsafe.Add(to, i*recordLen), unsafe.Add(unsafe.Pointer(unsafe.SliceData(frame)), bodyAt), size)
	}
}

// allBits is a mask for the longest frame, and then one that leaves out an ICRC.
var allBits = append(bytes.Repeat([]byte{0xff}, matchStride), make([]byte, icrcLen)...)

// Confirm cuts a run to the frames that match. With anyICRC that field is left out.
func (m *Matcher) Confirm(s *Scratch, frames [][]byte, run *Run, anyICRC bool) {
	t := m.template
	end := len(allBits)
	if !anyICRC {
		end -= icrcLen
	}
	t.Stamp(s.frames[:], matchStride, run.Records, run.PSN, run.AckReq)
	if n := simd.Matching(frames[:run.Frames], 0, s.frames[:], matchStride, allBits[end-t.FrameLen():end]); n < run.Frames {
		run.Frames = n
		run.Records = run.Records[:n*t.frame.RecordLen]
		run.AckReq = false
	}
}
