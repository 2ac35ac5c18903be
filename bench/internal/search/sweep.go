package search

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// sweep is some options, each with its values. The first varies slowest.
type sweep []option.Dimension

// values returns those of an option, or nil if it is not swept.
func (s sweep) values(row *option.Row) (all []option.Settings) {
	for _, d := range s {
		for _, value := range d.Values {
			if d.Row == row {
				all = append(all, setting{row, value}.on(option.Settings{}))
			}
		}
	}
	return all
}

// varied returns the first of some options that is swept, or nil.
func (s sweep) varied(rows ...*option.Row) *option.Row {
	for _, row := range rows {
		if s.values(row) != nil {
			return row
		}
	}
	return nil
}

// implied returns the primitive that the sweep is about, for when none is given.
func (s sweep) implied() scenario.Primitive {
	for _, row := range option.Table {
		if s.varied(row) != nil && row.Sweep.About != "" {
			return row.Sweep.About
		}
	}
	unknownToDTA := func(v option.Settings) bool { return !slices.Contains(dta.KeyWriteSizes, v.Options.Size) }
	if slices.ContainsFunc(s.values(option.Size), unknownToDTA) {
		return scenario.Plain
	}
	return scenario.KeyWrite
}

// setting is one value of a swept option.
type setting struct {
	*option.Row
	value string
}

func (v setting) on(s option.Settings) option.Settings {
	_ = v.Value(&s).Set(v.value) // option.ParseSweep has read it
	return s
}

func (s sweep) combinations() [][]setting {
	all := [][]setting{nil}
	for _, d := range s {
		var wider [][]setting
		for _, settings := range all {
			for _, value := range d.Values {
				wider = append(wider, append(slices.Clip(settings), setting{d.Row, value}))
			}
		}
		all = wider
	}
	return all
}

// fit leaves out the operation and the size where the sweep has brought a primitive or an operation that
// has no use for them. What the user gave for every case and no case can have is left in, to be refused.
func (s sweep) fit(o *scenario.Options) {
	plain := func(v option.Settings) bool { return !dta.PrimitiveOf(v.Options.Primitive).Stored() }
	sweptOperation := s.varied(option.Operation) != nil
	if !plain(option.Settings{Options: *o}) &&
		(sweptOperation || slices.ContainsFunc(s.values(option.Primitive), plain)) {
		o.Operation = ""
	}
	if sweptOperation && dta.OperationOf(o.Operation).Effect().Size != 0 {
		o.Size = 0
	}
}

// cases returns every combination, once. An option is left out of the cases in which it has no effect,
// and must have one in some. mix names the primitives of a load that has its own.
func (s sweep) cases(base option.Settings, mix map[scenario.Primitive]int) (distinct []option.Settings, err error) {
	bare := option.Settings{Command: option.InBench, Load: scenario.Load{Mix: mix}}
	bare.Options.Primitive, bare.Options.Operation = base.Options.Primitive, base.Options.Operation
	var seen []option.Settings
	matters := map[*option.Row]bool{option.Primitive: true}
	for _, settings := range s.combinations() {
		whole, own, c := bare, bare, base
		for _, v := range settings {
			whole = v.on(whole)
		}
		settings = slices.DeleteFunc(settings, func(v setting) bool { return v.Warning(&whole) != "" })
		for _, v := range settings {
			own, c = v.on(own), v.on(c)
		}
		s.fit(&own.Options)
		s.fit(&c.Options)
		for _, v := range settings {
			matters[v.Row] = matters[v.Row] || reflect.DeepEqual(v.on(own), own)
		}
		if !slices.ContainsFunc(seen, func(other option.Settings) bool { return reflect.DeepEqual(other, own) }) {
			seen = append(seen, own)
			distinct = append(distinct, c)
		}
	}
	for _, d := range s {
		if !matters[d.Row] {
			return nil, usage.Errorf("%v %s changes nothing for %v; choose another %v",
				option.Sweep, d.Flag, cmp.Or(distinct[0].Options.Primitive, scenario.KeyWrite), option.Primitive)
		}
	}
	return distinct, nil
}
