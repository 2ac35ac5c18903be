package dissect

import (
	"fmt"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/dta"
)

// ReportOpcode is the first byte of a DTA report: its primitive.
type ReportOpcode uint8

// The primitives.
const (
	KeyWrite ReportOpcode = 1 + iota
	Append
	KeyIncrement
	Postcard
)

func (o ReportOpcode) String() string {
	if !dta.Primitive(o - 1).Stored() {
		return fmt.Sprintf("opcode %d", uint8(o))
	}
	return dta.Primitive(o - 1).String()
}

// Report is what a DTA reporter sends to UDP port 40040.
type Report struct {
	layers.BaseLayer
	Opcode ReportOpcode
	// Long says that the header has Sequence and Retransmittable.
	Long            bool
	Sequence        uint8
	Retransmittable bool
	Immediate       bool
	Redundancy      uint8  // of KeyWrite and KeyIncrement
	Key             uint32 // for Append, the list
	Hop             uint8  // of Postcard
	// Data is a multiple of 4 bytes: up to 60 for KeyWrite and 32 for Append, 8 for KeyIncrement and else 4.
	// Numbers are big-endian.
	Data []byte

	// The tag of rocegen's reporter is kept, so that the report serializes as it came.
	tag     dta.Tag
	tagged  bool
	residue residue
}

// LayerType returns LayerTypeReport.
func (*Report) LayerType() gopacket.LayerType { return LayerTypeReport }

// CanDecode returns LayerTypeReport.
func (*Report) CanDecode() gopacket.LayerClass { return LayerTypeReport }

// NextLayerType returns LayerTypeZero: nothing follows.
func (*Report) NextLayerType() gopacket.LayerType { return gopacket.LayerTypeZero }

// DecodeFromBytes reads a UDP payload.
func (r *Report) DecodeFromBytes(data []byte, _ gopacket.DecodeFeedback) error {
	var d dta.Report
	if err := dta.ParseReport(data, &d); err != nil {
		return err
	}
	*r = Report{
		BaseLayer:       layers.BaseLayer{Contents: data},
		Opcode:          ReportOpcode(d.Primitive + 1),
		Long:            d.Long,
		Sequence:        d.Sequence,
		Retransmittable: d.Retransmittable,
		Immediate:       d.Immediate,
		Redundancy:      d.Redundancy,
		Key:             d.Key,
		Hop:             d.Hop,
		Data:            d.Data,
		tag:             d.Tag,
		tagged:          d.Tagged,
	}
	d.Opening = false // the residue keeps it, as it does any reserved flag
	r.residue.keep(data, d.Append(nil))
	return nil
}

// SerializeTo puts the report before the content of b. It checks no field, so
// that bad reports can be crafted too.
func (r *Report) SerializeTo(b gopacket.SerializeBuffer, _ gopacket.SerializeOptions) error {
	d := dta.Report{
		Primitive:       dta.Primitive(r.Opcode - 1),
		Long:            r.Long,
		Sequence:        r.Sequence,
		Retransmittable: r.Retransmittable,
		Immediate:       r.Immediate,
		Redundancy:      r.Redundancy,
		Key:             r.Key,
		Hop:             r.Hop,
		Data:            r.Data,
		Tag:             r.tag,
		Tagged:          r.tagged,
	}
	encoded := d.Append(nil)
	if len(encoded) != len(r.residue) {
		r.residue = nil // it belongs to another layout
	}
	return r.residue.prepend(b, encoded)
}
