package units

import (
	"math"
	"testing"

	"github.com/rocegen/rocegen/scenario"
)

func TestParseCount(t *testing.T) {
	for text, want := range map[string]uint64{
		"010":                  10,
		"0x3E8":                1000,
		"1k":                   1000,
		"1.5M":                 1.5e6,
		"64Ki":                 65536,
		"1Gi":                  1 << 30,
		"1e6":                  1e6,
		"18446744073709551615": math.MaxUint64,
	} {
		if got, err := ParseCount(text, 1, math.MaxUint64); got != want || err != nil {
			t.Errorf("%s: %d, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "0", "-1", "1.5", "1m", "1,000", "0x", "1/2", "18446744073709551616", "1e99G", "NaN",
	} {
		if got, err := ParseCount(text, 1, math.MaxUint64); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestParseRate(t *testing.T) {
	for text, want := range map[string]scenario.Rate{
		"0.5": {Value: 0.5}, "2M": {Value: 2e6}, "10Gbps": {Value: 1e10, Unit: scenario.BitsPerSecond},
		"1Mpps": {Value: 1e6, Unit: scenario.FramesPerSecond}, "50%": {Value: 0.5, Unit: scenario.LinkShare},
	} {
		if got, err := ParseRate(text); got != want || err != nil {
			t.Errorf("%s: %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"0", "101%", "10GBps", "fast", "-5"} {
		if got, err := ParseRate(text); err == nil {
			t.Errorf("%q was read as %+v", text, got)
		}
	}
}

func FuzzNumbers(f *testing.F) {
	f.Add("1.5Mi")
	f.Add("10Gbps")
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseCount(text, 5, 1000); err == nil && (n < 5 || n > 1000) {
			t.Errorf("%q gave %d", text, n)
		}
		if r, err := ParseRate(text); err == nil && !(r.Value > 0 && r.Value < math.Inf(1)) {
			t.Errorf("%q gave %+v", text, r)
		}
	})
}

func TestParseTime(t *testing.T) {
	for _, text := range []string{
		"1893456000.5", "@1893456000.5", "2030-01-01T00:00:00.5Z", "2030-01-01 01:00:00,5+01:00",
	} {
		if got, err := ParseTime(text); err != nil || got.UnixMilli() != 1893456000500 {
			t.Errorf("%s: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"5", "NaN", "1893456000500", "12:00"} {
		if got, err := ParseTime(text); err == nil {
			t.Errorf("%s was read as %v", text, got)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	f.Add("2030-01-01T00:00:00Z")
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := ParseTime(text); err != nil && !at.IsZero() {
			t.Errorf("%v comes with the error %v", at, err)
		}
	})
}
