package capture

import (
	"fmt"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

// This file takes off what lies between a link header and IP. Where gopacket has only a decoder that
// allocates, as for MPLS and PPPoE, the fields are read here, since a whole trace may have them.

const (
	etherTypeIPv4    = 0x0800
	etherTypeIPv6    = 0x86dd
	etherTypeBridged = 0x6558
	etherTypeMPLS    = 0x8847
	etherTypePPPoE   = 0x8864
	etherTypeNSH     = 0x894f
	// LongestLLC is the highest value that is a length, and no EtherType.
	LongestLLC = 1500
)

// tag is a header that an EtherType announces. takeOff is given at least so many bytes, and reports whether it
// could pass them. A name makes it one of a frame's Tunnels.
type tag struct {
	etherType uint16
	name      string
	least     int
	takeOff   func(f *Frame, b []byte) bool
}

var tags = []tag{
	{0x8100, "", 4, (*Frame).vlan},
	{0x88a8, "", 4, (*Frame).vlan},
	{0x9100, "", 4, (*Frame).vlan},
	{etherTypeMPLS, "mpls", 4, (*Frame).mpls},
	{0x8848, "mpls", 4, (*Frame).mpls},
	{etherTypePPPoE, "pppoe", 8, func(f *Frame, b []byte) bool { f.ppp(b[6:]); return true }},
	{0x8926, "", 6, fixedTag(4)}, // Cisco's VN-Tag
	{0x893f, "", 8, fixedTag(6)}, // the E-Tag of 802.1BR
	{0x8909, "", 8, fixedTag(6)}, // Cisco's security group
	{0xd28b, "", 14, (*Frame).aristaTimestamp},
	{0x88e7, "pbb", 4, func(f *Frame, b []byte) bool { return f.enter(etherTypeBridged, b[4:]) }},
	{etherTypeNSH, "nsh", 8, func(f *Frame, b []byte) bool {
		return f.enter(nextProtocols[b[3]], skip(b, max(8, 4*int(b[1]&0x3f))))
	}},
}

// nextProtocols has the EtherTypes for the numbers that NSH and VXLAN-GPE use.
var nextProtocols = [256]uint16{1: etherTypeIPv4, 2: etherTypeIPv6, 3: etherTypeBridged, 4: etherTypeNSH,
	5: etherTypeMPLS}

// TagTypes returns the EtherTypes of the tags and labels that are taken off every frame.
func TagTypes() (etherTypes []uint16) {
	for _, t := range tags {
		etherTypes = append(etherTypes, t.etherType)
	}
	return etherTypes
}

// enter goes on with what an EtherType announces, unless that is 0.
func (f *Frame) enter(etherType uint16, b []byte) bool {
	switch etherType {
	case 0:
		return false
	case etherTypeBridged:
		f.enterEthernet(b)
	default:
		f.EtherType, f.Network = etherType, b
	}
	return true
}

// untag takes off tags and labels for as long as it knows them. Each shortens Network or ends the EtherType.
func (f *Frame) untag() {
	for f.EtherType != etherTypeIPv4 && f.EtherType != etherTypeIPv6 && f.EtherType != 0 && f.untagOne() {
	}
}

func (f *Frame) untagOne() bool {
	if f.EtherType <= LongestLLC {
		return f.snap(f.Network)
	}
	for i := range tags {
		t := &tags[i]
		if t.etherType != f.EtherType {
			continue
		}
		if len(f.Network) < t.least || !t.takeOff(f, f.Network) {
			return false
		}
		if t.name != "" && len(f.Tunnels) < mostTunnels {
			f.Tunnels = append(f.Tunnels, t.name)
		}
		return true
	}
	return false
}

func (f *Frame) vlan(b []byte) bool {
	f.VLANs = append(f.VLANs, be.Uint16(b))
	return f.enter(be.Uint16(b[2:]), b[4:])
}

// fixedTag passes so many bytes and the EtherType behind them.
func fixedTag(length int) func(*Frame, []byte) bool {
	return func(f *Frame, b []byte) bool { return f.enter(be.Uint16(b[length:]), b[length+2:]) }
}

// aristaTimestamp passes the time that a tap aggregator adds. Its version tells whether that has 64 or 48 bits.
func (f *Frame) aristaTimestamp(b []byte) bool {
	const timestamp, long, short = 1, 0x10, 0x20
	switch version := b[3] & 0xf0; {
	case be.Uint16(b) != timestamp:
	case version == long:
		return f.enter(be.Uint16(b[12:]), b[14:])
	case version == short:
		return f.enter(be.Uint16(b[10:]), b[12:])
	}
	return false
}

// mpls passes a stack of labels. They do not tell what follows, so the first four bits do, as in routers:
// a version of IP, or 0 for the control word of an Ethernet pseudowire.
func (f *Frame) mpls(b []byte) bool {
	const labelLen, controlWordLen = 4, 4
	for bottom := false; !bottom; b = b[labelLen:] {
		if len(b) <= labelLen {
			return false
		}
		bottom = b[2]&1 != 0
	}
	carriesIP := func(ethernet []byte) bool {
		var inner Frame
		inner.ethernet(ethernet)
		return inner.EtherType == etherTypeIPv4 || inner.EtherType == etherTypeIPv6 || inner.EtherType == 0x8100
	}
	switch version := b[0] >> 4; {
	case version == 4 || version == 6:
		f.enterIP(b)
	case version == 0 && (carriesIP(skip(b, controlWordLen)) || !carriesIP(b)):
		f.enterEthernet(skip(b, controlWordLen))
	case carriesIP(b): // a pseudowire may do without the word
		f.enterEthernet(b)
	default:
		return false
	}
	return true
}

// snap passes the LLC and SNAP headers of an 802.3 frame, if they announce an EtherType.
func (f *Frame) snap(b []byte) bool {
	var llc layers.LLC
	var snap layers.SNAP
	return llc.DecodeFromBytes(b, gopacket.NilDecodeFeedback) == nil && llc.NextLayerType() == layers.LayerTypeSNAP &&
		snap.DecodeFromBytes(llc.Payload, gopacket.NilDecodeFeedback) == nil &&
		string(snap.OrganizationalCode) == "\x00\x00\x00" && f.enter(uint16(snap.Type), snap.Payload)
}

// Header is the innermost header of a frame that could be reached.
type Header struct {
	format string
	number uint16
}

func (h Header) String() string { return fmt.Sprintf(h.format, h.number) }

// Innermost returns the header at which the decoding of the frame ended.
func (f *Frame) Innermost() Header {
	protocol, b := f.IPPayload()
	switch {
	case protocol == layers.IPProtocolUDP && len(b) >= udpLen:
		return Header{"UDP port %d", be.Uint16(b[2:])}
	case b != nil:
		return Header{"IP protocol %d", uint16(protocol)}
	case f.EtherType == 0:
		return Header{"a header within link type %d", uint16(f.link)}
	case f.EtherType <= LongestLLC:
		return Header{"802.%d's LLC", 2}
	}
	return Header{"EtherType %#04x", f.EtherType}
}
