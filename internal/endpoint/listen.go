package endpoint

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

const (
	// MostHalfOpen is how many handshakes may wait for their RTU. One more pushes
	// out the oldest, so a flood of REQs takes no more memory than this.
	MostHalfOpen = 1024
	// strangerEvery limits the CM messages answered outside any connection to
	// 20,000 a second, so that a flood leaves time for the connections.
	strangerEvery = 50 * time.Microsecond
	strangerBurst = 256

	ephemeralPorts = 0xc000
	advertiseFor   = 5 * time.Second
)

// Listen is the passive side's part of a Config.
type Listen struct {
	// Flow gives the source MAC, VLAN, traffic class and hop limit of all answers.
	Flow roce.Flow
	// MTU is the largest path MTU that the link carries.
	MTU roce.MTU
	// FixedMTU, if not 0, is that of the queue pairs with no handshake. It may be larger.
	FixedMTU roce.MTU
	// RNRTimer, if not 0, is the wait that RNR NAKs ask for.
	RNRTimer time.Duration
	// Refused, if set, is told of the first frame that is refused for each reason.
	Refused func(why Refusal, text string)
	// MostConnections is where a new connection pushes out the longest idle.
	MostConnections int
	Listener        Listener
	// Allows, if set, is asked about the source of each REQ. One that it refuses gets no answer.
	Allows func(source netip.Addr) bool
	// FirstPSN, if set, is what every REP advertises in place of a random PSN.
	FirstPSN *roce.PSN
	// CNPDSCP, if set, is the class of CNPs, which is else that of the connection.
	CNPDSCP *uint8
	Quirks  rc.Quirks
}

// Listener decides on connect requests.
type Listener interface {
	// Request answers a REQ for an RDMA-CM port with an offer or a rejection. With
	// neither, the REQ gets no answer, and the peer asks again.
	Request(now clock.Time, port uint16, from Peer, private []byte) (*Offer, *cm.Rejection)
}

// Peer names the far end of a connection.
type Peer struct {
	Addr netip.Addr
	QPN  roce.QPN
}

// Peer returns the far end of c.
func (c *Conn) Peer() Peer { return Peer{c.Flow.Dst, c.RemoteQPN} }

// Offer is what an accepted connection gets.
type Offer struct {
	Region   *rc.Region
	Receiver rc.Receiver
	// Private goes into the REP.
	Private []byte
	// Advertisement, which offers the region, goes out as a SEND once the connection is established.
	Advertisement []byte
	// OnChange is first called in the state Replying. The endpoint forgets the
	// connection after the call in a final state.
	OnChange func(now clock.Time, c *Conn)
}

type listener struct {
	byPeer   map[Peer][]*Conn
	halfOpen []*Conn // oldest first
	// rivals has the ID of the REQ that was rejected for a connection's sake.
	rivals      map[*Conn]cm.CommID
	established int
	deaf        bool // no more REQs are answered
	strangersTo clock.Time
	told        [refusedMTU + 1]bool
}

func (e *Endpoint) admitStranger(now clock.Time) bool {
	if e.strangersTo > now.Add(strangerBurst*strangerEvery) {
		e.counters.Drops[Flood]++
		return false
	}
	e.strangersTo = max(e.strangersTo, now).Add(strangerEvery)
	return true
}

func (e *Endpoint) receiveREQ(now clock.Time, f *roce.Frame, m *cm.Message) {
	req := &m.Request
	peer := Peer{f.Src, req.QPN}
	listen := e.config.Listen
	if listen.Allows != nil && !listen.Allows(f.Src) {
		e.counters.Drops[NotAllowed]++
		return
	}
	for _, c := range e.byPeer[peer] {
		// DTA's script sends the same REQ in every run, and no DREQ in between.
		rerun := e.config.Lenient && c.state != cm.Replying
		if c.CM.RemoteID == m.LocalID && c.CM.Transaction == m.Transaction && !rerun {
			c.CM.Handle(now, m)
			e.serveCM(now, c)
			return
		}
	}
	if e.deaf || !e.admitStranger(now) {
		return
	}
	var offer *Offer
	rejection := new(cm.Rejection)
	switch port, ok := req.Service.Port(); {
	case !ok:
		rejection.Reason = cm.InvalidService
	case req.Transport != 0:
		rejection.Reason = cm.InvalidTransport
	case !req.MTU.Valid() || req.MTU > listen.MTU:
		rejection.Reason = cm.InvalidMTU
		if e.untold(refusedMTU) {
			listen.Refused(refusedMTU, fmt.Sprintf("refused a connect request from %v: it asks for the path MTU %d, "+
				"and the most is %d", f.Src, req.MTU, listen.MTU))
		}
	case listen.Quirks.MostResources != 0 && req.InitiatorDepth > listen.Quirks.MostResources:
		rejection.Reason = cm.ConsumerReject
	case e.clashes(peer, m.LocalID):
		rejection.Reason = cm.StaleConnection
	default:
		offer, rejection = listen.Listener.Request(now, port, peer, req.Private[:])
	}
	flow, _ := e.flowBack(f)
	if offer != nil && e.accept(now, &flow, m, offer) != nil {
		rejection = &cm.Rejection{Reason: cm.NoResources}
	}
	if rejection != nil {
		answer := m.Answer(cm.REJ)
		answer.Rejection = *rejection
		e.sendCM(&flow, &answer)
		e.counters.Rejected++
	}
}

