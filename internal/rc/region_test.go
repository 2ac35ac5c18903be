package rc

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/rocegen/rocegen/roce"
)

// streaming returns a responder whose region is so large that long payloads go past the cache.
func streaming(t *testing.T) (*Responder, []byte) {
	region := &Region{Addr: testAddr, RKey: testKey, Access: RemoteWrite, Mem: make([]byte, 16<<20)}
	if !region.streams(1024) {
		t.Fatal("the region is too small to stream")
	}
	return NewResponder(ResponderConfig{MTU: roce.MaxMTU, Region: region}), region.Mem
}

func execute(t *testing.T, r *Responder, offset int, payload []byte) {
	p := write(roce.WriteOnly, r.Expected(), offset, len(payload), 0)
	p.AckReq, p.Payload = false, payload
	if outcome := r.Handle(0, &p, false); outcome != Executed {
		t.Fatalf("%d bytes at %d: %v", len(payload), offset, outcome)
	}
}

func TestLongAndShortWritesOverlapInOrder(t *testing.T) {
	const area = 16 << 10
	r, mem := streaming(t)
	source := rand.NewChaCha8([32]byte{})
	random, want := rand.New(source), make([]byte, 2*area)
	for range 2000 {
		offset := random.IntN(area)
		payload := want[offset:][:1+random.IntN(int(roce.MaxMTU))]
		_, _ = source.Read(payload)
		if execute(t, r, offset, payload); !bytes.Equal(mem[:len(want)], want) {
			t.Fatalf("%d bytes at %d left other bytes than a copy does", len(payload), offset)
		}
	}
}
