// Package wire has as much of the format of a frame as the datapath needs to steer it.
package wire

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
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

// SteeringMask returns, for a frame that datapath.Classify finds to be for a queue pair, the bits that decide that.
// Any frame that is as long as the mask, and has the same there, is for that queue pair too. For other
// frames it returns nil.
func SteeringMask(frame []byte) []byte {
	_, _, udp := FindUDP(frame)
	if len(udp) < BTHEnd || be.Uint16(udp[2:]) != UDPPort || be.Uint32(udp[OffsetQP:])&0xffffff == CMQP {
		return nil
	}
	return steeringMasks[len(frame)-len(udp)]
}

// steeringMasks has a mask for each offset of the UDP header, which tells the tag and the version of IP.
var steeringMasks = func() (masks [EthernetLen + 4 + 40 + 1][]byte) {
	all := func(n int) []byte { return bytes.Repeat([]byte{0xff}, n) }
	none := func(n int) []byte { return make([]byte, n) }
	ipv4 := slices.Concat(all(1), none(5), all(2), none(1), all(1), none(6), all(4))
	ipv6 := slices.Concat(none(6), all(1), none(17), all(16))
	transport := slices.Concat(none(2), all(2), none(OffsetQP+1-4), all(3), none(4))
	for _, link := range [][]byte{slices.Concat(none(12), all(2)), slices.Concat(none(12), all(6))} {
		for _, ip := range [][]byte{ipv4, ipv6} {
			masks[len(link)+len(ip)] = slices.Concat(link, ip, transport)
		}
	}
	return masks
}()
