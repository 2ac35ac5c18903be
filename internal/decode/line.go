package decode

import (
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/fields"
	"github.com/rocegen/rocegen/roce"
)

// Line appends the gist of the frame as text, starting with a space.
func (f *Frame) Line(w *fields.Writer) {
	if f.Kind == Pause {
		w.Plain(" pause")
		f.pauseFields(w)
		return
	}
	w.B = f.From().appendTo(append(w.B, ' '))
	w.B = f.To().appendTo(append(w.B, " > "...))
	f.tunnelField(w)
	for _, tag := range f.Captured.VLANs {
		w.Uint("vlan", uint64(tag&0xfff))
	}
	if f.Captured.InfiniBand {
		w.Plain(" InfiniBand")
	} else if f.V1 {
		w.Plain(" RoCEv1")
	}
	switch {
	case f.Kind == Report:
		w.Plain(" DTA report")
		f.reportFields(w)
	case f.Kind == Undelivered:
		w.Plain(" undelivered")
		f.icmpFields(w)
	case f.HasCM:
		f.cmLine(w)
	case f.HasBTH:
		w.B = append(append(w.B, ' '), OpcodeName(f.Opcode)...)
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
	if f.Kind == RoCE && f.Check != OK && f.Check != Unchecked {
		w.Text("icrc", string(f.Check))
	}
}

func (f *Frame) headersLine(w *fields.Writer) {
	op := f.Like
	if row := &layouts[f.Opcode]; row.field != "" {
		w.Hex(row.field, f.extraWord())
	}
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
