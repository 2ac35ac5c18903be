package roce

import "net/netip"

// Verdict is Accepted, or the reason why a frame was rejected. It is a small
// number so that a receiver can keep a counter for each.
type Verdict uint8

// The verdicts of Parse.
const (
	Accepted      Verdict = iota
	NotRoCE               // another protocol or port, or an IP fragment
	Truncated             // the bytes end before the length that the IP header gives
	BadLength             // the IP and UDP lengths disagree
	ShortHeaders          // too short for the headers and padding that it announces
	BadVersion            // a transport header version other than 0
	UnknownOpcode         // not in the opcode table
	MissingPad            // not a multiple of four bytes long; all fields were read

	// NumVerdicts is one more than the highest verdict.
	NumVerdicts = iota
)

// String returns a name in lower case with underscores, such as not_roce.
func (v Verdict) String() string {
	names := [NumVerdicts]string{
		"accepted", "not_roce", "truncated", "bad_length", "short_headers", "bad_version",
		"unknown_opcode", "missing_pad",
	}
	if int(v) >= len(names) {
		return "unknown"
	}
	return names[v]
}

// Frame is a parsed frame. Its slices point into the bytes that were parsed.
type Frame struct {
	Flow
	Packet
	// ICRC is the value that the frame carries.
	ICRC uint32
	// Covered runs from the IP header (or GRH) to the end of the padding: the
	// bytes under the ICRC. It is nil if the frame's end could not be found.
	Covered []byte
	// Transport runs from the BTH to the end of the padding, or as far as a
	// truncated frame goes.
	Transport []byte
}

// ValidICRC reports whether the frame is whole and carries the right ICRC.
func (f *Frame) ValidICRC() bool { return f.Covered != nil && ICRC(f.Covered, f.V1) == f.ICRC }

// Parse reads an Ethernet frame into f without allocating. It does not check
// the ICRC. Of several VLAN tags, f keeps the innermost. A rejected frame
// leaves in f as much as could be read.
func Parse(b []byte, f *Frame) Verdict {
	f.Covered = nil
	f.Transport = nil
	f.VLAN = Tag{}
	if len(b) < ethernetLen {
		return NotRoCE
	}
	f.DstMAC = MAC(b)
	f.SrcMAC = MAC(b[6:])
	return ParseNetwork(be.Uint16(b[12:]), b[ethernetLen:], f)
}

// ParseNetwork is Parse for the bytes that follow an EtherType, for captures
// that have no Ethernet header. It leaves the MACs of f alone.
func ParseNetwork(etherType uint16, b []byte, f *Frame) Verdict {
	f.Covered = nil
	f.Transport = nil
	f.VLAN = Tag{}
	for (etherType == etherTypeVLAN || etherType == etherTypeQinQ) && len(b) >= vlanLen {
		f.VLAN = Tag{true, b[0] >> 5, be.Uint16(b) & 0xfff}
		etherType = be.Uint16(b[2:])
		b = b[vlanLen:]
	}
	start, end := f.parseIP(etherType, b)
	if start == 0 {
		return NotRoCE
	}
	if !f.V1 {
		if len(b) < start+4 || be.Uint16(b[start+2:]) != UDPPort {
			return NotRoCE
		}
		f.SrcPort = be.Uint16(b[start:])
		if len(b) < start+udpLen {
			return Truncated
		}
		if int(be.Uint16(b[start+4:])) != end-start {
			return BadLength
		}
		start += udpLen
	}
	if end < start+bthLen+icrcLen {
		return ShortHeaders
	}
	f.Transport = b[start:min(len(b), end-icrcLen)]
	verdict := f.Decode(f.Transport)
	if len(b) < end {
		return Truncated
	}
	f.Covered = b[:end-icrcLen]
	f.ICRC = le.Uint32(b[end-icrcLen:])
	return verdict
}

// parseIP returns where the IP payload starts and ends, or zeros if it cannot
// be RoCE. Ethernet may pad, so the end comes from the header.
func (f *Flow) parseIP(etherType uint16, b []byte) (start, end int) {
	f.V1 = etherType == EtherTypeV1
	f.SrcPort = 0
	f.IPID = 0
	f.FlowLabel = 0
	switch etherType {
	case etherTypeIPv4:
		const fragmentBits = 0x3fff
		if len(b) < ipv4Len || b[0] < 0x45 || b[0] > 0x4f || b[9] != protocolUDP || be.Uint16(b[6:])&fragmentBits != 0 {
			return 0, 0
		}
		f.TrafficClass = b[1]
		f.IPID = be.Uint16(b[4:])
		f.HopLimit = b[8]
		f.Src = netip.AddrFrom4([4]byte(b[12:]))
		f.Dst = netip.AddrFrom4([4]byte(b[16:]))
		return int(b[0]&0xf) * 4, int(be.Uint16(b[2:]))
	case etherTypeIPv6, EtherTypeV1:
		if len(b) < ipv6Len || b[0]>>4 != 6 || !f.V1 && b[6] != protocolUDP {
			return 0, 0
		}
		first := be.Uint32(b)
		f.TrafficClass = uint8(first >> 20)
		f.FlowLabel = first & 0xfffff
		f.HopLimit = b[7]
		f.Src = netip.AddrFrom16([16]byte(b[8:]))
		f.Dst = netip.AddrFrom16([16]byte(b[24:]))
		return ipv6Len, ipv6Len + int(be.Uint16(b[4:]))
	}
	return 0, 0
}
