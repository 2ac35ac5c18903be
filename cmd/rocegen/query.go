package main

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload/input"
)

func init() { commands = append(commands, newQueryCommand) }

type queryCommand struct {
	settings
	input       string
	follow, csv bool
}

func newQueryCommand() *cobra.Command {
	c := new(queryCommand)
	c.Store.Log = stderr.notice
	cmd := &cobra.Command{
		Use:   queryUse(),
		Short: "Read telemetry back from the stores",
		Long: "The collector may be running. A key is decimal, 0x hexadecimal, a dotted IPv4 address or a flow,\n" +
			"such as 192.0.2.5:1234-192.0.2.9:80/tcp. One that is not found is no failure. " +
			"A list is printed oldest first.\n" +
			"The value of keyincrement is the most that the sum can be, as keys share counters.",
		Example: "  rocegen query --store stores keywrite 7 0xdeadbeef 10.0.0.101\n" +
			"  rocegen query --store stores --json postcard 1\n" +
			"  rocegen query --store stores --csv append --list 0",
		Args:      cobra.ArbitraryArgs,
		ValidArgs: dta.StoredNames(),
		RunE:      func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.register(cmd, option.InQuery)
	group(cmd, string(option.GroupQuery), func(f *pflag.FlagSet) {
		f.StringVar(&c.input, "input", "",
			"take the keys from `FILE`: CSV, JSON Lines or a capture; - is standard input")
		f.BoolVarP(&c.follow, "follow", "f", false, "append: go on printing values as they arrive")
	})
	group(cmd, "Output", func(f *pflag.FlagSet) { f.BoolVar(&c.csv, "csv", false, "print CSV with a header row") })
	return cmd
}

func (c *queryCommand) check(p dta.Primitive, keys []string) error {
	o := &c.Store
	if overruled(c.command, "json", "csv") {
		c.out.json = false
	}
	if c.out.json && !typed(c.command, "csv") {
		c.csv = false
	}
	if o.Image != "" && !typed(c.command, "store") {
		o.Dir = ""
	}
	if overruled(c.command, "image", "store") {
		o.Image = ""
	}
	if err := (&input.Columns{Key: c.Load.KeyColumns}).CheckKey(); err != nil {
		return usage.Errorf("%v: %w", option.KeyColumns, err)
	}
	isList := p.Traits().Lists
	switch {
	case c.csv && c.out.json:
		return usage.Errorf("give --json or --csv, not both")
	case isList && (len(keys) > 0 || c.input != ""):
		return usage.Errorf("a list has no keys; choose one with --list")
	case !isList && (len(keys) > 0) == (c.input != ""):
		return usage.Errorf("give the keys as arguments or with --input, one of the two")
	case c.input == "" && typed(c.command, "key-columns"):
		return usage.Errorf("--key-columns names the columns of --input; give that")
	case c.follow && (!isList || o.Image != ""):
		return usage.Errorf("--follow is for append with --store")
	case given(c.command, "head") && (!isList || o.Image == ""):
		return usage.Errorf("--head is for append with --image; a store knows its own")
	}
	return nil
}

func (c *queryCommand) run(ctx context.Context, args []string) error {
	switch records, err := option.Records(&c.Options); {
	case err != nil:
		return err
	case records != nil:
		return c.decodeRecords(records, args)
	case len(args) == 0:
		return usage.Errorf("name the primitive to query, or give %v", option.RecordFormat)
	}
	name, keys := args[0], args[1:]
	named, err := option.StoredPrimitive(name)
	if err != nil {
		return usage.Mark(err)
	}
	p := dta.PrimitiveOf(named)
	if err := c.check(p, keys); err != nil {
		return err
	}
	c.Store.Primitive = named
	store, err := rocegen.OpenStore(c.Store)
	if err != nil {
		return err
	}
	defer store.Close()
	out := newAnswers(p, c.out.json, c.csv)
	if p.Traits().Sums && (c.out.json || c.csv) { // the table has it in its heading
		stderr.notice("each sum is at most its value: keys share counters, so even one that was never sent " +
			"may have one")
	}
	switch {
	case p.Traits().Lists:
		err = store.Entries(ctx, c.follow, func(entries []rocegen.Answer) error {
			return cmp.Or(out.print(entries, nil), out.Flush())
		})
	case c.input != "":
		err = c.answerInput(ctx, p, store, out)
	default:
		err = answerArguments(keys, store, out)
	}
	err = cmp.Or(ignoreInterruption(err), out.finish(err == nil))
	if errors.Is(err, syscall.EPIPE) {
		return nil // as into `head`
	}
	return err
}

// questions is keys that wait for their answers.
type questions struct {
	store *rocegen.Store
	out   *answers
	keys  []uint32
	flows []dta.Flow // by key, once the answers have a column for them
}

func (q *questions) add(key *input.Key) {
	q.keys = append(q.keys, key.Number)
	if !q.out.flows {
		return
	}
	q.flows = append(q.flows, dta.Flow{})
	if key.IsFlow {
		q.flows[len(q.flows)-1] = key.Flow
	}
}

func (q *questions) answer() error {
	found, err := q.store.Query(q.keys...)
	err = cmp.Or(err, q.out.print(found, q.flows))
	q.keys = q.keys[:0]
	q.flows = q.flows[:0]
	return err
}

func answerArguments(args []string, store *rocegen.Store, out *answers) error {
	var keys []input.Key
	for i, arg := range args {
		key, err := input.ParseKey(arg)
		if err != nil {
			return usage.Errorf("key %d of the arguments: %w", i+1, err)
		}
		keys = append(keys, key)
		out.expect(&key)
	}
	q := questions{store: store, out: out}
	for i := range keys {
		q.add(&keys[i])
	}
	return q.answer()
}

// answerInput checks a regular file before it answers any key.
func (c *queryCommand) answerInput(ctx context.Context, p dta.Primitive, store *rocegen.Store, out *answers) error {
	spec := input.Spec{Primitive: p, KeysOnly: true, Columns: input.Columns{Key: c.Load.KeyColumns}}
	file, err := input.Find(c.input)
	if err != nil {
		return err
	}
	file.Notice = stderr.notice
	q := questions{store: store, out: out}
	first := true
	stats, err := file.ReadKeys(ctx, spec, input.Visitor{
		Preview: out.expect,
		Pause:   func() error { return cmp.Or(q.answer(), out.Flush()) },
		Key: func(key *input.Key) error {
			if first { // a pipe's columns follow from its first key
				out.expect(key)
				first = false
			}
			if !file.Regular {
				out.keys.add(key)
			}
			q.add(key)
			if len(q.keys) == dta.PrefetchKeys {
				return q.answer()
			}
			return nil
		},
	})
	err = cmp.Or(err, stats.CheckNotEmpty(file, &spec))
	for _, remark := range stats.Remarks(file, &spec) {
		stderr.notice(remark)
	}
	return cmp.Or(err, q.answer())
}
