package main

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// colours, by copyCounts, can be told apart with any colour vision.
var colours = [...]color.RGBA{{0, 0, 0, 255}, {0, 114, 178, 255}, {0, 158, 115, 255}, {213, 94, 0, 255}}

// drawPicture draws a panel for each scheme, side by side.
func drawPicture(path string, measured []shares) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	format := strings.TrimPrefix(filepath.Ext(path), ".")
	canvas, err := draw.NewFormattedCanvas(24*vg.Centimeter, 10*vg.Centimeter, format)
	if err != nil {
		return err
	}
	whole := draw.New(canvas)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	const pad = 4 * vg.Millimeter
	tiles := draw.Tiles{
		Rows: 1, Cols: len(schemes), PadX: 2 * pad, PadLeft: pad, PadRight: pad, PadTop: pad, PadBottom: pad,
	}
	for i := range schemes {
		p, err := panel(&schemes[i], &measured[i])
		if err != nil {
			return err
		}
		p.Draw(tiles.At(whole, i, 0))
	}
	var b bytes.Buffer
	if _, err := canvas.WriteTo(&b); err != nil {
		return err
	}
	return os.WriteFile(path, b.Bytes(), 0o666)
}

func panel(s *scheme, found *shares) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text = fmt.Sprintf("--hash %s: measured (lines), %s (rings)", s.hash, s.source)
	p.X.Label.Text = "Load: keys written per slot"
	p.Y.Label.Text = "Keys found (%)"
	p.X.Min = 0
	p.Y.Min = 0
	p.Y.Max = 100
	p.Legend.Left = true
	for n, copies := range copyCounts {
		var ours, theirs plotter.XYs
		for i, load := range loads {
			ours = append(ours, plotter.XY{X: load, Y: found[i][n]})
			if expected, ok := s.expected[load]; ok {
				theirs = append(theirs, plotter.XY{X: load, Y: expected[n]})
			}
		}
		line, err := plotter.NewLine(ours)
		if err != nil {
			return nil, err
		}
		rings := &plotter.Scatter{
			XYs: theirs, GlyphStyle: draw.GlyphStyle{Color: colours[n], Radius: 3.5, Shape: draw.RingGlyph{}},
		}
		line.Color = colours[n]
		p.Add(line, rings)
		p.Legend.Add(fmt.Sprint("redundancy ", copies), line)
	}
	return p, nil
}
