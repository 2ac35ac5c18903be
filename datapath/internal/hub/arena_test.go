package hub

import (
	"testing"

	"pgregory.net/rapid"
)

// No byte is lent while the device holds it, and no descriptor crosses a chunk.
func TestArenaNeverLendsWhatIsInUse(t *testing.T) {
	const chunk, size = 2048, 32 << 10
	rapid.Check(t, func(t *rapid.T) {
		a := NewArena(make([]byte, size), make([]Descriptor, 32), chunk)
		for range 200 {
			frame := rapid.SampledFrom([]int{62, 82, 108, 109, 322, 1098, 2048, 2049, 4170}).Draw(t, "frame")
			slots := a.Reserve(rapid.IntRange(1, 40).Draw(t, "n"), frame)
			if slots.Len() == 0 && a.Pending() == 0 {
				t.Fatalf("an empty arena has no room for %d bytes", frame)
			}
			start := size - cap(slots.Mem)
			for i := a.Completed; i != a.Produced; i++ {
				d := a.Descriptor(i)
				overlaps := int(d.Addr) < start+len(slots.Mem) && int(d.Addr)+int(d.Len) > start
				if overlaps || d.Addr%chunk+uint64(d.Len) > chunk {
					t.Fatalf("%+v is pending, and %d bytes at %d were lent", d, len(slots.Mem), start)
				}
			}
			a.Commit(rapid.IntRange(0, slots.Len()).Draw(t, "committed"))
			if a.Pending() > 32 {
				t.Fatalf("%d descriptors are pending", a.Pending())
			}
			a.Completed += uint32(rapid.IntRange(0, a.Pending()).Draw(t, "completed"))
		}
	})
}
