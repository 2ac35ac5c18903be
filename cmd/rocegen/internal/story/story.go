// Package story owns the summary of a capture: it follows connections and queue
// pairs through the frames, and says in plain words what went wrong.
//
// Memory grows with the queue pairs, up to a limit, and not with the frames.
package story

import (
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/internal/dta"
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

// side is one end of a connection as CM messages name it.
type side struct {
	host netip.Addr
	id   cm.CommID
}

// Connection is one REQ and what came of it.
type Connection struct {
	Frame  uint64     `json:"frame"`
	Client netip.Addr `json:"client"`
	Server netip.Addr `json:"server"`
	Port   uint16     `json:"port"`
	MTU    roce.MTU   `json:"path_mtu"`
	// State is requested, rejected, accepted, established or disconnected.
	State string `json:"state"`
	// Each side sends first the PSN that the other advertised.
	ClientQPN roce.QPN `json:"client_qpn"`
	ClientPSN roce.PSN `json:"client_first_psn"`
	ServerQPN roce.QPN `json:"server_qpn"`
	ServerPSN roce.PSN `json:"server_first_psn"`
	// Region is what a DTA collector offered in its first SEND.
	Region *Region `json:"region,omitempty"`

	requests, replies tally
	delayed, ready    bool
	rejection         tally
	reason            cm.Reason
	rejecter          netip.Addr
	toServer          *Flow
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
	if t.count++; t.count == 1 {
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
	if s.span.add(f.Captured.Time); f.Kind == decode.Report {
		s.Reports++
	}
	if f.Kind != decode.RoCE {
		return
	}
	if s.RoCEFrames++; f.Fault != "" {
		if s.malformed.add(f); s.firstFault == "" {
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
		if flow = s.newFlow(key); flow == nil {
			s.unfollowed.add(f)
			return
		}
	}
	switch flow.count(f); {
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
	s.flows[key], s.Flows = flow, append(s.Flows, flow)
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
			c.peer, responses.peer = responses, c
			break
		}
	}
	return responses.peer
}

// follow moves a connection on by a CM message.
func (s *Story) follow(f *decode.Frame) {
	m := &f.CM
	c := s.connections[side{f.Src, m.LocalID}]
	if c == nil && m.Type != cm.REQ {
		c = s.connections[side{f.Dst, m.RemoteID}]
	}
	switch {
	case m.Type == cm.REQ:
		s.request(f, c)
	case c == nil && m.Type == cm.REJ && len(s.Findings) < most:
		s.find("rejected", f.Captured.Number, "%v rejected a connection with %v: %v; %s", f.Src, f.Dst, m.Rejection.Reason, m.Rejection.Reason.Advice())
	case c == nil:
	case m.Type == cm.MRA:
		c.delayed = true
	case m.Type == cm.REJ:
		c.rejection.add(f)
		c.State, c.reason, c.rejecter = "rejected", m.Rejection.Reason, f.Src
	case m.Type == cm.REP:
		if c.replies.add(f); c.replies.count == 1 {
			s.accept(c, &m.Reply)
		}
	case m.Type == cm.RTU:
		if c.ready = true; c.State == "accepted" {
			c.State = "established"
		}
	default:
		c.State = "disconnected"
	}
}

// request starts a connection, unless the REQ repeats that of c.
func (s *Story) request(f *decode.Frame, c *Connection) {
	r := &f.CM.Request
	if c == nil || c.ClientQPN != r.QPN || c.ServerPSN != r.PSN || c.Server != f.Dst || c.State == "disconnected" {
		if len(s.Connections) >= most {
			s.unfollowed.add(f)
			return
		}
		c = &Connection{Frame: f.Captured.Number, Client: f.Src, Server: f.Dst, MTU: r.MTU, State: "requested", ClientQPN: r.QPN, ServerPSN: r.PSN}
		c.Port, _ = r.Service.Port()
		s.connections[side{f.Src, f.CM.LocalID}], s.Connections = c, append(s.Connections, c)
	}
	c.requests.add(f)
}

func (s *Story) accept(c *Connection, r *cm.Reply) {
	c.State, c.ServerQPN, c.ClientPSN = "accepted", r.QPN, r.PSN
	there, back := s.newFlow(flowKey{c.Client, c.Server, c.ServerQPN}), s.newFlow(flowKey{c.Server, c.Client, c.ClientQPN})
	if back == nil {
		return
	}
	c.toServer = there
	there.peer, there.connection, there.next = back, c, c.ClientPSN
	back.peer, back.connection, back.next = there, c, c.ServerPSN
}

// noteGreeting takes a server that opens with a SEND of the right length for a
// DTA collector.
func (flow *Flow) noteGreeting(f *decode.Frame) {
	c := flow.connection
	if c == nil || flow == c.toServer || flow.started || c.toServer.started || f.Opcode != roce.SendOnly || f.Check == decode.Truncated {
		return
	}
	if r, ok := dta.ParseGreeting(f.Payload); ok {
		c.Region = &Region{r.Addr, r.Len, r.RKey}
	}
}
