// Package story owns the summary of a capture: it follows connections and queue
// pairs through the frames, and says in plain words what went wrong.
//
// Memory grows with the queue pairs, up to a limit, and not with the frames.
package story

import (
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

// most is the limit on connections, and that on flows.
const most = 1 << 16

// Story is what the frames so far tell. Call Finish after the last.
type Story struct {
	Frames      uint64        `json:"frames"`
	RoCEFrames  uint64        `json:"roce_frames"`
	Reports     uint64        `json:"reports"`
	Seconds     float64       `json:"seconds"`
	Connections []*Connection `json:"connections"`
	Flows       []*Flow       `json:"flows"`
	Findings    []Finding     `json:"findings"`
	// Unread says that frames may follow, so that what is still open is no finding.
	Unread bool `json:"-"`

	span        span
	connections map[side]*Connection
	flows       map[flowKey]*Flow
	unpaired    map[[2]netip.Addr][]*Flow // requesters whose answers have not been found
	// Frames that are cut, malformed or past the limits.
	truncated, malformed, unfollowed tally
	firstFault                       string
}

// Region is a stretch of remote memory.
type Region struct {
	Addr uint64    `json:"addr"`
	Len  uint64    `json:"len"`
	RKey roce.RKey `json:"rkey"`
}

// tally counts frames and remembers the number of the first.
type tally struct{ count, first uint64 }

func (t *tally) add(f *decode.Frame) {
	t.count++
	if t.count == 1 {
		t.first = f.Captured.Number
	}
}

// span is the time from the earliest frame to the latest.
type span struct{ first, last time.Time }

func (s *span) add(at time.Time) {
	if !at.IsZero() && (s.first.IsZero() || at.Before(s.first)) {
		s.first = at
	}
	if at.After(s.last) {
		s.last = at
	}
}

func (s *span) seconds() float64 { return s.last.Sub(s.first).Seconds() }

// New returns the story of no frames.
func New() *Story {
	return &Story{
		Connections: []*Connection{}, Flows: []*Flow{}, Findings: []Finding{},
		connections: map[side]*Connection{}, flows: map[flowKey]*Flow{}, unpaired: map[[2]netip.Addr][]*Flow{},
	}
}

// Add takes the next frame, of any kind.
func (s *Story) Add(f *decode.Frame) {
	s.Frames++
	s.span.add(f.Captured.Time)
	if f.Kind == decode.Report {
		s.Reports++
	}
	if f.Kind != decode.RoCE {
		return
	}
	s.RoCEFrames++
	if f.Fault != "" {
		s.malformed.add(f)
		if s.firstFault == "" {
			s.firstFault = f.Fault
		}
	} else if f.Check == decode.Truncated {
		s.truncated.add(f)
	}
	if !f.HasBTH {
		return
	}
	key := flowKey{f.Src, f.Dst, f.DestQP}
	flow := s.flows[key]
	if flow == nil {
		flow = s.newFlow(key)
		if flow == nil {
			s.unfollowed.add(f)
			return
		}
	}
	flow.count(f)
	switch {
	case f.HasCM:
		s.follow(f)
	case !f.Opcode.Known() || f.Opcode == roce.CNP || f.Opcode.Transport() == roce.UD:
	case f.Opcode.Is(roce.IsResponse):
		flow.respond(f, s.requester(flow, f.PSN))
	default:
		if !flow.started && flow.peer == nil {
			hosts := [2]netip.Addr{f.Src, f.Dst}
			s.unpaired[hosts] = append(s.unpaired[hosts], flow)
		}
		flow.noteGreeting(f)
		flow.request(f)
	}
}

// newFlow starts a flow in place of any with that key. It returns nil at the limit.
func (s *Story) newFlow(key flowKey) *Flow {
	if len(s.Flows) >= most {
		return nil
	}
	flow := &Flow{Src: key.src, Dst: key.dst, QP: key.qp}
	s.flows[key] = flow
	s.Flows = append(s.Flows, flow)
	return flow
}

// requester returns the flow that a response answers, or nil. Where the capture
// has no handshake, it is the latest flow the other way that has used the PSN.
func (s *Story) requester(responses *Flow, psn roce.PSN) *Flow {
	const mostTried = 1024
	if responses.peer != nil {
		return responses.peer
	}
	candidates := s.unpaired[[2]netip.Addr{responses.Dst, responses.Src}]
	for i := len(candidates) - 1; i >= max(0, len(candidates)-mostTried); i-- {
		if c := candidates[i]; c.peer == nil && psn.Sub(c.firstPSN) >= -1 && psn.Sub(c.next) <= c.slack {
			c.peer = responses
			responses.peer = c
			break
		}
	}
	return responses.peer
}
