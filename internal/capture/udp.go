package capture

import (
	"net/netip"
)

// Datagram is a UDP datagram.
type Datagram struct {
	Src, Dst netip.AddrPort
	Payload  []byte
	// Cut says that Payload is shorter than the UDP header announces.
	Cut bool
}

// UDP returns the datagram that the frame holds, if it holds one that is no
// fragment and follows the IP header directly.
func (f *Frame) UDP() (d Datagram, ok bool) {
	const protocolUDP, fragmentBits = 17, 0x3fff
	var src, dst netip.Addr
	b := f.Network
	switch {
	case f.EtherType == etherTypeIPv4 && len(b) >= 20 && b[0] >= 0x45 && b[0] <= 0x4f && b[9] == protocolUDP &&
		be.Uint16(b[6:])&fragmentBits == 0:
		src = netip.AddrFrom4([4]byte(b[12:]))
		dst = netip.AddrFrom4([4]byte(b[16:]))
		b = b[min(len(b), int(b[0]&0xf)*4):]
	case f.EtherType == etherTypeIPv6 && len(b) >= 40 && b[6] == protocolUDP:
		src = netip.AddrFrom16([16]byte(b[8:]))
		dst = netip.AddrFrom16([16]byte(b[24:]))
		b = b[40:]
	default:
		return d, false
	}
	if len(b) < udpLen || be.Uint16(b[4:]) < udpLen {
		return d, false
	}
	end := int(be.Uint16(b[4:]))
	return Datagram{
		Src:     netip.AddrPortFrom(src, be.Uint16(b)),
		Dst:     netip.AddrPortFrom(dst, be.Uint16(b[2:])),
		Payload: b[udpLen:min(end, len(b))],
		Cut:     end > len(b),
	}, true
}
