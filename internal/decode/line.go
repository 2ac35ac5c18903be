package decode

import (
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/decode/fields"
	"github.com/rocegen/rocegen/roce"
)

// Line appends the gist of the frame as text, starting with a space.
func (f *Frame) Line(w *fields.Writer) {
	w.B = f.Src.AppendTo(append(w.B, ' '))
	w.B = f.Dst.AppendTo(append(w.B, " > "...))
	for _, tag := range f.Captured.VLANs {
		w.Uint("vlan", uint64(tag&0xfff))
	}
	if f.V1 {
		w.Plain(" RoCEv1")
	}
	switch {
	case f.Kind == Report:
		w.Plain(" DTA report")
		f.reportFields(w)
	case f.HasCM:
		f.cmLine(w)
	case f.HasBTH:
		w.B = append(append(w.B, ' '), f.Opcode.String()...)
		w.Hex("qp", uint64(f.DestQP))
		w.Uint("psn", uint64(f.PSN))
		if f.HasHeaders {
			f.headersLine(w)
		}
	}
	if f.Kind == RoCE && f.CongestionExperienced() {
		w.Plain(" ecn=CE")
	}
	if f.Fault != "" {
		w.Text("malformed", f.Fault)
	}
	if f.Kind == RoCE && f.Check != OK {
		w.Text("icrc", string(f.Check))
	}
}

func (f *Frame) headersLine(w *fields.Writer) {
	op := f.Opcode
	for _, h := range headers {
		if op.Is(h.trait) && h.trait != roce.HasAETH {
			h.write(w, &f.Packet)
		}
	}
	if op.Is(roce.HasAETH) {
		w.Plain(" " + f.AETH.Syndrome.String())
		w.Uint("msn", uint64(f.AETH.MSN))
	}
	if op.Is(roce.HasPayload) && op != roce.CNP {
		w.Uint("payload", uint64(f.PayloadLen()))
	}
	if f.AckReq {
		w.Plain(" ack_req")
	}
}

func (f *Frame) cmLine(w *fields.Writer) {
	m := &f.CM
	if m.Type == cm.REJ {
		w.Plain(" CM " + m.Rejection.Reason.String())
	} else {
		w.Plain(" CM " + m.Type.String())
	}
	switch m.Type {
	case cm.REQ:
		service(w, m.Request.Service)
		queuePair(w, m.Request.QPN, m.Request.PSN)
		w.Uint("path_mtu", uint64(m.Request.MTU))
	case cm.REP:
		queuePair(w, m.Reply.QPN, m.Reply.PSN)
	}
	identities(w, m)
}
