package analyze

import (
	"encoding/binary"

	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

// point is a place on a frame's path. A capture of several interfaces or mirrored ports sees one frame at
// several points, while a frame that is sent again passes the same point again.
type point struct {
	iface         uint64
	link          uint64 // the source's MAC, and above it the VLAN
	tunnels, hops uint8
}

func pointOf(f *decode.Frame) point {
	c := f.Captured
	p := point{iface: c.Interface, tunnels: uint8(len(c.Tunnels)), hops: f.HopLimit}
	if mac := c.SrcMAC; mac != nil {
		p.link = uint64(binary.LittleEndian.Uint16(mac[4:]))<<32 | uint64(binary.LittleEndian.Uint32(mac))
	}
	if len(c.VLANs) > 0 {
		p.link |= uint64(c.VLANs[0]&0xfff) << 48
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
	now, at := identity{flow: flow, psn: f.PSN, opcode: f.Opcode}, pointOf(f)
	if f.Check != decode.Truncated {
		now.icrc = f.ICRC
	}
	if flow.Frames > 0 && at != flow.point {
		for age := 1; age <= len(r.ring); age++ {
			earlier := &r.ring[(r.next-age+len(r.ring))%len(r.ring)]
			if earlier.identity == now && earlier.at != at {
				return true
			}
		}
	}
	flow.point = at
	r.add(now, at)
	return false
}

func (r *recent) add(frame identity, at point) {
	r.ring[r.next].identity, r.ring[r.next].at = frame, at
	r.next = (r.next + 1) % len(r.ring)
}
