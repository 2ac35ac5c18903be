package endpoint

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// After a frame has gone the plain way, those behind it that differ only in PSN,
// address and payload are checked and handled together, by a stamp.Matcher.

// follows reports whether the frames may start with a run behind e.frame, whose
// bytes are given.
func (e *Endpoint) follows(c *Conn, parsed []byte, frames [][]byte) bool {
	if len(frames) == 0 || e.config.Plain || e.config.Admit != nil || e.frame.CongestionExperienced() {
		return false
	}
	if e.matching == nil {
		e.matching = new(stamp.Scratch)
	}
	return c.matcher.Follow(parsed, &e.frame, frames[0])
}

// receiveRuns is for a request that was executed. It returns how many frames it took.
func (e *Endpoint) receiveRuns(now clock.Time, c *Conn, parsed []byte, frames [][]byte) (taken int) {
	if !e.follows(c, parsed, frames) {
		e.prefetchWrites(c, parsed, frames)
		return 0
	}
	if e.frame.Opcode.Is(roce.HasAtomicETH) {
		frames = frames[:min(len(frames), max(0, answerBatch-c.responder.Waiting()))]
	}
	for taken < len(frames) {
		run := c.matcher.Extract(e.matching, frames[taken:], c.responder.Expected())
		if !e.frame.Opcode.Is(roce.IsSend) {
			c.responder.PrefetchWrites(run.Records, run.Shape.RecordLen(), int(run.Shape.Size))
		}
		c.matcher.Confirm(e.matching, frames[taken:], &run, e.config.Lenient)
		n := c.responder.HandleRun(now, &e.frame.Packet, &run)
		if n == 0 {
			break
		}
		taken += n
	}
	e.counters.Outcomes[rc.Executed] += uint64(taken)
	e.counters.Bytes += uint64(taken * len(e.frame.Payload))
	if c.responder.Pending() {
		e.markReady(c)
	}
	return taken
}

// prefetchWrites asks, now and then, for the memory that the next frames will change if they are like e.frame.
// Each would else wait for the one before it.
func (e *Endpoint) prefetchWrites(c *Conn, parsed []byte, frames [][]byte) {
	const every, addrLen, addrAt = 16, 8, 12 // from the BTH
	f := &e.frame
	if f.PSN%every != 0 || !f.Opcode.Is(roce.HasRETH) || len(f.Payload) == 0 {
		return
	}
	var room [every * addrLen]byte
	addresses, at := room[:0], cap(parsed)-cap(f.Transport)+addrAt
	for _, frame := range frames[:min(every, len(frames))] {
		if len(frame) == len(parsed) {
			addresses = append(addresses, frame[at:][:addrLen]...)
		}
	}
	c.responder.PrefetchWrites(addresses, addrLen, len(f.Payload))
}

// receiveAnswers is for an atomic ACK. It returns how many frames it took.
func (e *Endpoint) receiveAnswers(now clock.Time, c *Conn, parsed []byte, frames [][]byte) (taken int) {
	if !e.follows(c, parsed, frames) {
		return 0
	}
	for taken < len(frames) {
		run := c.matcher.Extract(e.matching, frames[taken:], e.frame.PSN.Add(1+taken))
		c.matcher.Confirm(e.matching, frames[taken:], &run, e.config.Lenient)
		n := c.Requester.HandleAnswers(now, &run)
		if n == 0 {
			break
		}
		taken += n
	}
	return taken
}
