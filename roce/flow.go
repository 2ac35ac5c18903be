package roce

import "net/netip"

const (
	ethernetLen = 14
	vlanLen     = 4
	ipv4Len     = 20
	ipv6Len     = 40 // and the GRH of RoCEv1
	udpLen      = 8

	etherTypeIPv4 = 0x0800
	etherTypeIPv6 = 0x86dd
	etherTypeVLAN = 0x8100
	etherTypeQinQ = 0x88a8

	protocolUDP = 17
	protocolBTH = 0x1b // the next header of a GRH

	dontFragment = 0x4000
)

// MAC is an Ethernet address.
type MAC = [6]byte

// Tag is an 802.1Q tag. The zero Tag is no tag.
type Tag struct {
	Present bool
	PCP     uint8
	ID      uint16
}

// Flow is everything before the BTH: what stays the same between the frames
// that one queue pair sends. Src and Dst are of one family.
type Flow struct {
	SrcMAC, DstMAC MAC
	VLAN           Tag
	Src, Dst       netip.Addr
	TrafficClass   uint8 // DSCP in the top six bits, ECN in the low two
	HopLimit       uint8
	IPID           uint16 // IPv4 only; frames carry DF, so it may be constant
	FlowLabel      uint32 // IPv6 and RoCEv1 only
	SrcPort        uint16
	V1             bool // RoCEv1: Src and Dst are GIDs, and there is no UDP header
}

// CongestionExperienced reports whether a switch has marked the frame.
func (f *Flow) CongestionExperienced() bool { return f.TrafficClass&3 == 3 }

func (f *Flow) linkLen() int {
	if f.VLAN.Present {
		return ethernetLen + vlanLen
	}
	return ethernetLen
}

// HeaderLen returns the offset of the BTH in the frames of f.
func (f *Flow) HeaderLen() int {
	switch {
	case f.V1:
		return f.linkLen() + ipv6Len
	case f.Src.Is4():
		return f.linkLen() + ipv4Len + udpLen
	}
	return f.linkLen() + ipv6Len + udpLen
}

// Encode appends the Ethernet frame that carries p on f, with a valid ICRC and
// a UDP checksum of zero, which RoCE accepts on IPv6 too. It allocates nothing
// if b has room for f.HeaderLen()+p.Len() bytes.
func Encode(b []byte, f *Flow, p *Packet) []byte {
	network := len(b) + f.linkLen()
	b = p.Append(f.appendHeaders(b, p.Len()))
	return le.AppendUint32(b, ICRC(b[network:], f.V1))
}

// appendHeaders appends what precedes a packet of the given length.
func (f *Flow) appendHeaders(b []byte, length int) []byte {
	b = append(append(b, f.DstMAC[:]...), f.SrcMAC[:]...)
	if f.VLAN.Present {
		b = be.AppendUint16(b, etherTypeVLAN)
		b = be.AppendUint16(b, uint16(f.VLAN.PCP)<<13|f.VLAN.ID&0xfff)
	}
	switch {
	case f.V1:
		return f.appendIPv6(be.AppendUint16(b, EtherTypeV1), protocolBTH, length)
	case f.Src.Is4():
		b = f.appendIPv4(be.AppendUint16(b, etherTypeIPv4), udpLen+length)
	default:
		b = f.appendIPv6(be.AppendUint16(b, etherTypeIPv6), protocolUDP, udpLen+length)
	}
	b = be.AppendUint16(b, f.SrcPort)
	b = be.AppendUint16(b, UDPPort)
	b = be.AppendUint16(b, uint16(udpLen+length))
	return be.AppendUint16(b, 0)
}

func (f *Flow) appendIPv4(b []byte, length int) []byte {
	start := len(b)
	src := f.Src.As16()
	dst := f.Dst.As16()
	b = append(b, 0x45, f.TrafficClass)
	b = be.AppendUint16(b, uint16(ipv4Len+length))
	b = be.AppendUint16(b, f.IPID)
	b = be.AppendUint16(b, dontFragment)
	b = append(b, f.HopLimit, protocolUDP, 0, 0)
	b = append(append(b, src[12:]...), dst[12:]...)
	var sum uint32
	for i := start; i < len(b); i += 2 {
		sum += uint32(be.Uint16(b[i:]))
	}
	sum = sum>>16 + sum&0xffff
	be.PutUint16(b[start+10:], ^uint16(sum+sum>>16))
	return b
}

func (f *Flow) appendIPv6(b []byte, next uint8, length int) []byte {
	src := f.Src.As16()
	dst := f.Dst.As16()
	b = be.AppendUint32(b, 6<<28|uint32(f.TrafficClass)<<20|f.FlowLabel&0xfffff)
	b = be.AppendUint16(b, uint16(length))
	b = append(b, next, f.HopLimit)
	return append(append(b, src[:]...), dst[:]...)
}
