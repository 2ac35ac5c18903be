package main

import (
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

// chart draws the rates of building frames beside that of the plain way.
type chart struct {
	names []string
	rates plotter.Values // in millions a second
	plain []float64
}

func (c *chart) add(row *comparison, ours, theirs float64) {
	if row.against == "the plain way" {
		c.names, c.rates, c.plain = append(c.names, strings.TrimPrefix(row.name, "null: ")), append(c.rates, ours/1e6), append(c.plain, theirs/1e6)
	}
}

func (c *chart) save(path string) error {
	const lineRate = 117.9 // of the smallest Key-Write frame at 100 Gb/s
	if len(c.plain) == 0 {
		return nil
	}
	names, rates := append(c.names, "The plain way"), append(c.rates, quartile(c.plain, 2))
	slices.Reverse(names)
	slices.Reverse(rates)
	bars, err := plotter.NewBarChart(rates, 14)
	if err != nil {
		return err
	}
	mark, err := plotter.NewLine(plotter.XYs{{X: lineRate, Y: -0.5}, {X: lineRate, Y: float64(len(rates)) - 0.5}})
	if err != nil {
		return err
	}
	bars.Horizontal, bars.Color, bars.LineStyle.Width = true, color.RGBA{0x2a, 0x6f, 0xb0, 0xff}, 0
	mark.Dashes, mark.Color = []vg.Length{4, 3}, color.RGBA{0xc0, 0x39, 0x2b, 0xff}
	p := plot.New()
	p.Title.Text, p.X.Label.Text = "Frames built on one core, with no NIC", "Million frames a second"
	p.Add(bars, mark)
	p.Legend.Add("100 Gb/s of Key-Write frames", mark)
	p.NominalY(names...)
	return p.Save(640, 280, path)
}
