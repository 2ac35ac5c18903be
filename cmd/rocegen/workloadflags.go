package main

import (
	"cmp"
	"math"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/pace"
)

// defaultDuration ends a run that has neither a count nor a duration.
const defaultDuration = 10 * time.Second

// workloadFlags are the flags that say which reports to make, and when.
type workloadFlags struct {
	generated workload.Generated
	schedule  pace.Schedule
	duration  time.Duration
	input     string
	command   *cobra.Command
}

// registerReports adds the flags that say what the reports are. Some go to stream.
func (w *workloadFlags) registerReports(cmd *cobra.Command, stream *sender.StreamOptions) {
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.Var(choice(&stream.Primitive, dta.PrimitiveNames), "primitive", "keywrite, append, keyincrement, postcard, or write for plain RDMA")
		f.VarP(count(&stream.Size, 1, rc.MaxMessage), "size", "s", "payload bytes of write (default 8), or data bytes of keywrite: 4, 12 or 28 (default 4)")
		f.Var(count(&stream.Copies, 1, dta.MaxCopies), "redundancy", "copies of each report (default: 2, and 1 for postcard)")
		f.Var(count(&stream.Lists, 1, dta.MaxLists), "lists", "append: number of lists (default 1)")
		f.Var(choice(&w.generated.Keys, workload.DistributionNames), "keys", "how keys are chosen")
		f.Var(count(&w.generated.Modulus, 1, 1<<32), "keyspace", "take keys modulo this")
		f.Var(count(&w.generated.Seed, 0, math.MaxUint64), "seed", "seed of random keys, arrivals and faults")
	})
}

// registerOperation adds --op, for the commands that send RDMA themselves.
func registerOperation(cmd *cobra.Command, stream *sender.StreamOptions) {
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.Var(choice(&stream.Operation, dta.OperationNames), "op", "operation of --primitive write: write, write-imm, send, read or fetch-add")
	})
}

// registerPace adds the flags that say how many reports and how fast, and --input,
// which has an end of its own.
func (w *workloadFlags) registerPace(cmd *cobra.Command) {
	w.command, w.schedule.Burst = cmd, 64
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.StringVar(&w.input, "input", "", "take the reports from `FILE`: CSV, JSON Lines or a capture; - is standard input")
	})
	group(cmd, "Pace", func(f *pflag.FlagSet) {
		f.VarP(count(&w.generated.Count, 1, math.MaxInt64), "count", "n", "reports to send")
		f.VarP(duration(&w.duration, time.Microsecond), "duration", "D", "how long to send (default: 10s, unless there is a count or an input)")
		f.Var(parsed("RATE", &w.schedule.Rate, units.ParseRate), "rate", "reports a second (1M), frames a second (1Mpps), a bit rate (10Gbps) or a share of the link (50%)")
		f.Var(choice(&w.schedule.Pattern, pace.PatternNames), "pattern", "how --rate spreads reports over time")
		f.Var(count(&w.schedule.Burst, 1, 1<<30), "burst", "reports in each burst of --pattern burst")
	})
}

// pace returns a load that lacks only its reports.
func (w *workloadFlags) pace() (sender.Load, error) {
	load := sender.Load{Schedule: w.schedule, Duration: w.duration}
	if load.Schedule.Seed = w.generated.Seed; w.generated.Count == 0 && w.input == "" {
		load.Duration = cmp.Or(w.duration, defaultDuration)
	}
	if w.schedule.Pattern != pace.Bursts && w.command.Flags().Changed("burst") {
		stderr.notice("--burst does nothing without --pattern burst")
	}
	if w.schedule.Pattern != pace.Steady && w.schedule.Rate.Value == 0 {
		return load, usage.Errorf("--pattern %s needs a mean rate; give --rate", pace.PatternNames[w.schedule.Pattern])
	}
	return load, nil
}

// load returns the generated workload or the input, with its pace.
func (w *workloadFlags) load(stream *sender.StreamOptions) (sender.Load, error) {
	load, err := w.pace()
	if err != nil || w.input == "" {
		generated := w.generated
		generated.Lists, load.Workload = stream.Lists, &generated
		return load, err
	}
	in, err := w.openInput(stream, false)
	load.Produce = in.produce
	return load, err
}
