package analyze

import (
	"fmt"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

// rule is one check that a receiver makes.
type rule struct {
	kind string
	// nak is the answer to a breach, or 0 for silence.
	nak roce.Syndrome
	// doubtful marks a rule that rests on what a capture can get wrong, such as the order of the two
	// directions. A breach of it is no finding of its own, and only explains a NAK.
	doubtful bool
	// check says how the frame breaks the rule, or returns "". It passes what the capture cannot decide.
	check func(*Flow, *decode.Frame) string
}

// frameRules hold for every frame, and requestRules for each new request whose headers were captured.
var (
	frameRules = []rule{
		{kind: "ip_checksum", check: checkIPChecksum},
		{kind: "udp_checksum", check: checkUDPChecksum},
		{kind: "pkey", check: checkPKey},
		{kind: "qkey", check: checkQKey},
		{kind: "wrong_transport", check: checkTransport},
	}
	requestRules = []rule{
		{kind: "opcode_sequence", nak: roce.NAKInvalidRequest, check: checkSequence},
		{kind: "path_mtu", nak: roce.NAKInvalidRequest, check: checkMTU},
		{kind: "dma_length", nak: roce.NAKInvalidRequest, check: checkLength},
		{kind: "unaligned_atomic", nak: roce.NAKInvalidRequest, check: checkAlignment},
		{kind: "reads_over_grant", nak: roce.NAKInvalidRequest, doubtful: true, check: checkGrant},
		{kind: "outside_region", nak: roce.NAKRemoteAccess, doubtful: true, check: checkRegion},
	}
)

// breach is the frames of a flow that broke one rule.
type breach struct {
	*rule
	tally
	psn roce.PSN // of the first
	how string   // of the first
}

// shape is all that most rules see of a frame, or 0 where they may see more. Those that passed a shape in a
// flow pass it again. The others are the first frameRules, and the last requestRules.
type shape uint64

const frameRulesBeyondShape, requestRulesBeyondShape = 2, 1

func frameShape(f *decode.Frame) shape {
	if f.HasCM {
		return 0
	}
	return 1<<32 | shape(f.PKey)<<16 | shape(f.Like)<<8 | shape(f.Opcode)
}

func (flow *Flow) applyFrameRules(f *decode.Frame) {
	if s := frameShape(f); s != 0 && s == flow.passedFrame {
		flow.apply(frameRules[:frameRulesBeyondShape], f)
	} else if flow.apply(frameRules, f) {
		flow.passedFrame = s
	}
}

func (flow *Flow) applyRequestRules(f *decode.Frame) {
	var s shape
	if m := &flow.message; f.Like.Is(roce.StartsMessage) && f.Like.Is(roce.EndsMessage) && !fetches(f) &&
		m.latest.Is(roce.EndsMessage) {
		s = shape(f.RETH.Length)<<32 | shape(f.PayloadLen())<<16 | shape(f.Like)<<8 | shape(f.Opcode)
	}
	if s != 0 && s == flow.passedRequest {
		flow.apply(requestRules[len(requestRules)-requestRulesBeyondShape:], f)
	} else if flow.apply(requestRules, f) {
		flow.passedRequest = s
	}
	flow.passedLatest = s != 0 && s == flow.passedRequest && frameShape(f) == flow.passedFrame
}

func (flow *Flow) apply(rules []rule, f *decode.Frame) (passed bool) {
	passed = true
	for i := range rules {
		if how := rules[i].check(flow, f); how != "" {
			flow.noteBreach(&rules[i], f, how)
			passed = false
		}
	}
	return passed
}

func (flow *Flow) noteBreach(r *rule, f *decode.Frame, how string) {
	for _, b := range flow.breaches {
		if b.rule == r {
			b.add(f)
			return
		}
	}
	flow.breaches = append(flow.breaches, &breach{r, tally{1, f.Captured.Number}, f.PSN, how})
}

func checkIPChecksum(_ *Flow, f *decode.Frame) string {
	if f.BadIPChecksum() {
		return "a wrong IPv4 header checksum"
	}
	return ""
}

func checkUDPChecksum(_ *Flow, f *decode.Frame) string {
	if f.BadUDPChecksum() {
		return "a UDP checksum that is neither right nor 0"
	}
	return ""
}

func checkPKey(flow *Flow, f *decode.Frame) string {
	const partition = 0x7fff // the top bit tells the kind of membership
	switch c := flow.connection; {
	case f.Opcode == roce.CNP:
	case f.PKey&partition == 0:
		return "a P_Key of 0, which names no partition"
	case c != nil && c.pkey&partition != 0 && (c.pkey^f.PKey)&partition != 0:
		return fmt.Sprintf("P_Key %#04x, where the REQ has %#04x", f.PKey, c.pkey)
	}
	return ""
}

func checkQKey(_ *Flow, f *decode.Frame) string {
	if f.HasCM && f.DETH.QKey != cm.QKey {
		return fmt.Sprintf("Q_Key %#x, where a CM message needs %#x", f.DETH.QKey, cm.QKey)
	}
	return ""
}

func checkTransport(flow *Flow, f *decode.Frame) string {
	c := flow.connection
	if c != nil && c.reliable && c.closed.IsZero() && f.Like.Transport() != roce.RC && f.Opcode != roce.CNP {
		return fmt.Sprintf("opcode %s on an RC connection", decode.OpcodeName(f.Opcode))
	}
	return ""
}

func checkSequence(flow *Flow, f *decode.Frame) string {
	previous := flow.message.latest
	open := !previous.Is(roce.EndsMessage)
	sameKind := f.Like.Is(roce.IsSend) == previous.Is(roce.IsSend)
	switch starts := f.Like.Is(roce.StartsMessage); {
	case !flow.message.known:
	case !starts && !open:
		return fmt.Sprintf("%s and no First before it", decode.OpcodeName(f.Opcode))
	case open && (starts || !sameKind):
		return fmt.Sprintf("%s while the message of %v is still open", decode.OpcodeName(f.Opcode), previous)
	}
	return ""
}

func checkMTU(flow *Flow, f *decode.Frame) string {
	size := roce.MTU(f.PayloadLen())
	mtu, known := flow.pathMTU()
	switch last := f.Like.Is(roce.EndsMessage); {
	case size > 0 && !f.Like.Is(roce.HasPayload):
		return fmt.Sprintf("a payload of %d bytes, where %s has none", size, decode.OpcodeName(f.Opcode))
	case size > mtu:
		return fmt.Sprintf("a payload of %d bytes, where the path MTU allows at most %d", size, mtu)
	case !last && known && size != mtu:
		return fmt.Sprintf("a First or Middle of %d bytes, where the path MTU is %d", size, mtu)
	case !last && !size.Valid():
		return fmt.Sprintf("a First or Middle of %d bytes, which is no path MTU", size)
	}
	return ""
}

func checkLength(flow *Flow, f *decode.Frame) string {
	const longest = 1 << 31
	if f.Like.Is(roce.HasRETH) && f.RETH.Length > longest && f.Opcode != decode.Flush {
		return fmt.Sprintf("a DMA length of %d, above the limit of 2^31", f.RETH.Length)
	}
	length, carried, sized := flow.message.after(f)
	last := f.Like.Is(roce.EndsMessage)
	if sized && (last && carried != length || !last && carried >= length) {
		return fmt.Sprintf("a WRITE whose DMA length is %d, and whose payload comes to %d bytes at this %s",
			length, carried, decode.OpcodeName(f.Opcode))
	}
	return ""
}

func checkAlignment(_ *Flow, f *decode.Frame) string {
	target, _ := targetOf(f)
	if (f.Like.Is(roce.HasAtomicETH) || f.Opcode == decode.AtomicWrite) && target.Addr%8 != 0 {
		return fmt.Sprintf("an atomic at %#x, which is no multiple of 8", target.Addr)
	}
	return ""
}

func checkGrant(flow *Flow, f *decode.Frame) string {
	if flow.connection == nil || !fetches(f) {
		return ""
	}
	open := 1
	for i := len(flow.fetches) - 1; i >= 0 && !flow.peer.answers.reach(flow.fetches[i].psn); i-- {
		open++
	}
	if open > flow.grant {
		return fmt.Sprintf("%d READs or atomics open at once, where the handshake grants %d (responder resources)",
			open, flow.grant)
	}
	return ""
}

func checkRegion(flow *Flow, f *decode.Frame) string {
	switch target, _ := targetOf(f); {
	case !flow.strays(target):
		return ""
	case target.RKey != flow.connection.Region.RKey:
		return fmt.Sprintf("rkey %#x, where the server offered %#x", target.RKey, flow.connection.Region.RKey)
	default:
		return fmt.Sprintf("%d bytes at %#x, outside the region offered (%v)", target.Len, target.Addr,
			flow.connection.Region)
	}
}

// strays reports whether a request leaves the region that its server offered.
func (flow *Flow) strays(target Region) bool {
	c := flow.connection
	if target.Len == 0 || c == nil || c.Region == nil || flow != c.toServer {
		return false
	}
	r := c.Region
	return target.RKey != r.RKey || target.Addr < r.Addr || target.Len > r.Len || target.Addr-r.Addr > r.Len-target.Len
}
