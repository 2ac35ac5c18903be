package memory_test

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/roce"
)

func join(t *testing.T, network *memory.Network, address netip.Addr) (datapath.Link, datapath.Port) {
	link, err := memory.Open(memory.Options{Network: network, Addresses: []netip.Addr{address}})
	labtest.Check(t, err)
	t.Cleanup(func() { _ = link.Close() })
	labtest.Check(t, link.Ports()[0].Claim(datapath.ClaimRest()))
	return link, link.Ports()[0]
}

// commit queues n copies of a frame, and returns the slot of the first.
func commit(t *testing.T, port datapath.Port, to netip.Addr, payload []byte, n int) (frame, slot []byte) {
	packet := roce.Packet{BTH: roce.BTH{Opcode: roce.SendOnly, DestQP: 5}, Payload: payload}
	frame = roce.Encode(nil, &roce.Flow{Src: to, Dst: to}, &packet)
	slots := port.Reserve(n, len(frame))
	if slots.Len() != n {
		t.Fatalf("%d slots for %d frames of %d bytes", slots.Len(), n, len(frame))
	}
	for i := range n {
		clear(slots.At(i)[:len(frame)+datapath.Slack])
		copy(slots.At(i), frame)
	}
	port.Commit(n)
	return frame, slots.At(0)
}

func flush(t *testing.T, port datapath.Port) {
	if pending, err := port.Flush(); pending != 0 || err != nil {
		t.Fatalf("%d frames are pending: %v", pending, err)
	}
}

// reader keeps its frames for as long as it may, and changes them as it may.
type reader struct {
	datapath.Port
	address    netip.Addr
	want, held [][]byte
}

func (r *reader) receive(t *testing.T) {
	for _, frame := range r.held {
		if bytes.Count(frame, []byte{0xee}) != len(frame) {
			t.Fatal("a frame changed before the next Receive")
		}
	}
	r.held = slices.Clone(r.Receive())
	if len(r.held) > len(r.want) || !slices.EqualFunc(r.held, r.want[:len(r.held)], bytes.Equal) {
		t.Fatalf("%v received other frames than were sent to it", r.address)
	}
	r.want = r.want[len(r.held):]
	for _, frame := range r.held {
		copy(frame, bytes.Repeat([]byte{0xee}, len(frame)))
	}
}

func TestFramesArriveWholeWhetherLentOrCopied(t *testing.T) {
	for seed := range byte(4) {
		source := rand.NewChaCha8([32]byte{seed})
		random, network := rand.New(source), new(memory.Network)
		_, sender := join(t, network, netip.MustParseAddr("192.0.2.1"))
		var readers []*reader
		for _, last := range []byte{2, 3, 4, 4} {
			r := &reader{address: netip.AddrFrom4([4]byte{192, 0, 2, last})}
			_, r.Port = join(t, network, r.address)
			readers = append(readers, r)
		}
		for range 150 {
			to := readers[random.IntN(3)].address
			for range 1 + random.IntN(4) {
				if random.IntN(8) == 0 {
					to = readers[random.IntN(3)].address
				}
				payload, n := make([]byte, [...]int{8, 500, 4096, 4096}[random.IntN(4)]), 1+random.IntN(100)
				_, _ = source.Read(payload)
				frame, _ := commit(t, sender, to, payload, n)
				for _, r := range readers {
					if r.address == to {
						r.want = append(r.want, slices.Repeat([][]byte{frame}, n)...)
					}
				}
			}
			flush(t, sender)
			readers[random.IntN(len(readers))].receive(t)
		}
		for _, r := range readers {
			for r.receive(t); len(r.held) > 0; {
				r.receive(t)
			}
			if len(r.want) > 0 {
				t.Errorf("seed %d: %d frames did not reach %v", seed, len(r.want), r.address)
			}
		}
	}
}

func TestLongFramesAreLentAgainOnceAStalledReceiverHasGone(t *testing.T) {
	network, to, payload := new(memory.Network), netip.MustParseAddr("192.0.2.2"), make([]byte, 4096)
	_, sender := join(t, network, netip.MustParseAddr("192.0.2.1"))
	stalled, _ := join(t, network, to)
	for range 40 { // more than the sender can lend
		commit(t, sender, to, payload, 64)
		flush(t, sender)
	}
	labtest.Check(t, stalled.Close())
	_, receiver := join(t, network, to)
	for batch := range 100 {
		_, slot := commit(t, sender, to, payload, 64)
		flush(t, sender)
		if frames := receiver.Receive(); len(frames) != 64 || &frames[0][0] != &slot[0] {
			t.Fatalf("batch %d was copied, or is not whole: %d frames", batch, len(frames))
		}
	}
}
