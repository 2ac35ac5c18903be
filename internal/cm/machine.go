package cm

import (
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

// State is how far a connection has come.
type State uint8

// The states. Those from Closed on are final.
const (
	Requesting    State = iota // the active side waits for a REP
	Replying                   // the passive side waits for an RTU
	Established                // data may flow
	Disconnecting              // we wait for a DREP
	Closed                     // we ended it
	ClosedByPeer               // the peer sent a DREQ
	Rejected                   // by a REJ, which Machine.Rejection returns
	TimedOut                   // the handshake got no answer
)

// Final reports whether the connection is over.
func (s State) Final() bool { return s >= Closed }

const (
	resendEvery = 250 * time.Millisecond
	// halfOpenFor is how long the passive side waits for an RTU. It is not taken
	// from the REQ, or a stranger could choose how long to hold a slot.
	halfOpenFor = 5 * time.Second
	// The peer's memory is safe once a DREQ is due, so that is not waited on long.
	disconnectEvery = 100 * time.Millisecond
	disconnectFor   = 500 * time.Millisecond
)

// Identity is what the two sides of an established connection know it by.
type Identity struct {
	LocalID, RemoteID CommID
	RemoteQPN         roce.QPN
	Transaction       uint64 // of the REQ
}

// Machine is one side of one connection.
type Machine struct {
	Identity
	state    State
	passive  bool
	delayed  bool // by an MRA
	patience time.Duration
	// repeatAfter is how soon a REP is sent again, if that is later than resendEvery.
	repeatAfter time.Duration
	// pending is resent until it is answered. It stays the peer's REP or REJ
	// on the active side, for Reply and Rejection.
	pending  Message
	resendAt clock.Time
	giveUpAt clock.Time
	// answer is sent once, if its Type is set.
	answer answer
}

type answer struct {
	Type        Type
	Transaction uint64
}

// Connect starts the active side, which sends req until the peer answers or
// patience runs out. The ID and the transaction should be random: a peer
// ignores a REQ whose ID it remembers.
func Connect(now clock.Time, id CommID, transaction uint64, req *Request, patience time.Duration) *Machine {
	return &Machine{
		Identity: Identity{LocalID: id, Transaction: transaction},
		pending:  Message{Type: REQ, Transaction: transaction, LocalID: id, Request: *req},
		resendAt: now,
		giveUpAt: now.Add(patience),
		patience: patience,
	}
}

// Accept starts the passive side, which answers req with rep until an RTU comes. It
// gives the peer the time that req asks for: DTA's script takes a second REP for the SEND.
func Accept(now clock.Time, id CommID, req *Message, rep *Reply) *Machine {
	m := &Machine{
		Identity:    Identity{id, req.LocalID, req.Request.QPN, req.Transaction},
		state:       Replying,
		passive:     true,
		repeatAfter: req.Request.LocalTimeout.Duration(),
		pending:     req.Answer(REP),
		resendAt:    now,
		giveUpAt:    now.Add(halfOpenFor),
	}
	m.pending.LocalID = id
	m.pending.Reply = *rep
	return m
}

// Resume returns the active side of a connection that is already established.
func Resume(id Identity) *Machine {
	return &Machine{Identity: id, state: Established, resendAt: clock.Never, giveUpAt: clock.Never}
}

// State returns the machine's state.
func (m *Machine) State() State { return m.state }

// Delayed reports whether the peer has sent an MRA: its CM has the REQ, and its
// program has yet to decide.
func (m *Machine) Delayed() bool { return m.delayed }

// Reply returns the REP, from the moment that the connection is established
// until it is disconnected.
func (m *Machine) Reply() *Reply { return &m.pending.Reply }

// Rejection returns the REJ of a machine in the state Rejected.
func (m *Machine) Rejection() *Rejection { return &m.pending.Rejection }

// Deadline returns when Next has to be called at the latest.
func (m *Machine) Deadline() clock.Time {
	if m.answer.Type != 0 {
		return 0
	}
	return min(m.resendAt, m.giveUpAt)
}

func (m *Machine) message(t Type, transaction uint64) Message {
	return Message{Type: t, Transaction: transaction, LocalID: m.LocalID, RemoteID: m.RemoteID}
}

func (m *Machine) settle(state State) {
	m.state = state
	m.resendAt = clock.Never
	m.giveUpAt = clock.Never
}

// Next runs the timers and reports whether it put a message to send in out.
// Call it until it reports false.
func (m *Machine) Next(now clock.Time, out *Message) bool {
	switch {
	case m.answer.Type != 0:
		*out = m.message(m.answer.Type, m.answer.Transaction)
		m.answer.Type = 0
		return true
	case now >= m.giveUpAt && m.state == Disconnecting:
		m.settle(Closed)
	case now >= m.giveUpAt:
		m.settle(TimedOut)
	case now >= m.resendAt:
		m.resendAt = now.Add(max(resendEvery, m.repeatAfter))
		if m.state == Disconnecting {
			m.resendAt = now.Add(disconnectEvery)
		}
		*out = m.pending
		return true
	}
	return false
}

// Handle takes a message from the peer, and reports whether it made sense in
// this state.
func (m *Machine) Handle(now clock.Time, in *Message) bool {
	if m.state == Requesting {
		return in.RemoteID == m.LocalID && m.handleAnswerToREQ(now, in)
	}
	// A REJ that gives up on a REQ may not know our ID yet.
	if in.LocalID != m.RemoteID || in.RemoteID != m.LocalID && in.Type != REQ && in.Type != REJ {
		return false
	}
	switch {
	case in.Type == REQ && m.state == Replying:
		m.resendAt = now // our REP was lost
	case in.Type == REP && m.state == Established && !m.passive:
		m.answer = answer{RTU, m.Transaction} // our RTU was lost
	case in.Type == RTU && m.state == Replying:
		m.settle(Established)
	case in.Type == REJ && (m.state == Replying || m.state == Established):
		m.pending.Rejection = in.Rejection
		m.settle(Rejected)
	case in.Type == DREQ:
		m.answer = answer{DREP, in.Transaction}
		if m.state == Disconnecting {
			m.settle(Closed) // the DREQs crossed
		} else if !m.state.Final() {
			m.settle(ClosedByPeer)
		}
	case in.Type == DREP && m.state == Disconnecting:
		m.settle(Closed)
	default:
		// A repeat of what was already handled is no fault of the peer's.
		return in.Type == REQ || in.Type == RTU || in.Type == DREP || in.Type == MRA
	}
	return true
}

func (m *Machine) handleAnswerToREQ(now clock.Time, in *Message) bool {
	switch in.Type {
	case REP:
		m.RemoteID = in.LocalID
		m.RemoteQPN = in.Reply.QPN
		m.pending.Reply = in.Reply
		m.answer = answer{RTU, m.Transaction}
		m.settle(Established)
	case REJ:
		m.pending.Rejection = in.Rejection
		m.settle(Rejected)
	case MRA:
		// Linux asks for over a minute on behalf of a program that may never answer.
		// So an MRA starts our patience anew, once, and buys no more than that.
		if !m.delayed {
			m.delayed = true
			m.resendAt = clock.Never
			m.giveUpAt = max(m.giveUpAt, now.Add(min(in.ServiceTimeout.Duration(), m.patience)))
		}
	default:
		return false
	}
	return true
}

// SawData tells the passive side that the peer is sending, which it does only
// after its RTU. That stands in for an RTU that was lost.
func (m *Machine) SawData() {
	if m.state == Replying {
		m.settle(Established)
	}
}

// Disconnect ends the connection, with a DREQ if the peer knows of one.
func (m *Machine) Disconnect(now clock.Time, transaction uint64) {
	switch m.state {
	case Requesting:
		m.settle(Closed)
	case Replying, Established:
		m.pending = m.message(DREQ, transaction)
		m.pending.RemoteQPN = m.RemoteQPN
		m.state = Disconnecting
		m.resendAt = now
		m.giveUpAt = now.Add(disconnectFor)
	}
}

// Abort ends the connection and tells the peer nothing.
func (m *Machine) Abort() { m.settle(Closed) }
