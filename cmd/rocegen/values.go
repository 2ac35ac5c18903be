package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/units"
)

// flagValue is a pflag.Value made of a parser.
type flagValue struct {
	kind    string // as the help shows it
	text    string
	choices []string
	// adds says that a repeated flag adds to its earlier values.
	adds bool
	set  func(text string) error
}

func (v *flagValue) Type() string   { return v.kind }
func (v *flagValue) String() string { return v.text }

func (v *flagValue) Set(text string) error {
	v.text = text
	return v.set(text)
}

// parsed is a flag that parse reads into *to.
func parsed[T any](kind string, to *T, parse func(string) (T, error)) *flagValue {
	return &flagValue{kind: kind, set: func(text string) (err error) {
		*to, err = parse(text)
		return err
	}}
}

// optional makes *to point at value once the flag is given.
func optional[T any](to **T, value func(*T) *flagValue) *flagValue {
	held := new(T)
	v := value(held)
	set := v.set
	v.set = func(text string) error {
		*to = held
		return set(text)
	}
	return unset(v)
}

type integer interface {
	~int | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// count is a whole number with the usual prefixes. What *to holds is the default.
func count[T integer](to *T, least, most uint64) *flagValue {
	v := parsed("N", to, func(text string) (T, error) {
		n, err := units.ParseCount(text, least, most)
		return T(n), err
	})
	if *to != 0 {
		v.text = strconv.FormatUint(uint64(*to), 10)
	}
	return v
}

// choice is one of some names, listed by value. What *to holds is the default.
func choice[T ~uint8](to *T, names []string) *flagValue {
	v := parsed(strings.Join(names, "|"), to, func(text string) (T, error) {
		if i := slices.Index(names, strings.ToLower(text)); i >= 0 {
			return T(i), nil
		}
		return 0, fmt.Errorf("expected one of %s", strings.Join(names, ", "))
	})
	v.text = names[*to]
	v.choices = names
	if len(v.kind) > 24 {
		v.kind = "NAME"
	}
	return v
}

// named is one of the names of a library option, whose default is the first.
func named[T ~string](to *T, names []string) *flagValue {
	var index uint8
	v := choice(&index, names)
	set := v.set
	v.set = func(text string) error {
		err := set(text)
		*to = T(names[index])
		return err
	}
	return v
}

// unset keeps the help from showing a default that depends on other things.
func unset(v *flagValue) *flagValue {
	v.text = ""
	return v
}

// duration is a time of at least least. A bare number is seconds.
func duration(to *time.Duration, least time.Duration) *flagValue {
	v := parsed("DURATION", to, func(text string) (time.Duration, error) {
		d, err := units.ParseDuration(text)
		const longest = 100 * 365 * 24 * time.Hour
		if err != nil || d < least || d > longest {
			return 0, fmt.Errorf("expected a time of at least %v, such as 500ms, 10s or 2m", least)
		}
		return d, nil
	})
	if *to != 0 {
		v.text = to.String()
	}
	return v
}

// messageSize is a count for Options.Size, in which 0 would mean the default.
func messageSize(to *int) *flagValue {
	return parsed("N", to, func(text string) (int, error) {
		n, err := units.ParseCount(text, 0, hook.MaxMessage)
		return cmp.Or(int(n), hook.Empty), err
	})
}

func address(to *netip.Addr) *flagValue {
	return parsed("ADDRESS", to, func(text string) (netip.Addr, error) {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return addr, errors.New("expected an IPv4 or IPv6 address")
		}
		return addr.Unmap().WithZone(""), nil
	})
}

func mac(to *net.HardwareAddr) *flagValue {
	return parsed("MAC", to, func(text string) (net.HardwareAddr, error) {
		if addr, err := net.ParseMAC(text); err == nil && len(addr) == 6 {
			return addr, nil
		}
		return nil, errors.New("expected a MAC address such as 02:00:00:00:00:01")
	})
}
