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
	const longestIPv4 = 60
	if len(b) == 0 {
		return 0
	}
	if !v1 && b[0] == 0x45 && len(b) >= ipv4Len+udpLen+bthLen {
		return ^crc.Masked(icrcSeed, b, &plainIPv4Masks)
	}
	bth := ipv6Len
	ipv4 := !v1 && b[0]>>4 == 4
	if ipv4 {
		bth = max(ipv4Len, int(b[0]&0xf)*4)
	}
	if !v1 {
		bth += udpLen
	}
	if len(b) < bth+bthLen {
		return 0
	}
	var masked [longestIPv4 + udpLen + bthLen]byte
	n := copy(masked[:bth+bthLen], b)
	if ipv4 {
		masked[1] = 0xff  // TOS
		masked[8] = 0xff  // TTL
		masked[10] = 0xff // the two bytes of the header checksum
		masked[11] = 0xff
	} else {
		masked[0] |= 0x0f // traffic class and flow label
		masked[1] = 0xff
		masked[2] = 0xff
		masked[3] = 0xff
		masked[7] = 0xff // hop limit
	}
	if !v1 {
		masked[bth-2] = 0xff // the two bytes of the UDP checksum
		masked[bth-1] = 0xff
	}
	masked[bth+bthCongestion] = 0xff
	return ^crc.Update(crc.Short(icrcSeed, masked[:n]), b[n:])
}

// plainIPv4Masks covers the same fields behind a header without options, as nearly all are, and spares the copy.
var plainIPv4Masks = [48]byte{1: 0xff, 8: 0xff, 10: 0xff, 11: 0xff, 26: 0xff, 27: 0xff, 32: 0xff}
