package rc

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

const (
	testAddr = 0x10000
	testKey  = 9
	testLen  = 1024
)

// guarded returns a responder whose region lies in the middle of memory.
func padded(resources int) (r *Responder, memory []byte) {
	memory = make([]byte, 3*testLen)
	region := &Region{
		Addr:   testAddr,
		RKey:   testKey,
		Access: RemoteWrite | RemoteRead | RemoteAtomic,
		Mem:    memory[testLen : 2*testLen],
	}
	return NewResponder(ResponderConfig{MTU: 256, PSN: 100, Region: region, Resources: resources}), memory
}

func write(op roce.Opcode, psn roce.PSN, offset, length, payload int) roce.Packet {
	return roce.Packet{
		BTH:     roce.BTH{Opcode: op, PSN: psn, AckReq: true},
		RETH:    roce.RETH{Addr: uint64(testAddr + offset), RKey: testKey, Length: uint32(length)},
		Payload: bytes.Repeat([]byte{1}, payload),
	}
}

func fetchAdd(psn roce.PSN, offset int) roce.Packet {
	return roce.Packet{
		BTH:    roce.BTH{Opcode: roce.FetchAdd, PSN: psn},
		Atomic: roce.AtomicETH{Addr: uint64(testAddr + offset), RKey: testKey, SwapAdd: 1},
	}
}

// The answers are those that Soft-RoCE gives.
func TestResponderAnswers(t *testing.T) {
	only := func(psn roce.PSN) roce.Packet { return write(roce.WriteOnly, psn, 8*int(psn-90), 8, 8) }
	wrongKey := only(100)
	wrongKey.RETH.RKey++
	for name, c := range map[string]struct {
		resources int
		packets   []roce.Packet
		answers   string // syndrome@PSN, or - for none
		written   int
	}{
		"behind": {0, []roce.Packet{only(100), only(95)}, "1f@100 1f@100 ", 8},
		"gap, named once": {0, []roce.Packet{only(101), only(102), only(100), only(102)},
			"60@100 - 1f@100 60@101 ", 8},
		"wrong rkey":        {0, []roce.Packet{wrongKey, only(100)}, "62@100 - ", 0},
		"before the region": {0, []roce.Packet{write(roce.WriteOnly, 100, -1, 8, 8)}, "62@100 ", 0},
		"past the region":   {0, []roce.Packet{write(roce.WriteOnly, 100, testLen-7, 8, 8)}, "62@100 ", 0},
		"address wraps":     {0, []roce.Packet{write(roce.WriteOnly, 100, -testAddr-4, 8, 8)}, "62@100 ", 0},
		"last byte":         {0, []roce.Packet{write(roce.WriteOnly, 100, testLen-1, 1, 1)}, "1f@100 ", 1},
		"length mismatch":   {0, []roce.Packet{write(roce.WriteOnly, 100, 0, 4, 8)}, "61@100 ", 0},
		"over the MTU":      {0, []roce.Packet{write(roce.WriteOnly, 100, 0, 257, 257)}, "61@100 ", 0},
		"short First":       {0, []roce.Packet{write(roce.WriteFirst, 100, 0, 300, 255)}, "61@100 ", 0},
		"Middle alone":      {0, []roce.Packet{write(roce.WriteMiddle, 100, 0, 0, 256)}, "61@100 ", 0},
		"MTU and one": {0, []roce.Packet{
			write(roce.WriteFirst, 100, 0, 257, 256), write(roce.WriteLast, 101, 0, 0, 1),
		}, "1f@100 1f@101 ", 257},
		"Last too long": {0, []roce.Packet{
			write(roce.WriteFirst, 100, testLen-257, 257, 256), write(roce.WriteLast, 101, 0, 0, 2),
		}, "1f@100 61@101 ", 256},
		"no receive": {0, []roce.Packet{write(roce.WriteOnlyImmediate, 100, 0, 8, 8), only(101), only(100)},
			"2e@100 - 1f@100 ", 8},
		"no resources":     {0, []roce.Packet{fetchAdd(100, 0)}, "61@100 ", 0},
		"unaligned atomic": {1, []roce.Packet{fetchAdd(100, 4)}, "61@100 ", 0},
		"duplicate atomic": {1, []roce.Packet{fetchAdd(100, 0), fetchAdd(100, 0)}, "1f@100 1f@100 ", 1},
		"forgotten atomic": {1, []roce.Packet{fetchAdd(100, 0), fetchAdd(101, 8), fetchAdd(100, 0)},
			"1f@100 1f@101 - ", 2},
		"READ takes its PSNs": {1, []roce.Packet{write(roce.ReadRequest, 100, 0, 513, 0), only(103)},
			"1f@100 1f@101 1f@102 1f@103 ", 8},
	} {
		r, memory := padded(c.resources)
		var answers string
		for _, p := range c.packets {
			r.Handle(0, &p, false)
			if !r.Pending() {
				answers += "- "
			}
			for ; r.Next(&p); r.Sent() {
				answers += fmt.Sprintf("%x@%d ", uint8(p.AETH.Syndrome), p.PSN)
			}
		}
		if written := bytes.Count(memory, []byte{1}); answers != c.answers || written != c.written {
			t.Errorf("%s: %q and %d bytes, want %q and %d", name, answers, written, c.answers, c.written)
		}
	}
	r, _ := padded(0)
	if p := only(100); r.Handle(0, &p, true) != Invalid {
		t.Error("a frame without its padding was taken")
	}
}

