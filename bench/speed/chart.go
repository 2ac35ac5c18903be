package main

import (
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
)

// chart draws the ratios to the plain way. Unlike the rates, they hold when the
// machine's speed drifts from row to row.
type chart struct {
	names  []string
	ratios plotter.Values
}

func (c *chart) add(row *comparison, ratio float64) {
	if row.against == "the plain way" {
		c.names, c.ratios = append(c.names, strings.TrimPrefix(row.name, "null: ")), append(c.ratios, ratio)
	}
}

func (c *chart) save(path string) error {
	names, ratios := append(c.names, "The plain way"), append(c.ratios, 1)
	slices.Reverse(names)
	slices.Reverse(ratios)
	bars, err := plotter.NewBarChart(ratios, 14)
	if err != nil {
		return err
	}
	bars.Horizontal, bars.Color, bars.LineStyle.Width = true, color.RGBA{0x2a, 0x6f, 0xb0, 0xff}, 0
	p, grid := plot.New(), plotter.NewGrid()
	p.Title.Text, p.X.Label.Text = "Building frames on one core, with no NIC", "Times as fast as the plain way"
	grid.Horizontal.Color = nil
	p.Add(grid, bars)
	p.NominalY(names...)
	p.X.Max = 1.2 * slices.Max(ratios)
	return p.Save(640, 280, path)
}
