// Package dissect owns the gopacket layers of RoCE: the transport with all its
// extension headers, the messages of the connection manager, and DTA's reports.
//
// Importing it registers them for UDP port 4791, EtherType 0x8915 (RoCEv1) and
// UDP port 40040. Each layer decodes and serialises, and a decoded layer keeps
// the bits that it has no field for, so it serialises to the bytes that it came
// from. The layers are for crafting and inspecting; to send at speed, use
// [roce.Encode], which allocates nothing, or package rocegen.
package dissect

import (
	"bytes"
	"crypto/subtle"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/roce"
)

// The layer types. Their numbers start at RoCE's port, to stay clear of others'.
var (
	LayerTypeRoCE   = register[RoCE](roce.UDPPort, "RoCE")
	LayerTypeGRH    = register[GRH](roce.UDPPort+1, "GRH")
	LayerTypeCM     = register[CM](roce.UDPPort+2, "CM")
	LayerTypeReport = register[Report](roce.UDPPort+3, "DTAReport")
)

// EthernetTypeRoCEv1 is the EtherType of a frame that goes on with a GRH.
const EthernetTypeRoCEv1 layers.EthernetType = roce.EtherTypeV1

func init() {
	layers.RegisterUDPPortLayerType(roce.UDPPort, LayerTypeRoCE)
	layers.RegisterUDPPortLayerType(dta.ReportPort, LayerTypeReport)
	layers.EthernetTypeMetadata[EthernetTypeRoCEv1] = layers.EnumMetadata{
		DecodeWith: LayerTypeGRH, Name: "RoCEv1", LayerType: LayerTypeGRH,
	}
}

type decodable[T any] interface {
	*T
	gopacket.Layer
	gopacket.DecodingLayer
}

// register makes a layer type that decodes into a new T.
func register[T any, L decodable[T]](number int, name string) gopacket.LayerType {
	decode := func(data []byte, p gopacket.PacketBuilder) error {
		layer := L(new(T))
		if err := layer.DecodeFromBytes(data, p); err != nil {
			return err
		}
		p.AddLayer(layer)
		if network, ok := gopacket.Layer(layer).(gopacket.NetworkLayer); ok {
			p.SetNetworkLayer(network)
		}
		if len(layer.LayerPayload()) == 0 {
			return nil
		}
		return p.NextDecoder(layer.NextLayerType())
	}
	return gopacket.RegisterLayerType(number,
		gopacket.LayerTypeMetadata{Name: name, Decoder: gopacket.DecodeFunc(decode)})
}

// Serialize returns the frame that the layers make, outermost first. It fills in
// the lengths, the padding, the IPv4 checksum and the ICRC, in the layers too. The
// UDP checksum stays as it is; RoCE sends 0.
func Serialize(stack ...gopacket.SerializableLayer) ([]byte, error) {
	buffer := gopacket.NewSerializeBuffer()
	for i := len(stack) - 1; i >= 0; i-- {
		if transport, ok := stack[i].(*RoCE); ok {
			transport.SetLayersForICRC(carriers(stack[:i]))
		}
		_, udp := stack[i].(*layers.UDP)
		err := stack[i].SerializeTo(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: !udp})
		if err != nil {
			return nil, err
		}
		buffer.PushLayer(stack[i].LayerType())
	}
	return buffer.Bytes(), nil
}

// carriers returns the layers under the ICRC among those before a RoCE layer.
func carriers(before []gopacket.SerializableLayer) (network gopacket.SerializableLayer, udp *layers.UDP) {
	for _, layer := range before {
		switch l := layer.(type) {
		case *layers.IPv4, *layers.IPv6, *GRH:
			network = l
			udp = nil
		case *layers.UDP:
			udp = l
		}
	}
	return network, udp
}

// ValidICRC reports whether the packet has a RoCE layer with the right ICRC.
func ValidICRC(p gopacket.Packet) bool {
	var covered []byte
	var v1 bool
	for _, layer := range p.Layers() {
		switch l := layer.(type) {
		case *layers.IPv4, *layers.IPv6, *GRH:
			covered = bytes.Clone(l.LayerContents())
			v1 = l.LayerType() == LayerTypeGRH
		case *layers.UDP:
			covered = append(covered, l.Contents...)
		case *RoCE:
			return covered != nil && roce.ICRC(append(covered, l.whole[:len(l.whole)-icrcLen]...), v1) == l.ICRC
		}
	}
	return false
}

// residue holds the bits of a decoded header that its fields do not reproduce:
// reserved ones, and those that the layer has no field for.
type residue []byte

// keep notes how original differs from what the fields encode to.
func (r *residue) keep(original, encoded []byte) {
	*r = nil
	if !bytes.Equal(original, encoded) {
		*r = make([]byte, len(encoded))
		subtle.XORBytes(*r, original, encoded)
	}
}

// prepend puts the encoded header, with the kept bits, at the front of b.
func (r residue) prepend(b gopacket.SerializeBuffer, encoded []byte) error {
	to, err := b.PrependBytes(len(encoded))
	if err == nil {
		copy(to, encoded)
		subtle.XORBytes(to, to, r)
	}
	return err
}
