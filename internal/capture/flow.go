package capture

import "github.com/google/gopacket/layers"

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

// Content is what a frame turned out to hold.
type Content uint8

// The contents.
const (
	WholeFlow Content = iota
	NotIP
	// CutFlow is an IP packet whose captured part ends before its addresses or its ports do.
	CutFlow
)

// HasPorts reports whether a protocol's header starts with two ports.
func HasPorts(protocol layers.IPProtocol) bool {
	const dccp = 33
	switch protocol {
	case layers.IPProtocolTCP, layers.IPProtocolUDP, dccp, layers.IPProtocolSCTP, layers.IPProtocolUDPLite:
		return true
	}
	return false
}

// Packet fills p from the frame's outermost IP header, if it returns WholeFlow. A fragment other
// than the first has no ports.
func (f *Frame) Packet(p *Packet) Content {
	const ipv4Len, fragmentOffset = 20, 0x1fff
	b := f.Network
	var header, length int
	var first bool
	switch {
	case f.EtherType != etherTypeIPv4 && f.EtherType != etherTypeIPv6:
		return NotIP
	case len(b) < ipv4Len || f.EtherType == etherTypeIPv6 && len(b) < ipv6Len:
		return CutFlow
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
		return CutFlow
	}
	if first && HasPorts(p.Protocol) && copy(p.Ports[:], skip(b[:min(len(b), length)], header)) < len(p.Ports) {
		return CutFlow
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
