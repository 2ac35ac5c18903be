package datapath

import (
	"encoding/binary"
	"net/netip"
)

// Claim names a set of RoCEv2 frames among those sent to a Link's addresses.
type Claim uint64

// The kinds of claim, in the upper half.
const (
	claimQP Claim = (iota + 1) << 32
	claimConnection

	// ClaimRequests is every CM connect request.
	ClaimRequests
	// ClaimRest is all that nothing else claims, malformed frames included.
	ClaimRest
)

// ClaimQP is the frames for a queue pair, and the DREQs that name it.
func ClaimQP(qpn uint32) Claim { return claimQP | Claim(qpn) }

// ClaimConnection is the CM messages for a local communication ID.
func ClaimConnection(id uint32) Claim { return claimConnection | Claim(id) }

// Shared reports whether several ports may hold the claim. A frame then stays
// with the port on whose queue it arrived.
func (c Claim) Shared() bool { return c >= ClaimRequests }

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

	CMQP       = 1
	CMTypeREQ  = 0x10
	CMTypeDREQ = 0x15

	EtherTypeIPv4 = 0x0800
	EtherTypeIPv6 = 0x86dd
	EtherTypeVLAN = 0x8100
	ProtocolUDP   = 17
)

// Classify returns the destination of a RoCEv2 frame and the claims that cover
// it, the better first; one that does not apply is ClaimRest. For any other
// frame the address is invalid.
func Classify(frame []byte) (dst netip.Addr, first, second Claim) {
	be := binary.BigEndian
	const shortest = 14 + 20 + UDPLen
	if len(frame) < shortest {
		return dst, 0, 0
	}
	etherType, ip := be.Uint16(frame[12:]), frame[14:]
	if etherType == EtherTypeVLAN {
		etherType, ip = be.Uint16(frame[16:]), frame[18:]
	}
	var udp []byte
	switch {
	case etherType == EtherTypeIPv4 && ip[0] == 0x45 && ip[9] == ProtocolUDP && be.Uint16(ip[6:])&0x3fff == 0:
		dst, udp = netip.AddrFrom4([4]byte(ip[16:])), ip[20:]
	case etherType == EtherTypeIPv6 && len(ip) >= 40 && ip[6] == ProtocolUDP:
		dst, udp = netip.AddrFrom16([16]byte(ip[24:])), ip[40:]
	}
	if len(udp) < UDPLen || be.Uint16(udp[2:]) != UDPPort {
		return netip.Addr{}, 0, 0
	}
	if len(udp) < BTHEnd {
		return dst, ClaimRest, ClaimRest
	}
	if qp := be.Uint32(udp[OffsetQP:]) & 0xffffff; qp != CMQP {
		return dst, ClaimQP(qp), ClaimRest
	}
	if len(udp) < CMEnd {
		return dst, ClaimRest, ClaimRest
	}
	first = ClaimConnection(be.Uint32(udp[OffsetCMID:]))
	switch be.Uint16(udp[OffsetCMType:]) {
	case CMTypeREQ:
		return dst, ClaimRequests, ClaimRest
	case CMTypeDREQ:
		return dst, first, ClaimQP(be.Uint32(udp[OffsetDREQQP:]) >> 8)
	}
	return dst, first, ClaimRest
}
