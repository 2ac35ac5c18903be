package drive

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
)

// MaxCases is the most workloads of one sweep.
const MaxCases = 256

// Case is one workload of a sweep.
type Case struct {
	sender.Shape
	// QPs is of all senders together, or 0 for the default.
	QPs        int
	Interleave int
	// RegionLen is 0 unless it is swept.
	RegionLen uint64
}

// setting is something that a sweep can vary. Its values are names, or numbers in a range.
type setting struct {
	name        string
	choices     []string
	least, most uint64
	set         func(c *Case, value int)
	// implies, if set, returns the primitive that those values are about, if they tell.
	implies func(values []int) (p dta.Primitive, ok bool)
}

func always(p dta.Primitive) func([]int) (dta.Primitive, bool) {
	return func([]int) (dta.Primitive, bool) { return p, true }
}

// settings is in the order in which they imply a primitive.
var settings = []setting{
	{name: "primitive", choices: dta.PrimitiveNames, set: func(c *Case, v int) { c.Primitive = dta.Primitive(v) }},
	{
		name: "op", choices: dta.OperationNames, implies: always(dta.Write),
		set: func(c *Case, v int) { c.Operation = dta.Operation(v) },
	},
	{
		name: "batch", least: 1, most: dta.MaxBatch, implies: always(dta.Append),
		set: func(c *Case, v int) { c.Batch = v },
	},
	{
		name: "entry-size", least: 1, most: dta.MaxData, implies: always(dta.Append),
		set: func(c *Case, v int) { c.EntrySize = v },
	},
	{
		name: "interleave", least: 1, most: workload.MaxInterleave, implies: always(dta.Postcard),
		set: func(c *Case, v int) { c.Interleave = v },
	},
	{
		name: "cache", least: 1, most: dta.MaxCacheRows, implies: always(dta.Postcard),
		set: func(c *Case, v int) { c.Caching.Rows = v },
	},
	{
		name: "redundancy", least: 1, most: dta.MaxRedundancy, implies: always(dta.KeyWrite),
		set: func(c *Case, v int) { c.Redundancy = v },
	},
	{
		name: "size", most: rc.MaxMessage, set: func(c *Case, v int) { c.Size = cmp.Or(v, sender.Empty) },
		implies: func(sizes []int) (dta.Primitive, bool) {
			unknownToDTA := func(size int) bool { return !slices.Contains(dta.KeyWriteSizes, size) }
			return dta.Write, slices.ContainsFunc(sizes, unknownToDTA)
		},
	},
	{name: "region-len", least: 1, most: math.MaxInt64, set: func(c *Case, v int) { c.RegionLen = uint64(v) }},
	{name: "qps", least: 1, most: sender.MaxQPs, set: func(c *Case, v int) { c.QPs = v }},
}

func (s *setting) parse(word string) (int, error) {
	if s.choices == nil {
		n, err := units.ParseCount(word, s.least, s.most)
		return int(n), err
	}
	if i := slices.Index(s.choices, strings.ToLower(strings.TrimSpace(word))); i >= 0 {
		return i, nil
	}
	return 0, fmt.Errorf("expected one of %s", strings.Join(s.choices, ", "))
}

// Sweep is some dimensions, each with its values. The first varies slowest.
type Sweep []dimension

type dimension struct {
	*setting
	values []int
}

// Add reads NAME=VALUE,VALUE…
func (s *Sweep) Add(text string) error {
	name, list, found := strings.Cut(text, "=")
	name = strings.ToLower(strings.TrimSpace(name))
	var d dimension
	var names []string
	for i := range settings {
		names = append(names, settings[i].name)
		if settings[i].name == name {
			d.setting = &settings[i]
		}
	}
	if !found || d.setting == nil {
		return fmt.Errorf("expected %s with its values, as in size=8,64,1024", units.Choices(names))
	}
	if s.values(name) != nil {
		return fmt.Errorf("%s is swept twice; give all its values at once", name)
	}
	cases := 1
	for _, other := range *s {
		cases *= len(other.values)
	}
	for word := range strings.SplitSeq(list, ",") {
		value, err := d.parse(word)
		if err != nil {
			return fmt.Errorf("%s %q: %w", name, word, err)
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

// Varies returns the first of some settings that is swept, or "".
func (s Sweep) Varies(names ...string) string {
	for _, name := range names {
		if s.values(name) != nil {
			return name
		}
	}
	return ""
}

// VariesSize reports whether the cases differ in the size of their data.
func (s Sweep) VariesSize() bool { return len(s.values("size")) > 1 || len(s.values("entry-size")) > 1 }

// Implied returns the primitive that the sweep is about, for when none is given.
func (s Sweep) Implied() dta.Primitive {
	for _, setting := range settings {
		if values := s.values(setting.name); values != nil && setting.implies != nil {
			if p, ok := setting.implies(values); ok {
				return p
			}
		}
	}
	return dta.KeyWrite
}

func (d *dimension) with(c Case, value int) Case {
	d.set(&c, value)
	return c
}

// applicable leaves out what does not apply to a case. What the user gave for every case
// and no case can have is left in, to be refused.
func (s Sweep) applicable(c Case) Case {
	c.Shape = c.Applicable()
	if c.Primitive == dta.Append {
		c.QPs = 0 // a list has one
	}
	if !c.Has(dta.Postcard) {
		c.Interleave = 0
	}
	if c.Primitive != dta.Write && (s.values("op") != nil || slices.Contains(s.values("primitive"), int(dta.Write))) {
		c.Operation = dta.OpWrite
	}
	if c.Operation.Effect().Size != 0 && s.values("op") != nil {
		c.Size = 0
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
				wider = append(wider, d.with(c, value))
			}
		}
		cases = wider
	}
	for _, d := range s {
		matters := func(c Case) bool { return s.applicable(d.with(c, 1)) != s.applicable(d.with(c, 2)) }
		if !slices.ContainsFunc(cases, matters) {
			return nil, usage.Errorf("%v %s changes nothing for %v; choose another %v",
				option.Sweep, d.name, cases[0].Primitive, option.Primitive)
		}
	}
	for _, c := range cases {
		c = s.applicable(c)
		if !slices.Contains(distinct, c) {
			distinct = append(distinct, c)
		}
	}
	return distinct, nil
}
