package capture

import (
	"bytes"
	"encoding/binary"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/usage"
)

// linkType is a capture's number for the header that its frames start with.
type linkType uint16

const (
	linkEthernet linkType = 1
	linkERF      linkType = 197
)

// links has the function that takes off each link type's header.
var links = map[linkType]func(*Frame, []byte){
	linkEthernet: (*Frame).ethernet,
	linkERF:      (*Frame).erf,

	0:   (*Frame).loopback,
	9:   (*Frame).serial, // PPP
	12:  (*Frame).rawIP,
	14:  (*Frame).rawIP,
	50:  (*Frame).serial, // PPP with HDLC's framing
	51:  func(f *Frame, b []byte) { f.enter(etherTypePPPoE, b) },
	101: (*Frame).rawIP,
	104: (*Frame).serial, // Cisco HDLC
	108: (*Frame).loopback,
	113: (*Frame).cooked,
	228: (*Frame).rawIP,
	229: (*Frame).rawIP,
	239: (*Frame).nflog,
	276: (*Frame).cooked2,
}

const macLen = 6

func (l linkType) known() bool { return l == linkEthernet || links[l] != nil }

func (l linkType) refuse() error {
	return usage.Errorf("the capture has the unknown link type %d; rocegen reads Ethernet, raw IP, "+
		"Linux cooked, loopback, PPP, Cisco HDLC, NFLOG and ERF", l)
}

// SetEthernet makes f the Ethernet frame data, which had length bytes before it
// was cut. It leaves Number and Time alone.
func (f *Frame) SetEthernet(data []byte, length int) { f.set(linkEthernet, data, length) }

func (f *Frame) set(link linkType, data []byte, length int) {
	// Field by field is several times as fast as assigning a whole Frame.
	f.Data, f.Length, f.Cut = data, max(length, len(data)), length > len(data)
	f.EtherType, f.Network, f.SrcMAC, f.DstMAC = 0, nil, nil, nil
	f.VLANs, f.Tunnels = f.VLANs[:0], f.Tunnels[:0]
	f.InfiniBand, f.Interface, f.link, f.unknownLink = false, 0, link, false
	if link == linkEthernet {
		f.ethernet(data)
	} else if takeOff := links[link]; takeOff != nil {
		takeOff(f, data)
	} else {
		f.unknownLink = true
	}
	if f.EtherType != etherTypeIPv4 && f.EtherType != etherTypeIPv6 {
		f.untag()
	}
}

func (f *Frame) ethernet(b []byte) {
	if len(b) >= 14 {
		f.DstMAC = b[:macLen]
		f.SrcMAC = b[macLen : 2*macLen]
		f.EtherType = be.Uint16(b[12:])
		f.Network = b[14:]
	}
}

func (f *Frame) rawIP(b []byte) {
	f.Network = b
	if len(b) > 0 && b[0]>>4 == 4 {
		f.EtherType = etherTypeIPv4
	} else if len(b) > 0 && b[0]>>4 == 6 {
		f.EtherType = etherTypeIPv6
	}
}

// cooked takes off the header that `tcpdump -i any` writes in place of Ethernet's.
func (f *Frame) cooked(b []byte) {
	if len(b) >= 16 {
		f.enter(be.Uint16(b[14:]), b[16:])
		f.cookedSource(int(be.Uint16(b[4:])), b[6:])
		f.Interface = uint64(be.Uint16(b)) // only the direction is recorded
	}
}

func (f *Frame) cooked2(b []byte) {
	if len(b) >= 20 {
		f.enter(be.Uint16(b), b[20:])
		f.cookedSource(int(b[11]), b[12:])
		f.Interface = uint64(be.Uint32(b[4:]))<<8 | uint64(b[10]) // the index and the direction
	}
}

func (f *Frame) cookedSource(length int, address []byte) {
	if length == macLen {
		f.SrcMAC = address[:macLen]
	}
}

// loopback takes off BSD's header, which has an address family in either byte order.
func (f *Frame) loopback(b []byte) {
	var header layers.Loopback
	if header.DecodeFromBytes(b, gopacket.NilDecodeFeedback) != nil {
		return
	}
	if next := header.NextLayerType(); next == layers.LayerTypeIPv4 || next == layers.LayerTypeIPv6 {
		f.rawIP(header.Payload)
	}
}

// serial takes off Cisco's HDLC or PPP. Captures and ERF records give either the link type of the other.
func (f *Frame) serial(b []byte) {
	const unicast, multicast = 0x0f, 0x8f
	if len(b) >= 4 && (b[0] == unicast || b[0] == multicast) {
		f.enter(be.Uint16(b[2:]), b[4:])
	} else {
		f.ppp(bytes.TrimPrefix(b, []byte{0xff, 0x03}))
	}
}

// ppp takes off the protocol field, which has one byte if that is odd.
func (f *Frame) ppp(b []byte) {
	f.EtherType = 0
	if len(b) < 2 {
		return
	}
	protocol, rest := layers.PPPType(be.Uint16(b)), b[2:]
	if b[0]&1 != 0 {
		protocol, rest = layers.PPPType(b[0]), b[1:]
	}
	switch protocol {
	case layers.PPPTypeIPv4:
		f.enter(etherTypeIPv4, rest)
	case layers.PPPTypeIPv6:
		f.enter(etherTypeIPv6, rest)
	case layers.PPPTypeMPLSUnicast, layers.PPPTypeMPLSMulticast:
		f.enter(etherTypeMPLS, rest)
	}
}

// nflog finds the packet among the attributes that Linux's firewall logs. Their lengths and types are in
// the byte order of the host that recorded them, which the first type shows, as each is below 256.
func (f *Frame) nflog(b []byte) {
	const headerLen, payload = 4, 9
	if len(b) < 2*headerLen {
		return
	}
	order := binary.ByteOrder(le)
	if b[headerLen+2] == 0 {
		order = be
	}
	for b = b[headerLen:]; len(b) >= headerLen; b = skip(b, max(headerLen, (int(order.Uint16(b))+3)&^3)) {
		if order.Uint16(b[2:]) == payload {
			f.rawIP(b[headerLen:])
			return
		}
	}
}
