package stamp

import (
	"math/bits"
	"unsafe"

	"github.com/rocegen/rocegen/internal/crc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// Segment is one frame of a SEND or WRITE of any length.
type Segment struct {
	Opcode roce.Opcode
	// Size is the payload's length, and Length that of the message from here on. In its last frame they are equal.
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
	length uint32 // of a WRITE First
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
	if s.Opcode == roce.WriteFirst {
		key.length = s.Length
	}
	return key
}

// hasKeyOf is quicker than comparing keys.
func (s *Segment) hasKeyOf(other *Segment) bool {
	return s.Opcode == other.Opcode && s.Size == other.Size && (s.Payload == nil) == (other.Payload == nil) &&
		(s.Opcode != roce.WriteFirst || s.Length == other.Length)
}

// segmentKind is what the frames with one key have in common.
type segmentKind struct {
	segmentKey
	// crc is the CRC's state behind a BTH whose PSN is 0. For a repeated word it is the ICRC without the shares.
	crc                   uint32
	bodyAt                int
	hasAddr, hasImmediate bool
	shares                *shares // nil unless a word is repeated
	header                [simd.HeaderLen]byte
}

// NewSegmenter returns the segmenter for frames on f. They have MigReq set.
func NewSegmenter(f *roce.Flow, to Destination) *Segmenter {
	return &Segmenter{flow: *f, to: to, bthAt: f.HeaderLen()}
}

// Alike returns how many segments, from the first, differ only in their addresses and data, and the length of
// their frames.
func (g *Segmenter) Alike(segments []Segment) (n, frameLen int) {
	first := &segments[0]
	for n = 1; n < len(segments) && segments[n].hasKeyOf(first); {
		n++
	}
	return n, g.bthAt + first.Opcode.HeaderLen() + int(first.Size) + padLen(int(first.Size)) + icrcLen
}

// Stamp is that of a Template, for segments that are Alike.
func (g *Segmenter) Stamp(dst []byte, stride int, segments []Segment, psn roce.PSN, ackReq bool) {
	k := g.kindOf(segments[0].key())
	if k == nil {
		k = g.encode(dst[:stride], &segments[0], psn, ackReq && len(segments) == 1)
		if segments = segments[1:]; len(segments) == 0 {
			return
		}
		dst, psn = dst[stride:], psn.Add(1)
	}
	size, bodyAt := int(k.size), k.bodyAt
	icrcAt := bodyAt + size + padLen(size)
	_, _ = dst[len(segments)*stride-1], dst[:stride][icrcAt+icrcLen-1] // the loop checks no bounds
	var wordShare uint32
	for i := range segments {
		s, frame := &segments[i], unsafe.Pointer(&dst[i*stride])
		psnWord := psnWordOf(psn.Add(i), ackReq && i == len(segments)-1)
		simd.Move(frame, unsafe.Pointer(&k.header), bodyAt)
		store32(frame, g.bthAt+psnOffset, bits.ReverseBytes32(psnWord))
		if k.hasAddr {
			store64(frame, g.bthAt+addrOffset, bits.ReverseBytes64(s.Addr))
		}
		if k.hasImmediate {
			store32(frame, bodyAt-immediateLen, bits.ReverseBytes32(s.Immediate))
		}
		if padLen(size) > 0 {
			store32(frame, icrcAt-4, 0)
		}
		if k.source == fromWord {
			if i == 0 || s.Word != segments[i-1].Word {
				wordShare = k.wordShare(s)
			}
			store32(frame, icrcAt, k.crc^wordShare^k.headerShares(s, psnWord))
		} else {
			store32(frame, icrcAt, g.headerState(k, s, psnWord))
		}
	}
	if k.source == fromWord {
		const step = int(unsafe.Sizeof(Segment{}))
		words := unsafe.Slice((*byte)(unsafe.Pointer(&segments[0].Word)), (len(segments)-1)*step+8)
		simd.Fill(dst[bodyAt:], stride, size, words, step, len(segments))
		return
	}
	// Payloads have a loop of their own, as they push the tables for the headers out of the cache.
	for i := range segments {
		frame := dst[i*stride:]
		state := crc.Copy(le.Uint32(frame[icrcAt:]), frame[bodyAt:][:size], segments[i].Payload)
		if padLen(size) > 0 {
			state = crc.Skip(state, padLen(size))
		}
		le.PutUint32(frame[icrcAt:], ^state)
	}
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
	if k.hasAddr {
		state = crc.Word(state, bits.ReverseBytes64(s.Addr))
		state = crc.Word(state, bits.ReverseBytes64(uint64(g.to.RKey)<<32|uint64(s.Length)))
	}
	if k.hasImmediate {
		state = crc.Slicing[1].Of(state ^ bits.ReverseBytes32(s.Immediate))
	}
	return state
}

// wordShare and headerShares are the shares of all that varies in a segment with a repeated word.
func (k *segmentKind) wordShare(s *Segment) uint32 {
	return k.shares.first[0].Of(uint32(s.Word)) ^ k.shares.first[1].Of(uint32(s.Word>>32))
}

func (k *segmentKind) headerShares(s *Segment, psnWord uint32) uint32 {
	t := k.shares
	share := t.psn.Of(psnWord)
	if k.hasAddr {
		addr := bits.ReverseBytes64(s.Addr)
		share ^= t.addr[0].Of(uint32(addr)) ^ t.addr[1].Of(uint32(addr>>32))
	}
	if k.hasImmediate {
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
func (g *Segmenter) encode(slot []byte, s *Segment, psn roce.PSN, ackReq bool) *segmentKind {
	p := roce.Packet{BTH: roce.BTH{MigReq: true, PKey: g.to.PKey, DestQP: g.to.QPN, PSN: psn, AckReq: ackReq}}
	headerLen := g.bthAt + s.Opcode.HeaderLen()
	s.Expand(&p, g.to.RKey, slot[headerLen:]) // a repeated payload is built in its place
	p.Opcode |= g.to.Service
	frame := roce.Encode(slot[:0], &g.flow, &p)

	k := &g.kinds[g.oldest]
	g.oldest = (g.oldest + 1) % len(g.kinds)
	*k = segmentKind{
		segmentKey: s.key(), bodyAt: headerLen, hasAddr: s.Opcode.Is(roce.HasRETH),
		hasImmediate: s.Opcode.Is(roce.HasImmediate),
	}
	copy(k.header[:], frame[:headerLen])
	if k.source == fromWord {
		k.shares = sharesOf(Repeated(s.Opcode, int(s.Size)))
		k.crc = le.Uint32(frame[len(frame)-icrcLen:]) ^ k.wordShare(s) ^ k.headerShares(s, psnWordOf(psn, ackReq))
		return k
	}
	ipAt := ethernetLen
	if g.flow.VLAN.Present {
		ipAt += vlanLen
	}
	le.PutUint32(k.header[g.bthAt+psnOffset:], 0)
	k.crc = ^roce.ICRC(k.header[ipAt:g.bthAt+bthLen], g.flow.V1)
	return k
}
