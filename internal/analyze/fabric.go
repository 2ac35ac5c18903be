package analyze

import (
	"cmp"
	"fmt"
	"net"

	"github.com/rocegen/rocegen/internal/decode"
)

// This file tells what the network itself said: pause frames and ICMP errors.

type pauseKey struct {
	mac      string // its bytes; empty where the capture records none
	priority int
}

type icmpKey struct {
	hosts
	decode.ICMPError
}

// tallyIn counts a frame under a key, within the limit on keys.
func tallyIn[K comparable](s *Analysis, tallies map[K]tally, key K, f *decode.Frame) {
	t, known := tallies[key]
	if !known && len(tallies) >= most {
		s.unfollowed.add(f)
		return
	}
	t.add(f)
	tallies[key] = t
}

func (s *Analysis) notePause(f *decode.Frame) {
	for priority, p := range f.Pauses {
		if p.Named && p.Quanta > 0 {
			tallyIn(s, s.pauses, pauseKey{string(f.Captured.SrcMAC), priority}, f)
		}
	}
}

func (s *Analysis) judgeFabric() {
	for key, t := range s.pauses {
		scope := fmt.Sprint("on priority ", key.priority)
		if key.priority == decode.WholeLink {
			scope = "for the whole link"
		}
		s.findAny("pause", t, "pause frame", "%s from %s, which asked its neighbour to stop sending",
			scope, cmp.Or(net.HardwareAddr(key.mac).String(), "a port"))
	}
	for key, t := range s.undelivered {
		kind := "undelivered"
		cause := "the destination is unreachable"
		switch key.Reason {
		case decode.HopLimit:
			kind = "hop_limit"
			cause = "the hop limit (TTL) ran out"
		case decode.TooBig:
			cause = fmt.Sprintf("the next link has an MTU of only %d", key.MTU)
		case decode.PortClosed:
			cause = "nothing takes UDP port 4791 there"
		case decode.Unreachable:
		}
		s.findAny(kind, t, "frame", "from %v to %v dropped by %v, whose ICMP error says that %s",
			key.src, key.dst, key.Reporter, cause)
	}
}
