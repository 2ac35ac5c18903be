package story

import (
	"net/netip"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

type flowKey struct {
	src, dst netip.Addr
	qp       roce.QPN
}

// Flow is the frames from one host to one queue pair of another.
type Flow struct {
	Src          netip.Addr        `json:"src"`
	Dst          netip.Addr        `json:"dst"`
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

	span       span
	opcodes    map[roce.Opcode]uint64
	connection *Connection // nil if the capture has no handshake
	peer       *Flow       // the other direction, or nil

	// The requests of this flow.
	started, reliable bool
	firstPSN, next    roce.PSN
	slack             int      // further PSNs that a READ at an unknown MTU may have taken
	acknowledged      roce.PSN // the first PSN that is not acknowledged
	refused           bool     // a NAK has ended the queue pair
	lastSend          tally    // the latest SEND and its repeats
	lastSendPSN       roce.PSN
	lastFrame         uint64
	gaps, resends     tally
	wrongStart        tally

	naks                    map[roce.Syndrome]*nak
	cnps, marked, wrongQKey tally
	icrc                    icrcs
}

type nak struct {
	tally
	psn roce.PSN // of the first
}

// count notes what every frame tells.
func (flow *Flow) count(f *decode.Frame) {
	flow.Frames++
	if flow.opcodes == nil {
		flow.opcodes = map[roce.Opcode]uint64{}
	}
	flow.opcodes[f.Opcode]++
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
	if f.HasCM && f.DETH.QKey != cm.QKey {
		flow.wrongQKey.add(f)
	}
}

// request follows the PSNs of the flow's requests, and notes gaps, resends and the memory that they touch.
func (flow *Flow) request(f *decode.Frame) {
	if f.HasHeaders && f.Opcode == roce.WriteOnly && f.RETH.Length == 0 && (!flow.started || f.PSN.Sub(flow.next) < 0) {
		return // a probe for the responder's PSN
	}
	if !flow.started {
		if flow.connection != nil && f.PSN != flow.next {
			flow.wrongStart.add(f)
		}
		flow.started = true
		flow.reliable = f.Opcode.Transport() != roce.UC
		flow.firstPSN = f.PSN
		flow.next = f.PSN
		flow.acknowledged = f.PSN
	}
	flow.lastFrame = f.Captured.Number
	ahead := f.PSN.Sub(flow.next)
	if f.Opcode.Is(roce.IsSend) && f.Opcode.Is(roce.EndsMessage) {
		if ahead >= 0 {
			flow.lastSend = tally{}
			flow.lastSendPSN = f.PSN
		}
		if f.PSN == flow.lastSendPSN {
			flow.lastSend.add(f)
		}
	}
	if ahead < 0 {
		flow.resends.add(f)
		return
	}
	if ahead > flow.slack {
		flow.gaps.add(f)
	}
	flow.advance(f)
	if f.HasHeaders && f.Opcode.Is(roce.HasRETH) {
		flow.touch(Region{f.RETH.Addr, uint64(f.RETH.Length), f.RETH.RKey})
	} else if f.HasHeaders && f.Opcode.Is(roce.HasAtomicETH) {
		flow.touch(Region{f.Atomic.Addr, 8, f.Atomic.RKey})
	}
}

// advance moves the expected PSN past a request. A READ takes one PSN for each frame of its response.
func (flow *Flow) advance(f *decode.Frame) {
	flow.next = f.PSN.Add(1)
	flow.slack = 0
	if f.Opcode != f.Opcode.Transport()|roce.ReadRequest {
		return
	}
	switch c := flow.connection; {
	case !f.HasHeaders:
		flow.slack = roce.Mask24
	case c != nil && c.MTU.Valid():
		flow.next = f.PSN.Add(c.MTU.Frames(int(f.RETH.Length)))
	default:
		flow.slack = roce.MinMTU.Frames(int(f.RETH.Length)) - 1
	}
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

// respond notes a response, and what it confirms of the requester, if that is known.
func (flow *Flow) respond(f *decode.Frame, requester *Flow) {
	confirmed := f.PSN.Add(1)
	fatal := false
	syndrome := f.AETH.Syndrome
	if f.HasHeaders && f.Opcode.Is(roce.HasAETH) && !syndrome.IsACK() {
		if syndrome.IsRNR() {
			syndrome = roce.RNRNAK
		}
		flow.noteNAK(f, syndrome)
		confirmed = f.PSN
		fatal = syndrome != roce.RNRNAK && syndrome != roce.NAKSequence
	}
	if requester == nil {
		return
	}
	requester.refused = requester.refused || fatal
	if confirmed.Sub(requester.acknowledged) > 0 {
		requester.acknowledged = confirmed
	}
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
	flow.Gaps = flow.gaps.count
	flow.Resends = flow.resends.count
	flow.CNPs = flow.cnps.count
	flow.Opcodes = map[string]uint64{}
	for op, n := range flow.opcodes {
		flow.Opcodes[op.String()] = n
	}
	flow.Seconds = flow.span.seconds()
	if flow.Seconds > 0 {
		flow.FrameRate = float64(flow.Frames) / flow.Seconds
		flow.PayloadGbps = float64(flow.PayloadBytes) * 8 / 1e9 / flow.Seconds
	}
}
