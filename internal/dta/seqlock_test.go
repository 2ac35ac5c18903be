package dta

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/rocegen/rocegen/internal/stamp"
)

func TestWriteRunIsWriteUntilARequestLeavesItsSlot(t *testing.T) {
	const slots, count, stride = 1024, 50, stamp.RecordBody + maxSlotLen
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var quick int
	for range 500 {
		slotLen := 16 << random.IntN(3)
		size := 1 + random.IntN(min(maxSlotLen, slotLen+4))
		got, want := make([]byte, slots*slotLen), make([]byte, slots*slotLen)
		base := [...]uint64{0, 4096, math.MaxUint64 - uint64(len(got)) + 1}[random.IntN(3)]
		requests := make([]byte, count*stride)
		_, _ = source.Read(requests)
		var run, each Seqlocks
		const held = 7 // by another writer
		run[held].Store(held + 1)
		each[held].Store(held + 1)
		fit := 0
		for i := range count {
			offset := random.IntN(slots)*slotLen + random.IntN(max(1, slotLen-size+1))
			if random.IntN(30) == 0 {
				offset = [...]int{-slotLen, len(got), slotLen - size + 1}[random.IntN(3)]
			}
			be.PutUint64(requests[i*stride:], base+uint64(offset))
			if fit == i && size >= atomicLen && offset >= 0 && offset < len(got) && offset%slotLen+size <= slotLen &&
				offset/slotLen%len(run) != held {
				each.Write(want, slotLen, offset, requests[i*stride+stamp.RecordBody:][:size])
				fit++
			}
		}
		if n := run.WriteRun(got, slotLen, base, requests, stride, size); n != fit || !bytes.Equal(got, want) {
			t.Fatalf("%d bytes into slots of %d: %d written, not %d, or other bytes", size, slotLen, n, fit)
		}
		for i := range run {
			if run[i].Load() != each[i].Load() {
				t.Fatalf("seqlock %d is %#x, not %#x", i, run[i].Load(), each[i].Load())
			}
		}
		quick += fit
	}
	if quick < 1000 {
		t.Errorf("only %d requests took the quick way", quick)
	}
}
