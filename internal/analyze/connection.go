package analyze

import (
	"time"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/roce"
)

// side is one end of a connection as CM messages name it.
type side struct {
	host decode.Host
	id   cm.CommID
}

type queuePair struct {
	host decode.Host
	qp   roce.QPN
}

// startKey names a connection by the first PSN of its client.
type startKey struct {
	hosts
	psn roce.PSN
}

// Connection is one REQ and what came of it.
type Connection struct {
	Frame  uint64      `json:"frame"`
	Client decode.Host `json:"client"`
	Server decode.Host `json:"server"`
	Port   uint16      `json:"port"`
	MTU    roce.MTU    `json:"path_mtu"`
	// State is requested, rejected, accepted, established or disconnected.
	State string `json:"state"`
	// Each side sends first the PSN that the other advertised.
	ClientQPN roce.QPN `json:"client_qpn"`
	ClientPSN roce.PSN `json:"client_first_psn"`
	ServerQPN roce.QPN `json:"server_qpn"`
	ServerPSN roce.PSN `json:"server_first_psn"`
	// Region is what a DTA collector offered in its first SEND.
	Region *Region `json:"region,omitempty"`

	requests, replies wait
	closed            time.Time // of the first DREQ or DREP
	transaction       uint64
	strayReplies      tally // REPs with another transaction ID
	pkey              uint16
	reliable          bool // the REQ asks for RC
	clientResources   uint8
	delayed, ready    bool
	rejection         tally
	reason            cm.Reason
	rejecter          decode.Host
	toServer          *Flow
}

// follow moves a connection on by a CM message.
func (s *Analysis) follow(f *decode.Frame) {
	m := &f.CM
	c := s.connections[side{f.From(), m.LocalID}]
	if c == nil && m.Type != cm.REQ {
		c = s.connections[side{f.To(), m.RemoteID}]
	}
	switch {
	case m.Type == cm.REQ:
		s.request(f, c)
	case c == nil && m.Type == cm.REJ && len(s.Findings) < most:
		s.find("rejected", f.Captured.Number, "%v rejected a connection with %v: %v; %s",
			f.From(), f.To(), m.Rejection.Reason, connect.Advice(m.Rejection.Reason))
	case c == nil:
	case m.Type == cm.MRA:
		c.delayed = true
	case m.Type == cm.REJ:
		c.rejection.add(f)
		c.State = "rejected"
		c.reason = m.Rejection.Reason
		c.rejecter = f.From()
	case m.Type == cm.REP:
		c.replies.add(f)
		if m.Transaction != c.transaction {
			c.strayReplies.add(f)
		}
		if c.replies.count == 1 {
			s.accept(c, &m.Reply)
		}
	case m.Type == cm.RTU:
		c.ready = true
		if c.State == "accepted" || c.State == "requested" {
			c.State = "established"
		}
	default:
		c.State = "disconnected"
		if c.closed.IsZero() {
			c.closed = f.Captured.Time
		}
	}
}

// request starts a connection, unless the REQ repeats that of c.
func (s *Analysis) request(f *decode.Frame, c *Connection) {
	r := &f.CM.Request
	if c == nil || c.ClientQPN != r.QPN || c.ServerPSN != r.PSN || c.Server != f.To() || c.State == "disconnected" {
		if len(s.Connections) >= most {
			s.unfollowed.add(f)
			return
		}
		c = &Connection{
			Frame:     f.Captured.Number,
			Client:    f.From(),
			Server:    f.To(),
			MTU:       r.MTU,
			State:     "requested",
			ClientQPN: r.QPN,
			ServerPSN: r.PSN,

			pkey:            r.PKey,
			reliable:        r.Transport == 0,
			clientResources: r.ResponderResources,
		}
		c.Port, _ = r.Service.Port()
		s.connections[side{f.From(), f.CM.LocalID}] = c
		s.Connections = append(s.Connections, c)
	}
	c.transaction = f.CM.Transaction
	c.requests.add(f)
}

func (s *Analysis) accept(c *Connection, r *cm.Reply) {
	c.State = "accepted"
	c.ServerQPN = r.QPN
	c.ClientPSN = r.PSN
	there := s.newFlow(flowKey{hosts{c.Client, c.Server}, c.ServerQPN})
	back := s.newFlow(flowKey{hosts{c.Server, c.Client}, c.ClientQPN})
	if back == nil {
		return
	}
	c.toServer = there
	s.byFirstPSN[startKey{hosts{c.Client, c.Server}, c.ClientPSN}] = c
	s.owners[queuePair{c.Server, c.ServerQPN}] = c
	s.owners[queuePair{c.Client, c.ClientQPN}] = c
	there.grant = int(r.ResponderResources)
	back.grant = int(c.clientResources)
	there.peer = back
	there.connection = c
	there.next = c.ClientPSN
	back.peer = there
	back.connection = c
	back.next = c.ServerPSN
}

// noteAdvertisement records the region that a DTA collector offers. A server counts as one if the connection's first
// request is a SEND from it that has the length of a region advertisement.
func (flow *Flow) noteAdvertisement(f *decode.Frame) {
	c := flow.connection
	if c == nil || flow == c.toServer || flow.started || c.toServer.started || f.Opcode != roce.SendOnly ||
		f.Check == decode.Truncated {
		return
	}
	if r, ok := dta.ParseAdvertisement(f.Payload); ok {
		c.Region = &Region{r.Addr, r.Len, r.RKey}
	}
}
