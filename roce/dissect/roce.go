package dissect

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/roce"
)

const (
	icrcLen  = 4
	padShift = 4 // of the pad count in the second byte of the BTH
)

// RoCE is the transport layer: the BTH, the extension headers that its opcode
// calls for, and after the payload the padding and the ICRC. An unknown opcode has
// the BTH alone.
//
// On serialising, the payload is what the later layers make, or if they make
// nothing, Payload. FixLengths sets Padding, and the RETH's length of a WRITE
// Only; ComputeChecksums sets ICRC.
type RoCE struct {
	roce.Packet
	// Padding is at most three bytes. The BTH's pad count is its length.
	Padding []byte
	ICRC    uint32

	whole   []byte // as decoded
	residue residue
	network gopacket.SerializableLayer
	udp     *layers.UDP
}

// CNP returns a congestion notification for a queue pair.
func CNP(qp roce.QPN) *RoCE {
	return &RoCE{Packet: roce.Packet{
		BTH:     roce.BTH{Opcode: roce.CNP, BECN: true, PKey: roce.DefaultPKey, DestQP: qp},
		Payload: make([]byte, roce.CNPPayloadLen),
	}}
}

// LayerType returns LayerTypeRoCE.
func (*RoCE) LayerType() gopacket.LayerType { return LayerTypeRoCE }

// CanDecode returns LayerTypeRoCE.
func (*RoCE) CanDecode() gopacket.LayerClass { return LayerTypeRoCE }

// LayerContents returns the headers as they were decoded.
func (r *RoCE) LayerContents() []byte { return r.whole[:min(len(r.whole), r.Opcode.HeaderLen())] }

// LayerPayload returns the payload without its padding.
func (r *RoCE) LayerPayload() []byte { return r.Payload }

// NextLayerType returns LayerTypeCM for a CM message, and else that of a payload.
func (r *RoCE) NextLayerType() gopacket.LayerType {
	if r.Opcode == roce.UD|roce.SendOnly && r.DestQP == cm.QP && len(r.Payload) == cm.MessageLen &&
		new(cm.Message).Decode(r.Payload) == nil {
		return LayerTypeCM
	}
	return gopacket.LayerTypePayload
}

// DecodeFromBytes reads data, which runs from the BTH to the end of the ICRC.
func (r *RoCE) DecodeFromBytes(data []byte, feedback gopacket.DecodeFeedback) error {
	*r = RoCE{}
	body := data[:max(0, len(data)-icrcLen)]
	verdict := r.Decode(body)
	if verdict == roce.BadVersion {
		return fmt.Errorf("a BTH has transport version %d, and only 0 is defined", body[1]&0xf)
	}
	if verdict == roce.ShortHeaders || len(body) < r.Opcode.HeaderLen()+int(body[1]>>padShift&3) {
		feedback.SetTruncated()
		return fmt.Errorf("%d bytes are too few for the RoCE headers, padding and ICRC that they announce", len(data))
	}
	start := r.Opcode.HeaderLen()
	end := len(body) - int(body[1]>>padShift&3)
	r.whole = data
	r.Payload = body[start:end]
	r.Padding = body[end:]
	r.ICRC = binary.LittleEndian.Uint32(data[len(body):])
	r.residue.keep(body[:start], r.headers())
	return nil
}

func (r *RoCE) headers() []byte {
	bare := r.Packet
	bare.Payload = nil
	b := bare.Append(nil)
	b[1] |= uint8(len(r.Padding)) << padShift
	return b
}

// SetLayersForICRC names the layers that the ICRC covers besides this one: an
// IPv4 or IPv6 layer and a UDP layer, or a GRH and nil. ComputeChecksums needs
// them; [Serialize] finds them itself.
func (r *RoCE) SetLayersForICRC(network gopacket.SerializableLayer, udp *layers.UDP) {
	r.network = network
	r.udp = udp
}

// SerializeTo wraps the content of b.
func (r *RoCE) SerializeTo(b gopacket.SerializeBuffer, options gopacket.SerializeOptions) error {
	var tail []byte
	if len(b.Bytes()) == 0 {
		tail = r.Payload
	}
	length := len(b.Bytes()) + len(tail)
	if options.FixLengths {
		if len(r.Padding) != -length&3 {
			r.Padding = make([]byte, -length&3)
		}
		if r.Opcode.Is(roce.IsWrite) && r.Opcode.Is(roce.HasRETH) && r.Opcode.Is(roce.EndsMessage) {
			r.RETH.Length = uint32(length)
		}
	}
	if len(r.Padding) > 3 {
		return fmt.Errorf("a pad count holds at most 3 bytes, not %d", len(r.Padding))
	}
	if len(r.whole) > 0 && roce.Opcode(r.whole[0]) != r.Opcode {
		r.residue = nil // it belongs to other headers
	}
	tail = slices.Concat(tail, r.Padding, make([]byte, icrcLen))
	to, err := b.AppendBytes(len(tail))
	if err != nil {
		return err
	}
	copy(to, tail)
	if err = r.residue.prepend(b, r.headers()); err == nil && options.ComputeChecksums {
		err = r.computeICRC(b.Bytes(), options.FixLengths)
	}
	if err == nil {
		binary.LittleEndian.PutUint32(b.Bytes()[len(b.Bytes())-icrcLen:], r.ICRC)
	}
	return err
}

// computeICRC serialises the outer headers ahead of their turn, as they will be.
func (r *RoCE) computeICRC(packet []byte, fixLengths bool) error {
	_, v1 := r.network.(*GRH)
	if r.network == nil || v1 != (r.udp == nil) {
		return errors.New(
			"the ICRC covers the IP and UDP headers, or a GRH; call SetLayersForICRC, or use dissect.Serialize")
	}
	stack := []gopacket.SerializableLayer{r.network, r.udp, gopacket.Payload(packet)}
	if v1 {
		stack = slices.Delete(stack, 1, 2)
	}
	scratch := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: fixLengths}
	if err := gopacket.SerializeLayers(scratch, options, stack...); err != nil {
		return err
	}
	r.ICRC = roce.ICRC(scratch.Bytes()[:len(scratch.Bytes())-icrcLen], v1)
	return nil
}
