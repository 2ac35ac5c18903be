package connect

import (
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
)

func TestRegionFrom(t *testing.T) {
	message := []byte{1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 16, 0, 9, 0, 0, 0}
	given := dta.Region{Addr: 64, Len: 128, RKey: 5}
	for text, want := range map[string]dta.Region{
		"rep:addr=be64@0,len=be32@8,rkey=le32@12": {Addr: 0x0102030405060708, Len: 4096, RKey: 9},
		"SEND: addr=le64@0, len=le32@8":           {Addr: 0x0807060504030201, Len: 1 << 20, RKey: 5},
		"rep:rkey=be32@4":                         {Addr: 64, Len: 128, RKey: 0x05060708},
	} {
		from, err := ParseRegionFrom(text)
		got, misfit := from.read(message, given)
		if err != nil || misfit != nil || got != want {
			t.Errorf("%s: %+v, %v, %v", text, got, err, misfit)
		}
	}
	for text, want := range map[string]string{
		"addr=be64@0":                 "rep: or send:",
		"rep:":                        "expected addr",
		"rep:addr=be16@0":             "expected addr",
		"rep:len=be32@0,len=be32@4":   "each once",
		"rep:addr=be64@0,rkey=be32@4": "overlaps addr",
		"rep:addr=be64@190":           "at most 196",
		"send:addr=be64@12":           "it has 16 bytes",
		"rep:rkey=be64@0":             "no region",
	} {
		from, err := ParseRegionFrom(text)
		if err == nil {
			_, err = from.read(message, given)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzRegionFrom(f *testing.F) {
	f.Add("rep:"+RegionFromExample, []byte("0123456789abcdef\x1b[2J"))
	f.Fuzz(func(t *testing.T, text string, message []byte) {
		if shown := showData(message); strings.ContainsFunc(shown, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			t.Fatalf("%q", shown)
		}
		if from, err := ParseRegionFrom(text); err == nil {
			if r, err := from.read(message, dta.Region{}); err == nil && r.Addr+max(1, r.Len)-1 < r.Addr {
				t.Fatalf("%+v", r)
			}
		}
	})
}
