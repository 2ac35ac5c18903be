// Package decode owns what rocegen shows of one frame: a line, all its fields as
// text or JSON, and its bytes. Nothing from the wire is printed as it came.
package decode

import (
	"encoding/hex"
	"strings"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/decode/capture"
	"github.com/rocegen/rocegen/internal/decode/fields"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/roce"
)

// Kind is what a captured frame turned out to be.
type Kind uint8

// The kinds.
const (
	Other Kind = iota
	RoCE
	Report // a datagram to the port of DTA reports
)

// Check is the verdict on an ICRC.
type Check string

// The verdicts.
const (
	OK        Check = "ok"
	Bad       Check = "bad"
	Truncated Check = "truncated"
)

// Frame is a decoded frame. It points into the captured one.
type Frame struct {
	Captured *capture.Frame
	Kind     Kind
	// In a Report, only Src, Dst and SrcPort of the embedded Frame are set.
	roce.Frame
	Check Check
	// Fault is why the frame is malformed, or "".
	Fault string
	// HasBTH, HasHeaders and HasCM say how much could be read: the BTH, all the
	// extension headers, a CM message.
	HasBTH, HasHeaders, HasCM bool
	CM                        cm.Message
	report                    dta.Report
}

// Read decodes c into f, and returns its kind.
func (f *Frame) Read(c *capture.Frame) Kind {
	const bthLen = 12
	verdict := roce.ParseNetwork(c.EtherType, c.Network, &f.Frame)
	f.Captured = c
	f.Kind = RoCE
	f.Fault = ""
	f.HasBTH = len(f.Transport) >= bthLen
	f.HasHeaders = false
	f.HasCM = false
	switch {
	case verdict == roce.NotRoCE:
		f.readReport()
		return f.Kind
	case verdict == roce.Truncated:
		f.Check = Truncated
		if !c.Cut {
			f.Fault = "shorter_than_ip_length"
		}
	case f.ValidICRC():
		f.Check = OK
	default:
		f.Check = Bad
	}
	if verdict != roce.Accepted && verdict != roce.Truncated {
		f.Fault = verdict.String()
	}
	f.HasHeaders = f.HasBTH && f.Payload != nil
	f.HasCM = f.HasHeaders && f.DestQP == cm.QP && f.Opcode == roce.UD|roce.SendOnly && f.CM.Decode(f.Payload) == nil
	return RoCE
}

func (f *Frame) readReport() {
	d, ok := f.Captured.UDP()
	f.Kind = Other
	if !ok || d.Dst.Port() != dta.ReportPort {
		return
	}
	f.Kind = Report
	f.Src = d.Src.Addr()
	f.Dst = d.Dst.Addr()
	f.SrcPort = d.Src.Port()
	f.V1 = false
	if d.Cut {
		f.Fault = string(Truncated)
	} else if err := dta.ParseReport(d.Payload, &f.report); err != nil {
		f.Fault = err.Error()
	}
}

// PayloadLen returns the length of the payload on the wire, which for a frame
// that the snap length cut is more than was captured. It needs HasHeaders.
func (f *Frame) PayloadLen() int {
	if f.Check != Truncated {
		return len(f.Payload)
	}
	const icrcLen = 4
	ip := f.Captured.Network
	length := int(ip[4])<<8 | int(ip[5]) // of what follows an IPv6 header or a GRH
	if f.Src.Is4() {
		length = (int(ip[2])<<8 | int(ip[3])) - int(ip[0]&0xf)*4
	}
	if !f.V1 {
		length -= 8
	}
	return max(0, length-f.Opcode.HeaderLen()-int(f.Transport[1]>>4&3)-icrcLen)
}

// Dump appends the captured bytes in hexadecimal, with dots for all that is not
// printable ASCII.
func (f *Frame) Dump(w *fields.Writer) {
	if w.JSON {
		w.Bytes("hex", f.Captured.Data)
		return
	}
	for line := range strings.Lines(hex.Dump(f.Captured.Data)) {
		w.Plain("\n    " + strings.TrimSuffix(line, "\n"))
	}
}

// Ethernet describes a whole Ethernet frame: as a line, or in JSON as its fields.
func Ethernet(w *fields.Writer, data []byte) {
	var c capture.Frame
	var f Frame
	c.SetEthernet(data, len(data))
	switch {
	case f.Read(&c) == Other:
		w.Text("name", "not RoCE")
	case w.JSON:
		f.Fields(w)
	default:
		f.Line(w)
	}
}
