package endpoint

import (
	"cmp"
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
	"github.com/rocegen/rocegen/internal/simd"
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
	// AnsweredQPN, if not 0, is another queue pair that the peer sent an ACK to while
	// the one that was given to Attach had had none.
	AnsweredQPN roce.QPN

	endpoint      *Endpoint
	templates     [4]*stamp.Template // the last shapes sent, the latest first
	segmenter     *stamp.Segmenter   // made when it is first needed
	matcher       stamp.Matcher
	rkey          roce.RKey
	service       roce.Opcode
	unmet         *Fixed // of a fixed queue pair that has had no frame
	deadline      clock.Time
	isReady       bool
	removed       bool
	numberGiven   bool
	state         cm.State
	index         int // in Endpoint.conns
	responder     *rc.Responder
	notifier      rc.Notifier
	transport     rc.Config
	advertisement []byte
	openedAt      clock.Time
}

// Params describes the local side of an outgoing connection.
type Params struct {
	Flow roce.Flow
	// LocalQPN is chosen at random if it is 0.
	LocalQPN roce.QPN
	// Agreed says for Attach that the peer has been told LocalQPN, so that cannot be wrong.
	Agreed bool
	// Service is roce.RC, or for Attach also roce.UC.
	Service roce.Opcode
	// Private is the application's part of a REQ's private data.
	Private [cm.RequestPrivateLen]byte
	// Transport sets up the requester. The REP supplies its PSN, and lowers
	// Outstanding to what the peer grants.
	Transport rc.Config
	// Receiver gets the peer's SENDs.
	Receiver rc.Receiver
}

