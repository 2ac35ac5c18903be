package option

import (
	"time"

	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// A benchmark's search, and its gate.
var (
	Goal = define(Row{
		Flag: "search", Field: "Search.For", Group: GroupSearch, Commands: InBench,
		Value: func(s *Settings) Value { return Choice(&s.Search.For) },
		Help:  "the highest rate without loss, or the longest back-to-back burst", Default: "rate",
	})
	Trial = define(Row{
		Flag: "trial", Field: "Search.Trial", Group: GroupSearch, Commands: InBench,
		Value: func(s *Settings) Value {
			const shortest = 10 * time.Millisecond
			trial := &s.Search.Trial
			return Duration(trial, shortest).checked(func() error {
				return require(*trial >= shortest && *trial <= Longest, "is from %v to %v, not %v",
					shortest, Longest, *trial)
			})
		},
		Help:    "length of a trial, or the silence before a burst; a confirming one is twice as long, at least 1s",
		Default: "1s",
	})
	Repeat = define(Row{
		Flag: "repeat", Field: "Search.Repeat", Group: GroupSearch, Commands: InBench,
		Value: func(s *Settings) Value { return Count(&s.Search.Repeat, 1, 100) },
		Help:  "search this many times, and answer with the median and the spread", Default: "1",
	})
	Loss = define(Row{
		Flag: "loss", Field: "Search.Loss", Group: GroupSearch, Commands: InBench,
		Value: func(s *Settings) Value { return percent(&s.Search.Loss) },
		Help:  "the share of frames that a trial may lose, such as 0.01%", Auto: "0",
	})
	Sweep = define(Row{
		Flag: "sweep", Field: "Search.Sweep", Group: GroupSearch, Commands: InBench,
		Value: func(s *Settings) Value { return sweep(&s.Search.Sweep) },
		Help:  "search for each value of " + sweepables + ", as in size=8,64,1024; repeat it for every combination",
	})
	Label = define(Row{
		Flag: "label", Field: "Search.Label", Group: GroupSearch, Commands: InBench,
		Value: func(s *Settings) Value { return Text("NAME", &s.Search.Label) },
		Help:  "a name for this run, shown in every output",
	})
	MinRate = define(Row{
		Flag: "min-rate", Field: "Gate.MinRate", Group: GroupSearch, Commands: InBench | InCompare,
		Value: func(s *Settings) Value { return minRate(&s.Gate) },
		Help: "exit 1 unless this is confirmed: frames a second (1M or 1Mpps), reports a second (1M/s), " +
			"a bit rate (10Gbps) or a share of the link (50%)",
	})
	// MinRateUnit has no flag of its own: it is the suffix of the rate.
	MinRateUnit = define(Row{
		Flag: "min-rate", Field: "Gate.MinRateUnit",
		Value: func(s *Settings) Value { return Choice(&s.Gate.MinRateUnit) },
	})
	MaxRegression = define(Row{
		Flag: "max-regression", Field: "Gate.MaxRegression", Group: GroupSearch, Commands: InCompare,
		Value: func(s *Settings) Value { return Optional(&s.Gate.MaxRegression, percent) },
		Help:  "exit 1 if the rate fell by more than this, such as 5%, or if the results cannot show that it did not",
	})
)

func sweep(to *[]string) Value {
	valid := func() error {
		_, err := ParseSweep(*to)
		return err
	}
	return Value{Kind: "NAME=LIST", Adds: true, FromMap: eachPart("="), Set: func(text string) error {
		*to = append(*to, text)
		return valid()
	}}.checked(func() error { return wrong(valid()) })
}

func minRate(to *scenario.Gate) Value {
	return Value{Kind: "RATE", Set: func(text string) error {
		rate, err := units.ParseRate(text)
		to.MinRate, to.MinRateUnit = rate.Value, rate.Unit
		return err
	}}.checked(func() error { return checkRate(scenario.Rate{Value: to.MinRate, Unit: to.MinRateUnit}) })
}
