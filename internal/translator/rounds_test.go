package translator

import (
	"net/netip"
	"testing"

	"github.com/rocegen/rocegen/datapath"
)

// scriptedKernel runs a function when a round has begun, and another when the rings are awaited.
type scriptedKernel struct {
	datapath.Admission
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
	datagram := func(text string, mark datapath.Mark) datapath.Datagram {
		from := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), uint16(text[0]))
		return datapath.Datagram{From: from, Payload: []byte(text), Mark: mark}
	}
	const even, odd = datapath.MarkAdmitted, datapath.MarkAdmitted | datapath.MarkOddRound
	var taken string
	var socket []datapath.Datagram
	kernel := new(scriptedKernel)
	r := &rounds{kernel: kernel, ipv4: true, take: func(batch []datapath.Datagram) {
		for _, d := range batch {
			taken += string(d.Payload) + " "
		}
	}}
	r.readSocket = func() {
		r.fromSocket(socket)
		socket = nil
	}

	socket = []datapath.Datagram{datagram("a1", 0), datagram("b1", 0)}
	r.fromRing([]datapath.Datagram{datagram("a2", even|datapath.MarkFirst)})
	socket = []datapath.Datagram{datagram("c1", 0)}
	kernel.begun = func() {
		r.fromSocket([]datapath.Datagram{datagram("b3", 0), datagram("c3", 0)})
		socket = []datapath.Datagram{datagram("a4", 0)}
	}
	kernel.awaited = func() {
		r.fromRing([]datapath.Datagram{
			datagram("a3", even), datagram("b2", even|datapath.MarkFirst), datagram("c2", even|datapath.MarkFirst),
			datagram("a5", odd|datapath.MarkFirst), datagram("b5", odd), // a full ring has lost b4
		})
	}
	if err := r.renew(); err != nil || taken != "a1 b1 a2 c1 a3 b2 c2 a4 a5 b3 b5 c3 " {
		t.Errorf("%s(%v)", taken, err)
	}
}
