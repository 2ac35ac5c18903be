package drive

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
)

// MaxCases is the most workloads of one sweep.
const MaxCases = 256

// Case is one workload of a sweep.
type Case struct {
	sender.Shape
	// QPs is of all senders together, or 0 for the default.
	QPs int
}

// Sweep is some dimensions, each with its values. The first varies slowest.
type Sweep []dimension

type dimension struct {
	name   string
	values []int
}

var largest = map[string]uint64{
	"size": rc.MaxMessage, "redundancy": dta.MaxCopies, "batch": dta.MaxBatch, "qps": sender.MaxQPs,
}

// Add reads NAME=VALUE,VALUE…
func (s *Sweep) Add(text string) error {
	name, list, found := strings.Cut(text, "=")
	d := dimension{name: strings.ToLower(strings.TrimSpace(name))}
	if !found || d.name != "primitive" && largest[d.name] == 0 {
		return fmt.Errorf("expected primitive, size, redundancy, batch or qps with its values, as in size=8,64,1024")
	}
	if s.values(d.name) != nil {
		return fmt.Errorf("%s is swept twice; give all its values at once", d.name)
	}
	cases := 1
	for _, other := range *s {
		cases *= len(other.values)
	}
	for word := range strings.SplitSeq(list, ",") {
		value := slices.Index(dta.PrimitiveNames, strings.ToLower(strings.TrimSpace(word)))
		if d.name != "primitive" {
			n, err := units.ParseCount(word, 1, largest[d.name])
			if err != nil {
				return fmt.Errorf("%s %q: %w", d.name, word, err)
			}
			value = int(n)
		} else if value < 0 {
			return fmt.Errorf("primitive %q: expected one of %s", word, strings.Join(dta.PrimitiveNames, ", "))
		}
		d.values = append(d.values, value)
		if cases*len(d.values) > MaxCases {
			return fmt.Errorf("a sweep has at most %d workloads", MaxCases)
		}
	}
	*s = append(*s, d)
	return nil
}

func (s Sweep) values(name string) []int {
	for _, d := range s {
		if d.name == name {
			return d.values
		}
	}
	return nil
}

// Implied returns the primitive that the sweep is about, for when none is given.
func (s Sweep) Implied() dta.Primitive {
	switch {
	case s.values("batch") != nil:
		return dta.Append
	case slices.ContainsFunc(s.values("size"), func(size int) bool {
		return !slices.Contains(dta.KeyWriteSizes, size)
	}):
		return dta.Write
	}
	return dta.KeyWrite
}

func (c Case) with(name string, value int) Case {
	switch name {
	case "primitive":
		c.Primitive = dta.Primitive(value)
	case "size":
		c.Size = value
	case "redundancy":
		c.Copies = value
	case "batch":
		c.Batch = value
	case "qps":
		c.QPs = value
	}
	return c
}

func (c Case) applicable() Case {
	c.Shape = c.Applicable()
	if c.Primitive == dta.Append {
		c.QPs = 0 // a list has one
	}
	return c
}

// Cases returns every combination, once. A dimension is left out for the
// primitives that it does not apply to, and must apply to some.
func (s Sweep) Cases(base Case) (distinct []Case, err error) {
	cases := []Case{base}
	for _, d := range s {
		var wider []Case
		for _, c := range cases {
			for _, value := range d.values {
				wider = append(wider, c.with(d.name, value))
			}
		}
		cases = wider
	}
	for _, d := range s {
		matters := func(c Case) bool { return c.with(d.name, 1).applicable() != c.with(d.name, 2).applicable() }
		if !slices.ContainsFunc(cases, matters) {
			return nil, usage.Errorf("Search.Sweep %s changes nothing for %v; choose another Options.Primitive",
				d.name, cases[0].Primitive)
		}
	}
	for _, c := range cases {
		c = c.applicable()
		if !slices.Contains(distinct, c) {
			distinct = append(distinct, c)
		}
	}
	return distinct, nil
}
