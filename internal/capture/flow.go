package capture

import (
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/dta"
)

// Packet is the fields of an IP packet that name its flow. They point into the frame.
type Packet struct {
	// Addresses is the source and then the destination.
	Addresses []byte
	// Ports is likewise, or zeros for a packet that has none.
	Ports [4]byte
	// Protocol follows the extension headers of IPv6.
	Protocol layers.IPProtocol
	// Length counts from the IP header on, whatever was captured.
	Length int
}

// Key returns that of the packet's flow.
func (p *Packet) Key() uint32 {
	fields := append(make([]byte, 0, dta.MaxFlowLen), p.Addresses...)
	return dta.FlowKey(append(append(fields, p.Ports[:]...), byte(p.Protocol)))
}

// Content is what a frame turned out to hold.
type Content uint8

// The contents.
const (
	WholeFlow Content = iota
	NotIP
	// UnknownLink is a frame of an interface whose link type cannot be read.
	UnknownLink
	// CutAddresses is an IP packet whose captured part ends before its addresses do.
	CutAddresses
	// CutPorts has its addresses and its length, and zeros in place of the ports that were not captured.
	CutPorts
)

// Packet fills p from the frame's outermost IP header, if it returns WholeFlow or CutPorts. A fragment other
// than the first has no ports.
func (f *Frame) Packet(p *Packet) Content {
	const ipv4Len, fragmentOffset = 20, 0x1fff
	b := f.Network
	var header, length int
	var first bool
	switch {
	case f.unknownLink:
		return UnknownLink
	case f.EtherType != etherTypeIPv4 && f.EtherType != etherTypeIPv6:
		return NotIP
	case len(b) < ipv4Len || f.EtherType == etherTypeIPv6 && len(b) < ipv6Len:
		return CutAddresses
	case f.EtherType == etherTypeIPv4 && b[0] >= 0x45 && b[0] <= 0x4f:
		*p = Packet{Addresses: b[12:ipv4Len], Protocol: layers.IPProtocol(b[9])}
		header = int(b[0]&0xf) * 4
		length = int(be.Uint16(b[2:]))
		first = be.Uint16(b[6:])&fragmentOffset == 0
	case f.EtherType == etherTypeIPv6 && b[0]>>4 == 6:
		*p = Packet{Addresses: b[8:ipv6Len]}
		p.Protocol, header, first = extensions(b)
		if payload := int(be.Uint16(b[4:])); payload > 0 || b[6] == byte(layers.IPProtocolNoNextHeader) {
			length = ipv6Len + payload
		}
	default:
		return NotIP
	}
	if length == 0 { // a jumbogram, or a segment that the NIC has yet to cut up
		length = f.Length - (len(f.Data) - len(b))
	}
	p.Length = length
	if header < 0 {
		return CutPorts
	}
	if first && dta.HasPorts(uint8(p.Protocol)) {
		ports := skip(b[:min(len(b), length)], header)
		if len(ports) < len(p.Ports) {
			return CutPorts
		}
		p.Ports = [4]byte(ports)
	}
	return WholeFlow
}

// extensions walks those of an IPv6 packet. It returns what follows them and where, which is -1
// if they are cut, and whether the packet is whole or the first of its fragments.
func extensions(b []byte) (protocol layers.IPProtocol, at int, first bool) {
	const unit = 8
	protocol = layers.IPProtocol(b[6])
	for at = ipv6Len; ; {
		switch protocol {
		case layers.IPProtocolIPv6HopByHop, layers.IPProtocolIPv6Routing, layers.IPProtocolIPv6Destination,
			layers.IPProtocolIPv6Fragment:
		default:
			return protocol, at, true
		}
		header := skip(b, at)
		if len(header) < 4 {
			return protocol, -1, false
		}
		isFragment := protocol == layers.IPProtocolIPv6Fragment
		protocol = layers.IPProtocol(header[0])
		at += unit
		if !isFragment {
			at += unit * int(header[1])
		} else if be.Uint16(header[2:])>>3 != 0 {
			return protocol, at, false
		}
	}
}
