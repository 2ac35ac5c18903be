package option

import (
	"cmp"
	"math"
	"time"

	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

const rateSyntax = "reports a second (1M), frames a second (1Mpps), a bit rate (10Gbps) or a share of the link (50%)"

// How many reports there are, and when.
var (
	Reports = define(Row{
		Flag: "count", Short: "n", Field: "Load.Count", Group: GroupPace, Commands: inPace | InExpect,
		Value:  func(s *Settings) Value { return Count(&s.Load.Count, 1, math.MaxInt64) },
		Help:   "reports to send",
		HelpIn: map[Command]string{InExpect: "reports of the run (default: all of a file)"},
	})
	RunTime = define(Row{
		Flag: "duration", Short: "D", Field: "Load.Duration", Group: GroupPace, Commands: inPace,
		Value: func(s *Settings) Value { return Duration(&s.Load.Duration, time.Microsecond) },
		Help:  "how long to send", Auto: "10s, unless there is a count, or an input without --loop",
		Ignored: []Condition{withSteps},
	})
	// RateUnit has no flag of its own: it is the suffix of a rate.
	RateUnit = define(Row{
		Flag: "rate", Field: "Load.RateUnit", Value: func(s *Settings) Value { return Choice(&s.Load.RateUnit) },
	})
	Rate = define(Row{
		Flag: "rate", Field: "Load.Rate", Group: GroupPace, Commands: inPace | InBench,
		Value: func(s *Settings) Value { return rate(&s.Load) },
		Help:  rateSyntax, HelpIn: map[Command]string{InBench: "offer at most this: " + rateSyntax},
		Ignored: []Condition{withSteps},
	})
	Steps = define(Row{
		Flag: "steps", Field: "Load.Steps", Group: GroupPace, Commands: inPace,
		Value: func(s *Settings) Value { return steps(&s.Load.Steps) },
		Help:  "rates in turn, each with its time, as in 10k:1s,1Gbps:2s,0:500ms; 0 is a pause",
	})
	Speed = define(Row{
		Flag: "speed", Field: "Load.Speed", Group: GroupPace, Commands: inPace,
		Value: func(s *Settings) Value { return Positive("X", &s.Load.Speed) },
		Help:  "keep the timing of a capture or of a time column, X times as fast",
	})
	TimeColumn = define(Row{
		Flag: "time-column", Field: "Load.TimeColumn", Group: GroupPace, Commands: inPace,
		Value: func(s *Settings) Value { return Text("NAME", &s.Load.TimeColumn) },
		Help:  "the input's column of times", Auto: "time, or a known exporter's start",
		Ignored: []Condition{{"without --speed", func(s *Settings) bool { return s.Load.Speed == 0 }}},
	})
	Pattern = define(Row{
		Flag: "pattern", Field: "Load.Pattern", Group: GroupPace, Commands: inPace,
		Value: func(s *Settings) Value { return Choice(&s.Load.Pattern) },
		Help:  "how --rate spreads reports over time", Default: "steady",
	})
	Burst = define(Row{
		Flag: "burst", Field: "Load.Burst", Group: GroupPace, Commands: inPace,
		Value: func(s *Settings) Value { return Count(&s.Load.Burst, 1, 1<<30) },
		Help:  "reports in each burst of --pattern burst", Default: "64",
		Ignored: []Condition{{"without --pattern burst", func(s *Settings) bool {
			return s.Load.Pattern != scenario.Bursts
		}}},
	})
	Shard = define(Row{
		Flag: "shard", Field: "Options.Shard", Group: GroupShards, Commands: InSend | InBench,
		Value: func(s *Settings) Value { return shard(&s.Options.Shard) },
		Help:  "take share I of N of the keys, the rate and the queue pairs", Auto: "the rank under mpirun or srun",
	})
	StartAt = define(Row{
		Flag: "start-at", Field: "Load.StartAt", Group: GroupShards, Commands: InSend | InBench,
		Value: func(s *Settings) Value {
			return Parsed("TIME", &s.Load.StartAt, units.ParseTime).checked(func() error {
				return require(time.Until(s.Load.StartAt) <= 24*time.Hour,
					"%s is more than a day away; check the date and the zone", s.Load.StartAt.Format(time.RFC3339))
			})
		},
		Help: "connect, and begin at this time: RFC 3339, or seconds since 1970",
	})
)

func rate(to *scenario.Load) Value {
	return Value{Kind: "RATE", Set: func(text string) error {
		rate, err := units.ParseRate(text)
		to.Rate, to.RateUnit = rate.Value, rate.Unit
		return err
	}}.checked(func() error { return checkRate(scenario.Rate{Value: to.Rate, Unit: to.RateUnit}) })
}

func checkRate(r scenario.Rate) error {
	unit := Choice(&r.Unit).check()
	return cmp.Or(checkPositive(r.Value), require(unit == nil, "has a wrong unit: %w", unit),
		require(r.Unit != scenario.LinkShare || r.Value <= 1, "is a share of the link from 0 to 1, not %v", r.Value))
}

func steps(to *[]scenario.Step) Value {
	return Value{Kind: "RATE:TIME,…", Adds: true, FromMap: spellStep, Set: func(text string) (err error) {
		*to, err = units.AppendSteps(*to, text)
		return err
	}}.checked(func() (err error) {
		for _, step := range *to {
			err = cmp.Or(err, checkRate(step.Rate), wrong(units.CheckStepTime(step.Duration)))
		}
		return cmp.Or(err, require(len(*to) <= units.MaxSteps, "has at most %d steps", units.MaxSteps))
	})
}

func shard(to *scenario.Shard) Value {
	return Value{Kind: "I/N",
		Set: func(text string) error { return to.UnmarshalText([]byte(text)) }}.checked(func() error {
		return wrong(new(scenario.Shard).UnmarshalText([]byte(to.String())))
	})
}

// frameRate is a rate at which a collector counts what arrives.
func frameRate(to *float64) Value {
	return Parsed("RATE", to, parseCounted).checked(func() error { return checkPositive(*to) })
}

// parseCounted reads a rate of things that are counted one by one, whatever their length.
func parseCounted(text string) (float64, error) {
	rate, err := units.ParseRate(text)
	counted := err == nil && rate.Unit != scenario.BitsPerSecond && rate.Unit != scenario.LinkShare
	return rate.Value, require(counted,
		"expected so many a second, as in 50k, 50k/s or 50kpps; this limit counts, and takes no bit rate or share")
}
