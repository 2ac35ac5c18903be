// Package cm owns the InfiniBand connection manager as RDMA-CM uses it over
// RoCE: the seven messages, and the state machine of each side.
//
// A [Machine] does no I/O and reads no clock. Its owner hands it messages and
// the time, and asks it what to send and when to ask again.
package cm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/roce"
)

// CM messages travel as UD SENDs between the general services queue pairs.
const (
	QP   roce.QPN  = 1
	QKey roce.QKey = 0x80010000

	// MessageLen is the length of every message: a management datagram (MAD).
	MessageLen = 256
)

// The MAD header.
const (
	madHeaderLen   = 24
	baseVersion    = 1
	classCM        = 7
	classVersion   = 2
	methodSend     = 3
	madTransaction = 8
	madAttribute   = 16
)

// Offsets in the bodies that have only a field or two of their own.
const (
	bodyLocalID       = 0
	bodyRemoteID      = 4
	mraServiceTimeout = 9
	dreqRemoteQPN     = 8
)

var be = binary.BigEndian

// Type is the kind of a message: its MAD attribute.
type Type uint16

// The messages.
const (
	REQ  Type = 0x10 + iota // connect request
	MRA                     // the request arrived and will take a while
	REJ                     // reject
	REP                     // connect reply
	RTU                     // ready to use
	DREQ                    // disconnect request
	DREP                    // disconnect reply
)

func (t Type) String() string {
	if t < REQ || t > DREP {
		return fmt.Sprintf("attribute 0x%04x", uint16(t))
	}
	return [...]string{"REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP"}[t-REQ]
}

// CommID names one side of a connection.
type CommID uint32

// Timeout is a five-bit code for 4.096 µs times a power of two.
type Timeout uint8

// Duration returns the time that the code stands for.
func (t Timeout) Duration() time.Duration { return 4096 * time.Nanosecond << (t & 0x1f) }

// Message is one CM message. Type decides which of the later fields count.
type Message struct {
	Type        Type
	Transaction uint64
	LocalID     CommID // the sender's
	RemoteID    CommID // the receiver's; not in a REQ

	Request        Request   // REQ
	Reply          Reply     // REP
	Rejection      Rejection // REJ
	ServiceTimeout Timeout   // MRA
	RemoteQPN      roce.QPN  // DREQ: the receiver's queue pair
}

// Why Decode refuses a datagram.
var (
	ErrShort       = errors.New("shorter than a management datagram")
	ErrNotCM       = errors.New("a management datagram of another class or version")
	ErrUnknownType = errors.New("an unknown CM message")
)

// Encode writes m to b.
func (m *Message) Encode(b *[MessageLen]byte) {
	*b = [MessageLen]byte{baseVersion, classCM, classVersion, methodSend}
	be.PutUint64(b[madTransaction:], m.Transaction)
	be.PutUint16(b[madAttribute:], uint16(m.Type))
	body := b[madHeaderLen:]
	be.PutUint32(body[bodyLocalID:], uint32(m.LocalID))
	if m.Type != REQ {
		be.PutUint32(body[bodyRemoteID:], uint32(m.RemoteID))
	}
	switch m.Type {
	case REQ:
		m.Request.encode(body)
	case REP:
		m.Reply.encode(body)
	case REJ:
		m.Rejection.encode(body)
	case MRA:
		body[mraServiceTimeout] = uint8(m.ServiceTimeout) << 3
	case DREQ:
		put24(body[dreqRemoteQPN:], uint32(m.RemoteQPN))
	}
}

// Decode reads the payload of a UD SEND into m. It keeps no reference to b.
func (m *Message) Decode(b []byte) error {
	if len(b) < MessageLen {
		return ErrShort
	}
	if [4]byte(b) != [4]byte{baseVersion, classCM, classVersion, methodSend} {
		return ErrNotCM
	}
	body := b[madHeaderLen:]
	*m = Message{
		Type:        Type(be.Uint16(b[madAttribute:])),
		Transaction: be.Uint64(b[madTransaction:]),
		LocalID:     CommID(be.Uint32(body[bodyLocalID:])),
	}
	if m.Type != REQ {
		m.RemoteID = CommID(be.Uint32(body[bodyRemoteID:]))
	}
	switch m.Type {
	case REQ:
		m.Request.decode(body)
	case REP:
		m.Reply.decode(body)
	case REJ:
		m.Rejection.decode(body)
	case MRA:
		m.ServiceTimeout = Timeout(body[mraServiceTimeout] >> 3)
	case DREQ:
		m.RemoteQPN = roce.QPN(get24(body[dreqRemoteQPN:]))
	case RTU, DREP:
	default:
		return ErrUnknownType
	}
	return nil
}

// Packet returns the UD SEND that carries m. Its payload is buf.
func (m *Message) Packet(psn roce.PSN, buf *[MessageLen]byte) roce.Packet {
	m.Encode(buf)
	return roce.Packet{
		BTH:     roce.BTH{Opcode: roce.UD | roce.SendOnly, MigReq: true, PKey: roce.DefaultPKey, DestQP: QP, PSN: psn},
		DETH:    roce.DETH{QKey: QKey, SrcQP: QP},
		Payload: buf[:],
	}
}

// Answer returns a message of type t that answers m, with no fields of its own.
func (m *Message) Answer(t Type) Message {
	return Message{Type: t, Transaction: m.Transaction, LocalID: m.RemoteID, RemoteID: m.LocalID}
}

func put24(b []byte, v uint32) {
	b[0] = byte(v >> 16)
	b[1] = byte(v >> 8)
	b[2] = byte(v)
}
func get24(b []byte) uint32 { return uint32(b[0])<<16 | uint32(b[1])<<8 | uint32(b[2]) }

func flag(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}
