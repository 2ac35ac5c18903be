package inject

import (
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
	plan := Plan{Rules: []Rule{{Class: Data, Fault: Drop, Probability: 0.5}}}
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
