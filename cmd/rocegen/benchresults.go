package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

func newCompareCommand() *cobra.Command {
	var s settings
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
			c, err := bench.Compare(sides[0], sides[1], bench.Gate(s.Gate))
			if err != nil {
				return err
			}
			return finish(&s.out, c, func(w io.Writer) { fmt.Fprint(w, c) }, atGate(c.Err()))
		},
	}
	s.register(cmd, option.InCompare)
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
	parts, err := readResults(paths)
	if err != nil {
		return err
	}
	merged, err := bench.Merge(parts...)
	if err != nil {
		return err
	}
	text := merged.PrintTable
	if sent := merged.Sent(); sent != nil {
		if c.files.csv != "" || c.files.html != "" {
			return usage.Errorf("results of send have no trials to show; drop --csv and --report")
		}
		text = func(w io.Writer) { printSummary(w, sent) }
	}
	failure := storedError(merged.Failure())
	return finish(&c.out, merged, text, errors.Join(failure, c.files.write(merged, failure)))
}

// storedError makes the failure of a shard that of the merge.
func storedError(text, kind string) error {
	if text == "" {
		return nil
	}
	return storedFailure{errors.New(text), kind}
}

func readResults(paths []string) (all []*bench.Result, _ error) {
	for _, path := range paths {
		results, err := bench.ReadFile(path)
		if err != nil {
			return nil, err
		}
		all = append(all, results...)
	}
	return all, nil
}
