package analyze

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net/netip"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/fields"
	"github.com/rocegen/rocegen/roce"
)

// A host sends to the other's queue pair.
type host struct {
	flow roce.Flow
	qp   roce.QPN
}

var (
	clientAddr = netip.MustParseAddr("192.0.2.1")
	client     = host{roce.Flow{Src: clientAddr, Dst: clientAddr.Next(), SrcPort: 50001, HopLimit: 64}, 0x22}
	server     = host{roce.Flow{Src: clientAddr.Next(), Dst: clientAddr, SrcPort: 50002, HopLimit: 64}, 0x11}
)

func (h host) send(op roce.Opcode, psn roce.PSN) []byte { return h.packet(op, psn, roce.ACK, 8) }

func (h host) packet(op roce.Opcode, psn roce.PSN, syndrome roce.Syndrome, length uint32) []byte {
	var payload []byte
	if op.Is(roce.IsWrite) {
		payload = make([]byte, length)
	}
	return roce.Encode(nil, &h.flow, &roce.Packet{
		Payload: payload,
		BTH:     roce.BTH{Opcode: op, DestQP: h.qp, PSN: psn, PKey: roce.DefaultPKey, AckReq: true},
		AETH:    roce.AETH{Syndrome: syndrome},
		RETH:    roce.RETH{Length: length},
	})
}

func (h host) message(m cm.Message) []byte {
	p := m.Packet(0, new([cm.MessageLen]byte))
	return roce.Encode(nil, &h.flow, &p)
}

var (
	req = client.message(cm.Message{Type: cm.REQ, LocalID: 1, Request: cm.Request{QPN: server.qp, PSN: 500, MTU: 1024}})
	rep = server.message(cm.Message{Type: cm.REP, LocalID: 2, RemoteID: 1, Reply: cm.Reply{QPN: client.qp, PSN: 100}})
	rtu = client.message(cm.Message{Type: cm.RTU, LocalID: 1, RemoteID: 2})
	// muchLater is a frame that is not RoCE, and comes after a long silence.
	muchLater = []byte{}
)

func expect(t *testing.T, s *Analysis, wantKinds, wantText string) {
	t.Helper()
	var kinds, texts []string
	for _, f := range s.Findings {
		kinds = append(kinds, f.Kind)
		texts = append(texts, f.Text)
	}
	if strings.Join(kinds, " ") != wantKinds || !strings.Contains(strings.Join(texts, " "), wantText) {
		t.Errorf("want %q with %q, got %q: %q", wantKinds, wantText, kinds, texts)
	}
}

func analysisOf(frames ...[]byte) *Analysis { return analysisWith(func(*Analysis) {}, frames) }

// analysisWith calls a function before each frame.
func analysisWith(before func(*Analysis), frames [][]byte) *Analysis {
	s := New()
	now := capturetest.Start
	var f decode.Frame
	for i, data := range frames {
		if len(data) == 0 {
			now = now.Add(patience)
		}
		c := capture.Frame{Number: uint64(i + 1), Time: now}
		c.SetEthernet(data, len(data))
		f.Read(&c)
		before(s)
		s.Add(&f)
	}
	s.Finish()
	return s
}

func TestFindings(t *testing.T) {
	const write, ack, last = roce.WriteOnly, roce.Acknowledge, roce.Mask24
	changed := func(frame []byte, at int, to uint16) []byte {
		binary.BigEndian.PutUint16(frame[(at+len(frame))%len(frame):], to)
		return frame
	}
	sniffed := func(psn roce.PSN) []byte { return changed(client.send(roce.UC|write, psn), 34, 4791) }
	for _, c := range []struct {
		kinds, text string
		frames      [][]byte
	}{
		{"", "", [][]byte{
			req, req, rep, rtu, server.send(roce.SendOnly, 500), client.send(ack, 500), client.send(write, 100),
			server.send(ack, 100),
		}},
		{"", "", [][]byte{client.send(write, last), client.send(write, 0), server.send(ack, 0)}},
		{"", "", [][]byte{client.packet(roce.ReadRequest, 7, 0, 4096), client.send(write, 11), server.send(ack, 11)}},
		{"gap", "1 gap", [][]byte{
			req, rep, rtu, client.packet(roce.ReadRequest, 100, 0, 4096), client.send(write, 105),
			server.send(ack, 105),
		}},
		{"unanswered", "2 REQs", [][]byte{req, req, muchLater}},
		{"no_rtu", "2 REPs", [][]byte{req, rep, rep, muchLater}},
		{"send_unacknowledged", "PSN 500, sent 1 time", [][]byte{
			req, rep, rtu, server.send(roce.SendOnly, 500), client.send(ack, 100), muchLater,
		}},
		{"wrong_first_psn", "500, not 100", [][]byte{req, rep, rtu, client.send(write, 500), server.send(ack, 500)}},
		{"unacknowledged", "with PSN 3", [][]byte{
			client.send(write, 1), server.send(ack, 1), client.send(write, 2), client.send(write, 3), muchLater,
		}},
		{"nak resend", "no receive", [][]byte{
			client.send(roce.SendOnly, 1), server.packet(ack, 1, roce.RNRNAK+3, 0), client.send(roce.SendOnly, 1),
			server.send(ack, 1),
		}},
		{"cnp", "congested", [][]byte{server.send(roce.CNP, 0)}},
		{"icrc_zero", "ICRC of 0", [][]byte{changed(changed(client.send(roce.UC|write, 1), -4, 0), -2, 0)}},
		{"source_port_rewritten", "port 50001, not 4791", [][]byte{sniffed(1), sniffed(2), sniffed(3)}},
		{"icrc_bad", "2 frames", [][]byte{sniffed(1), changed(sniffed(2), 56, 1)}},
	} {
		expect(t, analysisOf(c.frames...), c.kinds, c.text)
	}
}

func TestFlowsPastTheLimitAreCounted(t *testing.T) {
	var frames [][]byte
	for qp := range roce.QPN(most + 3) {
		frames = append(frames, host{client.flow, qp + 2}.send(roce.UC|roce.SendOnly, 0))
	}
	s := analysisOf(frames...)
	if len(s.Flows) != most || len(s.Findings) != 1 || !strings.HasPrefix(s.Findings[0].Text, "3 frames not followed") {
		t.Errorf("%d flows, %v", len(s.Flows), s.Findings)
	}
}

// FuzzFrames requires that any frames give an analysis, valid JSON and printable text.
func FuzzFrames(f *testing.F) {
	frames := capturetest.Frames(f, capturetest.Recorded("nak"))
	for i := range frames[3:] {
		f.Add(frames[i], frames[i+1], frames[i+3][:len(frames[i+3])-i])
	}
	f.Fuzz(func(t *testing.T, a, b, c []byte) {
		analysisOf(a, b, c).Print(io.Discard)
		var captured capture.Frame
		var frame decode.Frame
		captured.SetEthernet(c, len(c)+len(a)%2)
		if frame.Read(&captured) == decode.Other {
			return
		}
		text := fields.Writer{}
		object := fields.Writer{JSON: true}
		frame.Line(&text)
		for _, w := range []*fields.Writer{&text, &object} {
			w.Begin()
			frame.Fields(w)
			frame.Details(w)
			frame.Dump(w)
			w.End()
		}
		unprintable := func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }
		if !json.Valid(object.B) || strings.ContainsFunc(string(text.B), unprintable) {
			t.Errorf("%q\n%q", object.B, text.B)
		}
	})
}