func TestWaitingACKsAreMerged(t *testing.T) {
	r, _ := padded(0)
	for psn := range roce.PSN(50) {
		p := write(roce.WriteOnly, 100+psn, 0, 8, 8)
		r.Handle(0, &p, false)
	}
	var p roce.Packet
	r.Next(&p)
	r.Sent()
	if p.PSN != 149 || p.AETH.MSN != 50 || r.Pending() {
		t.Errorf("%+v", p)
	}
}

type alwaysReady struct{}

func (alwaysReady) Ready(clock.Time) bool { return true }
func (alwaysReady) Receive(*roce.Packet)  {}

// FuzzResponder reads its input as packets, each behind two bytes of length.
func FuzzResponder(f *testing.F) {
	var seed []byte
	for _, p := range []roce.Packet{
		write(roce.WriteFirst, 100, 0, 300, 256), write(roce.WriteLastImmediate, 101, 0, 0, 44), fetchAdd(102, 8),
		fetchAdd(102, 8),
		write(roce.ReadRequest, 103, 700, 300, 0), write(roce.ReadRequest, 104, 956, 44, 0),
		write(roce.SendOnly, 105, 0, 0, 3), write(roce.WriteOnly, 106, testLen-8, 8, 8),
	} {
		b := p.Append(nil)
		seed = append(append(seed, byte(len(b)>>8), byte(len(b))), b...)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, input []byte) {
		r, memory := padded(2)
		r.config.Receiver = alwaysReady{}
		outside := bytes.Repeat([]byte{0xa5}, testLen)
		copy(memory, outside)
		copy(memory[2*testLen:], outside)
		for len(input) > 2 {
			n := min(int(input[0])<<8|int(input[1]), len(input)-2)
			var p, answer roce.Packet
			verdict := p.Decode(input[2:][:n])
			input = input[2+n:]
			if verdict != roce.Accepted && verdict != roce.MissingPad {
				continue
			}
			before := bytes.Clone(memory)
			outcome := r.Handle(0, &p, verdict == roce.MissingPad)
			keyed := p.RETH.RKey == testKey || p.Atomic.RKey == testKey || !p.Opcode.Is(roce.StartsMessage)
			if !bytes.Equal(before, memory) && (outcome != Executed || !keyed) {
				t.Fatalf("%+v was %v and changed memory", p, outcome)
			}
			for frames := 0; r.Next(&answer); r.Sent() {
				frames++
				if frames > testLen/256 || len(answer.Payload) > 256 {
					t.Fatalf("%+v got too long an answer", p)
				}
			}
		}
		if !bytes.Equal(memory[:testLen], outside) || !bytes.Equal(memory[2*testLen:], outside) {
			t.Fatal("memory outside the region has changed")
		}
	})
}
