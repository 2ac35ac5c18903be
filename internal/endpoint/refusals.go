package endpoint

import (
	"fmt"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// A listening endpoint tells of the first frame that it refuses for each reason. A device that
// gets no answer, or only a NAK, cannot tell its developer why.

// Refusal is a reason to refuse a frame: a Drop, an rc.Cause, a roce.Verdict or a path MTU.
type Refusal uint8

const (
	firstCause   = Refusal(noDrop)
	firstVerdict = firstCause + rc.NumCauses
	refusedMTU   = firstVerdict + roce.NumVerdicts
)

// untold reports whether a reason has to be told, and takes it as told.
func (e *Endpoint) untold(why Refusal) bool {
	listen := e.config.Listen
	if listen == nil || listen.Refused == nil || e.told[why] {
		return false
	}
	e.told[why] = true
	return true
}

func (e *Endpoint) tell(why Refusal, format string, args ...any) {
	f := &e.frame
	e.config.Listen.Refused(why, fmt.Sprintf("refused %v from %v to queue pair %d with PSN %d: %s",
		f.Opcode, f.Src, f.DestQP, f.PSN, fmt.Sprintf(format, args...)))
}

func (e *Endpoint) malformed(verdict roce.Verdict) {
	e.counters.Malformed[verdict]++
	if why := firstVerdict + Refusal(verdict); e.untold(why) {
		e.config.Listen.Refused(why, fmt.Sprintf("refused a malformed frame from %v: %v", e.frame.Src, verdict))
	}
}

// drop counts e.frame, which is for c if that is not nil.
func (e *Endpoint) drop(drop Drop, c *Conn) {
	e.counters.Drops[drop]++
	f, why := &e.frame, Refusal(drop)
	if !e.untold(why) {
		return
	}
	switch drop {
	case BadICRC:
		e.tell(why, "it has the ICRC %#08x, not %#08x", f.ICRC, roce.ICRC(f.Covered, f.V1))
	case WrongPartition:
		e.tell(why, "it has the P_Key %#x, not %#x", f.PKey, e.config.PKey)
	case UnknownQP:
		e.tell(why, "there is no such queue pair")
	case WrongTransport:
		e.tell(why, "the queue pair takes frames such as %v", c.service|roce.WriteOnly)
	case WrongSource:
		e.tell(why, "the queue pair's peer is %v", c.Flow.Dst)
	}
}

// notExecuted acts on a request that was not simply the next.
func (e *Endpoint) notExecuted(c *Conn, f *roce.Frame, outcome rc.Outcome) {
	listen := e.config.Listen
	if listen == nil {
		return
	}
	// A peer that repeats itself may not be getting the answers, as its gateway has another MAC address now.
	c.setNextHop(f.SrcMAC)
	if outcome == rc.Gap && listen.Quirks.CNPWithNAK {
		e.sendCNP(c)
	}
	if why := firstCause + Refusal(c.responder.Cause()); outcome.Refused() && e.untold(why) {
		e.tell(why, "%s", c.responder.Explain(&f.Packet))
	}
}
