package analyze

import (
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

// point is a place on a frame's path. A capture of several interfaces or mirrored ports sees one frame at
// several points, while a frame that is sent again passes the same point again.
type point struct {
	iface         uint64
	src           [6]byte
	vlan          uint16
	tunnels, hops uint8
}

func pointOf(f *decode.Frame) point {
	c := f.Captured
	p := point{iface: c.Interface, tunnels: uint8(len(c.Tunnels)), hops: f.HopLimit}
	copy(p.src[:], c.SrcMAC)
	if len(c.VLANs) > 0 {
		p.vlan = c.VLANs[0] & 0xfff
	}
	return p
}

// identity is what stays the same along a frame's path.
type identity struct {
	flow   *Flow
	psn    roce.PSN
	icrc   uint32 // 0 if it was not captured
	opcode roce.Opcode
}

type sighting struct {
	identity
	at point
}

// recent remembers the latest frames, to recognise their copies.
type recent struct {
	ring [4096]sighting
	next int
}

// isCopy reports whether the frame was recorded a moment ago at another point.
func (r *recent) isCopy(flow *Flow, f *decode.Frame) bool {
	now := sighting{identity{flow: flow, psn: f.PSN, opcode: f.Opcode}, pointOf(f)}
	if f.Check != decode.Truncated {
		now.icrc = f.ICRC
	}
	if flow.Frames > 0 && now.at != flow.point {
		for age := 1; age <= len(r.ring); age++ {
			earlier := &r.ring[(r.next-age+len(r.ring))%len(r.ring)]
			if earlier.identity == now.identity && earlier.at != now.at {
				return true
			}
		}
	}
	flow.point = now.at
	r.ring[r.next] = now
	r.next = (r.next + 1) % len(r.ring)
	return false
}
