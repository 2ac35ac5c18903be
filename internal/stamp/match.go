package stamp

import (
	"bytes"
	"slices"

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
const MatchLen = 64

// Scratch is the memory that one goroutine's Matchers work in.
type Scratch struct {
	records [MatchLen * (RecordBody + MaxInline)]byte
	frames  [MatchLen * matchStride]byte
}

const matchStride = simd.HeaderLen + MaxInline + icrcLen + Slack

// Follow prepares for the frames behind one that has been parsed and accepted. It
// reports false if the next is not like that one, or the kind cannot be matched.
func (m *Matcher) Follow(frame []byte, parsed *roce.Frame, next []byte) bool {
	shape := Shape{Opcode: parsed.Opcode, Size: uint16(len(parsed.Payload))}
	rkey := parsed.RETH.RKey
	switch {
	case len(next) != len(frame) || parsed.V1:
		return false
	case shape.Opcode == roce.FetchAdd:
		shape.Size = 8
		rkey = parsed.Atomic.RKey
	case shape.Opcode != roce.WriteOnly || shape.Size == 0 || shape.Size > MaxInline:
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
	zeroed := p.Append(slices.Clone(frame[:bthAt]))
	copy(zeroed, constant) // with the reserved bits that the parser leaves out
	ipAt := cap(frame) - cap(parsed.Covered)
	m.template = templateOf(le.AppendUint32(zeroed, roce.ICRC(zeroed[ipAt:], false)), bthAt, shape)
	m.rkey = rkey
	return true
}

// Run is frames of one shape with consecutive PSNs, as records.
type Run struct {
	Shape   Shape
	Frames  int
	Records []byte
	PSN     roce.PSN // the first
	AckReq  bool     // of the last
}

// Extract returns the run that the frames seem to start with. Nothing in it may be
// trusted before Confirm.
func (m *Matcher) Extract(s *Scratch, frames [][]byte, psn roce.PSN) Run {
	t := m.template
	run := Run{Shape: t.shape, PSN: psn}
	frameLen := t.FrameLen()
	size := int(t.shape.Size)
	records := s.records[:]
	for _, frame := range frames[:min(len(frames), MatchLen)] {
		if len(frame) != frameLen {
			break
		}
		fields := (*[12]byte)(frame[t.frame.PSNAt:])
		word := be.Uint32(fields[:])
		if word&^(ackReqBit<<24) != uint32(psn)&roce.Mask24 {
			break
		}
		record := (*[16]byte)(records)
		copy(record[:RecordBody], fields[addrOffset-psnOffset:])
		if size <= 8 { // the pad and the ICRC make up the word
			*(*[8]byte)(record[RecordBody:]) = [8]byte(frame[t.frame.BodyAt:])
		} else {
			copy(records[RecordBody:], frame[t.frame.BodyAt:][:size])
		}
		records = records[t.frame.RecordLen:]
		psn++
		run.Frames++
		if word>>24 != 0 {
			run.AckReq = true
			break
		}
	}
	run.Records = s.records[:run.Frames*t.frame.RecordLen]
	return run
}

// Confirm cuts a run to the frames that match. With anyICRC that field is left out.
func (m *Matcher) Confirm(s *Scratch, frames [][]byte, run *Run, anyICRC bool) {
	t := m.template
	compared := t.FrameLen()
	if anyICRC {
		compared -= icrcLen
	}
	t.Stamp(s.frames[:], matchStride, run.Records, run.PSN, run.AckReq)
	for i, frame := range frames[:run.Frames] {
		if !bytes.Equal(frame[:compared], s.frames[i*matchStride:][:compared]) {
			run.Frames = i
			run.Records = run.Records[:i*t.frame.RecordLen]
			run.AckReq = false
			return
		}
	}
}
