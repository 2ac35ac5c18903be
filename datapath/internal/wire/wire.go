// Package wire has as much of the format of a frame as the datapath needs to steer it.
package wire

import (
	"encoding/binary"
	"net/netip"
)

// Offsets count from the UDP header. datapath.Classify and the XDP program both follow them.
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

// FindUDP returns the destination of a frame, its IP header and all from its UDP
// header on. udp is short unless it is a whole UDP datagram without IP options.
func FindUDP(frame []byte) (dst netip.Addr, ip, udp []byte) {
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

// SteeringPrefix returns a start of a frame that datapath.Classify has found to be for a queue
// pair. Any frame that starts the same is for that queue pair too. For other frames
// it returns nil.
func SteeringPrefix(frame []byte) []byte {
	_, _, udp := FindUDP(frame)
	if len(udp) < BTHEnd || be.Uint16(udp[2:]) != UDPPort || be.Uint32(udp[OffsetQP:])&0xffffff == CMQP {
		return nil
	}
	return frame[:len(frame)-len(udp)+OffsetQP+4]
}
