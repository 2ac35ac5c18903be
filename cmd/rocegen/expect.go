package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/expect"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload/input"
)

func init() { commands = append(commands, newExpectCommand) }

type expectCommand struct {
	settings
	store                expect.Options
	output, compare, csv string
	// played says that what there is to say about the input has been said.
	played bool
}

const slotsFlag = "slots"

func newExpectCommand() *cobra.Command {
	c := new(expectCommand)
	cmd := &cobra.Command{
		Use:   "expect",
		Short: "Tell what a collector's memory must hold after a run, and which reports it has",
		Long: "Give it the workload flags of the run. It sends nothing, and speaks of one store, which starts as\n" +
			"zeros: of a mix, that of --primitive. The exit status is 1 if --compare finds a difference.",
		Example: "  rocegen expect --count 100k --compare /dev/shm/1337.region\n" +
			"  rocegen expect --primitive postcard --count 5k --slots 4Ki --output postcards.bin --csv postcards.csv",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	c.register(cmd, option.InExpect)
	group(cmd, string(option.GroupStore), func(f *pflag.FlagSet) {
		addFlag(f, slotsFlag,
			option.Count(&c.store.Slots, 1, math.MaxUint64), "slots (default: those of --compare, else 1Mi)")
		addFlag(f, "list", option.Count(&c.store.List, 0, dta.MaxLists-1), "append: the list, from 0").
			ignored("list", "without --primitive append", func() bool {
				return !dta.PrimitiveOf(c.Options.Primitive).Traits().Lists
			})
	})
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.StringVar(&c.compare, "compare", "", "hold the raw memory in `FILE` against the run; - is standard input")
		f.StringVarP(&c.output, "output", "o", "", "write the raw memory to `FILE`; - is standard output")
		f.StringVar(&c.csv, "csv", "", "list the reports in `FILE`, as --input reads them; - is standard output")
	})
	return cmd
}

func (c *expectCommand) run(ctx context.Context) error {
	releaseSignals() // there is nothing to wind up, and standard input may block
	run, err := c.prepare(ctx)
	if err != nil {
		return err
	}
	store, err := c.play(ctx, run)
	if err != nil {
		return finish(&c.out, new(expect.Summary), nil, err)
	}
	c.played = true
	result, err := run.Summarize(ctx, store)
	if result.Unordered > 0 && c.output != "" {
		stderr.notice(fmt.Sprintf("%s slots are written by more than one queue pair, so --output has one of their "+
			"valid outcomes; --compare accepts them all", units.Grouped(result.Unordered)))
	}
	err = errors.Join(err, c.writeMemory(store))
	return finish(&c.out, &result, func(w io.Writer) { c.print(w, &result) }, err)
}

func (c *expectCommand) prepare(ctx context.Context) (*expect.Run, error) {
	load := &c.Load
	c.out.taken = c.output == "-" || c.csv == "-"
	c.Options.Link.Log = func(text string) {
		if !c.played {
			stderr.notice(text)
		}
	}
	switch {
	case c.out.taken && c.out.json:
		return nil, usage.Errorf("--json wants standard output; give --output and --csv a file")
	case c.compare == "-" && cmp.Or(load.Input, load.Traffic) == "-":
		return nil, usage.Errorf("the reports and --compare both want standard input; give one of them a file")
	case c.csv != "" && c.Options.Record != "":
		return nil,
			usage.Errorf("--csv lists no records; write them with --output, and decode that with `rocegen query`")
	case c.csv != "" && dta.PrimitiveOf(c.Options.Primitive).Traits().Plain:
		return nil, usage.Errorf("--primitive write has no reports for --csv to list")
	}
	if c.output != "" && c.output != "-" {
		if err := files.CheckWritable(c.output); err != nil {
			return nil, usage.Mark(err)
		}
	}
	prepared, err := input.Prepare(ctx, &c.Options, c.Load, input.OneReporter)
	if err == nil && c.compare != "" {
		c.store.Found, err = expect.ReadMemory(c.compare)
	}
	if err != nil {
		return nil, err
	}
	return expect.Prepare(ctx, c.Options, prepared, c.store)
}

func (c *expectCommand) play(ctx context.Context, run *expect.Run) (*expect.Store, error) {
	switch c.csv {
	case "":
		return run.Play(ctx, nil)
	case "-":
		return run.Play(ctx, stdout)
	}
	if info, err := os.Stat(c.csv); err != nil || info.Mode().IsRegular() {
		var store *expect.Store
		err = usage.Mark(files.CheckWritable(c.csv))
		if err == nil {
			err = files.Replace(c.csv, func(file *os.File) (err error) {
				store, err = run.Play(ctx, file)
				return err
			})
		}
		return store, err
	}
	file, err := os.OpenFile(c.csv, os.O_WRONLY, 0)
	if err != nil {
		return nil, usage.Errorf("cannot list the reports: %w", err)
	}
	store, err := run.Play(ctx, file)
	return store, cmp.Or(err, file.Close())
}

func (c *expectCommand) writeMemory(store *expect.Store) error {
	switch c.output {
	case "":
		return nil
	case "-":
		_, _ = store.WriteTo(stdout) // it keeps its failure
		return stdout.failure()
	}
	return files.Replace(c.output, func(file *os.File) error {
		_, err := store.WriteTo(file)
		return err
	})
}

func (c *expectCommand) print(w io.Writer, s *expect.Summary) {
	const shown = 10
	n := units.Grouped
	row(w, "store", "%s, %s slots of %d bytes", s.Primitive, n(s.Slots), s.SlotBytes)
	row(w, "reports", "%s, which write %s slots", n(s.Reports), n(s.Written))
	if s.Unordered > 0 {
		row(w, "unordered", "%s slots may end with the last write of any of their queue pairs", n(s.Unordered))
	}
	for _, d := range s.Differences[:min(shown, len(s.Differences))] {
		row(w, "differs", "%s at offset %d: expected %s, found %s",
			d.Place(dta.PrimitiveOf(c.Options.Primitive)), d.Offset, d.Expected, d.Found)
	}
	switch {
	case s.Same == nil:
	case *s.Same:
		row(w, "same", "yes: the memory holds what the run must leave")
	default:
		row(w, "same", "NO: %s slots differ", n(s.Different))
	}
	if s.WouldMatch != "" {
		row(w, "but", "they are the same with %s, which the run may have taken from its collector or link",
			s.WouldMatch)
	}
}
