package analyze

import (
	"github.com/rocegen/rocegen/internal/decode"
)

const (
	// ethernetPathMTU is the path MTU that a receiver derives from a link MTU of 1500.
	ethernetPathMTU = 1024
	// ethernetPayload is the most that such a link carries beside IPv4, UDP, the BTH and the ICRC.
	ethernetPayload = 1456
)

// oversized is a flow's UC frames with a payload above ethernetPathMTU. No NAK would tell of their refusal.
type oversized struct {
	tally
	largest int
}

func (o *oversized) add(f *decode.Frame) {
	if size := f.PayloadLen(); size > ethernetPathMTU {
		o.tally.add(f)
		o.largest = max(o.largest, size)
	}
}

// judgeOversized passes a flow whose handshake tells the path MTU, or whose frames show a jumbo link.
func (s *Analysis) judgeOversized(flow *Flow) {
	if _, known := flow.pathMTU(); known || flow.oversized.largest > ethernetPayload {
		return
	}
	s.findAny("uc_payload", flow.oversized.tally, "UC frame", "%v with a payload of up to %d bytes: if the link's MTU "+
		"is 1500, a receiver takes %d as the path MTU and drops them in silence; give it %d, as `collect --mtu` does",
		flow, flow.oversized.largest, ethernetPathMTU, 2*ethernetPathMTU)
}
