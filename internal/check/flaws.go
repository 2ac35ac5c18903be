package check

import (
	"cmp"
	"fmt"

	"github.com/rocegen/rocegen/roce"
)

// icrcRule is the one that a wrong ICRC on every ACK fails, in place of all.
const icrcRule = "ack_icrc"

// flaws has the first answers of an attempt that are wrong whatever was asked. Ethernet's own checksum
// keeps a network from causing those.
type flaws struct{ ackICRC, other string }

// flaw returns what is wrong with the answer in itself, or "".
func (a *answer) flaw(pkey uint16) string {
	const partition, lastNAK = 0x7fff, roce.NAKRemoteOperation
	syndrome := a.AETH.Syndrome
	switch {
	case a.verdict == roce.MissingPad:
		return "is not padded to a multiple of 4 bytes"
	case a.verdict != roce.Accepted:
		return fmt.Sprintf("is malformed (%v)", a.verdict)
	case a.Opcode != roce.CNP && (a.PKey^pkey)&partition != 0:
		return fmt.Sprintf("has the P_Key %#x, not %#x", a.PKey, pkey)
	case a.message == nil && a.Opcode != roce.CNP && a.Opcode.Transport() != roce.RC:
		return "is not of the RC transport"
	case a.Opcode.Is(roce.IsResponse) && !a.Opcode.Is(roce.HasPayload) && len(a.Payload) > 0:
		return fmt.Sprintf("has %d bytes after its headers", len(a.Payload))
	case !a.Opcode.Is(roce.HasAETH) || syndrome.IsACK():
	case a.Opcode != roce.Acknowledge || !syndrome.IsRNR() && (syndrome < roce.NAKSequence || syndrome > lastNAK):
		return fmt.Sprintf("has the syndrome %#02x, which no such frame may have", uint8(syndrome))
	}
	return ""
}

// inspect checks an answer whole.
func (t *attempt) inspect(a *answer) {
	flaw, first := a.flaw(t.peer.pkey()), &t.peer.flaws.other
	if flaw == "" && !a.ValidICRC() {
		flaw = fmt.Sprintf("has the ICRC %#08x, not %#08x", a.ICRC, roce.ICRC(a.Covered, false))
		if a.isACK() {
			first = &t.peer.flaws.ackICRC
		}
	}
	if flaw == "" {
		return
	}
	t.record(fmt.Sprintf("  which %s: %.96x", flaw, a.Transport))
	*first = cmp.Or(*first, fmt.Sprintf("the answer %q %s", a.describe(), flaw))
}

// judgeFlaws fails an attempt that has had a flawed answer.
func (c *checker) judgeFlaws(r *rule, t *attempt) {
	flaw := c.peer.flaws.other
	if r.name == icrcRule || !c.options.tries(named(icrcRule)) || c.passed(icrcRule) {
		flaw = cmp.Or(flaw, c.peer.flaws.ackICRC)
	}
	if flaw != "" && t.outcome != broken {
		t.outcome, t.observed = broken, flaw
	}
}
