package dta

import (
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func unhex(text string) []byte {
	b, _ := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	return b
}

var reportVectors = map[string]Report{
	"01 00 00 02 deadbeef 01020304": {Long: true, Redundancy: 2, Key: 0xdeadbeef, Data: unhex("01020304")},
	"01 80 08 00000001 0102030405060708090a0b0c": {
		Immediate: true, Redundancy: 8, Key: 1, Data: unhex("0102030405060708090a0b0c"),
	},
	"02 00 60 00000003 00000009": {
		Primitive: Append, Long: true, Retransmittable: true, Opening: true, Key: 3, Data: unhex("00000009"),
	},
	"d7 00000001 0000000000000002 00000103 02 03 40 00000003 00000009": {
		Tagged: true, Tag: Tag{Translator: 1, Run: 2, Number: 0x103},
		Primitive: Append, Long: true, Sequence: 3, Retransmittable: true, Key: 3, Data: unhex("00000009"),
	},
	"02 00 00000003 00000009": {Primitive: Append, Key: 3, Data: unhex("00000009")},
	"02 ff c0 00000003 00000009": {
		Primitive:       Append,
		Long:            true,
		Sequence:        255,
		Immediate:       true,
		Retransmittable: true,
		Key:             3,
		Data:            unhex("00000009"),
	},
	"03 00 01 00000007 0100000000000002": {
		Primitive: KeyIncrement, Redundancy: 1, Key: 7, Data: unhex("0100000000000002"),
	},
	"04 05 40 00000007 05 0000002a": {
		Primitive:       Postcard,
		Long:            true,
		Sequence:        5,
		Retransmittable: true,
		Key:             7,
		Hop:             5,
		Data:            unhex("0000002a"),
	},
}

func TestReportVectors(t *testing.T) {
	for text, want := range reportVectors {
		var got Report
		b := unhex(text)
		err := ParseReport(b, &got)
		if err != nil || !reflect.DeepEqual(got, want) || string(want.Append(nil)) != string(b) {
			t.Errorf("%s: %+v, %v, and back %x", text, got, err, want.Append(nil))
		}
		if testing.AllocsPerRun(10, func() { _ = ParseReport(b, &got) }) != 0 {
			t.Errorf("%s: parsing allocates", text)
		}
	}
}

func TestOnlyTheDocumentedLengthsAreReports(t *testing.T) {
	got := map[byte][]int{}
	for opcode := range byte(7) {
		for length := 1; length < 100; length++ {
			if ParseReport(append([]byte{opcode}, strings.Repeat("\x01", length-1)...), new(Report)) == nil {
				got[opcode] = append(got[opcode], length)
			}
		}
	}
	want := map[byte][]int{3: {15, 16}, 4: {11, 12}}
	for size := 4; size <= 60; size += 4 {
		want[1] = append(want[1], 7+size, 8+size)
		if size <= 32 {
			want[2] = append(want[2], 6+size, 7+size)
		}
	}
	if !reflect.DeepEqual(got, want) || slices.Max(want[1]) != MaxReportLen {
		t.Error(got)
	}
	for text, want := range map[string]error{
		"": errOpcode, "01 00 00 00000001 00000001": errRedundancy, "01 00 09 00000001 00000001": errRedundancy,
		"04 00 00000001 00 00000001": errHop, "04 00 00000001 06 00000001": errHop,
	} {
		if err := ParseReport(unhex(text), new(Report)); !errors.Is(err, want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzParseReport(f *testing.F) {
	for text := range reportVectors {
		f.Add(unhex(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second Report
		if ParseReport(b, &first) != nil {
			return
		}
		again := first.Append(nil)
		if len(again) != len(b) || ParseReport(again, &second) != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%x became %x", b, again)
		}
	})
}
