package dta

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

func TestHashVectors(t *testing.T) {
	for key, want := range map[uint32]string{
		0x00000000: "2144df1c c622f71d b125c78b 282c9631 5f2ba6a7",
		0x00000001: "99f8b879 fb42dead 8c45ee3b 154cbf81 624b8f17",
		0x0a000065: "cd693133 6d1fe7aa 1a18d73c 83118686 f416b610",
		0xdeadbeef: "1a5a601f 5f10b818 2817888e b11ed934 c619e9a2",
	} {
		got := fmt.Sprintf("%08x %08x %08x %08x %08x",
			Checksum(key), HashDTA.Of(key, 0), HashDTA.Of(key, 1), HashDTA.Of(key, 2), HashDTA.Of(key, 3))
		if got != want || HashIndependent.Of(key, 0) != HashDTA.Of(key, 0) {
			t.Errorf("key %08x: %s, want %s", key, got, want)
		}
	}
	for key, want := range map[uint32]string{
		0x00000001: "5643ef8a [fcbb7a2f 119ca20c 55f952f3 f4b8da4a f1be4f77]",
		0xdeadbeef: "7c9ca35a [7cd48fc8 c89ada00 feb397e0 f9ed7b03 567b7ecd]",
	} {
		first, masks := PathHashes(key)
		if got := fmt.Sprintf("%08x %08x", first, masks); got != want {
			t.Errorf("key %08x: %s, want %s", key, got, want)
		}
	}
}

// sent returns the packets that a blind requester has to send.
func sent(q *rc.Requester) (packets []roce.Packet) {
	for b := q.Next(0, 1); b != nil; b = q.Next(0, 1) {
		p := b.Expand(0, make([]byte, roce.MaxMTU))
		p.Payload = bytes.Clone(p.Payload)
		packets = append(packets, p)
		q.Sent(0)
	}
	return packets
}

func blindRequester() *rc.Requester {
	return rc.NewRequester(rc.Config{Transport: rc.Blind, MTU: 1024})
}

func TestExampleReport(t *testing.T) {
	q := blindRequester()
	target := Target{Layout: Layout{Primitive: KeyWrite, Size: 4, Slots: 256}, Redundancy: 2}
	NewWriter(target, q).Write(&Reports{Keys: []uint32{0xdeadbeef}, Data: []byte{1, 2, 3, 4}, Width: 4})
	var got string
	for _, p := range sent(q) {
		got += fmt.Sprintf("%d:%x ", p.RETH.Addr, p.Payload)
	}
	if want := "192:1f605a1a01020304 1136:1f605a1a01020304 "; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
