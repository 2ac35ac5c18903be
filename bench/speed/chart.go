package main

import (
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

// chart draws the ratios to the baseline. Unlike the rates, they hold when the
// machine's speed drifts from row to row.
type chart struct {
	names  []string
	ratios plotter.Values
}

func (c *chart) add(row *comparison, ratio float64) {
	if name, isNull := strings.CutPrefix(row.name, "null: "); isNull && row.against == "the baseline" {
		c.names = append(c.names, strings.ReplaceAll(name, "`", ""))
		c.ratios = append(c.ratios, ratio)
	}
}

func (c *chart) save(path string) error {
	names := append(c.names, "The baseline")
	ratios := append(c.ratios, 1)
	slices.Reverse(names)
	slices.Reverse(ratios)
	bars, err := plotter.NewBarChart(ratios, 14)
	if err != nil {
		return err
	}
	bars.Horizontal = true
	bars.Color = color.RGBA{0x2a, 0x6f, 0xb0, 0xff}
	bars.LineStyle.Width = 0
	p := plot.New()
	p.Title.Text = "Building frames on one core, with no NIC"
	p.X.Label.Text = "Times as fast as the baseline"
	grid := plotter.NewGrid()
	grid.Horizontal.Color = nil
	p.Add(grid, bars)
	p.NominalY(names...)
	p.X.Max = 1.2 * slices.Max(ratios)
	return p.Save(760, vg.Length(70+20*len(names)), path)
}
