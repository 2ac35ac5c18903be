package dta

import (
	"errors"
	"fmt"
)

// The UDP ports of reports, and of a translator's answers to them.
const (
	ReportPort = 40040
	GapPort    = 40044
)

// MaxReportLen is the length of the longest report.
const MaxReportLen = 8 + MaxData

// MaxDatagramLen is the length of the longest report with its tag.
const MaxDatagramLen = tagLen + MaxReportLen

// Report is one UDP datagram from a reporter. All of it is big-endian: an opcode,
// in the long form a sequence number, flags, and the primitive's fields. There is
// no version field; opcode and length tell the forms apart.
type Report struct {
	// Tag, if Tagged, comes before the report.
	Tag    Tag
	Tagged bool
	// Primitive is any but Write.
	Primitive Primitive
	// Long says that the header has a sequence number.
	Long     bool
	Sequence uint8
	// Immediate asks that the collector be notified.
	Immediate bool
	// Retransmittable, in the long form, asks the translator to check Sequence.
	Retransmittable bool
	// Opening, with Retransmittable, asks rocegen's translator for its ID in place of
	// taking the report. To all others it is a reserved flag.
	Opening bool
	// Closing, with a tag, asks in place of taking the report whether the collector has
	// acknowledged the run's reports up to the tag's. It is reserved likewise.
	Closing bool
	// Copies is the redundancy of Key-Write and Key-Increment.
	Redundancy uint8
	// Key is for Append the list.
	Key uint32
	// Hop is for Postcard.
	Hop uint8
	// Data is Key-Write data, a list's entry, or a big-endian value or amount.
	Data []byte
}

const (
	flagImmediate       = 0x80
	flagRetransmittable = 0x40
	flagOpening         = 0x20
	flagClosing         = 0x10
	keyLen              = 4
)

// Why a datagram is no report.
var (
	errOpcode     = fmt.Errorf("a report starts with an opcode from 1 to %d", uint8(NumStored))
	errLength     = errors.New("the length fits neither header form of the report's opcode")
	errRedundancy = errors.New("a report's redundancy is from 1 to 8")
	errHop        = errors.New("a postcard's hop is from 1 to 5")
)

// ParseReport reads a UDP payload into r, whose Data then points into b. It
// allocates nothing. Reserved flags are ignored, as the switch ignores them.
func ParseReport(b []byte, r *Report) error {
	*r = Report{}
	if len(b) > tagLen && b[0] == tagMark {
		r.Tagged = true
		r.Tag = parseTag(b)
		b = b[tagLen:]
	}
	if len(b) == 0 || b[0] < 1 || b[0] > uint8(NumStored) {
		return errOpcode
	}
	r.Primitive = Primitive(b[0] - 1)
	traits := r.Primitive.Traits()
	// What a short header and the fields before the data leave is a multiple of
	// four, and one more in the long form.
	rest := len(b) - 2 - keyLen
	if traits.ReportsRedundancy || traits.Paths {
		rest--
	}
	size := rest &^ 1
	if rest < 0 || !r.Primitive.takes(size) {
		return errLength
	}
	r.Data = b[len(b)-size:]
	b = b[1:]
	if rest != size {
		r.Long = true
		r.Sequence = b[0]
		r.Retransmittable = b[1]&flagRetransmittable != 0
		r.Opening = r.Retransmittable && b[1]&flagOpening != 0
		r.Closing = r.Tagged && b[1]&flagClosing != 0
		b = b[1:]
	}
	r.Immediate = b[0]&flagImmediate != 0
	b = b[1:]
	if traits.ReportsRedundancy {
		r.Redundancy = b[0]
		b = b[1:]
	}
	r.Key = be.Uint32(b)
	if traits.Paths {
		r.Hop = b[keyLen]
	}
	switch {
	case traits.ReportsRedundancy && (r.Redundancy < 1 || r.Redundancy > MaxRedundancy):
		return errRedundancy
	case traits.Paths && (r.Hop < 1 || r.Hop > Hops):
		return errHop
	}
	return nil
}

// takes reports whether a report of the primitive may have that much data.
func (p Primitive) takes(size int) bool {
	if p.Sized() {
		return p.TakesSize(size)
	}
	return size == primitives[p].width
}

// Append appends the report's UDP payload to b.
func (r *Report) Append(b []byte) []byte {
	var flags uint8
	if r.Immediate {
		flags = flagImmediate
	}
	if r.Long && r.Retransmittable {
		flags |= flagRetransmittable
		if r.Opening {
			flags |= flagOpening
		}
	}
	if r.Long && r.Tagged && r.Closing {
		flags |= flagClosing
	}
	if r.Tagged {
		b = r.Tag.Append(b)
	}
	traits := KeyWrite.Traits() // an unknown opcode, crafted for a test, gets this layout
	if r.Primitive.Stored() {
		traits = r.Primitive.Traits()
	}
	b = append(b, uint8(r.Primitive)+1)
	if r.Long {
		b = append(b, r.Sequence)
	}
	b = append(b, flags)
	if traits.ReportsRedundancy {
		b = append(b, r.Redundancy)
	}
	b = be.AppendUint32(b, r.Key)
	if traits.Paths {
		b = append(b, r.Hop)
	}
	return append(b, r.Data...)
}
