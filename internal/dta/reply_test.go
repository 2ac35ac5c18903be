package dta

import (
	"bytes"
	"testing"
)

var replyVectors = map[string]Reply{
	"07 80": {LastGood: 7},
	"03 80 d7 00000001 0000000000000002 00000103 00000004": {
		LastGood: 3, Receipt: true, Last: Tag{Translator: 1, Run: 2, Number: 0x103}, Rejected: 4,
	},
	"03 80 d7 00000001 0000000000000002 00000003 00000000 01 00000009": {
		LastGood: 3, Receipt: true, Last: Tag{Translator: 1, Run: 2, Number: 3}, Fate: FatePending, Progress: 9,
	},
}

func TestReplyVectors(t *testing.T) {
	for text, want := range replyVectors {
		if got, ok := ParseReply(unhex(text)); !ok || got != want || !bytes.Equal(want.Append(nil), unhex(text)) {
			t.Errorf("%s: %+v, and back %x", text, got, want.Append(nil))
		}
	}
}

func FuzzParseReply(f *testing.F) {
	for text := range replyVectors {
		f.Add(unhex(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		first, ok := ParseReply(b)
		if !ok {
			return
		}
		again := first.Append(nil)
		if second, ok := ParseReply(again); !ok || second != first || !bytes.HasPrefix(b[gapLen:], again[gapLen:]) {
			t.Errorf("%x became %x", b, again)
		}
	})
}
