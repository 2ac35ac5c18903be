package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
)

// workloadFlags are the flags that say which reports to make, and when.
type workloadFlags struct {
	load    rocegen.Load
	command *cobra.Command
}

// registerReports adds the flags that say what the reports are. Some go to o.
func (w *workloadFlags) registerReports(cmd *cobra.Command, o *rocegen.Options) {
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.Var(named(&o.Primitive, dta.PrimitiveNames), "primitive",
			strings.Join(dta.StoredNames(), ", ")+", or write for plain RDMA")
		f.Var(mix(&w.load.Mix), "mix",
			"several primitives in one run, by weight, as in keywrite=70,append=20,postcard=10")
		f.VarP(messageSize(&o.Size), "size", "s",
			"payload bytes of write (default 8), or data bytes of keywrite: 4, 8, … 60 (default 4)")
		registerEntrySize(f, &o.EntrySize, "what the collector tells, else 4")
		f.Var(count(&o.Redundancy, 1, dta.MaxRedundancy), "redundancy",
			"copies of each report (default: 2, and 1 for postcard)")
		f.Var(count(&o.Lists, 1, dta.MaxLists), "lists", "append: number of lists (default 1)")
		f.Var(named(&w.load.Keys, workload.DistributionNames), "keys", "how keys are chosen")
		f.Var(count(&w.load.Keyspace, 1, 1<<32), "keyspace", "take keys modulo this")
		f.Var(count(&w.load.Interleave, 1, workload.MaxInterleave), "interleave",
			"postcard: flows whose postcards are on their way at once (default 1)")
		f.Var(count(&w.load.Seed, 0, math.MaxUint64), "seed", "seed of random keys, arrivals and faults")
	})
}

// registerEntrySize adds --entry-size.
func registerEntrySize(f *pflag.FlagSet, to *int, byDefault string) {
	f.Var(count(to, 1, math.MaxInt32), "entry-size", "bytes of an append entry: 4, 8, … 32 (default: "+byDefault+")")
}

// registerOperation adds --op, for the commands that send RDMA themselves.
func registerOperation(cmd *cobra.Command, o *rocegen.Options) {
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.Var(named(&o.Operation, dta.OperationNames), "op",
			"operation of --primitive write: write, write-imm, send, read, fetch-add or compare-swap")
	})
}

// registerPace adds the flags that say how many reports and how fast, and --input,
// which has an end of its own.
func (w *workloadFlags) registerPace(cmd *cobra.Command) {
	w.command = cmd
	w.load.Burst = 64
	w.registerInput(cmd)
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.BoolVar(&w.load.Loop, "loop", false,
			"hold the reports of the file in memory, up to 16Mi, "+
				"and repeat them until --count or --duration is reached")
	})
	group(cmd, "Pace", func(f *pflag.FlagSet) {
		f.VarP(count(&w.load.Count, 1, math.MaxInt64), "count", "n", "reports to send")
		f.VarP(duration(&w.load.Duration, time.Microsecond), "duration", "D",
			"how long to send (default: 10s, unless there is a count, or an input without --loop)")
		f.Var(rate(&w.load), "rate",
			"reports a second (1M), frames a second (1Mpps), a bit rate (10Gbps) or a share of the link (50%)")
		f.Var(steps(&hook.Of(&w.load).Steps), "steps",
			"rates in turn, each with its time, as in 10k:1s,1Gbps:2s,0:500ms; 0 is a pause")
		f.Var(parsed("X", &w.load.Speed, units.ParsePositive), "speed",
			"keep the timing of a capture or of a time column, X times as fast")
		f.StringVar(&w.load.TimeColumn, "time-column", "", "the `NAME` of that column (default time)")
		f.Var(named(&w.load.Pattern, []string{"steady", "poisson", "burst"}), "pattern",
			"how --rate spreads reports over time")
		f.Var(count(&w.load.Burst, 1, 1<<30), "burst", "reports in each burst of --pattern burst")
	})
}

// registerInput adds the flags that name a file of reports, and say how to read it.
func (w *workloadFlags) registerInput(cmd *cobra.Command) {
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.StringVar(&w.load.Input, "input", "",
			"take the reports from `FILE`: CSV, JSON Lines or a capture; - is standard input")
		registerKeyColumns(f, &w.load.KeyColumns)
		f.StringVar(&w.load.ValueColumn, "value-column", "", "the `NAME` of the input's values (default value)")
		f.StringVar(&w.load.Traffic, "traffic", "",
			"make a report of each IP packet in the capture `FILE`: its flow is the key, and its length the value")
	})
}

// registerKeyColumns adds --key-columns.
func registerKeyColumns(f *pflag.FlagSet, to *[]string) {
	f.Var(parsed("NAMES", to, func(text string) ([]string, error) {
		columns := input.Columns{Key: strings.Split(text, ",")}
		return columns.Key, columns.CheckKey()
	}), "key-columns", "the input's column of keys (default key), or the five of a flow, as in sa,da,sp,dp,pr")
}

// mix is a flag for weights by primitive. A repeat adds to it.
func mix(to *map[rocegen.Primitive]int) *flagValue {
	const scale = 1000 // so that a weight may have three decimals
	var all []string
	v := &flagValue{kind: "WEIGHTS", adds: true}
	v.set = func(text string) error {
		all = append(all, text)
		v.text = strings.Join(all, ",")
		if *to == nil {
			*to = map[rocegen.Primitive]int{}
		}
		for part := range strings.SplitSeq(text, ",") {
			name, digits, _ := strings.Cut(part, "=")
			p, err := parsePrimitive(name)
			if err != nil {
				return err
			}
			digits = strings.TrimSuffix(strings.TrimSpace(digits), "%")
			weight, err := units.ParseScaled(digits, scale, 1e6)
			if err != nil {
				return fmt.Errorf("the weight in %q: %w, as in keywrite=70,append=30", part, err)
			}
			if _, twice := (*to)[rocegen.Primitive(p.String())]; twice {
				return fmt.Errorf("%v has two weights; give it one", p)
			}
			(*to)[rocegen.Primitive(p.String())] = int(weight)
		}
		return nil
	}
	return v
}

// rate is a flag for a load's rate and its unit.
func rate(to *rocegen.Load) *flagValue {
	return &flagValue{kind: "RATE", set: func(text string) error {
		rate, err := units.ParseRate(text)
		to.Rate = rate.Value
		to.RateUnit = rocegen.RateUnit(rate.Unit)
		return err
	}}
}

// primitiveOf returns the row of the table for a library option that has been checked.
func primitiveOf(name rocegen.Primitive) dta.Primitive {
	return dta.Primitive(max(0, slices.Index(dta.PrimitiveNames, string(name))))
}
