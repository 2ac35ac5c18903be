package fault

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/roce"
)

// backlog is a port on which so many full batches are waiting.
type backlog struct {
	datapath.Port
	batches int
}

func (b *backlog) Receive() [][]byte {
	if b.batches == 0 {
		return nil
	}
	b.batches--
	addr := netip.MustParseAddr("192.0.2.1")
	packet := roce.Packet{BTH: roce.BTH{Opcode: roce.SendOnly, DestQP: 5}}
	return slices.Repeat([][]byte{roce.Encode(nil, &roce.Flow{Src: addr, Dst: addr}, &packet)}, datapath.FullBatch)
}

func TestDropsDoNotCutABatchShort(t *testing.T) {
	plan := Rules{List: []Rule{{Class: Data, Fault: Drop, Probability: 0.5}}}
	waiting := &backlog{batches: 20}
	port := plan.Wrap(waiting, 0, true)
	for waiting.batches > 0 {
		if n := len(port.Receive()); n < datapath.FullBatch && waiting.batches > 0 {
			t.Fatalf("%d frames came, and %d batches were left", n, waiting.batches)
		}
	}
	if port.Counts[Data][Drop] == 0 {
		t.Error("nothing was dropped")
	}
}

// recorder is a port that keeps what is committed.
type recorder struct {
	datapath.Port
	slots  datapath.Slots
	size   int
	frames [][]byte
}

func (r *recorder) Reserve(n, size int) datapath.Slots {
	r.size = size
	r.slots = datapath.Slots{Mem: make([]byte, n*128), Stride: 128}
	return r.slots
}

func (r *recorder) Commit(n int) {
	for i := range n {
		r.frames = append(r.frames, r.slots.At(i)[:r.size])
	}
}

func (*recorder) Flush() (int, error) { return 0, nil }

// Whatever the batches, the faults are those of one draw for each frame and rule.
func TestFaultsInBatchesAreThoseOfSingleFrames(t *testing.T) {
	const frames = 3000
	addr := netip.MustParseAddr("192.0.2.1")
	frame := func(i int) []byte {
		p := roce.Packet{BTH: roce.BTH{Opcode: roce.SendOnly, DestQP: 5, PSN: roce.PSN(i)}}
		return roce.Encode(nil, &roce.Flow{Src: addr, Dst: addr}, &p)
	}
	for seed := range uint64(20) {
		plan := Rules{Seed: seed, List: []Rule{
			{Class: Data, Fault: Drop, Probability: 0.003},
			{Class: Data, Fault: Duplicate, Probability: 0.01},
			{Class: Data, Fault: Drop, At: 100 * seed},
			{Class: Reply, Fault: Drop, Probability: 1},
		}}
		var want [][]byte
		drops, duplicates := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
		for i := range frames {
			copies := 1
			if duplicates.Float64() < 0.01 {
				copies = 2
			}
			if drops.Float64() >= 0.003 && uint64(i+1) != 100*seed {
				want = append(want, slices.Repeat([][]byte{frame(i)}, copies)...)
			}
		}
		var wire recorder
		port := plan.Wrap(&wire, 0, false)
		for sent := 0; sent < frames; {
			n := min(frames-sent, 1+sent%257)
			slots := port.Reserve(n, len(frame(0)))
			for i := range n {
				copy(slots.At(i), frame(sent+i))
			}
			port.Commit(n)
			sent += n
		}
		if _, err := port.Flush(); err != nil || !slices.EqualFunc(wire.frames, want, bytes.Equal) {
			t.Errorf("seed %d: %d frames left, and %d should have; %v", seed, len(wire.frames), len(want), err)
		}
	}
}
