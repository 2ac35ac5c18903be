package dta

import (
	"errors"
	"slices"
)

// The UDP ports of reports, and of a translator's answers to them.
const (
	ReportPort = 40040
	GapPort    = 40044
)

// MaxReportLen is the length of the longest report.
const MaxReportLen = 36

// Report is one UDP datagram from a reporter. All of it is big-endian: an opcode,
// in the long form a sequence number, flags, and the primitive's fields. There is
// no version field; opcode and length tell the forms apart.
type Report struct {
	// Primitive is one of DTA's four.
	Primitive Primitive
	// Long says that the header has a sequence number.
	Long     bool
	Sequence uint8
	// Immediate asks that the collector be notified.
	Immediate bool
	// Retransmittable, in the long form, asks the translator to check Sequence.
	Retransmittable bool
	// Copies is the redundancy of Key-Write and Key-Increment.
	Copies uint8
	// Key is for Append the list.
	Key uint32
	// Hop is for Postcard.
	Hop uint8
	// Data is Key-Write data, or a big-endian value or amount.
	Data []byte
}

const (
	flagImmediate       = 0x80
	flagRetransmittable = 0x40
	flagGap             = 0x80
	keyLen              = 4
)

// Why a datagram is no report.
var (
	errOpcode = errors.New("a report starts with an opcode from 1 to 4")
	errLength = errors.New("the length fits neither header form of the report's opcode")
	errCopies = errors.New("a report's redundancy is from 1 to 8")
	errHop    = errors.New("a postcard's hop is from 1 to 5")
)

// ParseReport reads a UDP payload into r, whose Data then points into b. It
// allocates nothing. Reserved flags are ignored, as the switch ignores them.
func ParseReport(b []byte, r *Report) error {
	if len(b) == 0 || b[0] < 1 || b[0] > uint8(Postcard)+1 {
		return errOpcode
	}
	*r = Report{Primitive: Primitive(b[0] - 1)}
	// What a short header and the fields before the data leave is a multiple of
	// four, and one more in the long form.
	rest := len(b) - 2 - keyLen
	if r.Primitive != Append {
		rest--
	}
	size := rest &^ 1
	if rest < 0 || !r.Primitive.takes(size) {
		return errLength
	}
	if b = b[1:]; rest != size {
		r.Long, r.Sequence, r.Retransmittable, b = true, b[0], b[1]&flagRetransmittable != 0, b[1:]
	}
	r.Immediate, r.Data, b = b[0]&flagImmediate != 0, b[len(b)-size:], b[1:]
	switch r.Primitive {
	case Append:
		r.Key = be.Uint32(b)
	case Postcard:
		if r.Key, r.Hop = be.Uint32(b), b[keyLen]; r.Hop < 1 || r.Hop > Hops {
			return errHop
		}
	default:
		if r.Copies, r.Key = b[0], be.Uint32(b[1:]); r.Copies < 1 || r.Copies > MaxCopies {
			return errCopies
		}
	}
	return nil
}

// takes reports whether a report of the primitive may have that much data.
func (p Primitive) takes(size int) bool {
	switch p {
	case KeyWrite:
		return slices.Contains(KeyWriteSizes, size)
	case KeyIncrement:
		return size == counterLen
	}
	return size == valueLen
}

// Append appends the report's UDP payload to b.
func (r *Report) Append(b []byte) []byte {
	var flags uint8
	if r.Immediate {
		flags = flagImmediate
	}
	if b = append(b, uint8(r.Primitive)+1); r.Long {
		if b = append(b, r.Sequence); r.Retransmittable {
			flags |= flagRetransmittable
		}
	}
	switch b = append(b, flags); r.Primitive {
	case Append:
		b = be.AppendUint32(b, r.Key)
	case Postcard:
		b = append(be.AppendUint32(b, r.Key), r.Hop)
	default:
		b = be.AppendUint32(append(b, r.Copies), r.Key)
	}
	return append(b, r.Data...)
}

// Reset empties the batch and keeps its memory.
func (r *Reports) Reset() { r.Keys, r.Data, r.Hops = r.Keys[:0], r.Data[:0], r.Hops[:0] }

// AppendGap appends a translator's answer to a retransmittable report that is out
// of sequence: the number of the last one that it took, and a flag.
func AppendGap(b []byte, lastGood uint8) []byte { return append(b, lastGood, flagGap) }

// ParseGap undoes AppendGap.
func ParseGap(b []byte) (lastGood uint8, ok bool) {
	if len(b) < 2 || b[1]&flagGap == 0 {
		return 0, false
	}
	return b[0], true
}
