package endpoint

import (
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// receive handles one batch of frames and reports whether there was one.
func (e *Endpoint) receive(now clock.Time) bool {
	frames := e.port.Receive()
	if e.quiet { // what comes now has not waited since the last poll, so a burst gets no credit for the silence
		e.drainedAt = now
	}
	e.quiet = len(frames) == 0 && now.Sub(e.receivedAt) >= quietAfter
	if len(frames) > 0 {
		e.handle(now, frames)
	}
	if len(frames) < datapath.FullBatch {
		e.drainedAt = now
	}
	return len(frames) > 0
}

// quietAfter is the silence after which traffic has ended, and is not merely waiting to be read.
const quietAfter = 20 * time.Millisecond

// quietAt returns when a poll has to find out whether traffic has ended. Only Admit cares.
func (e *Endpoint) quietAt() clock.Time {
	if e.config.Admit == nil || e.quiet {
		return clock.Never
	}
	return e.receivedAt.Add(quietAfter)
}

// answerBatch is how many answers are sent before more requests are looked at. It is half the usual window of
// READs and atomics, so that the peer works on one half while we work on the other.
const answerBatch = 64

func (e *Endpoint) handle(now clock.Time, frames [][]byte) {
	if now.Sub(e.receivedAt) < leastSpin {
		e.spinUntil = max(e.spinUntil, now.Add(leastSpin))
	}
	e.spinAfter(now, len(frames), len(frames)*len(frames[0]))
	e.receivedAt = now

	var c *Conn // of the last frame
	for len(frames) > 0 {
		b := frames[0]
		frames = frames[1:]
		f := &e.frame
		verdict := roce.Parse(b, f)
		switch {
		case verdict != roce.Accepted && verdict != roce.MissingPad:
			e.malformed(verdict)
		case !e.config.Lenient && !f.ValidICRC():
			e.drop(BadICRC, nil)
		case f.PKey != e.config.PKey && !samePartition(f.PKey, e.config.PKey):
			e.drop(WrongPartition, nil)
		case f.DestQP == cm.QP:
			e.receiveCM(now, f)
			c = nil
		default:
			if c == nil || c.LocalQPN != f.DestQP || c.removed {
				c = e.connFor(f)
			}
			executed := e.counters.Outcomes[rc.Executed]
			if drop := e.receiveRC(now, c, f, verdict == roce.MissingPad); drop != noDrop {
				e.drop(drop, c)
			} else if e.counters.Outcomes[rc.Executed] > executed {
				frames = frames[e.receiveRuns(now, c, b, frames):]
				if !f.Opcode.Is(roce.HasPayload) && len(frames) > 0 && c.responder.Waiting() >= answerBatch {
					e.transmit(now)
				}
			} else if f.Opcode == roce.AtomicAcknowledge {
				frames = frames[e.receiveAnswers(now, c, b, frames):]
			}
		}
	}
}

// samePartition reports whether two P_Keys may talk, which takes a full member.
func samePartition(a, b uint16) bool {
	const fullMember = 0x8000
	return a|fullMember == b|fullMember && (a|b)&fullMember != 0
}

func (e *Endpoint) connFor(f *roce.Frame) *Conn {
	c := e.unnumbered
	if c != nil && f.Src == c.Flow.Dst && f.Opcode.Is(roce.HasAETH) {
		switch {
		case f.DestQP == c.LocalQPN || e.byQPN[f.DestQP] == nil && !c.numberGiven:
			e.number(f.DestQP)
		case e.byQPN[f.DestQP] == nil:
			c.AnsweredQPN = f.DestQP
		}
	}
	return e.byQPN[f.DestQP]
}

func (e *Endpoint) receiveRC(now clock.Time, c *Conn, f *roce.Frame, unpadded bool) Drop {
	if c != nil && c.unmet != nil && f.Src == c.Flow.Dst {
		e.meet(c, f)
	}
	switch {
	case c == nil:
		return UnknownQP
	case f.Src != c.Flow.Dst || f.Dst != c.Flow.Src:
		return WrongSource
	case f.Opcode != roce.CNP && f.Opcode.Transport() != c.service:
		return WrongTransport
	case c.state == cm.Replying:
		c.CM.SawData()
		e.serveCM(now, c)
	}
	if c.state != cm.Established {
		return NotConnected
	}
	c.Heard = now
	if f.Opcode == roce.CNP || f.Opcode.Is(roce.IsResponse) {
		if e.config.Lenient && c.advertisement != nil {
			f.PSN = c.transport.PSN
		}
		c.Requester.Handle(now, &f.Packet)
		e.markReady(c)
		return noDrop
	}
	if e.config.Admit != nil && !e.config.Admit(e.drainedAt, now) {
		return OverRate
	}
	if f.CongestionExperienced() && c.notifier.Marked(now) {
		e.sendCNP(c)
	}
	outcome := c.responder.Handle(now, &f.Packet, unpadded)
	e.counters.Outcomes[outcome]++
	if outcome == rc.Executed {
		e.counters.Bytes += uint64(len(f.Payload))
	} else {
		e.notExecuted(c, f, outcome)
	}
	if c.responder.Pending() {
		e.markReady(c)
	}
	return noDrop
}

func (e *Endpoint) receiveCM(now clock.Time, f *roce.Frame) {
	var m cm.Message
	fromCM := f.DETH.SrcQP == cm.QP || e.config.Lenient
	if f.Opcode != roce.UD|roce.SendOnly || f.DETH.QKey != cm.QKey || !fromCM || m.Decode(f.Payload) != nil {
		e.counters.Drops[BadCM]++
		return
	}
	c := e.byID[m.RemoteID]
	switch {
	case m.Type == cm.REQ && e.config.Listen != nil:
		e.receiveREQ(now, f, &m)
	case c != nil && f.Src != c.Flow.Dst:
		e.counters.Drops[WrongSource]++
	case c != nil && c.CM.Handle(now, &m):
		c.Heard = now
		e.serveCM(now, c)
	case m.Type == cm.DREQ && c == nil:
		// It is for a connection that we have forgotten, such as one of an earlier
		// run with the same QPN. The peer holds on to it until it gets an answer.
		e.answerStranger(now, f, m.Answer(cm.DREP))
	default:
		e.counters.Drops[BadCM]++
	}
}

// answerStranger sends a CM message that belongs to no connection.
func (e *Endpoint) answerStranger(now clock.Time, f *roce.Frame, m cm.Message) {
	flow, ok := e.flowBack(f)
	if ok && e.admitStranger(now) {
		e.sendCM(&flow, &m)
	}
}

// flowBack returns the flow that answers f.
func (e *Endpoint) flowBack(f *roce.Frame) (flow roce.Flow, ok bool) {
	switch {
	case e.config.Listen != nil:
		flow = e.config.Listen.Flow
		flow.SrcPort = ephemeralPorts | uint16(e.random.Uint32())
	case len(e.conns) > 0:
		flow = e.conns[0].Flow
	default:
		return flow, false
	}
	flow.DstMAC = f.SrcMAC
	flow.Src = f.Dst
	flow.Dst = f.Src
	if !flow.VLAN.Present {
		flow.VLAN = f.VLAN
	}
	return flow, true
}
