package rc

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

// framesUnderLoss posts WRITEs one by one or as runs, and describes all that the requester then does.
func framesUnderLoss(seed uint64, asRuns bool) (events []string) {
	source := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)})
	random := rand.New(source)
	r := NewRequester(Config{
		Transport: Transport(seed % 3), MTU: 256, PSN: roce.Mask24 - 20, Window: 1 + random.IntN(90), Patience: time.Hour,
	})
	first := r.PSN()
	for now := range clock.Time(60) {
		size, addrs := 1+random.IntN(256), make([]uint64, 1+random.IntN(70))
		data := make([]byte, size*len(addrs))
		_, _ = source.Read(data)
		for i := range addrs {
			if addrs[i] = random.Uint64(); !asRuns {
				r.Post(&Message{Addr: addrs[i], Length: size, Data: data[i*size:][:size]})
			}
		}
		if asRuns {
			r.PostWrites(addrs, data)
		}
		for range random.IntN(4) {
			if b := r.Next(now, 1+random.IntN(80)); b != nil {
				for i := range b.Segments {
					p := b.Expand(i, nil)
					events = append(events, fmt.Sprint(b.Packet.PSN.Add(i), b.Packet.AckReq, p.Opcode, p.RETH)+string(p.Payload))
				}
				r.Sent(now)
			}
		}
		syndrome := [...]roce.Syndrome{roce.ACK, roce.ACK, roce.NAKSequence}[random.IntN(3)]
		answer(r, now, syndrome, first.Add(int(r.acked)+random.IntN(1+int(r.next-r.acked))))
		if random.IntN(20) == 0 {
			events = append(events, fmt.Sprint(r.Abandon(), r.Posted()))
		}
	}
	return append(events, fmt.Sprint(r.Counters, r.Err(), r.messagesBefore(r.next), r.queue.pool.waiting))
}

func TestARunOfWritesIsSentAsItsMessagesAre(t *testing.T) {
	for seed := range uint64(30) {
		got, want := framesUnderLoss(seed, true), framesUnderLoss(seed, false)
		if len(want) < 10 || !slices.Equal(got, want) {
			t.Fatalf("seed %d: %d events, which end in %s; want %d and %s",
				seed, len(got), got[len(got)-1], len(want), want[len(want)-1])
		}
	}
}
