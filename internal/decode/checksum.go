package decode

import (
	"encoding/binary"

	"github.com/google/gopacket/layers"
)

// sum adds the 16-bit words of b to start, in the ones' complement of Internet checksums.
func sum(start uint32, b []byte) uint32 {
	for ; len(b) >= 2; b = b[2:] {
		start += uint32(binary.BigEndian.Uint16(b))
	}
	if len(b) == 1 {
		start += uint32(b[0]) << 8
	}
	for start > 0xffff {
		start = start&0xffff + start>>16
	}
	return start
}

// BadIPChecksum reports whether a RoCE frame has an IPv4 header with a wrong checksum, which the ICRC does not cover.
func (f *Frame) BadIPChecksum() bool {
	ip := f.Captured.Network
	if !f.Src.Is4() {
		return false
	}
	// The sum needs no byte order, and words that add up to a multiple of 0xffff have the sum 0xffff.
	const plainLen = 20
	plain, le := (*[plainLen]byte)(ip), binary.LittleEndian
	total := uint64(le.Uint32(plain[0:])) + uint64(le.Uint32(plain[4:])) + uint64(le.Uint32(plain[8:])) +
		uint64(le.Uint32(plain[12:])) + uint64(le.Uint32(plain[16:]))
	for at := plainLen; at < int(ip[0]&0xf)*4; at += 4 {
		total += uint64(le.Uint32(ip[at:]))
	}
	return total%0xffff != 0
}

// HasUDPChecksum reports whether a whole RoCE frame has a UDP checksum other than 0.
func (f *Frame) HasUDPChecksum() bool {
	return !f.V1 && binary.BigEndian.Uint16(f.Covered[len(f.Covered)-len(f.Transport)-2:]) != 0
}

// BadUDPChecksum reports whether an otherwise intact RoCE frame has a UDP checksum that is neither right nor 0.
// The sum of the pseudo-header alone passes too: Linux records that where the NIC is to finish the checksum.
func (f *Frame) BadUDPChecksum() bool {
	if f.Check != OK || !f.HasUDPChecksum() {
		return false
	}
	udp := f.Covered[len(f.Covered)-len(f.Transport)-udpLen : len(f.Covered)+icrcLen]
	carried := uint32(binary.BigEndian.Uint16(udp[6:]))
	addresses := f.Covered[8:40]
	if f.Src.Is4() {
		addresses = f.Covered[12:20]
	}
	pseudo := sum(uint32(layers.IPProtocolUDP)+uint32(len(udp)), addresses)
	return carried != pseudo && sum(pseudo, udp) != 0xffff
}
