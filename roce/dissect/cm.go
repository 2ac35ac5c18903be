package dissect

import (
	"fmt"
	"net/netip"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/roce"
)

// CMType is the kind of a CM message: the attribute of its management datagram.
type CMType uint16

// The messages.
const (
	REQ CMType = 0x10 + iota
	MRA
	REJ
	REP
	RTU
	DREQ
	DREP
)

func (t CMType) String() string { return cm.Type(t).String() }

// CM is a message of the connection manager, which travels in the RoCE layer that
// [CMTransport] returns. Type decides which fields count. A time-out t stands for
// 4.096 µs × 2^t.
type CM struct {
	layers.BaseLayer
	Type        CMType
	Transaction uint64
	LocalID     uint32 // the sender's
	RemoteID    uint32 // the receiver's; not in a REQ

	// QPN is in a REQ and a REP the sender's, and in a DREQ the receiver's.
	QPN roce.QPN
	// Private is the application's data in a REQ (56 bytes), REP (196) or REJ (148).
	Private []byte

	// In a REQ and a REP:
	PSN                roce.PSN // what the receiver of the message sends first
	GUID               uint64
	ResponderResources uint8
	InitiatorDepth     uint8
	RNRRetryCount      uint8
	FlowControl        bool
	AckTimeout         uint8 // in a REP, the target ACK delay

	// In a REQ:
	ServiceID                   uint64 // 0x0106_0000 plus the port, for RDMA-CM
	Transport                   uint8  // 0 is RC
	PKey                        uint16
	MTU                         roce.MTU
	LocalGID, RemoteGID         netip.Addr
	FlowLabel                   uint32
	TrafficClass, HopLimit      uint8
	PacketRate, ServiceLevel    uint8
	SubnetLocal                 bool
	LocalTimeout, RemoteTimeout uint8
	RetryCount, MaxCMRetries    uint8
	Src                         netip.AddrPort // invalid unless RDMA-CM's header is there
	Dst                         netip.Addr

	// In a REJ:
	Rejected uint8 // 0 for a REQ, 1 for a REP, 2 for neither
	Reason   uint16

	// In an MRA:
	ServiceTimeout uint8

	decodedAs CMType
	residue   residue
}

// CMTransport returns the UD SEND that carries a CM layer.
func CMTransport(psn roce.PSN) *RoCE {
	p := new(cm.Message).Packet(psn, new([cm.MessageLen]byte))
	p.Payload = nil
	return &RoCE{Packet: p}
}

// LayerType returns LayerTypeCM.
func (*CM) LayerType() gopacket.LayerType { return LayerTypeCM }

// CanDecode returns LayerTypeCM.
func (*CM) CanDecode() gopacket.LayerClass { return LayerTypeCM }

// NextLayerType returns LayerTypeZero: nothing follows.
func (*CM) NextLayerType() gopacket.LayerType { return gopacket.LayerTypeZero }

// copyNumber copies between a field of the layer and one of a message.
func copyNumber[L, M ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int](decode bool, layer *L, message *M) {
	if decode {
		*layer = L(*message)
	} else {
		*message = M(*layer)
	}
}

// copySame is copyNumber for fields of one type.
func copySame[T bool | netip.Addr | netip.AddrPort](decode bool, layer, message *T) {
	if decode {
		*layer = *message
	} else {
		*message = *layer
	}
}

