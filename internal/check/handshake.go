package check

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/roce"
)

// This file has the steps that the rules of the connection manager are made of.

// replyTimeout is how soon our REQs ask the peer to repeat its REP: 268 ms.
const replyTimeout cm.Timeout = 16

// handshake is a connection that a rule makes message by message.
type handshake struct {
	req cm.Message
	// replies has each REP that the peer has sent for it and not yet ended.
	replies []cm.Message
}

// request returns a new handshake, with a REQ like that of the first connection.
func (t *attempt) request() *handshake {
	p := t.peer
	h := &handshake{req: cm.Message{Type: cm.REQ, Transaction: rand.Uint64(), LocalID: cm.CommID(rand.Uint32() | 1)}}
	if p.model() == nil {
		t.skip("the queue pairs were set up without the connection manager")
		return h
	}
	p.fresh = false
	const lowQPNs = 1 << 20 // are for the host's own RDMA devices
	h.req.Request = *p.model()
	h.req.Request.QPN = lowQPNs + roce.QPN(rand.Uint32N(roce.Mask24-lowQPNs))
	h.req.Request.LocalTimeout = replyTimeout
	h.req.Request.MaxCMRetries = cm.DefaultProfile().MaxCMRetries
	p.interceptor.change(func() { p.interceptor.ids[h.req.LocalID] = true })
	p.call(func() error { return p.interceptor.Claim(datapath.ClaimConnection(uint32(h.req.LocalID))) })
	t.handshakes = append(t.handshakes, h)
	return h
}

// alone ends the connection of the earlier rules, as some peers take one at a time.
func (t *attempt) alone() {
	p := t.peer
	if p.model() != nil && p.reset != nil {
		p.drop()
		p.err = cmp.Or(p.err, p.resetDevice())
		return
	}
	if p.model() != nil && p.streams == 1 && p.exhausted == "" { // it is not known yet whether there are more
		p.drop()
		p.spare = nil
		_, err := p.connection()
		p.err = cmp.Or(p.err, err)
	}
	if p.model() != nil && p.exhausted != "" {
		t.skip("%s", p.exhausted)
	}
	p.drop()
	p.closeStream()
}

// handshakeOf returns the handshake that a message is for, and notes what it changes.
func (t *attempt) handshakeOf(m *cm.Message) *handshake {
	at := slices.IndexFunc(t.handshakes, func(h *handshake) bool { return h.req.LocalID == m.RemoteID })
	if at < 0 {
		return nil
	}
	h := t.handshakes[at]
	same := func(rep cm.Message) bool { return rep.LocalID == m.LocalID }
	switch m.Type {
	case cm.REP:
		if !slices.ContainsFunc(h.replies, same) {
			h.replies = append(h.replies, *m)
		}
	case cm.DREQ:
		t.tell(m.Answer(cm.DREP))
		h.replies = slices.DeleteFunc(h.replies, same)
	case cm.DREP:
		h.replies = slices.DeleteFunc(h.replies, same)
	}
	return h
}

func (t *attempt) tell(m cm.Message) {
	if t.over() {
		return
	}
	var mad [cm.MessageLen]byte
	r := request{Packet: m.Packet(0, &mad)}
	r.PKey = t.peer.pkey()
	t.record("> " + describeMessage(&m))
	t.peer.send([][]byte{r.encode(t.peer.flow)})
}

// hear waits for a message of one of the types for a handshake, and returns nil if none comes.
func (t *attempt) hear(h *handshake, patience time.Duration, types ...cm.Type) (heard *cm.Message) {
	t.listen(patience, func(a *answer) bool {
		if m := a.message; m != nil && m.RemoteID == h.req.LocalID && slices.Contains(types, m.Type) {
			heard = m
		}
		return heard != nil
	})
	return heard
}

// ask repeats a message until one of the types answers it, or the time is up.
func (t *attempt) ask(h *handshake, m cm.Message, within time.Duration, types ...cm.Type) (heard *cm.Message) {
	giveUp := time.Now().Add(within)
	for patience := 2 * t.peer.patience(); heard == nil && !t.over() && time.Now().Before(giveUp); {
		t.tell(m)
		heard = t.hear(h, patience, types...)
	}
	return heard
}

// decision sends the REQ, and returns its REP or REJ.
func (t *attempt) decision(h *handshake, within time.Duration) cm.Message {
	heard := t.ask(h, h.req, within, cm.REP, cm.REJ)
	if heard == nil {
		t.miss("no answer to the REQ")
		return cm.Message{}
	}
	return *heard
}

// briefly is how long a rule waits for a message that a faulty peer may never send. It
// grows from attempt to attempt, for a slow peer's sake.
func (t *attempt) briefly() time.Duration { return 4 * t.peer.patience() * time.Duration(1+t.number) }

// accepted returns the REP to a valid REQ.
func (t *attempt) accepted(h *handshake) cm.Message {
	p := t.peer
	rep := t.decision(h, p.timeout())
	switch {
	case rep.Type == cm.REJ:
		t.skip("it needs a new connection, and the peer answers with %v", rep.Rejection.Reason)
	case rep.Type == 0 && t.outcome == missed:
		p.err = fmt.Errorf("the peer has been %w for %v after a valid REQ", connect.ErrSilent, p.timeout())
	}
	return rep
}

// established makes a whole connection, and returns its REP.
func (t *attempt) established(h *handshake) cm.Message {
	rep := t.accepted(h)
	rtu := rep.Answer(cm.RTU)
	rtu.Transaction = h.req.Transaction
	t.tell(rtu)
	t.tell(rtu) // so that one may be lost
	return rep
}

// disconnect sends a DREQ for the connection of a REP, and returns the DREP or nil.
func (t *attempt) disconnect(h *handshake, rep cm.Message, within time.Duration) *cm.Message {
	dreq := rep.Answer(cm.DREQ)
	dreq.Transaction = rand.Uint64()
	dreq.RemoteQPN = rep.Reply.QPN
	return t.ask(h, dreq, within, cm.DREP)
}

// hangUp ends the attempt's connections. After a miss, it makes sure that the peer is alive.
func (t *attempt) hangUp() error {
	p := t.peer
	after := &attempt{peer: p, handshakes: t.handshakes}
	for _, h := range t.handshakes {
		for _, rep := range slices.Clone(h.replies) {
			rtu := rep.Answer(cm.RTU) // so that the peer's program sees a whole connection
			rtu.Transaction = h.req.Transaction
			after.tell(rtu)
			after.disconnect(h, rep, 3*p.patience())
		}
		p.call(func() error {
			p.interceptor.Release(datapath.ClaimConnection(uint32(h.req.LocalID)))
			return nil
		})
	}
	if t.outcome != missed || p.err != nil {
		return p.err
	}
	if err := after.connect(); err != nil || after.over() {
		return err
	}
	return after.windUp(false)
}
