package option

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// Sweepable says that a search can vary an option.
type Sweepable struct {
	// About is the primitive that a sweep of the option implies, if any. Of several swept
	// options, the first in the table decides.
	About scenario.Primitive
	// Reconnects says that each value needs the link or the connections anew.
	Reconnects bool
}

// sweepables stands in a row's help for the flags that can be swept.
const sweepables = "{sweepables}"

func sweepableFlags() string {
	var flags []string
	for _, r := range Table {
		if r.Sweep != nil {
			flags = append(flags, r.Flag)
		}
	}
	return units.Choices(flags)
}

// MaxCases is the most workloads of one sweep.
const MaxCases = 256

// Dimension is an option with the values that a sweep gives it, as they were typed.
type Dimension struct {
	*Row
	Values []string
}

// ParseSweep reads dimensions of the form NAME=VALUE,VALUE…
func ParseSweep(texts []string) (sweep []Dimension, err error) {
	cases := 1
	for _, text := range texts {
		name, list, found := strings.Cut(text, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		i := slices.IndexFunc(Table, func(r *Row) bool { return r.Sweep != nil && r.Flag == name })
		if !found || i < 0 {
			return nil, fmt.Errorf("expected %s with its values, as in size=8,64,1024", sweepableFlags())
		}
		d := Dimension{Table[i], strings.SplitN(list, ",", MaxCases+1)}
		if slices.ContainsFunc(sweep, func(other Dimension) bool { return other.Row == d.Row }) {
			return nil, fmt.Errorf("%s is swept twice; give all its values at once", name)
		}
		if cases *= len(d.Values); cases > MaxCases {
			return nil, fmt.Errorf("a sweep has at most %d workloads", MaxCases)
		}
		for _, value := range d.Values {
			if err := d.Value(new(Settings)).Set(value); err != nil {
				return nil, fmt.Errorf("%s %q: %w", name, value, err)
			}
		}
		sweep = append(sweep, d)
	}
	return sweep, nil
}
