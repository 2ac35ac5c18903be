package option

// A figure of saved results.
var (
	// PlotFormat has no flag: it is the extension of the output.
	PlotFormat = define(Row{
		Flag: "output", Field: "Plot.Format", Value: func(s *Settings) Value { return Choice(&s.Plot.Format) },
		Default: "svg",
	})
	PlotX = define(Row{
		Flag: "x", Field: "Plot.X", Group: GroupFigure, Commands: InPlot,
		Value: func(s *Settings) Value { return Text("FLAG", &s.Plot.X) },
		Help:  "the setting on the x axis, such as size", Auto: "the numeric one with the most values",
	})
	PlotY = define(Row{
		Flag: "y", Field: "Plot.Y", Group: GroupFigure, Commands: InPlot,
		Value: func(s *Settings) Value { return Choice(&s.Plot.Y) },
		Help:  "frames, reports, payload, wire or latency", Auto: "what the workloads differ in",
	})
	Logarithmic = define(Row{
		Flag: "log-y", Field: "Plot.Logarithmic", Group: GroupFigure, Commands: InPlot,
		Value: func(s *Settings) Value { return Switch(&s.Plot.Logarithmic) },
		Help:  "make the y axis logarithmic",
	})
)
