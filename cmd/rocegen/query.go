package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/dta/store"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload/input"
)

func init() { commands = append(commands, newQueryCommand) }

type queryCommand struct {
	dir, image, input string
	hash              *dta.Hash
	size, copies      int
	maxValue          uint32
	list              int
	head              *uint64
	follow, csv       bool
	out               output
}

func newQueryCommand() *cobra.Command {
	c := &queryCommand{maxValue: dta.DefaultMaxValue}
	cmd := &cobra.Command{
		Use:   "query keywrite|keyincrement|postcard KEY… | query append",
		Short: "Read telemetry back from the stores",
		Long: "The collector may be running. A key is decimal, 0x hexadecimal or a dotted IPv4 address; one that is not found\n" +
			"is no failure. A list is printed oldest first.",
		Example: "  rocegen query --store stores keywrite 7 0xdeadbeef 10.0.0.101\n  rocegen query --store stores --json postcard 1\n" +
			"  rocegen query --store stores --csv append --list 0",
		Args:      cobra.MinimumNArgs(1),
		ValidArgs: dta.PrimitiveNames[:dta.Write],
		RunE:      func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0], args[1:]) },
	}
	group(cmd, "Store", func(f *pflag.FlagSet) {
		f.StringVar(&c.dir, "store", "", "the collector's folder, `DIR`")
		f.StringVar(&c.image, "image", "", "in place of --store, the raw memory of one store of another collector, `FILE`")
		registerHash(f, &c.hash, "where an image's copies are (default dta)")
		f.VarP(count(&c.size, 1, math.MaxInt32), "size", "s", "data bytes of an image's keywrite slots: 4, 12 or 28 (default 4)")
		f.Var(optional(&c.head, func(n *uint64) *flagValue { return count(n, 0, math.MaxUint32) }), "head", "the slot of an image's list that is written next (default 0)")
	})
	group(cmd, "Query", func(f *pflag.FlagSet) {
		f.StringVar(&c.input, "input", "", "take the keys from `FILE`: CSV, JSON Lines or a capture; - is standard input")
		f.Var(count(&c.copies, 1, dta.MaxCopies), "redundancy", "copies that were written (default: 2, and 1 for postcard)")
		f.Var(count(&c.maxValue, 0, math.MaxUint32), "max-value", "postcard: the highest value that a hop can have")
		f.Var(count(&c.list, 0, dta.MaxLists-1), "list", "append: the list, from 0")
		f.BoolVarP(&c.follow, "follow", "f", false, "append: go on printing values as they arrive")
	})
	c.out.register(cmd)
	group(cmd, "Output", func(f *pflag.FlagSet) { f.BoolVar(&c.csv, "csv", false, "print CSV with a header row") })
	return cmd
}

func (c *queryCommand) check(p dta.Primitive, keys []string) error {
	isList := p == dta.Append
	if c.csv && environment("json") != "" { // a flag wins over the environment
		c.out.json = false
	} else if c.out.json && environment("csv") != "" {
		c.csv = false
	}
	switch {
	case c.dir == "" && c.image == "":
		return usage.Errorf("name the collector's folder with --store, or a memory image with --image")
	case c.image != "" && c.dir != environment("store"):
		return usage.Errorf("--store and --image each name what to read; give one of them")
	case c.csv && c.out.json:
		return usage.Errorf("give --json or --csv, not both")
	case isList && (len(keys) > 0 || c.input != ""):
		return usage.Errorf("a list has no keys; choose one with --list")
	case !isList && (len(keys) > 0) == (c.input != ""):
		return usage.Errorf("give the keys as arguments or with --input, one of the two")
	case c.follow && (!isList || c.image != ""):
		return usage.Errorf("--follow is for append with --store")
	case c.head != nil && (!isList || c.image == ""):
		return usage.Errorf("--head is for append with --image; a store knows its own")
	}
	return nil
}

func (c *queryCommand) open(p dta.Primitive) (*store.Store, error) {
	if c.image != "" {
		l := dta.Layout{Primitive: p, Hash: *cmp.Or(c.hash, new(dta.Hash)), Size: cmp.Or(c.size, store.DefaultSize), Slots: 1}
		if err := store.CheckLayout(&l); err != nil {
			return nil, usage.Mark(err)
		}
		return store.OpenImage(c.image, l)
	}
	path := store.Path(c.dir, p, c.list)
	s, err := store.Open(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, usage.Errorf("there is no %s; --store is the folder that `rocegen collect --store` wrote, and lists count from 0", path)
	case err != nil:
		return nil, err
	case s.Layout.Primitive != p:
		err = usage.Errorf("%s is a %v store, not %v; it has been renamed", path, s.Layout.Primitive, p)
	case c.hash != nil && *c.hash != s.Layout.Hash:
		err = usage.Errorf("%s has --hash %v, not %v; drop --hash", path, s.Layout.Hash, *c.hash)
	case c.size != 0 && p == dta.KeyWrite && c.size != s.Layout.Size:
		err = usage.Errorf("%s has --size %d, not %d; drop --size", path, s.Layout.Size, c.size)
	default:
		return s, nil
	}
	return nil, errors.Join(err, s.Close())
}

