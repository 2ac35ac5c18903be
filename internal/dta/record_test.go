package dta

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

func TestNoTailCoversARecordThatWasAbandoned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const slots = 11
		target := NewTarget(&scenario.Options{
			Primitive: scenario.Record, Record: "seq:le64=seq+1", Ring: "offset=8,tail=le64@0",
			Batch: rapid.IntRange(1, 9).Draw(t, "batch"),
		})
		memory := make([]byte, 8+8*slots)
		if err := target.Fit(uint64(len(memory))); err != nil {
			t.Fatal(err)
		}
		q := rc.NewRequester(rc.Config{Transport: rc.Blind, MTU: roce.MinMTU})
		w := RecordWriterOf(NewWriter(target, q))
		var shown, owed uint64
		for range 10 {
			for range rapid.IntRange(1, 3).Draw(t, "writes") {
				n := rapid.IntRange(1, 20).Draw(t, "reports")
				w.Write(&Reports{Keys: make([]uint32, n), Data: make([]byte, 8*n), Width: 8})
				owed += uint64(n)
			}
			for frames := rapid.IntRange(0, 30).Draw(t, "frames"); frames > 0 && q.Unsent() > 0; frames-- {
				p := q.Next(0, 1).Expand(0, make([]byte, roce.MinMTU))
				copy(memory[p.RETH.Addr:], p.Payload)
				q.Sent(0)
				for ; shown < le.Uint64(memory); shown++ {
					if got := le.Uint64(memory[8+8*(shown%slots):]); got != shown+1 {
						t.Fatalf("the tail shows record %d, and its slot holds %d", shown, got-1)
					}
				}
			}
			abandoned, _ := w.Abandon()
			if owed -= abandoned; owed != shown {
				t.Fatalf("%d records were not abandoned, and %d shown", owed, shown)
			}
		}
	})
}
