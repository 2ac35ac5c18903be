package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// Conn is one queue pair.
type Conn struct {
	// Requester is nil until the connection is established.
	Requester *rc.Requester
	// OnSend, if set, is shown each burst of which the last fresh frames are data
	// going out for the first time.
	OnSend func(b *rc.Burst, fresh int)
	// OnChange, if set, is called when the state has changed.
	OnChange func(now clock.Time, c *Conn)
	// CM is nil for a queue pair that was set up by other means.
	CM *cm.Machine
	// Heard is when a frame last came from the peer.
	Heard clock.Time

	Flow                roce.Flow
	LocalQPN, RemoteQPN roce.QPN
	// PeerPSN is the first PSN that the peer sends.
	PeerPSN roce.PSN

	endpoint  *Endpoint
	templates [2]*stamp.Template // the last two shapes sent, the latest first
	rkey      roce.RKey
	deadline  clock.Time
	isReady   bool
	removed   bool
	state     cm.State
	index     int // in Endpoint.conns
	responder *rc.Responder
	notifier  rc.Notifier
	transport rc.Config
	greeting  []byte
}

// Params describes the local side of an outgoing connection.
type Params struct {
	Flow roce.Flow
	// LocalQPN is chosen at random if it is 0.
	LocalQPN roce.QPN
	// Transport sets up the requester. The REP supplies its PSN, and lowers
	// Outstanding to what the peer grants.
	Transport rc.Config
	// Receiver gets the peer's SENDs.
	Receiver rc.Receiver
}

// Connect starts a handshake with an RDMA-CM port.
func (e *Endpoint) Connect(now clock.Time, p Params, port uint16, profile cm.Profile, patience time.Duration) (*Conn, error) {
	c := e.newConn(now, &p, roce.PSN(e.random.Uint32()&roce.Mask24))
	f := &p.Flow
	c.CM = cm.Connect(now, e.freeID(), e.random.Uint64(), &cm.Request{
		Profile: profile, Service: cm.Service(port), GUID: cm.GUID(f.SrcMAC),
		QPN: c.LocalQPN, PSN: c.PeerPSN, PKey: roce.DefaultPKey, MTU: p.Transport.MTU,
		LocalGID: f.Src, RemoteGID: f.Dst, FlowLabel: f.FlowLabel, TrafficClass: f.TrafficClass, HopLimit: f.HopLimit,
		Src: netip.AddrPortFrom(f.Src, f.SrcPort), Dst: f.Dst,
	}, patience)
	if err := e.add(c); err != nil {
		return nil, err
	}
	e.serveCM(now, c)
	return c, nil
}

// Attach takes up a queue pair that is already connected to remote. With an
// identity it also hears that connection's DREQ. If p has no LocalQPN and the
// transport expects answers, the first ACK from the peer tells it; until then the
// endpoint takes all RoCE frames for its address.
func (e *Endpoint) Attach(now clock.Time, p Params, remote roce.QPN, peerPSN roce.PSN, identity *cm.Identity) (*Conn, error) {
	c := e.newConn(now, &p, peerPSN)
	c.RemoteQPN, c.state = remote, cm.Established
	if identity != nil {
		c.CM = cm.Resume(*identity)
	}
	if err := e.add(c); err != nil {
		return nil, err
	}
	if p.LocalQPN == 0 && p.Transport.Transport != rc.Blind {
		if err := e.port.Claim(datapath.ClaimRest()); err != nil {
			e.Remove(c)
			return nil, err
		}
		e.adrift = c
	}
	e.startRequester(c)
	return c, nil
}

// anchor ends the search of the adrift connection for its own QPN.
func (e *Endpoint) anchor(qpn roce.QPN) {
	c := e.adrift
	if e.adrift = nil; qpn != c.LocalQPN && e.port.Claim(datapath.ClaimQP(uint32(qpn))) == nil {
		e.port.Release(datapath.ClaimQP(uint32(c.LocalQPN)))
		delete(e.byQPN, c.LocalQPN)
		c.LocalQPN, e.byQPN[qpn] = qpn, c
	}
	e.port.Release(datapath.ClaimRest())
}

func (e *Endpoint) newConn(now clock.Time, p *Params, peerPSN roce.PSN) *Conn {
	c := &Conn{
		Flow: p.Flow, LocalQPN: p.LocalQPN, PeerPSN: peerPSN, Heard: now, endpoint: e, transport: p.Transport, deadline: clock.Never,
		responder: rc.NewResponder(rc.ResponderConfig{MTU: p.Transport.MTU, PSN: peerPSN, Receiver: p.Receiver}),
	}
	// The low numbers are those that the host's own RDMA devices hand out, and the
	// highest is for multicast.
	const lowest = 1 << 20
	for c.LocalQPN == 0 {
		qpn := roce.QPN(lowest + e.random.Uint32N(roce.Mask24-lowest))
		if claim := datapath.ClaimQP(uint32(qpn)); !e.port.Claimed(claim) {
			c.LocalQPN = qpn
		}
	}
	return c
}

func (e *Endpoint) freeID() cm.CommID {
	for {
		if id := e.random.Uint32(); id != 0 && !e.port.Claimed(datapath.ClaimConnection(id)) {
			return cm.CommID(id)
		}
	}
}

