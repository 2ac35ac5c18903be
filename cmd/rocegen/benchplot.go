package main

import (
	"cmp"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

type plotCommand struct {
	settings
	output string
}

func newPlotCommand() *cobra.Command {
	c := new(plotCommand)
	cmd := &cobra.Command{
		Use:   "plot RESULT... -o FILE",
		Short: "Draw saved results in one figure",
		Long: "Each result is a series that its --label names, or several if a second setting varies. A bar\n" +
			"spans the searches of --repeat, and a hollow marker is an answer that may not be the collector's limit.",
		Example: "  rocegen bench plot before.json after.json -o figure.pdf",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.registerRows(cmd, option.InPlot)
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.StringVarP(&c.output, "output", "o", "",
			"the `FILE` to write: .svg, .pdf, .png, .html, or .csv with a row for each point (required)")
	})
	_ = cmd.MarkFlagRequired("output") // the flag exists
	return cmd
}

func (c *plotCommand) run(paths []string) error {
	releaseSignals()
	if err := option.PlotFormat.Value(&c.Settings).Set(strings.TrimPrefix(filepath.Ext(c.output), ".")); err != nil {
		return usage.Errorf("the extension of %s chooses the format: %w", c.output, err)
	}
	if slices.ContainsFunc(paths, func(path string) bool { return sameFile(path, c.output) }) {
		return usage.Errorf("%s is one of the results; give the figure a file of its own", c.output)
	}
	results, err := readResults(paths)
	if err = cmp.Or(err, usage.Mark(files.CheckWritable(c.output))); err != nil {
		return err
	}
	for i, r := range results {
		if r.Incomplete() && len(results) == len(paths) {
			stderr.notice(paths[i] + " is incomplete, so the figure may lack some of its workloads")
		}
	}
	return writeResult(c.output, func(w io.Writer) error { return bench.Plot(w, c.Plot, results...) })
}
