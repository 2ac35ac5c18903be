package main

import (
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/internal/units"
)

// side is one of the two things that a row compares.
type side struct {
	command string                  // the arguments of `rocegen send`, or empty for a baseline
	rate    func() (float64, error) // runs it once, and returns frames a second
}

// comparison is one row of the table.
type comparison struct {
	name, against string
	ours, theirs  side
	least, aim    float64 // 0 for a row that is there for scale
}

// measurement has an element for each pair of runs.
type measurement struct{ ours, theirs, ratios []float64 }

// measure runs pairs in alternating order, so that a drift in the machine's speed favours neither side.
func (c *comparison) measure(pairs int) (m measurement, err error) {
	sides := [2]side{c.ours, c.theirs}
	for pair := range pairs {
		var rates [2]float64
		for _, i := range [2]int{pair % 2, 1 - pair%2} {
			if rates[i], err = sides[i].rate(); err != nil {
				return m, err
			}
		}
		m.ours = append(m.ours, rates[0])
		m.theirs = append(m.theirs, rates[1])
		m.ratios = append(m.ratios, rates[0]/rates[1])
	}
	return m, nil
}

func (m measurement) misses(least float64) bool { return median(m.ratios) < least }

// ratioCells is two cells of a row: the median ratio, and its quartiles.
func (m measurement) ratioCells() string {
	return fmt.Sprintf("%s× | %s–%s",
		digits(median(m.ratios)), digits(quartile(m.ratios, 1)), digits(quartile(m.ratios, 3)))
}

func median(values []float64) float64 { return quartile(values, 2) }

func quartile(values []float64, n int) float64 {
	return slices.Sorted(slices.Values(values))[(n*(len(values)-1)+2)/4]
}

func digits(ratio float64) string {
	switch {
	case ratio >= 100:
		return units.Grouped(uint64(ratio))
	case ratio >= 5:
		return fmt.Sprintf("%.1f", ratio)
	}
	return fmt.Sprintf("%.2f", ratio)
}
