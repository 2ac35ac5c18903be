package rc

import (
	"testing"
	"time"

	"github.com/rocegen/rocegen/roce"
)

func TestSharersTogetherKeepToTheLargestWindow(t *testing.T) {
	const sharers, burst = 1024, 256
	pool := new(Pool)
	var all []*Requester
	inFlight := 0
	for range sharers {
		r := NewRequester(Config{Transport: Reliable, MTU: 1024, Sharers: sharers, Pool: pool, Patience: time.Second})
		r.window.size = r.window.ceiling
		if all = append(all, r); r.HasRoom() {
			r.Reserve(small, burst)
			inFlight += drain(r, 0)
		}
	}
	if inFlight < MaxWindow || inFlight > MaxWindow+poolBacklog {
		t.Fatalf("%d frames are in flight", inFlight)
	}
	if answer(all[0], 1, roce.ACK, burst-1); !all[sharers-1].HasRoom() {
		t.Error("an ACK made no room for another queue pair")
	}
}
