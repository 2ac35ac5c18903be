package analyze

import (
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

// burst is the latest frame's flow, if that frame was a whole message, in order, and worth no remark. Most of
// a capture's frames repeat such a one, and need little more than to be counted.
type burst struct {
	flow    *Flow
	length  uint32 // the DMA length
	payload uint64
	count   *uint64 // of its opcode
}

// beginBurst follows a request that the flow has taken.
func (s *Analysis) beginBurst(flow *Flow, f *decode.Frame) {
	if f.Opcode.Transport() == roce.RC && f.Check == decode.OK && f.Fault == "" && f.PayloadLen() > 0 &&
		flow.passedLatest && !f.CongestionExperienced() && !f.HasUDPChecksum() {
		s.burst = burst{flow, f.RETH.Length, uint64(f.PayloadLen()), flow.countOf(f.Opcode)}
	}
}

// continueBurst is addRoCE for a frame that goes on with the burst, and reports whether it is one.
func (s *Analysis) continueBurst(f *decode.Frame) bool {
	b, flow := &s.burst, s.burst.flow
	target, hasTarget := targetOf(f)
	if flow == nil || !f.Repeats || f.PSN != flow.next || f.AckReq || f.Check != decode.OK ||
		f.RETH.Length != b.length || pointOf(f) != flow.point || f.BadIPChecksum() || flow.strays(target) {
		return false
	}
	s.RoCEFrames++
	s.recent.add(identity{flow, f.PSN, f.ICRC, f.Opcode}, flow.point)
	flow.Frames++
	*b.count++
	flow.span.add(f.Captured.Time)
	flow.PayloadBytes += b.payload
	if hasTarget {
		flow.touch(target)
	}
	flow.position++
	flow.next = f.PSN.Add(1)
	return true
}
