package decode

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"

	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/fields"
	"github.com/rocegen/rocegen/roce"
)

// This file reads what the network itself says about RoCE: pause frames and ICMP errors.

// EtherTypeMACControl is the EtherType of pause frames.
const EtherTypeMACControl = 0x8808

// WholeLink is the index in Pauses of a pause that names no priority.
const WholeLink = 8

// Pauses is what a pause frame asks, for each priority and for WholeLink.
type Pauses [WholeLink + 1]struct {
	Named  bool
	Quanta uint16 // of 512 bit times; 0 ends a pause
}

func (f *Frame) readPause() bool {
	const pause, priorityPause = 0x0001, 0x0101
	b := f.Captured.Network
	if f.Captured.EtherType != EtherTypeMACControl || len(b) < 4 {
		return false
	}
	f.Pauses = Pauses{}
	switch code := binary.BigEndian.Uint16(b); {
	case code == pause:
		f.Pauses[WholeLink].Named = true
		f.Pauses[WholeLink].Quanta = binary.BigEndian.Uint16(b[2:])
	case code == priorityPause && len(b) >= 4+2*WholeLink:
		for priority := range WholeLink {
			f.Pauses[priority].Named = b[3]>>priority&1 != 0
			f.Pauses[priority].Quanta = binary.BigEndian.Uint16(b[4+2*priority:])
		}
	default:
		return false
	}
	return true
}

func (f *Frame) pauseFields(w *fields.Writer) {
	w.Text("src_mac", net.HardwareAddr(f.Captured.SrcMAC).String())
	for priority, p := range f.Pauses {
		switch {
		case !p.Named:
		case priority == WholeLink:
			w.Uint("quanta", uint64(p.Quanta))
		default:
			w.Uint(fmt.Sprint("quanta_priority_", priority), uint64(p.Quanta))
		}
	}
}

// Reason is why a router or a host did not deliver a frame.
type Reason string

// The reasons.
const (
	HopLimit    Reason = "hop_limit"
	TooBig      Reason = "too_big"
	PortClosed  Reason = "port_closed"
	Unreachable Reason = "unreachable"
)

// ICMPError is the word of a router or a host that it dropped a RoCE frame.
type ICMPError struct {
	Reporter netip.Addr
	Reason   Reason
	MTU      uint32 // of the next link, with TooBig
}

// readICMP reads an ICMP error, and reports whether the frame that it quotes is RoCE.
func (f *Frame) readICMP(c *capture.Frame) bool {
	const headerLen = 8
	protocol, b := c.IPPayload()
	if len(b) < headerLen {
		return false
	}
	f.ICMP = ICMPError{}
	switch {
	case protocol == layers.IPProtocolICMPv4 && c.EtherType == uint16(layers.EthernetTypeIPv4):
		f.ICMP.Reporter = netip.AddrFrom4([4]byte(c.Network[12:]))
		f.ICMP.Reason = icmpv4Reason(b[0], b[1])
		f.ICMP.MTU = uint32(binary.BigEndian.Uint16(b[6:]))
	case protocol == layers.IPProtocolICMPv6 && c.EtherType == uint16(layers.EthernetTypeIPv6):
		f.ICMP.Reporter = netip.AddrFrom16([16]byte(c.Network[8:]))
		f.ICMP.Reason = icmpv6Reason(b[0], b[1])
		f.ICMP.MTU = binary.BigEndian.Uint32(b[4:])
	}
	return f.ICMP.Reason != "" && roce.ParseNetwork(c.EtherType, b[headerLen:], &f.Frame) != roce.NotRoCE
}

func icmpv4Reason(kind, code uint8) Reason {
	switch {
	case kind == layers.ICMPv4TypeTimeExceeded && code == layers.ICMPv4CodeTTLExceeded:
		return HopLimit
	case kind != layers.ICMPv4TypeDestinationUnreachable:
		return ""
	case code == layers.ICMPv4CodeFragmentationNeeded:
		return TooBig
	case code == layers.ICMPv4CodePort:
		return PortClosed
	}
	return Unreachable
}

func icmpv6Reason(kind, code uint8) Reason {
	switch {
	case kind == layers.ICMPv6TypeTimeExceeded && code == layers.ICMPv6CodeHopLimitExceeded:
		return HopLimit
	case kind == layers.ICMPv6TypePacketTooBig:
		return TooBig
	case kind != layers.ICMPv6TypeDestinationUnreachable:
		return ""
	case code == layers.ICMPv6CodePortUnreachable:
		return PortClosed
	}
	return Unreachable
}

func (f *Frame) icmpFields(w *fields.Writer) {
	w.Addr("reporter", f.ICMP.Reporter)
	w.Text("reason", string(f.ICMP.Reason))
	if f.ICMP.Reason == TooBig {
		w.Uint("mtu", uint64(f.ICMP.MTU))
	}
}
