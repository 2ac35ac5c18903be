package main

import (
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
	"github.com/rocegen/rocegen/internal/workload/pace"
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
		f.VarP(messageSize(&o.Size), "size", "s",
			"payload bytes of write (default 8), or data bytes of keywrite: 4, 8, … 60 (default 4)")
		registerEntrySize(f, &o.EntrySize, "what the collector tells, else 4")
		f.Var(count(&o.Redundancy, 1, dta.MaxCopies), "redundancy",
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
	w.load.Burst = pace.DefaultBurst
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.StringVar(&w.load.Input, "input", "",
			"take the reports from `FILE`: CSV, JSON Lines or a capture; - is standard input")
		f.BoolVar(&w.load.Loop, "loop", false,
			"hold the reports of --input in memory, up to 16Mi, and repeat them until --count or --duration is reached")
	})
	group(cmd, "Pace", func(f *pflag.FlagSet) {
		f.VarP(count(&w.load.Count, 1, math.MaxInt64), "count", "n", "reports to send")
		f.VarP(duration(&w.load.Duration, time.Microsecond), "duration", "D",
			"how long to send (default: 10s, unless there is a count, or an input without --loop)")
		f.Var(rate(&w.load), "rate",
			"reports a second (1M), frames a second (1Mpps), a bit rate (10Gbps) or a share of the link (50%)")
		f.Var(steps(&hook.Of(&w.load).Steps), "steps",
			"rates in turn, each with its time, as in 10k:1s,1Gbps:2s,0:500ms; 0 is a pause")
		f.Var(named(&w.load.Pattern, pace.PatternNames), "pattern", "how --rate spreads reports over time")
		f.Var(count(&w.load.Burst, 1, 1<<30), "burst", "reports in each burst of --pattern burst")
	})
}

// rate is a flag for a load's rate and its unit.
func rate(to *rocegen.Load) *flagValue {
	return &flagValue{kind: "RATE", set: func(text string) error {
		rate, err := units.ParseRate(text)
		to.Rate = rate.Value
		to.RateUnit = rocegen.RateUnit(pace.UnitNames[rate.Unit])
		return err
	}}
}

// primitiveOf returns the row of the table for a library option that has been checked.
func primitiveOf(name rocegen.Primitive) dta.Primitive {
	return dta.Primitive(max(0, slices.Index(dta.PrimitiveNames, string(name))))
}
