package stamp

import (
	"math/bits"

	"github.com/rocegen/rocegen/internal/crc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// Segment is one frame of a SEND or WRITE of any length.
type Segment struct {
	Opcode roce.Opcode
	// Size is the payload's length, and Length that of the message from here on.
	Size      uint16
	Length    uint32
	Immediate uint32
	// Addr is where a WRITE's payload goes, whether the frame says so or not.
	Addr uint64
	// If Payload is nil, the payload is Word repeated, as by Fill.
	Word    uint64
	Payload []byte
}

// Expand sets the opcode, headers and payload of p. It builds a repeated payload in scratch, which must
// then hold Size bytes.
func (s *Segment) Expand(p *roce.Packet, rkey roce.RKey, scratch []byte) {
	p.Opcode = s.Opcode
	p.Solicited = s.Opcode.Is(roce.HasImmediate)
	p.RETH = roce.RETH{Addr: s.Addr, RKey: rkey, Length: s.Length}
	p.Immediate = s.Immediate
	if p.Payload = s.Payload; s.Payload == nil {
		p.Payload = scratch[:s.Size]
		Fill(p.Payload, s.Word)
	}
}

// Segmenter builds the segments of one queue pair, whose opcodes and lengths change from frame to frame.
// The first of each kind goes through the plain encoder. Those that follow copy its headers, and
// continue its CRC from the end of the BTH. One goroutine at a time may use a Segmenter.
type Segmenter struct {
	flow   roce.Flow
	to     Destination
	bthAt  int
	kinds  [4]segmentKind // a message has up to three, and a ring's tail is one more
	oldest int
}

// segmentKind is what the frames of one opcode and length have in common.
type segmentKind struct {
	known  bool
	opcode roce.Opcode
	size   uint16
	state  uint32  // of the CRC, behind a BTH whose PSN is 0
	repeat *shares // of a long repeated payload, once there has been one
	header [simd.HeaderLen]byte
}

// NewSegmenter returns the segmenter for frames on f. They have MigReq set.
func NewSegmenter(f *roce.Flow, to Destination) *Segmenter {
	return &Segmenter{flow: *f, to: to, bthAt: f.HeaderLen()}
}

// FrameLen returns the length of a segment's frame.
func (g *Segmenter) FrameLen(s *Segment) int {
	return g.bthAt + s.Opcode.HeaderLen() + int(s.Size) + padLen(int(s.Size)) + icrcLen
}

// Stamp writes one frame to a slot, which has at least FrameLen bytes and at least LeastStride.
func (g *Segmenter) Stamp(slot []byte, s *Segment, psn roce.PSN, ackReq bool) {
	k := g.kindOf(s)
	if k == nil {
		g.encode(slot, s, psn, ackReq)
		return
	}
	type half [simd.HeaderLen / 2]byte // local copies of halves compile to plain moves
	front, back := half(k.header[:]), half(k.header[len(half{}):])
	*(*half)(slot), *(*half)(slot[len(half{}):]) = front, back

	word := bits.ReverseBytes32(uint32(psn))
	if ackReq {
		word |= ackReqBit
	}
	le.PutUint32(slot[g.bthAt+psnOffset:], word)
	state := k.state ^ crc.Slicing[1].Of(word)
	rest := slot[g.bthAt+bthLen:]
	if s.Opcode.Is(roce.HasRETH) {
		addr := bits.ReverseBytes64(s.Addr)
		keyAndLength := bits.ReverseBytes64(uint64(g.to.RKey)<<32 | uint64(s.Length))
		le.PutUint64(rest, addr)
		le.PutUint64(rest[8:], keyAndLength)
		state = crc.Word(crc.Word(state, addr), keyAndLength)
		rest = rest[rethLen:]
	}
	if s.Opcode.Is(roce.HasImmediate) {
		be.PutUint32(rest, s.Immediate)
		state = crc.Slicing[1].Of(state ^ bits.ReverseBytes32(s.Immediate))
		rest = rest[immediateLen:]
	}
	k.finish(rest, s, state)
}

// finish writes the payload, the pad and the ICRC.
func (k *segmentKind) finish(to []byte, s *Segment, state uint32) {
	const longRepeat = 32 // from which tables are quicker than reading the bytes
	size := int(s.Size)
	end := size + padLen(size)
	if end > size {
		le.PutUint32(to[end-4:], 0)
	}
	switch {
	case s.Payload != nil:
		state = crc.Copy(state, to, s.Payload)
		if end > size {
			state = crc.Skip(state, end-size)
		}
	case size < longRepeat:
		Fill(to[:size], s.Word)
		state = crc.Short(state, to[:end])
	default:
		if k.repeat == nil {
			k.repeat = sharesOf(Repeated(roce.SendMiddle, size))
		}
		Fill(to[:size], s.Word)
		word := &k.repeat.first
		state = k.repeat.before.Of(state) ^ word[0].Of(uint32(s.Word)) ^ word[1].Of(uint32(s.Word>>32))
	}
	le.PutUint32(to[end:], ^state)
}

func (g *Segmenter) kindOf(s *Segment) *segmentKind {
	for i := range g.kinds {
		if k := &g.kinds[i]; k.size == s.Size && k.opcode == s.Opcode && k.known {
			return k
		}
	}
	return nil
}

// encode has the plain encoder write a frame, and keeps its kind in place of the oldest.
func (g *Segmenter) encode(slot []byte, s *Segment, psn roce.PSN, ackReq bool) {
	p := roce.Packet{BTH: roce.BTH{MigReq: true, PKey: g.to.PKey, DestQP: g.to.QPN, PSN: psn, AckReq: ackReq}}
	s.Expand(&p, g.to.RKey, slot[g.bthAt+s.Opcode.HeaderLen():]) // a repeated payload is built in its place
	p.Opcode |= g.to.Service
	frame := roce.Encode(slot[:0], &g.flow, &p)

	k := &g.kinds[g.oldest]
	g.oldest = (g.oldest + 1) % len(g.kinds)
	*k = segmentKind{known: true, opcode: s.Opcode, size: s.Size}
	copy(k.header[:], frame[:g.bthAt+psnOffset])
	ipAt := ethernetLen
	if g.flow.VLAN.Present {
		ipAt += vlanLen
	}
	k.state = ^roce.ICRC(k.header[ipAt:g.bthAt+bthLen], g.flow.V1)
}
