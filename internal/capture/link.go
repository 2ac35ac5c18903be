package capture

import (
	"github.com/rocegen/rocegen/internal/usage"
)

// linkType is a capture's number for the header that its frames start with.
type linkType uint16

const (
	linkEthernet linkType = 1
	linkOldRaw   linkType = 12
	linkRaw      linkType = 101
	linkCooked   linkType = 113
	linkERF      linkType = 197
	linkIPv4     linkType = 228
	linkIPv6     linkType = 229
	linkCooked2  linkType = 276
)

const (
	etherTypeIPv4    = 0x0800
	etherTypeIPv6    = 0x86dd
	etherTypeVLAN    = 0x8100
	etherTypeQinQ    = 0x88a8
	etherTypeOldQinQ = 0x9100

	macLen = 6
)

func (l linkType) known() bool {
	switch l {
	case linkEthernet, linkOldRaw, linkRaw, linkCooked, linkERF, linkIPv4, linkIPv6, linkCooked2:
		return true
	}
	return false
}

func (l linkType) refuse() error {
	return usage.Errorf("the capture has the unknown link type %d; rocegen reads Ethernet, raw IP, "+
		"Linux cooked and ERF, so capture on an Ethernet interface", l)
}

// SetEthernet makes f the Ethernet frame data, which had length bytes before it
// was cut. It leaves Number and Time alone.
func (f *Frame) SetEthernet(data []byte, length int) { f.set(linkEthernet, data, length) }

func (f *Frame) set(link linkType, data []byte, length int) {
	*f = Frame{
		Number:   f.Number,
		Time:     f.Time,
		Data:     data,
		Length:   max(length, len(data)),
		Cut:      length > len(data),
		VLANs:    f.VLANs[:0],
		Tunnels:  f.Tunnels[:0],
		restored: f.restored,
	}
	switch link {
	case linkEthernet:
		f.ethernet(data)
	case linkOldRaw, linkRaw, linkIPv4, linkIPv6:
		f.rawIP(data)
	case linkCooked:
		if len(data) >= 16 {
			f.cooked(be.Uint16(data[14:]), int(be.Uint16(data[4:])), data[6:], data[16:])
			f.Interface = uint64(be.Uint16(data)) // only the direction is recorded
		}
	case linkCooked2:
		if len(data) >= 20 {
			f.cooked(be.Uint16(data), int(data[11]), data[12:], data[20:])
			f.Interface = uint64(be.Uint32(data[4:]))<<8 | uint64(data[10]) // the index and the direction
		}
	case linkERF:
		f.erf(data)
	}
	f.untag()
}

func (f *Frame) untag() {
	for isVLAN(f.EtherType) && len(f.Network) >= 4 {
		f.VLANs = append(f.VLANs, be.Uint16(f.Network))
		f.EtherType = be.Uint16(f.Network[2:])
		f.Network = f.Network[4:]
	}
}

func isVLAN(etherType uint16) bool {
	return etherType == etherTypeVLAN || etherType == etherTypeQinQ || etherType == etherTypeOldQinQ
}

func (f *Frame) ethernet(b []byte) {
	if len(b) >= 14 {
		f.DstMAC = b[:macLen]
		f.SrcMAC = b[macLen : 2*macLen]
		f.EtherType = be.Uint16(b[12:])
		f.Network = b[14:]
	}
}

func (f *Frame) rawIP(b []byte) {
	f.Network = b
	if len(b) > 0 && b[0]>>4 == 4 {
		f.EtherType = etherTypeIPv4
	} else if len(b) > 0 && b[0]>>4 == 6 {
		f.EtherType = etherTypeIPv6
	}
}

// cooked takes the fields of a Linux "cooked" header, which `tcpdump -i any` writes in place of Ethernet's.
func (f *Frame) cooked(etherType uint16, addressLen int, address, network []byte) {
	f.EtherType = etherType
	f.Network = network
	if addressLen == macLen {
		f.SrcMAC = address[:macLen]
	}
}

// erf takes off a record header of the Extensible Record Format.
func (f *Frame) erf(b []byte) {
	const headerLen, extensionLen, more = 16, 8, 0x80
	if len(b) < headerLen {
		return
	}
	kind := b[8]
	f.Interface = uint64(b[9] & 3)
	length := int(be.Uint16(b[14:]))
	b = b[headerLen:]
	for last := kind; last&more != 0; b = b[extensionLen:] {
		if len(b) < extensionLen {
			return
		}
		last = b[0]
	}
	switch kind &^ more {
	case 2, 11, 16, 20: // Ethernet, after two bytes of padding
		b = b[min(2, len(b)):]
		f.ethernet(b)
	case 21:
		f.InfiniBand = true
		f.Network = b
	case 22, 23: // IPv4 and IPv6
		f.rawIP(b)
	default:
		return
	}
	f.Data = b
	f.Length = max(length, len(b))
	f.Cut = f.Cut || length > len(b)
}
