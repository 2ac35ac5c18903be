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
// The first of each kind goes through the plain encoder. Those that follow copy its headers, and sum a
// payload as they copy it. A repeated word has a share, as in a Template. One goroutine at a time may use a Segmenter.
type Segmenter struct {
	flow   roce.Flow
	to     Destination
	bthAt  int
	kinds  [4]segmentKind // a message has up to three, and a ring's tail is one more
	oldest int
}

// segmentKey is what sets one kind of frame apart from another.
type segmentKey struct {
	length uint32 // in the RETH, if there is one
	size   uint16
	opcode roce.Opcode
	source payloadSource
}

type payloadSource uint8

// The sources start at 1, so that no segment has the zero key.
const (
	fromPayload payloadSource = iota + 1
	fromWord
)

func (s *Segment) key() segmentKey {
	key := segmentKey{size: s.Size, opcode: s.Opcode, source: fromPayload}
	if s.Payload == nil && s.Size > 0 {
		key.source = fromWord
	}
	if s.Opcode.Is(roce.HasRETH) {
		key.length = s.Length
	}
	return key
}

// segmentKind is what the frames with one key have in common.
type segmentKind struct {
	segmentKey
	// crc is the CRC's state behind a BTH whose PSN is 0. For a repeated word it is the ICRC without the shares.
	crc    uint32
	shares *shares // nil unless a word is repeated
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
	k := g.kindOf(s.key())
	if k == nil {
		g.encode(slot, s, psn, ackReq)
		return
	}
	type half [simd.HeaderLen / 2]byte // local copies of halves compile to plain moves
	front, back := half(k.header[:]), half(k.header[len(half{}):])
	*(*half)(slot), *(*half)(slot[len(half{}):]) = front, back

	psnWord := psnWordOf(psn, ackReq)
	be.PutUint32(slot[g.bthAt+psnOffset:], psnWord)
	rest := slot[g.bthAt+bthLen:]
	if s.Opcode.Is(roce.HasRETH) {
		be.PutUint64(rest, s.Addr)
		rest = rest[rethLen:]
	}
	if s.Opcode.Is(roce.HasImmediate) {
		be.PutUint32(rest, s.Immediate)
		rest = rest[immediateLen:]
	}
	size := int(s.Size)
	end := size + padLen(size)
	if end > size {
		le.PutUint32(rest[end-4:], 0)
	}
	if k.shares != nil {
		le.PutUint32(rest[end:], k.crc^k.shares.ofSegment(s, psnWord))
		Fill(rest[:size], s.Word)
		return
	}
	state := crc.Copy(g.headerState(k, s, psnWord), rest, s.Payload)
	if end > size {
		state = crc.Skip(state, end-size)
	}
	le.PutUint32(rest[end:], ^state)
}

func psnWordOf(psn roce.PSN, ackReq bool) uint32 {
	if ackReq {
		return ackReqBit<<24 | uint32(psn)
	}
	return uint32(psn)
}

// headerState returns the CRC's state before the payload.
func (g *Segmenter) headerState(k *segmentKind, s *Segment, psnWord uint32) uint32 {
	state := k.crc ^ crc.Slicing[1].Of(bits.ReverseBytes32(psnWord))
	if s.Opcode.Is(roce.HasRETH) {
		state = crc.Word(state, bits.ReverseBytes64(s.Addr))
		state = crc.Word(state, bits.ReverseBytes64(uint64(g.to.RKey)<<32|uint64(s.Length)))
	}
	if s.Opcode.Is(roce.HasImmediate) {
		state = crc.Slicing[1].Of(state ^ bits.ReverseBytes32(s.Immediate))
	}
	return state
}

// ofSegment returns the shares of all that varies in a segment with a repeated word.
func (t *shares) ofSegment(s *Segment, psnWord uint32) uint32 {
	share := t.psn.Of(psnWord) ^ t.first[0].Of(uint32(s.Word)) ^ t.first[1].Of(uint32(s.Word>>32))
	if s.Opcode.Is(roce.HasRETH) {
		addr := bits.ReverseBytes64(s.Addr)
		share ^= t.addr[0].Of(uint32(addr)) ^ t.addr[1].Of(uint32(addr>>32))
	}
	if t.immediate != nil {
		share ^= t.immediate.Of(s.Immediate)
	}
	return share
}

func (g *Segmenter) kindOf(key segmentKey) *segmentKind {
	for i := range g.kinds {
		if k := &g.kinds[i]; k.segmentKey == key {
			return k
		}
	}
	return nil
}

// encode has the plain encoder write a frame, and keeps its kind in place of the oldest.
func (g *Segmenter) encode(slot []byte, s *Segment, psn roce.PSN, ackReq bool) {
	p := roce.Packet{BTH: roce.BTH{MigReq: true, PKey: g.to.PKey, DestQP: g.to.QPN, PSN: psn, AckReq: ackReq}}
	headerLen := g.bthAt + s.Opcode.HeaderLen()
	s.Expand(&p, g.to.RKey, slot[headerLen:]) // a repeated payload is built in its place
	p.Opcode |= g.to.Service
	frame := roce.Encode(slot[:0], &g.flow, &p)

	k := &g.kinds[g.oldest]
	g.oldest = (g.oldest + 1) % len(g.kinds)
	*k = segmentKind{segmentKey: s.key()}
	copy(k.header[:], frame[:headerLen])
	if k.source == fromWord {
		k.shares = sharesOf(Repeated(s.Opcode, int(s.Size)))
		k.crc = le.Uint32(frame[len(frame)-icrcLen:]) ^ k.shares.ofSegment(s, psnWordOf(psn, ackReq))
		return
	}
	ipAt := ethernetLen
	if g.flow.VLAN.Present {
		ipAt += vlanLen
	}
	le.PutUint32(k.header[g.bthAt+psnOffset:], 0)
	k.crc = ^roce.ICRC(k.header[ipAt:g.bthAt+bthLen], g.flow.V1)
}
