package roce

import "github.com/rocegen/rocegen/internal/crc"

// icrcSeed is the CRC state after the eight 0xff bytes that stand in for the
// local route header of InfiniBand.
var icrcSeed = crc.Word(^uint32(0), ^uint64(0))

// ICRC returns the invariant CRC of b, which runs from the IPv4 header, the
// IPv6 header or (with v1) the GRH to the end of the padding. The fields that a
// router may change count as all ones. A frame stores the result little-endian.
// Bytes too short to hold a BTH give 0.
func ICRC(b []byte, v1 bool) uint32 {
	if len(b) == 0 {
		return 0
	}
	bthAt, masks := ipv6Len+udpLen, &ipv6Masks
	switch {
	case v1:
		bthAt, masks = ipv6Len, &grhMasks
	case b[0]>>4 == 4:
		bthAt, masks = max(ipv4Len, int(b[0]&0xf)*4)+udpLen, &ipv4Masks
	}
	switch {
	case len(b) < bthAt+bthLen:
		return 0
	case masks == &ipv4Masks && bthAt > ipv4Len+udpLen: // options lie between the fields
		udpAt := bthAt - udpLen
		return ^crc.Masked(crc.Masked(icrcSeed, b[:udpAt], &ipv4HeaderMasks), b[udpAt:], &udpMasks)
	}
	return ^crc.Masked(icrcSeed, b, masks)
}

// The fields that a router may change, in each header and in the headers together.
var (
	ipv4HeaderMasks = crc.Masks{1: 0xff, 8: 0xff, 10: 0xff, 11: 0xff} // TOS, TTL and checksum
	ipv6HeaderMasks = crc.Masks{0x0f, 0xff, 0xff, 0xff, 7: 0xff}      // traffic class, flow label and hop limit
	bthMasks        = crc.Masks{bthCongestion: 0xff}
	udpMasks        = joinMasks(crc.Masks{6: 0xff, 7: 0xff}, udpLen, bthMasks) // the checksum

	ipv4Masks = joinMasks(ipv4HeaderMasks, ipv4Len, udpMasks)
	ipv6Masks = joinMasks(ipv6HeaderMasks, ipv6Len, udpMasks)
	grhMasks  = joinMasks(ipv6HeaderMasks, ipv6Len, bthMasks)
)

func joinMasks(header crc.Masks, headerLen int, rest crc.Masks) crc.Masks {
	copy(header[headerLen:], rest[:])
	return header
}
