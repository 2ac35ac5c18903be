// Package units owns how numbers are read from the command line and shown to
// people.
package units

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rocegen/rocegen/scenario"
)

var (
	numberForm = regexp.MustCompile(`^(\d{1,30}(?:\.\d{0,30})?(?:[eE]\d{1,2})?|\.\d{1,30}) ?([kKMG]i?)?$`)
	factors    = map[string]int64{
		"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9,
		"ki": 1 << 10, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30,
	}
)

// number reads a number that is not negative, exactly.
func number(text string) (*big.Rat, bool) {
	text = strings.TrimSpace(text)
	if digits, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok {
		n, err := strconv.ParseUint(digits, 16, 64)
		return new(big.Rat).SetUint64(n), err == nil
	}
	parts := numberForm.FindStringSubmatch(text)
	if parts == nil {
		return nil, false
	}
	value, ok := new(big.Rat).SetString(parts[1])
	if !ok {
		return nil, false
	}
	return value.Mul(value, big.NewRat(factors[parts[2]], 1)), true
}

// ParseCount reads a whole number such as 1000, 0x3e8, 1k, 1.5M or 64Ki.
func ParseCount(text string, least, most uint64) (uint64, error) {
	value, ok := number(text)
	if !ok || !value.IsInt() {
		return 0, errors.New("expected a whole number such as 1000, 0x3e8, 100k or 64Ki")
	}
	if n := value.Num(); n.IsUint64() && n.Uint64() >= least && n.Uint64() <= most {
		return n.Uint64(), nil
	}
	if most == math.MaxUint64 && value.Num().IsUint64() {
		return 0, fmt.Errorf("expected at least %d", least)
	}
	return 0, fmt.Errorf("expected a number from %d to %d", least, most)
}

// ParsePositive reads a number above 0 such as 0.5 or 2.5M.
func ParsePositive(text string) (float64, error) {
	value, ok := number(text)
	if !ok || value.Sign() == 0 {
		return 0, errors.New("expected a number above 0 such as 0.5, 1000 or 2.5M")
	}
	f, _ := value.Float64()
	return f, nil
}

// rateSuffixes are tried in order, so "b/s" comes before "/s".
var rateSuffixes = []struct {
	suffix string
	unit   scenario.RateUnit
}{
	{"bps", scenario.BitsPerSecond}, {"bit/s", scenario.BitsPerSecond}, {"b/s", scenario.BitsPerSecond},
	{"pps", scenario.FramesPerSecond}, {"%", scenario.LinkShare}, {"/s", scenario.ReportsPerSecond},
}

// ParseRate reads reports a second (1M), a bit rate (10Gbps), frames a second
// (1Mpps) or a share of the link (50%).
func ParseRate(text string) (rate scenario.Rate, err error) {
	for _, s := range rateSuffixes {
		if cut, ok := strings.CutSuffix(text, s.suffix); ok {
			text = cut
			rate.Unit = s.unit
			break
		}
	}
	rate.Value, err = ParsePositive(text)
	if rate.Unit == scenario.LinkShare {
		rate.Value /= 100
	}
	if err != nil || rate.Unit == scenario.LinkShare && rate.Value > 1 {
		return rate, errors.New("expected reports a second (100k), frames a second (1Mpps), " +
			"a bit rate (10Gbps) or a share of the link up to 100%")
	}
	return rate, nil
}

// SI shows a number with three digits and a prefix, ready for a unit: "1.25 M".
func SI(value float64) string {
	prefix := 0
	for ; value >= 999.5 && prefix < 4; prefix++ {
		value /= 1000
	}
	return fmt.Sprintf("%.3g %s", value, [...]string{"", "k", "M", "G", "T"}[prefix])
}

// Micros shows a time in Microseconds, where 0 means that there is none.
func Micros(us float64) string {
	switch {
	case us == 0:
		return "-"
	case us < 999.5:
		return fmt.Sprintf("%.3g µs", us)
	case us < 999_500:
		return fmt.Sprintf("%.3g ms", us/1e3)
	}
	return fmt.Sprintf("%.3g s", us/1e6)
}

// Grouped shows a count with commas: 1,000,000.
func Grouped(n uint64) string {
	if n < 1000 {
		return strconv.FormatUint(n, 10)
	}
	return fmt.Sprintf("%s,%03d", Grouped(n/1000), n%1000)
}

// ParseTime reads RFC 3339 or seconds since 1970.
func ParseTime(text string) (time.Time, error) {
	const year2001, year2286 = 1e9, 1e10
	seconds, err := strconv.ParseFloat(strings.TrimPrefix(text, "@"), 64)
	if err == nil && seconds >= year2001 && seconds < year2286 {
		whole, fraction := math.Modf(seconds)
		return time.Unix(int64(whole), int64(fraction*1e9)), nil
	}
	if t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err == nil {
		return t, nil
	}
	return time.Time{}, errors.New(
		"expected a time such as 2030-01-02T15:04:05Z, or seconds since 1970 as from `date -d +5sec +%s`")
}
