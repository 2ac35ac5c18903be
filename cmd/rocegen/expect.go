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

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/expect"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
)

func init() { commands = append(commands, newExpectCommand) }

type expectCommand struct {
	options              rocegen.Options
	workload             workloadFlags
	store                expect.Options
	out                  output
	output, compare, csv string
	// played says that what there is to say about the input has been said.
	played bool
}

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
	o := &c.options
	c.workload.registerReports(cmd, o)
	c.workload.registerInput(cmd)
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.VarP(count(&c.workload.load.Count, 1, math.MaxInt64), "count", "n",
			"reports of the run (default: all of a file)")
		f.BoolVar(&c.workload.load.Loop, "loop", false, "repeat the reports of the file until --count is reached")
		f.VarP(count(&o.QueuePairs, 1, hook.MaxQueuePairs), "qps", "q",
			"queue pairs of the run, between which writes have no order (default 1)")
		f.Var(count(&o.Batch, 1, dta.MaxBatch), "batch", "append: values in each WRITE, which changes no byte")
		f.Var(count(&o.CacheRows, 1, dta.MaxCacheRows), "cache", "postcard: rows of the cache of paths (default 32Ki)")
		registerMaxValue(f, o)
	})
	group(cmd, "Store", func(f *pflag.FlagSet) {
		f.Var(count(&c.store.Slots, 1, math.MaxUint64), "slots", "slots (default: those of --compare, else 1Mi)")
		registerHash(f, &o.Hash, "where copies go (default dta)")
		f.Var(count(&c.store.List, 0, dta.MaxLists-1), "list", "append: the list, from 0")
		f.Var(count(&c.store.Head, 0, math.MaxUint32), "head", "append: the slot at which the run began (default 0)")
	})
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.StringVar(&c.compare, "compare", "", "hold the raw memory in `FILE` against the run; - is standard input")
		f.StringVarP(&c.output, "output", "o", "", "write the raw memory to `FILE`; - is standard output")
		f.StringVar(&c.csv, "csv", "", "list the reports in `FILE`, as --input reads them; - is standard output")
	})
	c.out.register(cmd)
	return cmd
}

func (c *expectCommand) run(ctx context.Context) error {
	releaseSignals() // there is nothing to wind up, and standard input may block
	run, err := c.prepare(ctx)
	if err != nil {
		return err
	}
	var result struct {
		expect.Summary
		Error string `json:"error,omitempty"`
	}
	store, err := c.play(ctx, run)
	if err != nil {
		return finish(&c.out, &result, &result.Error, nil, err)
	}
	c.played = true
	result.Summary, err = run.Summarize(ctx, store)
	if result.Unordered > 0 && c.output != "" {
		stderr.notice(fmt.Sprintf("%s slots are written by more than one queue pair, so --output has one of their "+
			"valid outcomes; --compare accepts them all", units.Grouped(result.Unordered)))
	}
	err = errors.Join(err, c.writeMemory(store))
	return finish(&c.out, &result, &result.Error, func(w io.Writer) { c.print(w, &result.Summary) }, err)
}

func (c *expectCommand) prepare(ctx context.Context) (*expect.Run, error) {
	load := &c.workload.load
	c.out.taken = c.output == "-" || c.csv == "-"
	c.options.Link.Log = func(text string) {
		if !c.played {
			stderr.notice(text)
		}
	}
	switch {
	case c.out.taken && c.out.json:
		return nil, usage.Errorf("--json wants standard output; give --output and --csv a file")
	case c.compare == "-" && cmp.Or(load.Input, load.Traffic) == "-":
		return nil, usage.Errorf("the reports and --compare both want standard input; give one of them a file")
	case c.csv != "" && c.options.Primitive == rocegen.Plain:
		return nil, usage.Errorf("--primitive write has no reports for --csv to list")
	}
	if c.output != "" && c.output != "-" {
		if err := files.CheckWritable(c.output); err != nil {
			return nil, usage.Mark(err)
		}
	}
	config, err := hook.Configure(&c.options)
	if err != nil {
		return nil, err
	}
	plan, err := hook.PlanLoad(ctx, load, &config)
	if err == nil && c.compare != "" {
		c.store.Found, err = expect.ReadMemory(c.compare)
	}
	if err != nil {
		return nil, err
	}
	return expect.Prepare(ctx, &config, plan, c.store)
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
			d.Place(primitiveOf(c.options.Primitive)), d.Offset, d.Expected, d.Found)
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
