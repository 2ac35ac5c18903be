package datapath

import (
	"encoding/binary"
	"net/netip"

	"github.com/rocegen/rocegen/datapath/internal/wire"
)

// UDPPort is the destination port of RoCEv2.
const UDPPort = wire.UDPPort

// LargestRequest is the length of the longest connect request that a [Screen] has to judge.
const LargestRequest = wire.LargestRequest

var be = binary.BigEndian

// Screen is shown the frame of each connect request, and reports whether a port may have it now.
// If not, it may keep a copy and call deliver later, from another goroutine. It must not block.
type Screen func(frame []byte, deliver func(frame []byte)) bool

// Classify returns the destination of a RoCEv2 frame and the claims that cover
// it, the better first; one that does not apply is ClaimRest(). For any
// other frame the address is invalid. A [Link] uses it to find the port of a frame.
func Classify(frame []byte) (dst netip.Addr, first, second Claim) {
	dst, _, udp := wire.FindUDP(frame)
	if len(udp) < wire.UDPLen || be.Uint16(udp[2:]) != wire.UDPPort {
		return netip.Addr{}, first, second
	}
	if len(udp) < wire.BTHEnd {
		return dst, ClaimRest(), ClaimRest()
	}
	if qp := be.Uint32(udp[wire.OffsetQP:]) & 0xffffff; qp != wire.CMQP {
		return dst, ClaimQP(qp), ClaimRest()
	}
	if len(udp) < wire.CMEnd {
		return dst, ClaimRest(), ClaimRest()
	}
	first = ClaimConnection(be.Uint32(udp[wire.OffsetCMID:]))
	switch be.Uint16(udp[wire.OffsetCMType:]) {
	case wire.CMTypeREQ:
		return dst, ClaimRequests(), ClaimRest()
	case wire.CMTypeDREQ:
		return dst, first, ClaimQP(be.Uint32(udp[wire.OffsetDREQQP:]) >> 8)
	}
	return dst, first, ClaimRest()
}
