package report

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// figure is what a chart shows. This file draws it.
type figure struct {
	title  string
	x, y   axis
	series []series
	// hollow is what a hollow marker means.
	hollow string
	// answer, if not 0, is where a vertical line stands.
	answer float64
}

// series is the points of one line. A line is drawn only along a numeric axis.
type series struct {
	name   string
	points []point
}

// point has an error bar from low to high if those differ.
type point struct {
	x, y, low, high float64
	hollow          bool
}

// style tells a series from the others by its colour, its marker and its line, so that it does so in grey too.
type style struct {
	colour  color.Color
	corners int     // of the marker
	turn    float64 // of its first corner, from the top
	dashes  []vg.Length
}

func styleOf(i int) style {
	colours := []color.RGBA{ // of Okabe and Ito, for all kinds of colour vision
		{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 0, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
		{230, 159, 0, 255}, {86, 180, 233, 255},
	}
	markers := []style{{corners: 24}, {corners: 4, turn: 0.125}, {corners: 3}, {corners: 4}, {corners: 3, turn: 0.5}}
	dashes := [][]vg.Length{nil, {5, 2}, {1.5, 1.5}, {5, 2, 1.5, 2}}
	s := markers[i%len(markers)]
	s.colour, s.dashes = colours[i%len(colours)], dashes[i%len(dashes)]
	return s
}

func (s style) line() draw.LineStyle {
	return draw.LineStyle{Color: s.colour, Width: 1.1, Dashes: s.dashes}
}

func (s style) mark(c *draw.Canvas, at vg.Point, hollow bool) {
	radius := 2.6 + 2.4/float64(s.corners)
	var outline vg.Path
	for i := range s.corners {
		sin, cos := math.Sincos(2 * math.Pi * (s.turn + float64(i)/float64(s.corners)))
		corner := at.Add(vg.Point{X: vg.Length(radius * sin), Y: vg.Length(radius * cos)})
		if i == 0 {
			outline.Move(corner)
		}
		outline.Line(corner)
	}
	outline.Close()
	c.SetColor(s.colour)
	if hollow {
		c.SetColor(color.White)
	}
	c.Fill(outline)
	c.SetLineStyle(draw.LineStyle{Color: s.colour, Width: 0.9})
	c.Stroke(outline)
}

// drawn is a series as a plotter, and as an entry of the legend.
type drawn struct {
	series
	style
	joined, hollow bool
}

// Plot implements plot.Plotter.
func (d drawn) Plot(c draw.Canvas, p *plot.Plot) {
	const whisker = 2.5
	x, y := p.Transforms(&c)
	var line []vg.Point
	for _, at := range d.points {
		line = append(line, vg.Point{X: x(at.x), Y: y(at.y)})
	}
	if d.joined && len(line) > 1 {
		c.StrokeLines(d.line(), line)
	}
	bar := draw.LineStyle{Color: d.colour, Width: 0.7}
	for i, at := range d.points {
		if at.high > at.low {
			middle, low, high := line[i].X, y(at.low), y(at.high)
			c.StrokeLine2(bar, middle, low, middle, high)
			c.StrokeLine2(bar, middle-whisker, low, middle+whisker, low)
			c.StrokeLine2(bar, middle-whisker, high, middle+whisker, high)
		}
		d.mark(&c, line[i], at.hollow)
	}
}

// Thumbnail implements plot.Thumbnailer.
func (d drawn) Thumbnail(c *draw.Canvas) {
	if d.joined {
		c.StrokeLine2(d.line(), c.Min.X, c.Center().Y, c.Max.X, c.Center().Y)
	}
	d.mark(c, c.Center(), d.hollow)
}

// The size of a figure without its legend: a column of a paper, at the size of its captions.
const figureWidth, figureHeight, fontSize = 4.4 * vg.Inch, 2.9 * vg.Inch, 9

// mostSeries is as many as have a style of their own and fit a legend.
const mostSeries = 35

// shortened makes any text fit a line of the figure.
func shortened(text string) string { return shortenedTo(72, text) }

func shortenedTo(longest int, text string) string {
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest-1]) + "…"
	}
	return strings.Map(func(r rune) rune {
		if r == 0xfffe || r == 0xffff { // XML has no place for them
			return ' '
		}
		return r
	}, plain(text))
}

