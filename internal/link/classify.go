package link

import (
	"encoding/binary"
	"net/netip"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/usage"
)

// Screen is shown the frame of each connect request, and reports whether a port may have it now.
// If not, it may keep a copy and call deliver later, from another goroutine. It must not block.
type Screen func(frame []byte, deliver func(frame []byte)) bool

// As much of the wire format as steering needs, with offsets from the UDP
// header. Classify and the XDP program in package steer both follow it.
const (
	UDPPort = 4791

	UDPLen       = 8
	OffsetQP     = UDPLen + 4 // in the low 24 bits of a word
	BTHEnd       = UDPLen + 12
	OffsetCMType = BTHEnd + 8 + 16
	OffsetCMID   = BTHEnd + 8 + 24 + 4 // the receiver's
	OffsetDREQQP = OffsetCMID + 4      // in the high 24 bits of a word
	CMEnd        = OffsetDREQQP + 4

	// LargestRequest is room for a connect request's frame, which has 346 bytes with IPv6 and a tag.
	LargestRequest = 384

	CMQP       = 1
	CMTypeREQ  = 0x10
	CMTypeDREQ = 0x15

	EthernetLen   = 14
	EtherTypeIPv4 = 0x0800
	EtherTypeIPv6 = 0x86dd
	EtherTypeVLAN = 0x8100
	ProtocolUDP   = 17
)

var be = binary.BigEndian

// findUDP returns the destination of a frame, its IP header and all from its UDP
// header on. udp is short unless it is a whole UDP datagram without IP options.
func findUDP(frame []byte) (dst netip.Addr, ip, udp []byte) {
	const shortest = EthernetLen + 20 + UDPLen
	if len(frame) < shortest {
		return dst, nil, nil
	}
	etherType := be.Uint16(frame[12:])
	ip = frame[EthernetLen:]
	if etherType == EtherTypeVLAN {
		etherType = be.Uint16(frame[16:])
		ip = frame[EthernetLen+4:]
	}
	switch {
	case etherType == EtherTypeIPv4 && ip[0] == 0x45 && ip[9] == ProtocolUDP && be.Uint16(ip[6:])&0x3fff == 0:
		dst = netip.AddrFrom4([4]byte(ip[16:]))
		udp = ip[20:]
	case etherType == EtherTypeIPv6 && len(ip) >= 40 && ip[6] == ProtocolUDP:
		dst = netip.AddrFrom16([16]byte(ip[24:]))
		udp = ip[40:]
	}
	return dst, ip, udp
}

// PlainAddresses returns the addresses as Classify finds them in frames: with no zone,
// and IPv4 not mapped into IPv6.
func PlainAddresses(addresses []netip.Addr) ([]netip.Addr, error) {
	plain := make([]netip.Addr, len(addresses))
	for i, addr := range addresses {
		if !addr.IsValid() {
			return nil, usage.Errorf("address %d of the link is the zero netip.Addr", i)
		}
		plain[i] = addr.Unmap().WithZone("")
	}
	return plain, nil
}

// Classify returns the destination of a RoCEv2 frame and the claims that cover
// it, the better first; one that does not apply is datapath.ClaimRest(). For any
// other frame the address is invalid.
func Classify(frame []byte) (dst netip.Addr, first, second datapath.Claim) {
	dst, _, udp := findUDP(frame)
	if len(udp) < UDPLen || be.Uint16(udp[2:]) != UDPPort {
		return netip.Addr{}, first, second
	}
	if len(udp) < BTHEnd {
		return dst, datapath.ClaimRest(), datapath.ClaimRest()
	}
	if qp := be.Uint32(udp[OffsetQP:]) & 0xffffff; qp != CMQP {
		return dst, datapath.ClaimQP(qp), datapath.ClaimRest()
	}
	if len(udp) < CMEnd {
		return dst, datapath.ClaimRest(), datapath.ClaimRest()
	}
	first = datapath.ClaimConnection(be.Uint32(udp[OffsetCMID:]))
	switch be.Uint16(udp[OffsetCMType:]) {
	case CMTypeREQ:
		return dst, datapath.ClaimRequests(), datapath.ClaimRest()
	case CMTypeDREQ:
		return dst, first, datapath.ClaimQP(be.Uint32(udp[OffsetDREQQP:]) >> 8)
	}
	return dst, first, datapath.ClaimRest()
}

// Deciding returns a start of a frame that Classify has found to be for a queue
// pair. Any frame that starts the same is for that queue pair too. For other frames
// it returns nil.
func Deciding(frame []byte) []byte {
	_, _, udp := findUDP(frame)
	if len(udp) < BTHEnd || be.Uint16(udp[2:]) != UDPPort || be.Uint32(udp[OffsetQP:])&0xffffff == CMQP {
		return nil
	}
	return frame[:len(frame)-len(udp)+OffsetQP+4]
}