func (c *queryCommand) run(ctx context.Context, name string, keys []string) (err error) {
	p, err := parsePrimitive(name)
	if err != nil {
		return usage.Mark(err)
	}
	if err := c.check(p, keys); err != nil {
		return err
	}
	s, err := c.open(p)
	if err != nil {
		return err
	}
	defer s.Close()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			if _, inMapping := fault.(interface{ Addr() uintptr }); !inMapping {
				panic(fault)
			}
			err = usage.Errorf("%s was cut short while it was being read; query it again", cmp.Or(c.image, store.Path(c.dir, p, c.list)))
		}
	}()
	out := newAnswers(p, c.out.json, c.csv)
	if p == dta.Append {
		err = c.printList(ctx, s, out)
	} else {
		err = c.printKeys(ctx, s, keys, out)
	}
	if err = cmp.Or(ignoreInterruption(err), out.finish(err == nil)); errors.Is(err, syscall.EPIPE) {
		return nil // as into `head`
	}
	return err
}

func (c *queryCommand) printKeys(ctx context.Context, s *store.Store, args []string, out *answers) error {
	l := &s.Layout
	copies := cmp.Or(c.copies, l.Primitive.DefaultCopies())
	answer := func(key uint32) error {
		switch l.Primitive {
		case dta.KeyWrite:
			data, found := dta.QueryKeyWrite(s.Mem, l, key, copies)
			return out.data(key, data, found)
		case dta.KeyIncrement:
			sum, found := dta.QueryKeyIncrement(s.Mem, l, key, copies)
			return out.number(key, sum, found)
		}
		path, found := dta.QueryPostcard(s.Mem, l, key, copies, c.maxValue)
		return out.path(key, &path, found)
	}
	var keys []uint32
	answerAll := func() (err error) {
		l.Prefetch(s.Mem, keys, copies)
		for _, key := range keys {
			err = cmp.Or(err, answer(key))
		}
		keys = keys[:0]
		return err
	}
	if c.input != "" {
		err := c.eachInputKey(ctx, l.Primitive, func(key uint32) error {
			if keys = append(keys, key); len(keys) == dta.PrefetchKeys {
				return answerAll()
			}
			return nil
		}, func() error { return cmp.Or(answerAll(), out.Flush()) })
		return cmp.Or(err, answerAll())
	}
	for _, arg := range args {
		key, err := input.ParseKey(arg)
		if err != nil {
			return usage.Mark(err)
		}
		keys = append(keys, key)
	}
	return answerAll()
}

// eachInputKey checks a regular file before it visits any key.
func (c *queryCommand) eachInputKey(ctx context.Context, p dta.Primitive, visit func(key uint32) error, pause func() error) error {
	spec := input.Spec{Primitive: p, KeysOnly: true}
	file, err := input.Find(c.input)
	if err == nil && file.Regular {
		_, err = file.Read(ctx, spec, input.Visitor{Report: func(*dta.Report) error { return nil }})
	}
	if err != nil {
		return err
	}
	stats, err := file.Read(ctx, spec, input.Visitor{Pause: pause, Report: func(r *dta.Report) error { return visit(r.Key) }})
	tellSkipped(file, &stats)
	return err
}

// listChunk is how many values are read at once.
const listChunk = 1 << 14

func (c *queryCommand) printList(ctx context.Context, s *store.Store, out *answers) (err error) {
	var values []uint32
	if c.image != "" {
		head, slots := *cmp.Or(c.head, new(uint64)), s.Layout.Slots
		if head >= slots {
			return usage.Errorf("--head is a slot from 0 to %d of %s, not %d", slots-1, c.image, head)
		}
		for from := head; from < head+slots && err == nil; from += listChunk {
			values = dta.QueryList(values[:0], s.Mem, from, min(from+listChunk, head+slots), true)
			err = cmp.Or(out.values(c.list, values), ctx.Err())
		}
		return err
	}
	list := s.List()
	for from, end := list.Oldest(), list.End(); err == nil && (c.follow || from < end); {
		most, before, missed := uint64(listChunk), from, uint64(0)
		if !c.follow {
			most = min(most, end-from)
		}
		if values, from, missed = list.Read(values[:0], from, int(most)); missed > 0 {
			err = out.Flush()
			stderr.notice(fmt.Sprintf("overrun: %s values of list %d were overwritten before they could be read; a collector with more --slots keeps them longer", units.Grouped(missed), c.list))
		}
		if err = cmp.Or(err, out.values(c.list, values), ctx.Err()); from == before && err == nil {
			if !c.follow {
				break
			}
			const poll = 10 * time.Millisecond
			err = out.Flush()
			time.Sleep(poll)
		}
	}
	return err
}
