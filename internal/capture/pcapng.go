package capture

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"time"
)

// The blocks that matter. The others are skipped.
const (
	sectionBlock   = 0x0a0d0d0a
	interfaceBlock = 1
	obsoleteBlock  = 2
	simpleBlock    = 3
	enhancedBlock  = 6
)

const (
	blockFraming   = 12 // the type, and the length at both ends
	longestSkipped = 16 << 20
	mostInterfaces = 1 << 16
)

// pcapng is the state of the present section.
type pcapng struct {
	*Reader
	order      binary.ByteOrder
	interfaces []source
}

// source is an interface that frames were captured on.
type source struct {
	link      linkType
	snapLen   uint32
	perSecond uint64 // ticks of a timestamp
	tick      int64  // in nanoseconds, or 0 if that is no whole number
	offset    int64  // seconds
}

func (p *pcapng) record() error {
	for {
		kind, body, err := p.block()
		if err != nil {
			return err
		}
		switch kind {
		case interfaceBlock:
			if err := p.describe(body); err != nil {
				return err
			}
		case obsoleteBlock, simpleBlock, enhancedBlock:
			return p.packet(kind, body)
		}
	}
}

// block reads one block. The body of one that does not matter is nil.
func (p *pcapng) block() (kind uint32, body []byte, err error) {
	b, err := p.peek(blockFraming)
	if err != nil {
		return 0, nil, err
	}
	if be.Uint32(b) == sectionBlock {
		const byteOrderMark = 0x1a2b3c4d
		p.order = le
		p.interfaces, p.bulk = nil, nil // a Bulk may still read the old ones
		if be.Uint32(b[8:]) == byteOrderMark {
			p.order = be
		} else if le.Uint32(b[8:]) != byteOrderMark {
			return 0, nil, p.damaged("a section lacks its byte-order mark")
		}
	}
	kind = p.order.Uint32(b)
	length := int(p.order.Uint32(b[4:]))
	matters := kind >= interfaceBlock && kind <= simpleBlock || kind == enhancedBlock
	if length < blockFraming || length%4 != 0 || length > longestSkipped || matters && length > p.in.Size() {
		return 0, nil, p.damaged("a record length of %d bytes cannot be right", length)
	}
	if !matters {
		p.release()
		_, err := p.in.Discard(length)
		return kind, nil, p.explain(err)
	}
	if b, err = p.take(length); err != nil {
		return 0, nil, err
	}
	if int(p.order.Uint32(b[length-4:])) != length {
		return 0, nil, p.damaged("the record lengths at the two ends of a block differ")
	}
	return kind, b[8 : length-4], nil
}

func (p *pcapng) describe(b []byte) error {
	const fixedLen, optionResolution, optionOffset = 8, 9, 14
	if len(b) < fixedLen || len(p.interfaces) == mostInterfaces {
		return p.damaged("an interface block is too short, or one too many")
	}
	s := source{link: linkType(p.order.Uint16(b)), snapLen: p.order.Uint32(b[4:]), perSecond: 1e6}
	b = b[fixedLen:]
	for len(b) >= 4 {
		code := p.order.Uint16(b)
		length := int(p.order.Uint16(b[2:]))
		b = b[4:]
		if length > len(b) {
			break
		}
		switch {
		case code == optionResolution && length == 1:
			s.perSecond = ticksPerSecond(b[0])
			if s.perSecond == 0 {
				return p.damaged("a clock resolution of %#x cannot be right", b[0])
			}
		case code == optionOffset && length == 8:
			s.offset = int64(p.order.Uint64(b))
		}
		b = b[(length+3)&^3:]
	}
	if 1e9%s.perSecond == 0 {
		s.tick = int64(1e9 / s.perSecond)
	}
	if p.interfaces = append(p.interfaces, s); p.order == binary.ByteOrder(le) {
		p.bulk = &Bulk{ng: true, interfaces: p.interfaces}
	}
	return nil
}

// ticksPerSecond returns a power of two or ten, or 0 if it exceeds 64 bits.
func ticksPerSecond(resolution uint8) uint64 {
	if resolution&0x80 != 0 {
		return 1 << (resolution & 0x7f)
	}
	if resolution > 19 {
		return 0
	}
	ticks := uint64(1)
	for range resolution {
		ticks *= 10
	}
	return ticks
}

func (p *pcapng) packet(kind uint32, b []byte) error {
	headerLen := 20
	index := 0
	switch {
	case kind == simpleBlock && len(b) >= 4:
		headerLen = 4
	case len(b) < headerLen:
		return p.damaged("a packet block is too short")
	case kind == obsoleteBlock:
		index = int(p.order.Uint16(b))
	default:
		index = int(p.order.Uint32(b))
	}
	if index >= len(p.interfaces) {
		return p.damaged("a frame names interface %d, which is not described", index)
	}
	s := &p.interfaces[index]
	length := int(p.order.Uint32(b[headerLen-4:]))
	data := b[headerLen:]
	// If any interface has a known link type, the frames of an unknown one are numbered but not decoded.
	if !s.link.known() && !slices.ContainsFunc(p.interfaces, func(s source) bool { return s.link.known() }) {
		return s.link.refuse()
	}
	captured := min(length, len(data))
	if kind != simpleBlock {
		captured = int(p.order.Uint32(b[12:]))
		ticks := uint64(p.order.Uint32(b[4:]))<<32 | uint64(p.order.Uint32(b[8:]))
		high, low := bits.Mul64(ticks%s.perSecond, 1e9)
		nanoseconds, _ := bits.Div64(high, low, s.perSecond)
		p.frame.Time = time.Unix(int64(ticks/s.perSecond)+s.offset, int64(nanoseconds))
	} else {
		p.frame.Time = time.Time{}
		if s.snapLen != 0 {
			captured = min(captured, int(s.snapLen))
		}
	}
	if captured > len(data) {
		return p.damaged("a record length of %d bytes exceeds its block", captured)
	}
	p.frame.set(s.link, data[:captured], length)
	p.frame.Interface |= uint64(index) << 48 // above what a link header tells
	return nil
}
