package story

import (
	"net/netip"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/roce"
)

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
		s.find("rejected", f.Captured.Number, "%v rejected a connection with %v: %v; %s",
			f.Src, f.Dst, m.Rejection.Reason, m.Rejection.Reason.Advice())
	case c == nil:
	case m.Type == cm.MRA:
		c.delayed = true
	case m.Type == cm.REJ:
		c.rejection.add(f)
		c.State = "rejected"
		c.reason = m.Rejection.Reason
		c.rejecter = f.Src
	case m.Type == cm.REP:
		c.replies.add(f)
		if c.replies.count == 1 {
			s.accept(c, &m.Reply)
		}
	case m.Type == cm.RTU:
		c.ready = true
		if c.State == "accepted" {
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
		c = &Connection{
			Frame:     f.Captured.Number,
			Client:    f.Src,
			Server:    f.Dst,
			MTU:       r.MTU,
			State:     "requested",
			ClientQPN: r.QPN,
			ServerPSN: r.PSN,
		}
		c.Port, _ = r.Service.Port()
		s.connections[side{f.Src, f.CM.LocalID}] = c
		s.Connections = append(s.Connections, c)
	}
	c.requests.add(f)
}

func (s *Story) accept(c *Connection, r *cm.Reply) {
	c.State = "accepted"
	c.ServerQPN = r.QPN
	c.ClientPSN = r.PSN
	there := s.newFlow(flowKey{c.Client, c.Server, c.ServerQPN})
	back := s.newFlow(flowKey{c.Server, c.Client, c.ClientQPN})
	if back == nil {
		return
	}
	c.toServer = there
	there.peer = back
	there.connection = c
	there.next = c.ClientPSN
	back.peer = there
	back.connection = c
	back.next = c.ServerPSN
}

// noteGreeting records the region that a DTA collector offers. A server counts as one if the connection's first
// request is a SEND from it that has the length of a greeting.
func (flow *Flow) noteGreeting(f *decode.Frame) {
	c := flow.connection
	if c == nil || flow == c.toServer || flow.started || c.toServer.started || f.Opcode != roce.SendOnly ||
		f.Check == decode.Truncated {
		return
	}
	if r, ok := dta.ParseGreeting(f.Payload); ok {
		c.Region = &Region{r.Addr, r.Len, r.RKey}
	}
}
