package roce

import "encoding/binary"

// BTH is the base transport header. Its pad count follows from the payload's
// length and its version is always 0, so neither has a field.
type BTH struct {
	Opcode    Opcode
	Solicited bool
	MigReq    bool
	FECN      bool
	BECN      bool
	AckReq    bool
	PKey      uint16
	DestQP    QPN
	PSN       PSN
}

// DETH is the datagram extended transport header.
type DETH struct {
	QKey  QKey
	SrcQP QPN
}

// RETH is the RDMA extended transport header. Length covers the whole message.
type RETH struct {
	Addr   uint64
	RKey   RKey
	Length uint32
}

// AtomicETH carries the operands of FETCH_ADD and COMPARE_SWAP.
type AtomicETH struct {
	Addr    uint64
	RKey    RKey
	SwapAdd uint64
	Compare uint64
}

// AETH is the acknowledgement extended transport header.
type AETH struct {
	Syndrome Syndrome
	MSN      MSN
}

// Packet is everything between the UDP header (or GRH) and the ICRC. The opcode
// decides which of the extension headers count; the others are ignored.
type Packet struct {
	BTH
	EEContext  uint32 // RDETH
	DETH       DETH
	RETH       RETH
	Atomic     AtomicETH
	AETH       AETH
	Original   uint64 // AtomicAckETH: the value before the operation
	Immediate  uint32
	Invalidate RKey   // IETH
	Payload    []byte // without padding
}

// bthCongestion is the offset of FECN and BECN in the BTH.
const bthCongestion = 4

var be, le = binary.BigEndian, binary.LittleEndian

func bit(set bool, position int) uint32 {
	if set {
		return 1 << position
	}
	return 0
}

// padLen returns the zero bytes that bring a payload to a multiple of four.
func padLen(payload int) int { return -payload & 3 }

// Len returns the length of p with its padding and ICRC.
func (p *Packet) Len() int {
	return p.Opcode.HeaderLen() + len(p.Payload) + padLen(len(p.Payload)) + icrcLen
}

// Append appends the headers, the payload and the padding of p, but no ICRC.
func (p *Packet) Append(b []byte) []byte {
	op := p.Opcode
	pad := padLen(len(p.Payload))
	b = be.AppendUint32(b, uint32(op)<<24|bit(p.Solicited, 23)|bit(p.MigReq, 22)|uint32(pad)<<20|uint32(p.PKey))
	b = be.AppendUint32(b, bit(p.FECN, 31)|bit(p.BECN, 30)|uint32(p.DestQP&Mask24))
	b = be.AppendUint32(b, bit(p.AckReq, 31)|uint32(p.PSN&Mask24))
	if op.Is(HasRDETH) {
		b = be.AppendUint32(b, p.EEContext&Mask24)
	}
	if op.Is(HasDETH) {
		b = be.AppendUint32(b, uint32(p.DETH.QKey))
		b = be.AppendUint32(b, uint32(p.DETH.SrcQP&Mask24))
	}
	if op.Is(HasRETH) {
		b = be.AppendUint64(b, p.RETH.Addr)
		b = be.AppendUint32(b, uint32(p.RETH.RKey))
		b = be.AppendUint32(b, p.RETH.Length)
	}
	if op.Is(HasAtomicETH) {
		b = be.AppendUint64(b, p.Atomic.Addr)
		b = be.AppendUint32(b, uint32(p.Atomic.RKey))
		b = be.AppendUint64(b, p.Atomic.SwapAdd)
		b = be.AppendUint64(b, p.Atomic.Compare)
	}
	if op.Is(HasAETH) {
		b = be.AppendUint32(b, uint32(p.AETH.Syndrome)<<24|uint32(p.AETH.MSN&Mask24))
	}
	if op.Is(HasAtomicAckETH) {
		b = be.AppendUint64(b, p.Original)
	}
	if op.Is(HasImmediate) {
		b = be.AppendUint32(b, p.Immediate)
	}
	if op.Is(HasIETH) {
		b = be.AppendUint32(b, uint32(p.Invalidate))
	}
	b = append(b, p.Payload...)
	return append(b, "\x00\x00\x00"[:pad]...)
}

// Decode reads b, which runs from the BTH to the end of the padding, into p.
// Payload then points into b, and headers that the opcode lacks keep their old
// values. The BTH is filled in whenever b holds one, whatever the verdict.
func (p *Packet) Decode(b []byte) Verdict {
	p.Payload = nil
	if len(b) < bthLen {
		return ShortHeaders
	}
	op := Opcode(b[0])
	flags := b[1]
	p.Opcode = op
	p.Solicited = flags&0x80 != 0
	p.MigReq = flags&0x40 != 0
	p.PKey = be.Uint16(b[2:])
	p.FECN = b[4]&0x80 != 0
	p.BECN = b[4]&0x40 != 0
	p.DestQP = QPN(be.Uint32(b[4:]) & Mask24)
	p.AckReq = b[8]&0x80 != 0
	p.PSN = PSN(be.Uint32(b[8:]) & Mask24)

	pad := int(flags >> 4 & 3)
	switch {
	case flags&0x0f != 0:
		return BadVersion
	case !op.Known():
		return UnknownOpcode
	case len(b) < op.HeaderLen()+pad:
		return ShortHeaders
	}
	aligned := len(b)%4 == 0
	b = b[bthLen:]
	if op.Is(HasRDETH) {
		p.EEContext = be.Uint32(b) & Mask24
		b = b[rdethLen:]
	}
	if op.Is(HasDETH) {
		p.DETH = DETH{QKey(be.Uint32(b)), QPN(be.Uint32(b[4:]) & Mask24)}
		b = b[dethLen:]
	}
	if op.Is(HasRETH) {
		p.RETH = RETH{be.Uint64(b), RKey(be.Uint32(b[8:])), be.Uint32(b[12:])}
		b = b[rethLen:]
	}
	if op.Is(HasAtomicETH) {
		p.Atomic = AtomicETH{be.Uint64(b), RKey(be.Uint32(b[8:])), be.Uint64(b[12:]), be.Uint64(b[20:])}
		b = b[atomicETHLen:]
	}
	if op.Is(HasAETH) {
		p.AETH = AETH{Syndrome(b[0]), MSN(be.Uint32(b) & Mask24)}
		b = b[aethLen:]
	}
	if op.Is(HasAtomicAckETH) {
		p.Original = be.Uint64(b)
		b = b[atomicAckETHLen:]
	}
	if op.Is(HasImmediate) {
		p.Immediate = be.Uint32(b)
		b = b[immediateLen:]
	}
	if op.Is(HasIETH) {
		p.Invalidate = RKey(be.Uint32(b))
		b = b[iethLen:]
	}
	p.Payload = b[:len(b)-pad]
	if !aligned {
		return MissingPad
	}
	return Accepted
}
