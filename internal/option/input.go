package option

// TimeUnit goes with TimeColumn.
var TimeUnit = define(Row{
	Flag: "time-unit", Field: "Load.TimeUnit", Group: GroupPace, Commands: inPace,
	Value: func(s *Settings) Value { return Choice(&s.Load.TimeUnit) },
	Help:  "unit of the numbers in the column of times", Auto: "s, or the exporter's",
	Ignored: []Condition{{"without --speed and --input", func(s *Settings) bool {
		return s.Load.Speed == 0 || s.Load.Input == ""
	}}},
})
