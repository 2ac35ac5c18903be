package translator

import (
	"net/netip"
	"testing"

	"github.com/rocegen/rocegen/internal/link"
)

// scriptedKernel runs a function when a round has begun, and another when the rings are awaited.
type scriptedKernel struct {
	link.Admission
	begun, awaited func()
}

func (*scriptedKernel) End(uint32) error { return nil }

func (k *scriptedKernel) Begin(uint32) error {
	k.begun()
	return nil
}

func (k *scriptedKernel) Diverted(round uint32) uint64 {
	if round == 0 {
		k.awaited()
	}
	return 0
}

func TestReportsKeepTheirOrderWhenTheRingIsBehind(t *testing.T) {
	datagram := func(text string, mark link.Mark) link.Datagram {
		from := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), uint16(text[0]))
		return link.Datagram{From: from, Payload: []byte(text), Mark: mark}
	}
	const even, odd = link.MarkAdmitted, link.MarkAdmitted | link.MarkOddRound
	var taken string
	var socket []link.Datagram
	kernel := new(scriptedKernel)
	r := &rounds{kernel: kernel, ipv4: true, take: func(batch []link.Datagram) {
		for _, d := range batch {
			taken += string(d.Payload) + " "
		}
	}}
	r.readSocket = func() {
		r.fromSocket(socket)
		socket = nil
	}

	socket = []link.Datagram{datagram("a1", 0), datagram("b1", 0)}
	r.fromRing([]link.Datagram{datagram("a2", even|link.MarkFirst)})
	socket = []link.Datagram{datagram("c1", 0)}
	kernel.begun = func() {
		r.fromSocket([]link.Datagram{datagram("b3", 0), datagram("c3", 0)})
		socket = []link.Datagram{datagram("a4", 0)}
	}
	kernel.awaited = func() {
		r.fromRing([]link.Datagram{
			datagram("a3", even), datagram("b2", even|link.MarkFirst), datagram("c2", even|link.MarkFirst),
			datagram("a5", odd|link.MarkFirst), datagram("b5", odd), // a full ring has lost b4
		})
	}
	if err := r.renew(); err != nil || taken != "a1 b1 a2 c1 a3 b2 c2 a4 a5 b3 b5 c3 " {
		t.Errorf("%s(%v)", taken, err)
	}
}
