package dissect

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

const (
	grhLen     = 40
	grhVersion = 6
	nextBTH    = 0x1b
)

// GRH is the global route header, which in RoCEv1 stands in for IP and UDP.
type GRH struct {
	layers.BaseLayer
	TrafficClass uint8
	FlowLabel    uint32
	// Length is that of all that follows. FixLengths sets it.
	Length   uint16
	HopLimit uint8
	// SGID and DGID go on the wire in their 16-byte form.
	SGID, DGID netip.Addr

	residue residue
}

// LayerType returns LayerTypeGRH.
func (*GRH) LayerType() gopacket.LayerType { return LayerTypeGRH }

// CanDecode returns LayerTypeGRH.
func (*GRH) CanDecode() gopacket.LayerClass { return LayerTypeGRH }

// NextLayerType returns LayerTypeRoCE.
func (*GRH) NextLayerType() gopacket.LayerType { return LayerTypeRoCE }

// NetworkFlow returns the GIDs as IPv6 endpoints.
func (g *GRH) NetworkFlow() gopacket.Flow {
	src := g.SGID.As16()
	dst := g.DGID.As16()
	return gopacket.NewFlow(layers.EndpointIPv6, src[:], dst[:])
}

// DecodeFromBytes reads the header, and leaves out Ethernet's padding.
func (g *GRH) DecodeFromBytes(data []byte, feedback gopacket.DecodeFeedback) error {
	if len(data) < grhLen {
		feedback.SetTruncated()
		return fmt.Errorf("a GRH has %d bytes, not %d", grhLen, len(data))
	}
	first := binary.BigEndian.Uint32(data)
	*g = GRH{
		TrafficClass: uint8(first >> 20),
		FlowLabel:    first & 0xfffff,
		Length:       binary.BigEndian.Uint16(data[4:]),
		HopLimit:     data[7],
		SGID:         netip.AddrFrom16([16]byte(data[8:])),
		DGID:         netip.AddrFrom16([16]byte(data[24:])),
	}
	end := grhLen + int(g.Length)
	if end > len(data) {
		feedback.SetTruncated()
	}
	g.Contents = data[:grhLen]
	g.Payload = data[grhLen:min(end, len(data))]
	g.residue.keep(g.Contents, g.header())
	return nil
}

func (g *GRH) header() []byte {
	src := g.SGID.As16()
	dst := g.DGID.As16()
	b := binary.BigEndian.AppendUint32(nil, grhVersion<<28|uint32(g.TrafficClass)<<20|g.FlowLabel&0xfffff)
	b = append(binary.BigEndian.AppendUint16(b, g.Length), nextBTH, g.HopLimit)
	return append(append(b, src[:]...), dst[:]...)
}

// SerializeTo puts the header before the content of b.
func (g *GRH) SerializeTo(b gopacket.SerializeBuffer, options gopacket.SerializeOptions) error {
	if length := len(b.Bytes()); length > math.MaxUint16 {
		return fmt.Errorf("a GRH cannot announce %d bytes", length)
	} else if options.FixLengths {
		g.Length = uint16(length)
	}
	return g.residue.prepend(b, g.header())
}
