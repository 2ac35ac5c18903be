package capture

import (
	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/roce"
)

// udpTunnel is a tunnel over UDP. enter takes its header off a datagram's payload, if that is one.
type udpTunnel struct {
	port  uint16
	name  string
	enter func(f *Frame, payload []byte) bool
}

var udpTunnels = []udpTunnel{
	{4789, "vxlan", (*Frame).enterVXLAN},
	{8472, "vxlan", (*Frame).enterVXLAN}, // the default of Linux
	{4790, "vxlan-gpe", (*Frame).enterGPE},
	{6081, "geneve", (*Frame).enterGeneve},
	{6635, "udp", func(f *Frame, b []byte) bool { return f.enter(etherTypeMPLS, b) }},
	{37008, "tzsp", (*Frame).enterTZSP},
}

// TunnelPorts returns the UDP ports of the tunnels that Unwrap takes off.
func TunnelPorts() (ports []uint16) {
	for _, t := range udpTunnels {
		ports = append(ports, t.port)
	}
	return ports
}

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
		return f.enterUDP(b)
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
	case layers.IPProtocolEtherIP:
		f.enterEthernet(skip(b, 2))
	case layers.IPProtocolMPLSInIP:
		f.enter(etherTypeMPLS, b)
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

func (f *Frame) enterUDP(udp []byte) string {
	if len(udp) < udpLen {
		return ""
	}
	port := be.Uint16(udp[2:])
	if port == roce.UDPPort { // nearly all have that
		return ""
	}
	for i := range udpTunnels {
		if t := &udpTunnels[i]; t.port == port && t.enter(f, udp[udpLen:]) {
			return t.name
		}
	}
	return ""
}

func (f *Frame) enterVXLAN(b []byte) bool {
	var vxlan layers.VXLAN
	return vxlan.DecodeFromBytes(b, gopacket.NilDecodeFeedback) == nil && f.enter(etherTypeBridged, vxlan.Payload)
}

func (f *Frame) enterGPE(b []byte) bool {
	return len(b) >= 8 && f.enter(nextProtocols[b[3]], b[8:])
}

// enterGeneve does without gopacket, whose layer misreads long options and panics on a header that is cut.
func (f *Frame) enterGeneve(b []byte) bool {
	return len(b) >= 8 && b[0]>>6 == 0 && f.enter(be.Uint16(b[2:]), skip(b, 8+4*int(b[0]&0x3f)))
}

// enterTZSP passes the tagged fields with which a MikroTik mirrors an Ethernet frame.
func (f *Frame) enterTZSP(b []byte) bool {
	const version, ethernet, padding, end = 1, 1, 0, 1
	if len(b) < 4 || b[0] != version || be.Uint16(b[2:]) != ethernet {
		return false
	}
	for b = b[4:]; len(b) >= 2; {
		switch b[0] {
		case end:
			return f.enter(etherTypeBridged, b[1:])
		case padding:
			b = b[1:]
		default:
			b = skip(b, 2+int(b[1]))
		}
	}
	return false
}

func (f *Frame) enterGRE(b []byte) string {
	// gopacket checks no length here. It gets the longest header, and no source route, which has no bound.
	const longest, routed, erspan2Len = 20, 0x40, 8
	var gre layers.GRE
	if len(b) < longest || b[0]&routed != 0 || gre.DecodeFromBytes(b, gopacket.NilDecodeFeedback) != nil {
		return ""
	}
	switch gre.Protocol {
	case layers.EthernetTypeERSPAN:
		if !gre.SeqPresent { // type I has no header of its own
			f.enterEthernet(gre.Payload)
			return "erspan1"
		}
		f.enterEthernet(skip(gre.Payload, erspan2Len))
		return "erspan2"
	case etherTypeERSPAN3:
		return f.enterERSPAN3(gre.Payload)
	}
	f.enter(uint16(gre.Protocol), gre.Payload)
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
