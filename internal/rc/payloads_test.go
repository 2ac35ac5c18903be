package rc

import (
	"bytes"
	"testing"

	"github.com/rocegen/rocegen/roce"
)

func TestAPayloadStaysUntilItsAcknowledgement(t *testing.T) {
	const size, inFlight, messages = 512, 100, 1000
	r := NewRequester(Config{Transport: Reliable, MTU: 1024, Window: 2 * inFlight, Patience: 1e9})
	first := r.PSN()
	var payloads Payloads
	var held [][]byte
	for i := range messages {
		payload := payloads.Take(r, size)
		copy(payload, bytes.Repeat([]byte{byte(i)}, size))
		held = append(held, payload)
		r.Post(&Message{Length: size, Data: payload})
		drain(r, 1)
		if oldest := i - inFlight; oldest >= 0 {
			if bytes.Count(held[oldest], []byte{byte(oldest)}) != size {
				t.Fatalf("message %d was overwritten before its ACK", oldest)
			}
			answer(r, 1, roce.Syndrome(0x1f), first.Add(oldest))
		}
	}
	if most := inFlight*size/chunkLen + 3; len(payloads.blocks) > most {
		t.Errorf("%d blocks, want at most %d", len(payloads.blocks), most)
	}
}
