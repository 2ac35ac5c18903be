package analyze

import (
	"slices"

	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

type hosts struct{ src, dst decode.Host }

type flowKey struct {
	hosts
	qp roce.QPN
}

// direction is what all the flows from one host to another have in common.
type direction struct {
	searching   int // flows that are probing for a PSN
	heard       bool
	responders  []*Flow // those with responses and no handshake
	sequenceNAK uint64  // the number of their latest such frame
}

// Flow is the frames from one host to one queue pair of another.
type Flow struct {
	Src          decode.Host       `json:"src"`
	Dst          decode.Host       `json:"dst"`
	QP           roce.QPN          `json:"qp"`
	Frames       uint64            `json:"frames"`
	PayloadBytes uint64            `json:"payload_bytes"`
	Seconds      float64           `json:"seconds"`
	FrameRate    float64           `json:"frames_per_second"`
	PayloadGbps  float64           `json:"payload_gbps"`
	Opcodes      map[string]uint64 `json:"opcodes"`
	Gaps         uint64            `json:"gaps"`
	Resends      uint64            `json:"resends"`
	NAKs         uint64            `json:"naks"`
	CNPs         uint64            `json:"cnps"`
	// Touched spans the memory that requests with the first rkey named.
	Touched *Region `json:"touched,omitempty"`

	span        span
	first       uint64        // the number of its first frame
	opcodes     []opcodeCount // a flow has few
	connection  *Connection   // nil if the capture has no handshake
	peer        *Flow         // the other direction, or nil
	forth, back *direction
	point       point // where its latest frame was recorded
	grant       int   // how many READs and atomics the handshake lets it have open
	// owner is the connection of another host that held the queue pair when this flow began, or nil.
	owner *Connection

	// The latest shapes that broke no rule. passedLatest says that the latest frame was a request with both.
	passedFrame, passedRequest shape
	passedLatest               bool

	requests
	answers      answers
	breaches     []*breach
	naks         map[roce.Syndrome]*nak
	cnps, marked tally
	icrc         icrcs
}

type opcodeCount struct {
	opcode roce.Opcode
	count  uint64
}

type nak struct {
	tally
	psn roce.PSN // of the first
}

// count notes what every frame tells.
func (flow *Flow) count(f *decode.Frame) {
	flow.Frames++
	flow.passedLatest = false
	if flow.Frames == 1 {
		flow.first = f.Captured.Number
	}
	*flow.countOf(f.Opcode)++
	flow.span.add(f.Captured.Time)
	flow.icrc.add(f)
	if f.Opcode == roce.CNP {
		flow.cnps.add(f)
	} else if f.HasHeaders {
		flow.PayloadBytes += uint64(f.PayloadLen())
	}
	if f.CongestionExperienced() {
		flow.marked.add(f)
	}
	flow.forth.heard = true
	if f.Fault == "" {
		flow.applyFrameRules(f)
	}
}

func (flow *Flow) countOf(op roce.Opcode) *uint64 {
	i := slices.IndexFunc(flow.opcodes, func(c opcodeCount) bool { return c.opcode == op })
	if i < 0 {
		i, flow.opcodes = len(flow.opcodes), append(flow.opcodes, opcodeCount{opcode: op})
	}
	return &flow.opcodes[i].count
}

func (flow *Flow) touch(r Region) {
	if flow.Touched == nil {
		flow.Touched = &Region{r.Addr, r.Len, r.RKey}
	} else if t := flow.Touched; t.RKey == r.RKey {
		end := max(t.Addr+t.Len, r.Addr+r.Len)
		t.Addr = min(t.Addr, r.Addr)
		t.Len = end - t.Addr
	}
}

// respond notes a response, and what it confirms.
func (flow *Flow) respond(f *decode.Frame) {
	if !flow.answers.heard && flow.peer == nil {
		flow.forth.responders = append(flow.forth.responders, flow)
	}
	syndrome := f.AETH.Syndrome
	if !f.HasHeaders || !f.Like.Is(roce.HasAETH) || syndrome.IsACK() {
		flow.answers.confirm(f.PSN.Add(1), f.Captured.Time)
		return
	}
	flow.answers.confirm(f.PSN, f.Captured.Time)
	switch {
	case syndrome.IsRNR():
		syndrome = roce.RNRNAK
	case syndrome == roce.NAKSequence && flow.answersSearch():
		flow.NAKs++
		return
	case syndrome == roce.NAKSequence:
		flow.answers.sequenceNAK = f.Captured.Number
		flow.forth.sequenceNAK = f.Captured.Number
	default:
		flow.answers.refused = true
	}
	flow.noteNAK(f, syndrome)
}

func (flow *Flow) noteNAK(f *decode.Frame, syndrome roce.Syndrome) {
	if flow.naks == nil {
		flow.naks = map[roce.Syndrome]*nak{}
	}
	if flow.naks[syndrome] == nil {
		flow.naks[syndrome] = &nak{psn: f.PSN}
	}
	flow.naks[syndrome].add(f)
	flow.NAKs++
}

// total fills in the exported figures.
func (flow *Flow) total() {
	flow.closeHoles(len(flow.holes))
	flow.Gaps = flow.gaps.count
	flow.Resends = flow.resends.count
	flow.CNPs = flow.cnps.count
	flow.Opcodes = map[string]uint64{}
	for _, c := range flow.opcodes {
		flow.Opcodes[decode.OpcodeName(c.opcode)] = c.count
	}
	flow.Seconds = flow.span.seconds()
	if flow.Seconds > 0 {
		flow.FrameRate = float64(flow.Frames) / flow.Seconds
		flow.PayloadGbps = float64(flow.PayloadBytes) * 8 / 1e9 / flow.Seconds
	}
}