// Connect starts a handshake with an RDMA-CM port.
func (e *Endpoint) Connect(
	now clock.Time, p Params, port uint16, profile cm.Profile, patience time.Duration,
) (*Conn, error) {
	c := e.newConn(now, &p, roce.PSN(e.random.Uint32()&roce.Mask24))
	f := &p.Flow
	c.CM = cm.Connect(now, e.freeID(), e.random.Uint64(), &cm.Request{
		Profile: profile, Service: cm.Service(port), GUID: cm.GUID(f.SrcMAC),
		QPN: c.LocalQPN, PSN: c.PeerPSN, PKey: e.config.PKey, MTU: p.Transport.MTU,
		LocalGID: f.Src, RemoteGID: f.Dst, FlowLabel: f.FlowLabel, TrafficClass: f.TrafficClass, HopLimit: f.HopLimit,
		Src: netip.AddrPortFrom(f.Src, f.SrcPort), Dst: f.Dst, Private: p.Private,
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
// endpoint takes all RoCE frames for its address. It does so too for a LocalQPN
// without an identity, which may be wrong.
func (e *Endpoint) Attach(
	now clock.Time, p Params, remote roce.QPN, peerPSN roce.PSN, identity *cm.Identity,
) (*Conn, error) {
	c := e.newConn(now, &p, peerPSN)
	c.RemoteQPN = remote
	c.state = cm.Established
	if identity != nil {
		c.CM = cm.Resume(*identity)
	}
	if err := e.add(c); err != nil {
		return nil, err
	}
	c.numberGiven = p.LocalQPN != 0
	if identity == nil && !p.Agreed && e.unnumbered == nil && p.Transport.Transport.AwaitsAcks() {
		if err := e.port.Claim(datapath.ClaimRest()); err != nil {
			e.Remove(c)
			return nil, err
		}
		e.unnumbered = c
	}
	e.startRequester(c)
	return c, nil
}

// number ends the search of the unnumbered connection for its own QPN.
func (e *Endpoint) number(qpn roce.QPN) {
	c := e.unnumbered
	e.unnumbered = nil
	if qpn != c.LocalQPN && e.port.Claim(datapath.ClaimQP(uint32(qpn))) == nil {
		e.port.Release(datapath.ClaimQP(uint32(c.LocalQPN)))
		delete(e.byQPN, c.LocalQPN)
		c.LocalQPN = qpn
		e.byQPN[qpn] = c
	}
	e.port.Release(datapath.ClaimRest())
}

func (e *Endpoint) newConn(now clock.Time, p *Params, peerPSN roce.PSN) *Conn {
	c := &Conn{
		Flow: p.Flow, LocalQPN: p.LocalQPN, PeerPSN: peerPSN, Heard: now,
		endpoint: e, openedAt: now, transport: p.Transport, deadline: clock.Never, service: p.Service,
		responder: rc.NewResponder(rc.ResponderConfig{MTU: p.Transport.MTU, PSN: peerPSN, Receiver: p.Receiver}),
	}
	if c.LocalQPN == 0 {
		c.LocalQPN = e.FreeQPN()
	}
	return c
}

// FreeQPN returns a number that no queue pair of the link has.
func (e *Endpoint) FreeQPN() roce.QPN {
	qpns := cmp.Or(e.config.QPNs, AllQPNs)
	for {
		qpn := qpns.First + roce.QPN(e.random.Uint32N(qpns.Count))
		if !e.port.Claimed(datapath.ClaimQP(uint32(qpn))) {
			return qpn
		}
	}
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
	c.index = len(e.conns)
	e.conns = append(e.conns, c)
	e.byQPN[c.LocalQPN] = c
	return nil
}

// Remove forgets a connection and tells the peer nothing.
func (e *Endpoint) Remove(c *Conn) {
	if c.removed {
		return
	}
	if e.unnumbered == c {
		e.number(c.LocalQPN)
	}
	last := e.conns[len(e.conns)-1]
	last.index = c.index
	e.conns[c.index] = last
	e.conns = slices.Delete(e.conns, len(e.conns)-1, len(e.conns))
	c.removed = true
	delete(e.byQPN, c.LocalQPN)
	e.port.Release(datapath.ClaimQP(uint32(c.LocalQPN)))
	if c.CM != nil {
		delete(e.byID, c.CM.LocalID)
		e.port.Release(datapath.ClaimConnection(uint32(c.CM.LocalID)))
	}
}

// Disconnect returns a job that ends connections of this worker, waits for the
// peers' answers and forgets them.
func (w *Worker) Disconnect(conns []*Conn) *Job {
	const atOnce = 64 // so that the DREQs fit the rings on the way
	giveUp := w.Now().Add(2 * time.Second)
	return w.Go(context.Background(), func(now clock.Time) (clock.Time, bool) {
		var open []*Conn
		for _, c := range conns {
			if len(open) < atOnce || now >= giveUp {
				c.Disconnect(now)
			}
			if c.state.Final() || now >= giveUp {
				w.Endpoint.Remove(c)
			} else {
				open = append(open, c)
			}
		}
		conns = open
		return giveUp, len(conns) == 0
	})
}

// Len returns the number of connections, in any state.
func (e *Endpoint) Len() int { return len(e.conns) }

// DisconnectAll stops accepting connections and ends those that there are.
func (w *Worker) DisconnectAll() *Job {
	var conns []*Conn
	w.Call(func(clock.Time) {
		conns = slices.Clone(w.Endpoint.conns)
		w.Endpoint.deaf = true
	})
	return w.Disconnect(conns)
}

func (e *Endpoint) startRequester(c *Conn) {
	if c.transport.Pool == nil {
		c.transport.Pool = &e.pool
	}
	response := roce.Packet{BTH: roce.BTH{Opcode: roce.ReadResponseMiddle}}
	c.transport.ResponseOverhead = c.Flow.HeaderLen() + response.Len() + roce.WireOverhead
	c.transport.Seed = e.random.Uint32()
	c.Requester = rc.NewRequester(c.transport)
	c.Requester.OnPost = c.Kick
}

// serveCM sends what the connection's CM machine has to send, and acts on a
// change of its state.
func (e *Endpoint) serveCM(now clock.Time, c *Conn) {
	if c.CM == nil || c.removed || e.stopped {
		return
	}
	for c.CM.Next(now, &e.message) {
		e.sendCM(&c.Flow, &e.message)
	}
	e.schedule(c, c.CM.Deadline())
	before := c.state
	c.state = c.CM.State()
	if c.state == before {
		return
	}
	if before == cm.Requesting && c.state == cm.Established {
		reply := c.CM.Reply()
		c.RemoteQPN = reply.QPN
		c.transport.PSN = reply.PSN
		// The handshake took at least a round trip, and more if a message was lost.
		const longestGuess = 1500 * time.Millisecond
		c.transport.RoundTrip = min(now.Sub(c.openedAt), longestGuess)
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

// Post is the Post of the connection's worker. Any goroutine may call it.
func (c *Conn) Post(f func(now clock.Time)) { c.endpoint.post(f) }

// State returns how far the connection has come.
func (c *Conn) State() cm.State { return c.state }

// Expected returns the PSN of the next frame that the peer should send.
func (c *Conn) Expected() roce.PSN { return c.responder.Expected() }

// Service returns roce.RC or roce.UC.
func (c *Conn) Service() roce.Opcode { return c.service }

// Dead reports whether our responder has sent a fatal NAK.
func (c *Conn) Dead() bool { return c.responder.Dead() }

// SetRKey sets the key that the requester's frames carry.
func (c *Conn) SetRKey(rkey roce.RKey) {
	c.rkey = rkey
	c.forgetHeaders()
}

// SetNextHop has all connections send to a MAC address.
func (e *Endpoint) SetNextHop(mac roce.MAC) {
	for _, c := range e.conns {
		c.setNextHop(mac)
	}
}

func (c *Conn) setNextHop(mac roce.MAC) {
	if c.Flow.DstMAC != mac {
		c.Flow.DstMAC = mac
		c.forgetHeaders()
	}
}

// Cover adds the memory that every burst of an established connection uses.
func (c *Conn) Cover(l *simd.Lines) {
	simd.Cover(l, &c.Requester)
	simd.Cover(l, &c.endpoint)
	simd.Cover(l, &c.isReady)
	simd.Cover(l, &c.responder)
	simd.Cover(l, c.templates[0])
	c.responder.Cover(l)
	c.Requester.Cover(l)
}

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
	if c.endpoint.stopped {
		return
	}
	ping := roce.BTH{Opcode: roce.WriteOnly, AckReq: true, PSN: c.transport.PSN.Add(-1)}
	c.endpoint.sendPacket(c, &roce.Packet{BTH: ping})
}
