package option

import (
	"errors"
	"slices"
	"strings"
)

// This file has what a configuration file needs to know of a value.

// Part is one member of a map in a file.
type Part struct{ Name, Value string }

// joinParts spells a map as one text, with a separator between each name and its value.
func joinParts(separator string) func([]Part) ([]string, error) {
	return func(parts []Part) ([]string, error) {
		texts, err := eachPart(separator)(parts)
		return []string{strings.Join(texts, ",")}, err
	}
}

// eachPart spells a map as a text for each member.
func eachPart(separator string) func([]Part) ([]string, error) {
	return func(parts []Part) (texts []string, _ error) {
		for _, p := range parts {
			texts = append(texts, p.Name+separator+p.Value)
		}
		return texts, nil
	}
}

// spellStep spells the map of one step.
func spellStep(parts []Part) ([]string, error) {
	step := map[string]string{}
	for _, p := range parts {
		step[p.Name] = p.Value
	}
	if len(step) != 2 || step["rate"] == "" || step["duration"] == "" {
		return nil, errors.New("expected a rate and a duration, as in {rate: 10k, duration: 1s}")
	}
	return []string{step["rate"] + ":" + step["duration"]}, nil
}

// fromMap lets a file give the value as a map.
func (v Value) fromMap(spell func([]Part) ([]string, error)) Value {
	v.FromMap = spell
	return v
}

// TakesList reports whether a file may give the value as a list: of its repeats, or of what its commas separate.
func (v *Value) TakesList() bool {
	return v.Adds || v.FromMap != nil || v.Kind == "LIST" || v.Kind == "NAMES"
}

// IsPath reports whether the value names a file or a directory.
func (v *Value) IsPath() bool { return v.Kind == KindFile || v.Kind == "DIR" }

// Portable reports whether an option may be taken from someone else's result. It then names no command,
// path or address, and is not about one host or one moment, and destroys nothing.
func (r *Row) Portable() bool {
	v := r.Value(new(Settings))
	return !v.IsPath() && !slices.Contains([]string{"COMMAND", "ADDRESS", "MAC", "QP", "REGION"}, v.Kind) &&
		!slices.Contains([]*Row{Interface, VLAN, CPUs, Overwrite, Shard, StartAt}, r) &&
		r.Commands&(InSend|InBench) != 0
}