// clashes reports whether a REQ gets REJ 10, as its queue pair has a connection. Linux ends
// that connection then. Here it stays, since anyone can forge a REQ, and the REQ that the
// peer tries next replaces it. DTA's script tries only once, so a lenient endpoint takes the first.
func (e *Endpoint) clashes(peer Peer, id cm.CommID) bool {
	for _, c := range e.byPeer[peer] {
		if c.state == cm.Established && !e.config.Lenient {
			if _, told := e.rivals[c]; !told {
				e.rivals[c] = id
			}
			return e.rivals[c] == id
		}
	}
	return false
}

func (e *Endpoint) accept(now clock.Time, flow *roce.Flow, m *cm.Message, offer *Offer) error {
	if len(e.halfOpen) == MostHalfOpen {
		oldest := e.halfOpen[0]
		oldest.CM.Abort()
		e.serveCM(now, oldest)
	}
	req := &m.Request
	psn := roce.PSN(e.random.Uint32() & roce.Mask24)
	if first := e.config.Listen.FirstPSN; first != nil {
		psn = *first
	}
	if flow.TrafficClass == 0 {
		flow.TrafficClass = req.TrafficClass &^ 3 // answer in the class that the peer asked for
	}
	// Each side sends with the PSN that the other one advertised.
	c := e.newConn(now,
		&Params{Flow: *flow, Transport: rc.Config{MTU: req.MTU, PSN: req.PSN, Patience: advertiseFor}}, psn)
	resources := req.InitiatorDepth
	c.responder = rc.NewResponder(rc.ResponderConfig{
		MTU: req.MTU, PSN: psn, Region: offer.Region, Resources: int(resources), Receiver: offer.Receiver,
		Quirks: e.config.Listen.Quirks, RNRTimer: e.config.Listen.RNRTimer,
	})
	reply := cm.Reply{
		QPN: c.LocalQPN, PSN: psn, ResponderResources: resources, RNRRetryCount: 7, GUID: cm.GUID(flow.SrcMAC),
	}
	copy(reply.Private[:], offer.Private)
	c.CM = cm.Accept(now, e.freeID(), m, &reply)
	c.RemoteQPN = req.QPN
	c.advertisement = offer.Advertisement
	c.OnChange = offer.OnChange
	if err := e.add(c); err != nil {
		return err
	}
	e.byPeer[c.Peer()] = append(e.byPeer[c.Peer()], c)
	e.halfOpen = append(e.halfOpen, c)
	e.serveCM(now, c)
	return nil
}

// acceptedChanged keeps the books on an accepted connection whose state has changed.
func (e *Endpoint) acceptedChanged(now clock.Time, c *Conn, before cm.State) {
	isThis := func(other *Conn) bool { return other == c }
	switch before {
	case cm.Replying:
		e.halfOpen = slices.DeleteFunc(e.halfOpen, isThis)
	case cm.Established:
		e.established--
		if c.state == cm.ClosedByPeer {
			e.counters.Left++
		}
	}
	switch {
	case c.state == cm.Established:
		e.established++
		e.counters.Connections++
		e.startRequester(c)
		if c.advertisement != nil {
			c.Requester.Post(&rc.Message{Operation: rc.Send, Length: len(c.advertisement), Data: c.advertisement})
		}
		e.makeRoom(now, c)
	case c.state.Final():
		e.byPeer[c.Peer()] = slices.DeleteFunc(e.byPeer[c.Peer()], isThis)
		if len(e.byPeer[c.Peer()]) == 0 {
			delete(e.byPeer, c.Peer())
		}
		delete(e.rivals, c)
		e.Remove(c)
	}
}

// makeRoom ends the connections that a new one replaces. It waits for the RTU
// to do so, which a forged REQ cannot produce.
func (e *Endpoint) makeRoom(now clock.Time, newcomer *Conn) {
	for _, stale := range slices.Clone(e.byPeer[newcomer.Peer()]) {
		if stale != newcomer { // a queue pair has one peer, so the old owner is gone
			stale.CM.Abort()
			e.serveCM(now, stale)
		}
	}
	if e.established <= e.config.Listen.MostConnections {
		return
	}
	idlest := newcomer
	for _, c := range e.conns {
		evictable := c.state == cm.Established && c.CM != nil && c != newcomer
		if evictable && (idlest == newcomer || c.Heard < idlest.Heard) {
			idlest = c
		}
	}
	e.counters.Evicted++
	idlest.Disconnect(now)
}
