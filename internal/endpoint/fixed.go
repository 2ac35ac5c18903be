package endpoint

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// Fixed is a queue pair of a listening endpoint that takes frames with no handshake.
type Fixed struct {
	// QPN is chosen at random if it is 0.
	QPN  roce.QPN
	Peer Peer
	// Responder has the link's MTU by default.
	Responder rc.ResponderConfig
	// AnyService takes RC or UC, whichever the first frame is.
	AnyService bool
}

// Expect adds a fixed queue pair. It answers to the MAC address, and from the IP
// address, that the peer's first frame has.
func (e *Endpoint) Expect(now clock.Time, fixed Fixed) (*Conn, error) {
	listen := e.config.Listen
	if fixed.Responder.MTU == 0 {
		fixed.Responder.MTU = max(listen.MTU, listen.FixedMTU)
	}
	if fixed.Responder.MTU > listen.MTU {
		fixed.Responder.LongestRead = uint32(listen.MTU)
	}
	fixed.Responder.RNRTimer = listen.RNRTimer
	fixed.Responder.Quirks = listen.Quirks
	fixed.Responder.Losses = &e.counters.Losses
	p := Params{LocalQPN: fixed.QPN, Transport: rc.Config{MTU: fixed.Responder.MTU}}
	p.Flow.Dst = fixed.Peer.Addr
	c := e.newConn(now, &p, fixed.Responder.PSN)
	c.RemoteQPN = fixed.Peer.QPN
	c.state = cm.Established
	c.unmet = &fixed
	if err := e.add(c); err != nil {
		return nil, err
	}
	e.startRequester(c)
	return c, nil
}

// meet completes a fixed queue pair from the first frame of its peer.
func (e *Endpoint) meet(c *Conn, f *roce.Frame) {
	config := c.unmet.Responder
	if c.unmet.AnyService && f.Opcode.Transport() == roce.UC {
		config.Service = roce.UC
	}
	c.unmet = nil
	c.Flow, _ = e.flowBack(f)
	c.service = config.Service
	c.responder = rc.NewResponder(config)
}

// End ends a connection of a listening endpoint, which then forgets it.
func (c *Conn) End(now clock.Time) {
	if c.CM == nil {
		c.endpoint.Remove(c)
	} else if !c.removed {
		c.Disconnect(now)
	}
}
