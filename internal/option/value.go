package option

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// Value is a variable with the parser and the range of its option. The commands also use
// Values for flags of their own.
type Value struct {
	// Kind names the text in the help.
	Kind    string
	Choices []string
	// Adds says that a repeated flag adds to its earlier values.
	Adds bool
	Set  func(text string) error
	// FromMap, if set, spells a map in a file as the texts for Set.
	FromMap func([]Part) ([]string, error)

	isZero func() bool
	// check says what is wrong with a value that a program has set, as the rest of a sentence that
	// starts with the option's name. The zero value is never wrong.
	check func() error
}

// The kinds that the commands look for.
const (
	KindSwitch = "bool"
	KindFile   = "FILE"
)

// Longest bounds every duration, so that no deadline overflows.
const Longest = 100 * 365 * 24 * time.Hour

// Parsed is a value that parse reads into *to.
func Parsed[T any](kind string, to *T, parse func(string) (T, error)) Value {
	return Value{Kind: kind, Set: func(text string) (err error) {
		*to, err = parse(text)
		return err
	}}
}

// checked adds the check of what a program has set.
func (v Value) checked(check func() error) Value {
	v.check = check
	return v
}

// require returns the error of a check, unless ok.
func require(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Text takes any text.
func Text(kind string, to *string) Value {
	return Parsed(kind, to, func(text string) (string, error) { return text, nil })
}

// Switch is on when its flag is given.
func Switch(to *bool) Value { return Parsed(KindSwitch, to, strconv.ParseBool) }

// Integer is the type of a Count.
type Integer interface {
	~int | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Count is a whole number with the usual prefixes.
func Count[T Integer](to *T, least, most uint64) Value {
	v := Parsed("N", to, func(text string) (T, error) {
		n, err := units.ParseCount(text, least, most)
		return T(n), err
	})
	v.isZero = func() bool { return *to == 0 }
	return v.checked(func() error {
		return require(*to == 0 || *to > 0 && uint64(*to) >= least && uint64(*to) <= most,
			"is from %d to %d, not %d", least, most, *to)
	})
}

// Positive is a number above 0, with the usual prefixes.
func Positive(kind string, to *float64) Value {
	return Parsed(kind, to, units.ParsePositive).checked(func() error { return checkPositive(*to) })
}

func checkPositive(value float64) error {
	return require(value >= 0 && value <= math.MaxFloat64, "is a finite number of at least 0, not %v", value)
}

// Duration is a time of at least least. A bare number is seconds.
func Duration(to *time.Duration, least time.Duration) Value {
	v := Parsed("DURATION", to, func(text string) (time.Duration, error) {
		d, err := units.ParseDuration(text)
		if err != nil || d < least || d > Longest {
			return 0, fmt.Errorf("expected a time of at least %v, such as 500ms, 10s or 2m", least)
		}
		return d, nil
	})
	v.isZero = func() bool { return *to == 0 }
	return v.checked(func() error {
		return require(*to >= 0 && *to <= Longest, "is from 0 to %v, not %v", Longest, *to)
	})
}

// percent is a share below the whole. A bare number other than 0 could mean either a share
// or a percentage, so it is refused.
func percent(to *float64) Value {
	return Parsed("PERCENT", to, func(text string) (float64, error) {
		number, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
		value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if err == nil && value >= 0 && value < 100 && (marked || value == 0) {
			return value / 100, nil
		}
		return 0, errors.New("expected a percentage below 100, such as 0.01% or 5%")
	}).checked(func() error { return require(*to >= 0 && *to < 1, "is at least 0 and below 1, not %v", *to) })
}

// Choice is any of a type's values.
func Choice[T scenario.Choice[T]](to *T) Value { return Among(to, (*to).Values()...) }

// Among is one of some names.
func Among[T ~string](to *T, values ...T) Value {
	var names []string
	for _, value := range values {
		names = append(names, string(value))
	}
	list := strings.Join(names, ", ")
	v := Parsed(strings.Join(names, "|"), to, func(text string) (T, error) {
		name := T(strings.ToLower(strings.TrimSpace(text)))
		return name, require(slices.Contains(values, name), "expected one of %s", list)
	})
	v.Choices = names
	v.isZero = func() bool { return *to == "" }
	if len(v.Kind) > 24 {
		v.Kind = "NAME"
	}
	return v.checked(func() error {
		return require(*to == "" || slices.Contains(values, *to), "%q is none of %s", *to, list)
	})
}

// Optional makes *to point at the value once it is set, for an option whose 0 is no default.
func Optional[T any](to **T, value func(*T) Value) Value {
	held := new(T)
	if *to != nil {
		*held = **to
	}
	v := value(held)
	set := v.Set
	v.Set = func(text string) error {
		*to = held
		return set(text)
	}
	v.isZero = func() bool { return *to == nil }
	return v
}

func optionalCount[T Integer](to **T, most uint64) Value {
	return Optional(to, func(n *T) Value { return Count(n, 0, most) })
}

// Address is an IP address.
func Address(to *netip.Addr) Value {
	return Parsed("ADDRESS", to, func(text string) (netip.Addr, error) {
		addr, err := netip.ParseAddr(text)
		return addr.Unmap().WithZone(""), require(err == nil, "expected an IPv4 or IPv6 address")
	})
}

func mac(to *net.HardwareAddr) Value {
	const length = 6
	return Parsed("MAC", to, func(text string) (net.HardwareAddr, error) {
		addr, err := net.ParseMAC(text)
		return addr, require(err == nil && len(addr) == length, "expected a MAC address such as 02:00:00:00:00:01")
	}).checked(func() error { return require(*to == nil || len(*to) == length, "has %d bytes", length) })
}

// List is a list with commas, to which a repeated flag adds.
func List[T any](kind string, to *[]T, parse func(string) (T, error)) Value {
	return Value{Kind: kind, Adds: true, Set: func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			*to = append(*to, value)
		}
		return nil
	}}
}

// ListOf is a List whose items are read as item reads one value.
func ListOf[T any](to *[]T, item func(*T) Value) Value {
	return List("LIST", to, func(text string) (value T, err error) {
		err = item(&value).Set(text)
		return value, err
	})
}

// numbers is a list of queues or CPUs, such as 0,4-7.
func numbers(to *[]int) Value {
	return Parsed("LIST", to, units.ParseList).checked(func() error {
		outside := func(n int) bool { return n < 0 || n > math.MaxInt16 }
		return require(!slices.ContainsFunc(*to, outside), "has numbers from 0 to %d, not %v", math.MaxInt16, *to)
	})
}
