package rc

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/roce"
)

// Whatever is lost, a UC responder executes every message that arrives whole, and nothing of the
// others after their first gap. It never answers.
func TestUCDropsOnlyBrokenMessages(t *testing.T) {
	const mtu, slots = 256, 8
	rapid.Check(t, func(t *rapid.T) {
		region := &Region{Addr: testAddr, RKey: testKey, Access: RemoteWrite, Mem: make([]byte, slots*3*mtu)}
		var losses Losses
		psn := roce.PSN(roce.Mask24 - 5)
		r := NewResponder(ResponderConfig{MTU: mtu, Region: region, Service: roce.UC, Losses: &losses})
		want := make([]byte, len(region.Mem))
		var missed, partial uint64
		for slot := range slots {
			ops := rapid.SampledFrom([][]roce.Opcode{
				{roce.WriteOnly}, {roce.WriteFirst, roce.WriteLast},
				{roce.WriteFirst, roce.WriteMiddle, roce.WriteLast},
			}).Draw(t, "message")
			whole := true
			arrived := false
			for i, op := range ops {
				p := write(roce.UC|op, psn, slot*3*mtu, len(ops)*mtu, mtu)
				psn = psn.Add(1)
				if slot > 0 && slot < slots-1 && rapid.IntRange(0, 3).Draw(t, "lost") == 0 {
					whole = false
					missed++
					continue
				}
				arrived = true
				if whole {
					copy(want[(slot*3+i)*mtu:], p.Payload)
				}
				if outcome := r.Handle(0, &p, false); (outcome == Executed) != whole {
					t.Fatalf("frame %d of message %d: %v", i, slot, outcome)
				}
			}
			if arrived && !whole {
				partial++
			}
		}
		counted := losses.Messages <= partial && losses.Messages >= min(1, partial) // one gap may cut two
		if !bytes.Equal(region.Mem, want) || losses.Frames != missed || !counted || r.Pending() {
			t.Fatalf("%+v, with %d frames lost and %d messages in part", losses, missed, partial)
		}
	})
}

func TestUCGoesOnAfterAFailedCheck(t *testing.T) {
	region := &Region{Addr: testAddr, RKey: testKey, Access: RemoteWrite, Mem: make([]byte, testLen)}
	var losses Losses
	r := NewResponder(ResponderConfig{MTU: 256, Region: region, Service: roce.UC, Losses: &losses})
	var got []Outcome
	for _, p := range []roce.Packet{
		write(roce.UC|roce.WriteFirst, 7, testLen, 512, 256), write(roce.UC|roce.WriteLast, 8, 0, 0, 256),
		write(roce.UC|roce.SendOnly, 9, 0, 0, 4), write(roce.UC|roce.WriteOnly, 10, 0, 8, 4),
		write(roce.UC|roce.WriteOnly, 11, 0, 4, 4),
	} {
		got = append(got, r.Handle(0, &p, false))
	}
	want := []Outcome{Discarded, Broken, Discarded, Discarded, Executed}
	if !slices.Equal(got, want) || losses != (Losses{}) || r.Pending() || r.Dead() {
		t.Errorf("%v, %+v", got, losses)
	}
}