// assemble returns the figure's plot, and the entries of its legend.
func (f *figure) assemble() (p *plot.Plot, legend []drawn) {
	p = plot.New()
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	var xs, ys []float64
	someHollow := false
	for i, s := range f.series {
		s.points = slices.Clone(s.points)
		for j := range s.points {
			at := &s.points[j]
			at.x, at.y, at.low, at.high = f.x.limit(at.x), f.y.limit(at.y), f.y.limit(at.low), f.y.limit(at.high)
			xs, ys = append(xs, at.x), append(ys, at.y)
			if at.high > at.low {
				ys = append(ys, at.low, at.high)
			}
			if f.x.names != nil { // so that series stand side by side
				at.x += 0.5 * (float64(i) - float64(len(f.series)-1)/2) / float64(len(f.series)+1)
			}
			someHollow = someHollow || at.hollow
		}
		d := drawn{series: s, style: styleOf(i), joined: f.x.names == nil}
		p.Add(d)
		legend = append(legend, d)
	}
	f.x.apply(&p.X, xs)
	f.y.apply(&p.Y, ys)
	grey := style{colour: color.Gray{Y: 90}, corners: styleOf(0).corners}
	if answer := f.x.limit(f.answer); f.answer > 0 && answer <= p.X.Max {
		p.Add(&plotter.Line{
			XYs:       plotter.XYs{{X: answer, Y: p.Y.Min}, {X: answer, Y: p.Y.Max}},
			LineStyle: draw.LineStyle{Color: grey.colour, Width: 0.6, Dashes: []vg.Length{3, 3}},
		})
	}
	if someHollow {
		legend = append(legend, drawn{series: series{name: f.hollow}, style: grey, hollow: true})
	}
	return p, legend
}

// render returns the figure as svg, pdf or png. The legend stands below the plot, where it hides no point.
func (f *figure) render(format string) ([]byte, error) {
	const rowHeight, margin, thumbnail = 1.45 * fontSize, 5, 24
	if len(f.series) > mostSeries {
		return nil, fmt.Errorf("a figure has at most %d series, and this one would have %d", mostSeries, len(f.series))
	}
	p, legend := f.assemble()
	words := font.Font{Typeface: "Liberation", Variant: "Sans", Size: fontSize}
	for _, a := range []*plot.Axis{&p.X, &p.Y} {
		a.Label.TextStyle.Font, a.Tick.Label.Font = words, words
		a.Padding, a.Label.Padding, a.Tick.Length = 0, 4, 4
	}
	text := draw.TextStyle{Color: color.Black, Font: words, YAlign: draw.YCenter, Handler: p.TextHandler}
	var widest vg.Length
	for _, entry := range legend {
		widest = max(widest, thumbnail+3*margin+text.Width(shortened(entry.name)))
	}
	width := max(figureWidth, widest+2*margin)
	columns := max(1, min(len(legend), int((width-2*margin)/max(widest, 1))))
	below := rowHeight*vg.Length((len(legend)+columns-1)/columns) + margin
	canvas, err := newCanvas(format, width, figureHeight+below)
	if err != nil {
		return nil, err
	}
	c := draw.New(canvas)
	c.SetColor(color.White)
	c.Fill(c.Path())
	p.Draw(draw.Crop(c, margin, -2*margin, below+margin, -margin))
	for i, entry := range legend {
		at := vg.Point{
			X: (width-vg.Length(columns)*widest)/2 + margin + vg.Length(i%columns)*widest,
			Y: below - rowHeight*(0.5+vg.Length(i/columns)),
		}
		entry.Thumbnail(&draw.Canvas{Canvas: canvas,
			Rectangle: vg.Rectangle{Min: at, Max: at.Add(vg.Point{X: thumbnail})}})
		c.FillText(text, at.Add(vg.Point{X: thumbnail + margin, Y: 1}), shortened(entry.name))
	}
	var out bytes.Buffer
	_, err = canvas.WriteTo(&out)
	if format == "svg" { // it embeds no font, and these have the same widths
		return bytes.ReplaceAll(out.Bytes(), []byte(`"font-family:Liberation Sans;`),
			[]byte(`"font-family:Liberation Sans,Arial,Helvetica,sans-serif;`)), err
	}
	return out.Bytes(), err
}