func (e *Endpoint) add(c *Conn) error {
	qp := datapath.ClaimQP(uint32(c.LocalQPN))
	if err := e.port.Claim(qp); errors.Is(err, datapath.ErrBusy) {
		return fmt.Errorf("local queue pair %d is %w", c.LocalQPN, datapath.ErrBusy)
	} else if err != nil {
		return err
	}
	if c.CM != nil {
		if err := e.port.Claim(datapath.ClaimConnection(uint32(c.CM.LocalID))); err != nil {
			e.port.Release(qp)
			return err
		}
		e.byID[c.CM.LocalID] = c
	}
	c.index, e.conns, e.byQPN[c.LocalQPN] = len(e.conns), append(e.conns, c), c
	return nil
}

// Remove forgets a connection and tells the peer nothing.
func (e *Endpoint) Remove(c *Conn) {
	if c.removed {
		return
	}
	if e.adrift == c {
		e.anchor(c.LocalQPN)
	}
	last := e.conns[len(e.conns)-1]
	last.index, e.conns[c.index], e.conns[len(e.conns)-1] = c.index, last, nil
	c.removed, e.conns = true, e.conns[:len(e.conns)-1]
	delete(e.byQPN, c.LocalQPN)
	e.port.Release(datapath.ClaimQP(uint32(c.LocalQPN)))
	if c.CM != nil {
		delete(e.byID, c.CM.LocalID)
		e.port.Release(datapath.ClaimConnection(uint32(c.CM.LocalID)))
	}
}

// Disconnect ends connections of this endpoint, waits for the peers' answers and
// forgets them. It is for other goroutines.
func (e *Endpoint) Disconnect(conns []*Conn) {
	const atOnce = 64 // so that the DREQs fit the rings on the way
	giveUp := clock.Now() + 2*time.Second
	e.Do(context.Background(), func(now clock.Time) (clock.Time, bool) {
		conns = slices.DeleteFunc(conns, func(c *Conn) bool {
			over := c.state.Final() || now >= giveUp
			if over {
				c.Disconnect(now)
				e.Remove(c)
			}
			return over
		})
		for _, c := range conns[:min(len(conns), atOnce)] {
			if c.Disconnect(now); c.state.Final() {
				return now, false
			}
		}
		return giveUp, len(conns) == 0
	})
}

// Len returns the number of connections, in any state.
func (e *Endpoint) Len() int { return len(e.conns) }

// DisconnectAll stops accepting connections and ends those that there are.
func (e *Endpoint) DisconnectAll() {
	var conns []*Conn
	e.Call(func(clock.Time) { conns, e.deaf = slices.Clone(e.conns), true })
	e.Disconnect(conns)
}

func (e *Endpoint) startRequester(c *Conn) {
	if c.transport.Pool == nil {
		c.transport.Pool = &e.pool
	}
	c.Requester = rc.NewRequester(c.transport)
	c.Requester.OnPost = c.Kick
}

// serveCM sends what the connection's CM machine has to send, and acts on a
// change of its state.
func (e *Endpoint) serveCM(now clock.Time, c *Conn) {
	if c.CM == nil || c.removed || e.stopping {
		return
	}
	for c.CM.Next(now, &e.message) {
		e.sendCM(&c.Flow, &e.message)
	}
	e.schedule(c, c.CM.Deadline())
	before := c.state
	if c.state = c.CM.State(); c.state == before {
		return
	}
	if before == cm.Requesting && c.state == cm.Established {
		reply := c.CM.Reply()
		c.RemoteQPN, c.transport.PSN = reply.QPN, reply.PSN
		c.transport.Outstanding = min(c.transport.Outstanding, int(reply.ResponderResources))
		e.startRequester(c)
	}
	if e.config.Listen != nil {
		e.acceptedChanged(now, c, before)
	}
	if c.OnChange != nil {
		c.OnChange(now, c)
	}
}

func (e *Endpoint) schedule(c *Conn, at clock.Time) {
	c.deadline = min(c.deadline, at)
	e.timerAt = min(e.timerAt, at)
}

// Endpoint returns the endpoint that runs the connection. Any goroutine may call it.
func (c *Conn) Endpoint() *Endpoint { return c.endpoint }

// State returns how far the connection has come.
func (c *Conn) State() cm.State { return c.state }

// Dead reports whether our responder has sent a fatal NAK.
func (c *Conn) Dead() bool { return c.responder.Dead() }

// SetRKey sets the key that the requester's frames carry.
func (c *Conn) SetRKey(rkey roce.RKey) { c.rkey, c.templates = rkey, [2]*stamp.Template{} }

// Kick tells the loop that the requester may have something to send. Posting
// work does that by itself.
func (c *Conn) Kick() { c.endpoint.markReady(c) }

// Disconnect sends a DREQ. The state is final when the peer has answered, or
// half a second later.
func (c *Conn) Disconnect(now clock.Time) {
	if c.CM == nil {
		c.state = cm.Closed
		return
	}
	c.CM.Disconnect(now, c.endpoint.random.Uint64())
	c.endpoint.serveCM(now, c)
}

// Ping sends an empty WRITE with an old PSN. A peer that is alive acknowledges
// it, which moves Heard.
func (c *Conn) Ping() {
	if c.endpoint.stopping {
		return
	}
	c.endpoint.sendPacket(c, &roce.Packet{BTH: roce.BTH{Opcode: roce.WriteOnly, AckReq: true, PSN: c.transport.PSN.Add(-1)}})
}
