package rc

import (
	"bytes"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/roce"
)

func TestAPayloadStaysUntilItsAcknowledgement(t *testing.T) {
	const size, inFlight, messages = 512, 100, 1000
	r := NewRequester(Config{Transport: Reliable, MTU: 1024, Window: 2 * inFlight, Patience: 1e9})
	first := r.PSN()
	var held [][]byte
	distinct := map[*byte]bool{}
	for i := 0; i < messages; {
		both := r.Lend(2 * size)
		distinct[&both[0]] = true
		for payload := range slices.Chunk(both, size) {
			copy(payload, bytes.Repeat([]byte{byte(i)}, size))
			held = append(held, payload)
			r.Post(&Message{Length: size, Data: payload})
			i++
		}
		drain(r, 1)
		for oldest := i - 1 - inFlight; oldest >= 0 && oldest <= i-inFlight; oldest++ {
			if bytes.Count(held[oldest], []byte{byte(oldest)}) != size {
				t.Fatalf("message %d was overwritten before its ACK", oldest)
			}
			answer(r, 1, roce.Syndrome(0x1f), first.Add(oldest))
		}
	}
	if most := inFlight/2 + 3; len(distinct) > most {
		t.Errorf("%d loans, want at most %d", len(distinct), most)
	}
}