// exchange copies every field that counts, from m if decode and else to it. It
// returns where m keeps its private data.
func (c *CM) exchange(decode bool, m *cm.Message) (private []byte) {
	copyNumber(decode, &c.Type, &m.Type)
	copyNumber(decode, &c.Transaction, &m.Transaction)
	copyNumber(decode, &c.LocalID, &m.LocalID)
	copyNumber(decode, &c.RemoteID, &m.RemoteID)
	switch c.Type {
	case REQ:
		c.exchangeRequest(decode, &m.Request)
		return m.Request.Private[:]
	case REP:
		r := &m.Reply
		copyNumber(decode, &c.QPN, &r.QPN)
		copyNumber(decode, &c.PSN, &r.PSN)
		copyNumber(decode, &c.GUID, &r.GUID)
		copyNumber(decode, &c.ResponderResources, &r.ResponderResources)
		copyNumber(decode, &c.InitiatorDepth, &r.InitiatorDepth)
		copyNumber(decode, &c.RNRRetryCount, &r.RNRRetryCount)
		copyNumber(decode, &c.AckTimeout, &r.TargetAckDelay)
		copySame(decode, &c.FlowControl, &r.FlowControl)
		return r.Private[:]
	case REJ:
		copyNumber(decode, &c.Rejected, &m.Rejection.Rejected)
		copyNumber(decode, &c.Reason, &m.Rejection.Reason)
		return m.Rejection.Private[:]
	case MRA:
		copyNumber(decode, &c.ServiceTimeout, &m.ServiceTimeout)
	case DREQ:
		copyNumber(decode, &c.QPN, &m.RemoteQPN)
	}
	return nil
}

func (c *CM) exchangeRequest(decode bool, r *cm.Request) {
	copyNumber(decode, &c.ServiceID, &r.Service)
	copyNumber(decode, &c.GUID, &r.GUID)
	copyNumber(decode, &c.QPN, &r.QPN)
	copyNumber(decode, &c.ResponderResources, &r.ResponderResources)
	copyNumber(decode, &c.InitiatorDepth, &r.InitiatorDepth)
	copyNumber(decode, &c.RemoteTimeout, &r.RemoteTimeout)
	copyNumber(decode, &c.Transport, &r.Transport)
	copyNumber(decode, &c.PSN, &r.PSN)
	copyNumber(decode, &c.LocalTimeout, &r.LocalTimeout)
	copyNumber(decode, &c.RetryCount, &r.RetryCount)
	copyNumber(decode, &c.PKey, &r.PKey)
	copyNumber(decode, &c.MTU, &r.MTU)
	copyNumber(decode, &c.RNRRetryCount, &r.RNRRetryCount)
	copyNumber(decode, &c.MaxCMRetries, &r.MaxCMRetries)
	copyNumber(decode, &c.FlowLabel, &r.FlowLabel)
	copyNumber(decode, &c.PacketRate, &r.PacketRate)
	copyNumber(decode, &c.TrafficClass, &r.TrafficClass)
	copyNumber(decode, &c.HopLimit, &r.HopLimit)
	copyNumber(decode, &c.ServiceLevel, &r.ServiceLevel)
	copyNumber(decode, &c.AckTimeout, &r.AckTimeout)
	copySame(decode, &c.FlowControl, &r.FlowControl)
	copySame(decode, &c.SubnetLocal, &r.SubnetLocal)
	copySame(decode, &c.LocalGID, &r.LocalGID)
	copySame(decode, &c.RemoteGID, &r.RemoteGID)
	copySame(decode, &c.Src, &r.Src)
	copySame(decode, &c.Dst, &r.Dst)
}

// DecodeFromBytes reads a management datagram.
func (c *CM) DecodeFromBytes(data []byte, feedback gopacket.DecodeFeedback) error {
	var m cm.Message
	if err := m.Decode(data); err != nil {
		if len(data) < cm.MessageLen {
			feedback.SetTruncated()
		}
		return fmt.Errorf("no CM message: %w", err)
	}
	*c = CM{BaseLayer: layers.BaseLayer{Contents: data[:cm.MessageLen]}, decodedAs: CMType(m.Type)}
	c.Private = c.exchange(true, &m)
	var encoded [cm.MessageLen]byte
	m.Encode(&encoded)
	c.residue.keep(c.Contents, encoded[:])
	return nil
}

// SerializeTo puts the message before the content of b.
func (c *CM) SerializeTo(b gopacket.SerializeBuffer, _ gopacket.SerializeOptions) error {
	var m cm.Message
	private := c.exchange(false, &m)
	if copy(private, c.Private) < len(c.Private) {
		return fmt.Errorf("a %v holds %d bytes of private data, not %d", c.Type, len(private), len(c.Private))
	}
	if c.Type != c.decodedAs {
		c.residue = nil // it belongs to another layout
	}
	var encoded [cm.MessageLen]byte
	m.Encode(&encoded)
	return c.residue.prepend(b, encoded[:])
}
