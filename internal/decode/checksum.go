package decode

import (
	"encoding/binary"

	"github.com/google/gopacket/layers"
)

// sum adds the 16-bit words of b to start, in the ones' complement of Internet checksums.
func sum(start uint32, b []byte) uint32 {
	total := uint64(start)
	for ; len(b) >= 4; b = b[4:] {
		total += uint64(binary.BigEndian.Uint32(b))
	}
	for i, c := range b {
		total += uint64(c) << (8 * (1 - i%2))
	}
	if total == 0 {
		return 0
	}
	return uint32((total-1)%0xffff + 1)
}

// BadIPChecksum reports whether a RoCE frame has an IPv4 header with a wrong checksum, which the ICRC does not cover.
func (f *Frame) BadIPChecksum() bool {
	ip := f.Captured.Network
	return f.Src.Is4() && sum(0, ip[:int(ip[0]&0xf)*4]) != 0xffff
}

// BadUDPChecksum reports whether an otherwise intact RoCE frame has a UDP checksum that is neither right nor 0.
// The sum of the pseudo-header alone passes too: Linux records that where the NIC is to finish the checksum.
func (f *Frame) BadUDPChecksum() bool {
	if f.V1 || f.Check != OK {
		return false
	}
	udp := f.Covered[len(f.Covered)-len(f.Transport)-udpLen : len(f.Covered)+icrcLen]
	carried := uint32(binary.BigEndian.Uint16(udp[6:]))
	if carried == 0 {
		return false
	}
	addresses := f.Covered[8:40]
	if f.Src.Is4() {
		addresses = f.Covered[12:20]
	}
	pseudo := sum(uint32(layers.IPProtocolUDP)+uint32(len(udp)), addresses)
	return carried != pseudo && sum(pseudo, udp) != 0xffff
}
