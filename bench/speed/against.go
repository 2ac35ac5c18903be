package main

import (
	"fmt"
	"regexp"

	"github.com/rocegen/rocegen/internal/units"
)

// leastRatio is the share of the other binary's rate that each command must reach.
const leastRatio = 0.95

// measureAgainst runs each distinct rocegen command of the table beside the same
// command of another binary. Each binary sends to a collector of its own kind.
func (r *rig) measureAgainst(binary string, pairs int, filter *regexp.Regexp) (missed error) {
	other := &rig{rocegen: binary, dropping: r.dropping}
	defer other.close()
	if err := other.openCollector(); err != nil {
		return err
	}
	rows := sideBySide(r.comparisons(), other.comparisons())
	fmt.Printf("| rocegen send | Frames/s | %s | Ratio | Quartiles | At least |\n", binary)
	fmt.Println("|---|--:|--:|--:|--:|--:|")
	for _, row := range rows {
		if !filter.MatchString(row.name) {
			continue
		}
		m, err := row.measure(pairs)
		if err != nil {
			return err
		}
		target := fmt.Sprintf("%g×", row.least)
		if m.misses(row.least) {
			missed = errMissed
			target = "**missed** " + target
		}
		fmt.Printf("| %s | %s | %s | %s | %s |\n",
			row.name, units.SI(median(m.ours)), units.SI(median(m.theirs)), m.ratioCells(), target)
	}
	return missed
}

// sideBySide pairs the rocegen commands in two copies of the table, each command once.
func sideBySide(ours, theirs []comparison) (rows []comparison) {
	seen := map[string]bool{}
	add := func(our, their side) {
		if our.command != "" && !seen[our.command] {
			seen[our.command] = true
			rows = append(rows, comparison{name: our.command, ours: our, theirs: their, least: leastRatio})
		}
	}
	for i := range ours {
		add(ours[i].ours, theirs[i].ours)
		add(ours[i].theirs, theirs[i].theirs)
	}
	return rows
}
