package dta

import "testing"

// FuzzPrivateData reads anything as an intent and as a mark, and writes back what it has read.
func FuzzPrivateData(f *testing.F) {
	f.Add((&Intent{ToNote, Postcard, Usage{Redundancy: 5, MaxValue: 1 << 20, Untold: true}}).Encode())
	f.Add((&Mark{Primitive: Append, SlotLen: 4, Head: 7, Slots: 16, Private: true}).Encode())
	f.Add([]byte("rocegen"))
	f.Fuzz(func(t *testing.T, private []byte) {
		intent := ParseIntent(private)
		if again := ParseIntent(intent.Encode()); again != intent {
			t.Errorf("%+v became %+v", intent, again)
		}
		if q := intent.Usage.Query(KeyWrite); q.Redundancy < 1 || max(q.Redundancy, q.MostRedundancy) > MaxRedundancy {
			t.Errorf("%+v gives %+v", intent, q)
		}
		if mark := ParseMark(private); mark != nil && *ParseMark(mark.Encode()) != *mark {
			t.Errorf("%+v has changed", mark)
		}
	})
}
