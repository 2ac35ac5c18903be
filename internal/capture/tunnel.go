package capture

import (
	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

// The UDP ports of VXLAN: the assigned one, and the default of Linux.
const (
	VXLANPort      = 4789
	LinuxVXLANPort = 8472
)

const (
	mostTunnels = 8
	ipv6Len     = 40
	udpLen      = 8

	etherTypeERSPAN3                     = 0x22eb
	protocolEthernet   layers.IPProtocol = 143
	segmentRoutingType                   = 4
)

// Unwrap takes off the headers of mirrors and tunnels and lists them in Tunnels.
// Network, EtherType, the MACs and the VLANs are then those of the innermost frame.
func (f *Frame) Unwrap() {
	for len(f.Tunnels) < mostTunnels {
		name := f.enterTunnel()
		if name == "" {
			return
		}
		f.Tunnels = append(f.Tunnels, name)
		f.untag()
	}
}

// IPPayload returns what follows the IP header, and its protocol. It is nil
// for a fragment other than the first, and for a frame that is not IP.
func (f *Frame) IPPayload() (layers.IPProtocol, []byte) {
	const fragmentOffset = 0x1fff
	b := f.Network
	switch {
	case f.EtherType == etherTypeIPv4 && len(b) >= 20 && b[0] >= 0x45 && b[0] <= 0x4f &&
		be.Uint16(b[6:])&fragmentOffset == 0:
		return layers.IPProtocol(b[9]), skip(b, int(b[0]&0xf)*4)
	case f.EtherType == etherTypeIPv6 && len(b) >= ipv6Len:
		return layers.IPProtocol(b[6]), b[ipv6Len:]
	}
	return layers.IPProtocolNoNextHeader, nil
}

// skip returns what follows the first n bytes, which is nothing if b was cut before.
func skip(b []byte, n int) []byte { return b[min(n, len(b)):] }

// enterTunnel takes off one tunnel and returns its name, or "" if there is none.
func (f *Frame) enterTunnel() string {
	protocol, b := f.IPPayload()
	switch protocol {
	case layers.IPProtocolUDP:
		return f.enterVXLAN(b)
	case layers.IPProtocolGRE:
		return f.enterGRE(b)
	case layers.IPProtocolIPv6Routing:
		return f.enterSRv6(b)
	}
	if f.enterProtocol(protocol, b) {
		return "ip" // which is also SRv6 with one segment, as that needs no routing header
	}
	return ""
}

func (f *Frame) enterProtocol(protocol layers.IPProtocol, b []byte) bool {
	switch protocol {
	case layers.IPProtocolIPv4, layers.IPProtocolIPv6:
		f.enterIP(b)
	case protocolEthernet:
		f.enterEthernet(b)
	default:
		return false
	}
	return true
}

func (f *Frame) enterIP(b []byte) {
	f.EtherType = 0
	f.rawIP(b)
}

func (f *Frame) enterEthernet(b []byte) {
	f.EtherType = 0
	f.VLANs = f.VLANs[:0]
	f.ethernet(b)
}

func (f *Frame) enterVXLAN(udp []byte) string {
	if len(udp) < udpLen {
		return ""
	}
	if port := be.Uint16(udp[2:]); port != VXLANPort && port != LinuxVXLANPort {
		return ""
	}
	var vxlan layers.VXLAN
	if vxlan.DecodeFromBytes(udp[udpLen:], gopacket.NilDecodeFeedback) != nil {
		return ""
	}
	f.enterEthernet(vxlan.Payload)
	return "vxlan"
}

func (f *Frame) enterGRE(b []byte) string {
	// gopacket checks no length here. It gets the longest header, and no source route, which has no bound.
	const longest, routed, erspan2Len = 20, 0x40, 8
	var gre layers.GRE
	if len(b) < longest || b[0]&routed != 0 || gre.DecodeFromBytes(b, gopacket.NilDecodeFeedback) != nil {
		return ""
	}
	switch gre.Protocol {
	case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
		f.enterIP(gre.Payload)
	case layers.EthernetTypeTransparentEthernetBridging:
		f.enterEthernet(gre.Payload)
	case layers.EthernetTypeERSPAN:
		if !gre.SeqPresent { // type I has no header of its own
			f.enterEthernet(gre.Payload)
			return "erspan1"
		}
		f.enterEthernet(skip(gre.Payload, erspan2Len))
		return "erspan2"
	case etherTypeERSPAN3:
		return f.enterERSPAN3(gre.Payload)
	default:
		return ""
	}
	return "gre"
}

func (f *Frame) enterERSPAN3(b []byte) string {
	const headerLen, platformLen, frameTypeIP = 12, 8, 2
	if len(b) < headerLen {
		return ""
	}
	inner := b[headerLen:]
	if hasPlatform := b[11]&1 != 0; hasPlatform {
		inner = skip(inner, platformLen)
	}
	if frameType := b[10] >> 2 & 0x1f; frameType == frameTypeIP {
		f.enterIP(inner)
	} else {
		f.enterEthernet(inner)
	}
	return "erspan3"
}

func (f *Frame) enterSRv6(b []byte) string {
	const fixedLen, segmentLen = 8, 16
	if f.EtherType != etherTypeIPv6 || len(b) < fixedLen+segmentLen || b[2] != segmentRoutingType {
		return ""
	}
	length := fixedLen + 8*int(b[1])
	if f.enterProtocol(layers.IPProtocol(b[0]), skip(b, length)) {
		return "srv6"
	}
	// The header was inserted into the packet itself. The ICRC covers the packet as it was sent: without
	// that header, and addressed to the last segment, which the list holds first.
	f.restored = append(f.restored[:0], f.Network[:ipv6Len-segmentLen]...)
	f.restored = append(f.restored, b[fixedLen:fixedLen+segmentLen]...)
	f.restored[6] = b[0]
	be.PutUint16(f.restored[4:], be.Uint16(f.restored[4:])-uint16(length))
	f.restored = append(f.restored, skip(b, length)...)
	f.Network = f.restored
	return "srv6"
}
