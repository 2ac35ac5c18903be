package rc

import (
	"fmt"

	"github.com/rocegen/rocegen/roce"
)

// Cause is which check a request has failed.
type Cause uint8

// The causes.
const (
	Unpadded Cause = iota
	OutOfSequence
	NotTheMTU
	NotItsLength
	NoRegion
	WrongKey
	NotAllowed
	OutsideRegion
	NotGranted
	Unaligned
	OverLink
	NoReceive

	// NumCauses is one more than the highest cause.
	NumCauses = iota
)

// Refused reports whether the request failed a check.
func (o Outcome) Refused() bool { return o == Invalid || o == Denied || o == Discarded }

// fail notes why a request is refused.
func (r *Responder) fail(outcome Outcome, cause Cause) Outcome {
	r.cause = cause
	return outcome
}

// deny notes why the region refuses an access.
func (r *Responder) deny(rkey roce.RKey, access Access) Outcome {
	switch region := r.config.Region; {
	case region == nil:
		return r.fail(Denied, NoRegion)
	case rkey != region.RKey:
		return r.fail(Denied, WrongKey)
	case region.Access&access == 0:
		return r.fail(Denied, NotAllowed)
	}
	return r.fail(Denied, OutsideRegion)
}

// Cause returns that of the last refusal.
func (r *Responder) Cause() Cause { return r.cause }

// Explain says what was wrong with the request that was refused last, and what was expected.
func (r *Responder) Explain(p *roce.Packet) string {
	region, aim := r.config.Region, p.RETH
	if p.Opcode.Is(roce.HasAtomicETH) {
		aim = roce.RETH{Addr: p.Atomic.Addr, RKey: p.Atomic.RKey, Length: 8}
	}
	switch r.cause {
	case Unpadded:
		return "it is not padded to a multiple of 4 bytes"
	case OutOfSequence:
		return "that opcode cannot follow the frame before it"
	case NotTheMTU:
		return fmt.Sprintf("it has %d bytes of payload, and the path MTU is %d", len(p.Payload), r.config.MTU)
	case NotItsLength:
		return fmt.Sprintf("it has %d bytes of payload, and its DMA length leaves %d", len(p.Payload), r.remain)
	case NoReceive:
		return "no receive is posted"
	case NoRegion:
		return "the queue pair has no region"
	case WrongKey:
		return fmt.Sprintf("it has the rkey %#x, not %#x", aim.RKey, region.RKey)
	case OutsideRegion:
		return fmt.Sprintf("it is for %d bytes at %#x, and the region has %d at %#x",
			aim.Length, aim.Addr, len(region.Mem), region.Addr)
	case Unaligned:
		return fmt.Sprintf("its address %#x is no multiple of 8", aim.Addr)
	case OverLink:
		return fmt.Sprintf("it asks for %d bytes, and the link carries responses of %d",
			aim.Length, r.config.LongestRead)
	}
	return "the region or the connection does not grant that operation"
}

// rnrNAK returns the NAK that asks for the shortest wait of at least the timer.
func (c *ResponderConfig) rnrNAK() roce.Syndrome {
	const usual, codes = 14, 32 // 1.28 ms; the code 0 is the longest
	if c.RNRTimer == 0 {
		return roce.RNRNAK | usual
	}
	for code := roce.Syndrome(1); code < codes; code++ {
		if (roce.RNRNAK | code).RNRDelay() >= c.RNRTimer {
			return roce.RNRNAK | code
		}
	}
	return roce.RNRNAK
}
