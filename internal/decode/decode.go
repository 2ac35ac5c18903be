// Package decode owns what rocegen shows of one frame: a line, all its fields as
// text or JSON, and its bytes. Nothing from the wire is printed as it came.
package decode

import (
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/fields"
	"github.com/rocegen/rocegen/roce"
)

// Kind is what a captured frame turned out to be.
type Kind uint8

// The kinds.
const (
	Other Kind = iota
	RoCE
	Report // a datagram to the port of DTA reports
	Pause
	Undelivered // an ICMP error; the embedded Frame is the RoCE frame that it quotes
)

const udpLen, icrcLen = 8, 4

// Check is the verdict on an ICRC.
type Check string

// The verdicts.
const (
	OK        Check = "ok"
	Bad       Check = "bad"
	Truncated Check = "truncated"
	Unchecked Check = "unchecked" // on native InfiniBand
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
	// Like is the opcode whose traits and headers the frame has. It differs from Opcode for
	// those that package roce does not define.
	Like   roce.Opcode
	Pauses Pauses    // of a Pause
	ICMP   ICMPError // of an Undelivered
	// Repeats says that the frame has the IP header, UDP header and BTH of the one that was read before, but for
	// the IPv4 identification and checksum, AckReq and the PSN.
	Repeats bool

	precedent      precedent
	report         dta.Report
	srcLID, dstLID uint16
	// transportLen is the length of Transport on the wire, and headerLen that of its headers.
	transportLen, headerLen int
	variant                 []byte // see readAs
}

// Read decodes c into f, and returns its kind. It takes the tunnels off c.
func (f *Frame) Read(c *capture.Frame) Kind {
	c.Unwrap()
	f.Captured = c
	if f.Repeats = f.readRepeat(); f.Repeats {
		return RoCE
	}
	f.Fault = ""
	f.HasBTH = false
	f.HasHeaders = false
	f.HasCM = false
	f.srcLID = 0
	f.dstLID = 0
	var verdict roce.Verdict
	if c.InfiniBand {
		verdict = f.parseInfiniBand(c.Network)
	} else {
		verdict = f.parseNetwork(c.EtherType, c.Network)
	}
	switch {
	case verdict != roce.NotRoCE:
		f.readRoCE(verdict)
	case f.readPause():
		f.Kind = Pause
	case f.readICMP(c):
		f.Kind = Undelivered
	default:
		f.readReport()
	}
	f.setPrecedent(verdict)
	return f.Kind
}

// parseNetwork is roce.ParseNetwork, and notes the length that the headers announce.
func (f *Frame) parseNetwork(etherType uint16, ip []byte) roce.Verdict {
	verdict := roce.ParseNetwork(etherType, ip, &f.Frame)
	if verdict == roce.NotRoCE {
		return verdict
	}
	length := int(binary.BigEndian.Uint16(ip[4:])) // of what follows an IPv6 header or a GRH
	if f.Src.Is4() {
		length = int(binary.BigEndian.Uint16(ip[2:])) - int(ip[0]&0xf)*4
	}
	if !f.V1 {
		length -= udpLen
	}
	f.transportLen = length - icrcLen
	return verdict
}

func (f *Frame) readRoCE(verdict roce.Verdict) {
	f.Kind = RoCE
	switch {
	case verdict == roce.Truncated: // whatever the record says, as mirrors and sniffers cut frames and do not tell
		f.Check = Truncated
	case f.Captured.InfiniBand:
		f.Check = Unchecked
	case f.ValidICRC():
		f.Check = OK
	default:
		f.Check = Bad
	}
	f.HasBTH = len(f.Transport) >= bthLen
	if f.HasBTH {
		f.Like = layouts[f.Opcode].like
		f.headerLen = f.Opcode.HeaderLen()
		verdict = f.readVariant(verdict)
	}
	if verdict != roce.Accepted && f.Check != Truncated {
		f.Fault = verdict.String()
	}
	f.HasHeaders = f.HasBTH && f.Payload != nil
	f.HasCM = f.HasHeaders && f.DestQP == cm.QP && f.Opcode == roce.UD|roce.SendOnly && f.CM.Decode(f.Payload) == nil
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
	return max(0, f.transportLen-f.headerLen-int(f.Transport[1]>>4&3))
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
	switch kind := f.Read(&c); {
	case kind != RoCE && kind != Report:
		w.Text("name", "not RoCE")
	case w.JSON:
		f.Fields(w)
	default:
		f.Line(w)
	}
}
