package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// parsePercent reads a share below the whole. A bare number other than 0 could
// mean either a share or a percentage, so it is refused.
func parsePercent(text string) (float64, error) {
	number, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err == nil && value >= 0 && value < 100 && (marked || value == 0) {
		return value / 100, nil
	}
	return 0, errors.New("expected a percentage below 100, such as 0.01% or 5%")
}

func registerMinRate(f *pflag.FlagSet, gate *bench.Gate) {
	parse := func(text string) (float64, error) { return units.ParsePositive(strings.TrimSuffix(text, "pps")) }
	f.Var(parsed("RATE", &gate.MinRate, parse), "min-rate", "exit 1 unless this many frames a second are confirmed")
}

func newCompareCommand() *cobra.Command {
	var gate bench.Gate
	var out output
	cmd := &cobra.Command{
		Use:     "compare BEFORE.json AFTER.json",
		Short:   "Show the difference between two results, and fail on a regression",
		Example: "  rocegen bench compare before.json after.json --max-regression 5%",
		Args:    cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, paths []string) error {
			releaseSignals()
			var sides []*bench.Result
			for _, path := range paths {
				results, err := bench.ReadFile(path)
				if err != nil {
					return err
				}
				if len(results) > 1 {
					return usage.Errorf("%s holds %d results; add them up with `rocegen bench merge` first",
						path, len(results))
				}
				sides = append(sides, results[0])
			}
			c, err := bench.Compare(sides[0], sides[1], gate)
			if err != nil {
				return err
			}
			extras := hook.Of(c)
			extras.Reword(inFlagTerms)
			return finish(&out, c, extras.Error, func(w io.Writer) { fmt.Fprint(w, c) }, atGate(c.Err()))
		},
	}
	group(cmd, "Gate", func(f *pflag.FlagSet) {
		registerMinRate(f, &gate)
		f.Var(optional(&gate.MaxRegression, func(to *float64) *flagValue {
			return parsed("PERCENT", to, parsePercent)
		}), "max-regression",
			"exit 1 if the rate fell by more than this, such as 5%, or if the results cannot show that it did not")
	})
	out.register(cmd)
	return cmd
}

type mergeCommand struct {
	out   output
	files resultFiles
}

func newMergeCommand() *cobra.Command {
	c := new(mergeCommand)
	cmd := &cobra.Command{
		Use:   "merge FILE...",
		Short: "Add up the results of many senders, from bench or from send",
		Long: "A file may hold several results, as when mpirun joins the output of its ranks. " +
			"Every shard must be there once.",
		Example: "  rocegen bench merge ranks.0.json ranks.1.json --report all.html",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.out.register(cmd)
	c.files.register(cmd)
	return cmd
}

func (c *mergeCommand) run(paths []string) error {
	releaseSignals()
	if err := c.files.check(scenario.Shard{}); err != nil {
		return err
	}
	var parts []*bench.Result
	for _, path := range paths {
		results, err := bench.ReadFile(path)
		if err != nil {
			return err
		}
		parts = append(parts, results...)
	}
	merged, err := bench.Merge(parts...)
	if err != nil {
		return err
	}
	extras := hook.Of(merged)
	extras.Reword(inFlagTerms)
	text := extras.Table
	if extras.Sent != nil {
		if c.files.csv != "" || c.files.html != "" {
			return usage.Errorf("results of send have no trials to show; drop --csv and --report")
		}
		sent := result.Sent{Summary: rocegen.Summary(*extras.Sent), Steps: extras.Steps}
		sent.AddSources(extras.Sources)
		text = func(w io.Writer) { printSent(w, &sent) }
	}
	failure := storedError(*extras.Error, extras.ErrorKind)
	return finish(&c.out, merged, extras.Error, text, errors.Join(failure, c.files.write(merged, failure)))
}

// storedError makes the failure of a shard that of the merge.
func storedError(text, kind string) error {
	if text == "" {
		return nil
	}
	return storedFailure{errors.New(text), kind}
}
