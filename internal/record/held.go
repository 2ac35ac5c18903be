package record

import (
	"bytes"
	"fmt"
	"iter"
)

// Held returns the records in the memory of a settled ring, and of those that follow it with Every. A
// tail tells which there are, and they then come oldest first. Without one that counts, a slot of zeros
// is taken to be empty.
func (r Ring) Held(memory []byte, recordLen int) (iter.Seq[[]byte], error) {
	length := uint64(len(memory))
	if err := r.Fit(recordLen, length); err != nil {
		return nil, err
	}
	rings := []Ring{r}
	for r.Every != 0 {
		next := r.Nth(len(rings))
		if next.Fit(recordLen, length) != nil {
			break
		}
		rings = append(rings, next)
	}
	ends := make([]uint64, len(rings))
	for i, r := range rings {
		if !r.Tail.Exists() {
			continue
		}
		value := r.Tail.Get(memory[r.Tail.Offset:])
		var ok bool
		if ends[i], ok = r.Advance(&r.Tail, 0, value); !ok {
			return nil, fmt.Errorf("the tail at offset %d holds %d, which names no record", r.Tail.Offset, value)
		}
	}
	// A narrow tail may have wrapped, and an index does at each lap.
	counts := r.Tail.Len == 8 && r.Unit != Index
	return func(yield func([]byte) bool) {
		for i, r := range rings {
			for n := range r.Slots {
				slot := (ends[i]%r.Slots + n) % r.Slots
				b := memory[r.At(slot):][:recordLen]
				shown := slot < ends[i] || !counts && bytes.Count(b, []byte{0}) < len(b)
				if shown && !yield(b) {
					return
				}
			}
		}
	}, nil
}
