package option

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// What the reports are, and how they are laid out in a store.
var (
	Primitive = define(Row{
		Flag: "primitive", Field: "Options.Primitive", Group: GroupWorkload, Commands: inWorkload,
		Value: func(s *Settings) Value { return Choice(&s.Options.Primitive) },
		Help:  strings.Join(dta.StoredNames(), ", ") + ", record, or write for plain RDMA",
		Auto:  "keywrite, or all of a capture",
		HelpIn: map[Command]string{
			InReport: units.Choices(dta.StoredNames()) + " (default: keywrite, or all of a capture)",
		},
		Ignored: []Condition{{"with --mix, which names the primitives", func(s *Settings) bool {
			return len(s.Load.Mix) > 0 && s.Command != InExpect
		}}},
		Sweep: &Sweepable{},
	})
	Mix = define(Row{
		Flag: "mix", Field: "Load.Mix", Group: GroupWorkload, Commands: inWorkload,
		Value: func(s *Settings) Value { return mix(&s.Load.Mix) },
		Help:  "several primitives in one run, by weight, as in keywrite=70,append=20,postcard=10",
	})
	Operation = define(Row{
		Flag: "op", Field: "Options.Operation", Group: GroupWorkload, Commands: InSend | InDemo | InBench,
		Value: func(s *Settings) Value { return Choice(&s.Options.Operation) },
		Help:  "operation of --primitive write or --record: " + units.Choices(dta.OperationNames), Auto: "write",
		Sweep: &Sweepable{About: scenario.Plain},
	})
	Size = define(Row{
		Flag: "size", Short: "s", Field: "Options.Size", Group: GroupWorkload, Commands: inWorkload | InTranslate,
		Value: func(s *Settings) Value { return messageSize(&s.Options.Size) },
		Help:  "payload bytes of write, or data bytes of keywrite: 4, 8, … 60",
		Auto:  "8 for write; for keywrite what the collector tells, else 4",
		HelpIn: map[Command]string{
			InReport:    "data bytes of keywrite: 4, 8, … 60 (default 4)",
			InExpect:    "payload bytes of write (default 8), or data bytes of keywrite: 4, 8, … 60 (default 4)",
			InTranslate: "data bytes of keywrite: 4, 8, … 60 (default: what the collector tells, else 4)",
		},
		Ignored: []Condition{withOneSize}, Sweep: &Sweepable{},
	})
	EntrySize = define(Row{
		Flag: "entry-size", Field: "Options.EntrySize", Group: GroupWorkload, Commands: inWorkload | InTranslate,
		Value: func(s *Settings) Value { return Count(&s.Options.EntrySize, 1, math.MaxInt32) },
		Help:  "bytes of an append entry: 4, 8, … 32", Auto: "what the collector tells, else 4",
		HelpIn:  map[Command]string{InReport | InExpect: "bytes of an append entry: 4, 8, … 32 (default 4)"},
		Ignored: []Condition{withoutLists}, Sweep: &Sweepable{About: scenario.Append},
	})
	Batch = define(Row{
		Flag: "batch", Field: "Options.Batch", Group: GroupWorkload, Commands: inLayout | InExpect,
		Value:   func(s *Settings) Value { return Count(&s.Options.Batch, 1, dta.MaxRecordBatch) },
		Help:    "records in each message, or values of append in each WRITE: 1, 2, 4, 8 or 16",
		Auto:    fmt.Sprint("1, and for append ", dta.DefaultBatch),
		Ignored: []Condition{withoutBatches}, Sweep: &Sweepable{About: scenario.Append},
	})
	Lists = define(Row{
		Flag: "lists", Field: "Options.Lists", Group: GroupWorkload, Commands: inWorkload | InTranslate,
		Value: func(s *Settings) Value { return Count(&s.Options.Lists, 1, dta.MaxLists) },
		Help:  "append: number of lists", Auto: "1",
		HelpIn:  map[Command]string{InTranslate: "append: number of lists (default: as many as the collector has)"},
		Ignored: []Condition{withoutLists},
		Sweep:   &Sweepable{About: scenario.Append, Reconnects: true},
	})
	Head = define(Row{
		Flag: "head", Field: "Options.Head", Group: GroupWorkload, Commands: InSend | InBench | InTranslate | InExpect,
		Value: func(s *Settings) Value { return optionalCount(&s.Options.Head, math.MaxUint32) },
		Help:  "append: the slot to start at, where the collector tells no head", Auto: "0",
		HelpIn:  map[Command]string{InExpect: "append: the slot at which the run began (default 0)"},
		Ignored: []Condition{withoutLists},
	})
	Interleave = define(Row{
		Flag: "interleave", Field: "Load.Interleave", Group: GroupWorkload, Commands: inWorkload,
		Value: func(s *Settings) Value { return Count(&s.Load.Interleave, 1, workload.MaxInterleave) },
		Help:  "postcard: flows whose postcards are on their way at once", Auto: "1",
		Ignored: []Condition{withoutPaths}, Sweep: &Sweepable{About: scenario.Postcard},
	})
	CacheRows = define(Row{
		Flag: "cache", Field: "Options.CacheRows", Group: GroupWorkload, Commands: inLayout | InExpect,
		Value: func(s *Settings) Value { return Count(&s.Options.CacheRows, 1, dta.MaxCacheRows) },
		Help:  "postcard: rows of the cache that gathers paths, for each queue pair", Auto: "32Ki",
		Ignored: []Condition{withoutPaths}, Sweep: &Sweepable{About: scenario.Postcard},
	})
	PathTimeout = define(Row{
		Flag: "path-timeout", Field: "Options.PathTimeout", Group: GroupWorkload, Commands: inLayout,
		Value:   func(s *Settings) Value { return Duration(&s.Options.PathTimeout, time.Millisecond) },
		Help:    "postcard: write out a path that still lacks hops after this long",
		Auto:    "500ms in translate, from a pipe and with --speed; else never",
		Ignored: []Condition{withoutPaths},
		Sweep:   &Sweepable{About: scenario.Postcard, Reconnects: true},
	})
	MaxValue = define(Row{
		Flag: "max-value", Field: "Options.MaxValue", Group: GroupWorkload, Commands: inWorkload | InTranslate,
		Value: func(s *Settings) Value { return Count(&s.Options.MaxValue, 0, math.MaxUint32) },
		Help:  "postcard: raise the bound on values, by which queries tell a flow's path from another's",
		Auto:  fmt.Sprint(dta.DefaultMaxValue), Ignored: []Condition{withoutPaths},
	})
	Redundancy = define(Row{
		Flag: "redundancy", Field: "Options.Redundancy", Group: GroupWorkload, Commands: inWorkload | InTranslate,
		Value: func(s *Settings) Value { return Count(&s.Options.Redundancy, 1, dta.MaxRedundancy) },
		Help:  "copies of each report", Auto: "2, and 1 for postcard",
		HelpIn: map[Command]string{
			InTranslate: "postcard: copies of each path (default 1); other reports carry their own",
		},
		Ignored: []Condition{withoutCopies}, Sweep: &Sweepable{About: scenario.KeyWrite},
	})
	Hash = define(Row{
		Flag: "hash", Field: "Options.Hash", Group: GroupWorkload, Commands: inLayout | InExpect,
		Value: func(s *Settings) Value { return Choice(&s.Options.Hash) },
		Help:  "where copies go", Auto: "what the collector tells, else dta",
		HelpIn:  map[Command]string{InExpect: "where copies go (default dta)"},
		Ignored: []Condition{withoutCopies},
		Sweep:   &Sweepable{Reconnects: true},
	})
	Keys = define(Row{
		Flag: "keys", Field: "Load.Keys", Group: GroupWorkload, Commands: inWorkload,
		Value: func(s *Settings) Value { return Choice(&s.Load.Keys) },
		Help:  "how keys are chosen", Auto: "sequential",
		HelpIn: map[Command]string{InBench: "how keys are chosen (default uniform)"},
		Sweep:  &Sweepable{Reconnects: true},
	})
	Keyspace = define(Row{
		Flag: "keyspace", Field: "Load.Keyspace", Group: GroupWorkload, Commands: inWorkload,
		Value: func(s *Settings) Value { return Count(&s.Load.Keyspace, 1, 1<<32) },
		Help:  "take keys modulo this",
		Sweep: &Sweepable{Reconnects: true},
	})
	Seed = define(Row{
		Flag: "seed", Field: "Load.Seed", Group: GroupWorkload, Commands: inWorkload,
		Value: func(s *Settings) Value { return Count(&s.Load.Seed, 0, math.MaxUint64) },
		Help:  "seed of random keys, fields, arrivals and faults",
		Ignored: []Condition{{"without random --keys, --pattern poisson or --inject", func(s *Settings) bool {
			sequential := s.Load.Keys == scenario.Sequential || s.Load.Keys == "" && s.Command != InBench
			return sequential && s.Load.Pattern != scenario.Poisson && s.Link().Inject == "" &&
				!strings.Contains(s.Options.Record+s.Options.Immediate, "random")
		}}},
		Sweep: &Sweepable{Reconnects: true},
	})
	Input = define(Row{
		Flag: "input", Field: "Load.Input", Group: GroupWorkload, Commands: inWorkload,
		Value: func(s *Settings) Value { return Text(KindFile, &s.Load.Input) },
		Help:  "take the reports from this file: CSV, JSON Lines or a capture; - is standard input",
	})
	KeyColumns = define(Row{
		Flag: "key-columns", Field: "Load.KeyColumns", Group: GroupWorkload, Commands: inWorkload | InQuery,
		Value: func(s *Settings) Value {
			return Parsed("NAMES", &s.Load.KeyColumns, func(text string) ([]string, error) {
				return strings.Split(text, ","), nil
			})
		},
		Help: "the input's column of keys, or the five of a flow, by name, position or constant, as in sa,da,3,4,=tcp",
		Auto: "key, or a known exporter's",
	})
	ValueColumn = define(Row{
		Flag: "value-column", Field: "Load.ValueColumn", Group: GroupWorkload, Commands: inWorkload,
		Value: func(s *Settings) Value { return Text("NAME", &s.Load.ValueColumn) },
		Help:  "the input's column of values", Auto: "value, or a known exporter's bytes",
	})
	Traffic = define(Row{
		Flag: "traffic", Field: "Load.Traffic", Group: GroupWorkload, Commands: inWorkload,
		Value: func(s *Settings) Value { return Text(KindFile, &s.Load.Traffic) },
		Help:  "make a report of each IP packet in this capture: its flow is the key, and its length the value",
	})
	Loop = define(Row{
		Flag: "loop", Field: "Load.Loop", Group: GroupWorkload, Commands: inPace | InExpect,
		Value:  func(s *Settings) Value { return Switch(&s.Load.Loop) },
		Help:   "hold up to 16Mi reports of the file in memory, and repeat them until --count or --duration",
		HelpIn: map[Command]string{InExpect: "repeat the reports of the file until --count is reached"},
	})
	Verify = define(Row{
		Flag: "verify", Field: "Options.Verify", Group: GroupWorkload, Commands: InSend,
		Value: func(s *Settings) Value { return Switch(&s.Options.Verify) },
		Help:  "READ the region back and compare every byte that this run wrote",
	})
)

// messageSize is a count in which 0 bytes are scenario.Empty, as 0 means the default.
func messageSize(to *int) Value {
	return Parsed("N", to, func(text string) (int, error) {
		n, err := units.ParseCount(text, 0, rc.MaxMessage)
		return cmp.Or(int(n), scenario.Empty), err
	}).checked(func() error {
		return require(*to >= scenario.Empty && *to <= rc.MaxMessage, "is at most 1Gi, not %d", *to)
	})
}

// StoredPrimitive reads the name of a primitive that has reports and a store.
func StoredPrimitive(name string) (p scenario.Primitive, err error) {
	if err := storedPrimitive(&p).Set(name); err != nil {
		return "", fmt.Errorf("%q is no primitive; %w", name, err)
	}
	return p, nil
}

func storedPrimitive(to *scenario.Primitive) Value {
	return Among(to, slices.DeleteFunc(to.Values(), func(p scenario.Primitive) bool {
		return !slices.Contains(dta.StoredNames(), string(p))
	})...)
}

// mix is weights by primitive.
func mix(to *map[scenario.Primitive]int) Value {
	const scale = 1000 // so that a weight may have three decimals
	v := Value{Kind: "WEIGHTS", Adds: true, FromMap: eachPart("="), Set: func(text string) error {
		if *to == nil {
			*to = map[scenario.Primitive]int{}
		}
		for part := range strings.SplitSeq(text, ",") {
			name, digits, _ := strings.Cut(part, "=")
			p, err := StoredPrimitive(name)
			if err != nil {
				return err
			}
			weight, err := units.ParseScaled(strings.TrimSuffix(strings.TrimSpace(digits), "%"), scale, 1e6)
			if err != nil {
				return fmt.Errorf("the weight in %q: %w, as in keywrite=70,append=30", part, err)
			}
			if _, twice := (*to)[p]; twice {
				return fmt.Errorf("%v has two weights; give it one", p)
			}
			(*to)[p] = int(weight)
		}
		return nil
	}}
	return v.checked(func() error {
		total := 0
		for p, weight := range *to {
			if err := storedPrimitive(&p).check(); err != nil {
				return fmt.Errorf("has a wrong primitive: %w", err)
			}
			if weight < 0 || weight > workload.MaxWeight {
				return fmt.Errorf("has weights from 0 to %d, not %d", workload.MaxWeight, weight)
			}
			total += weight
		}
		return require(len(*to) == 0 || total > 0, "needs a weight above 0")
	})
}

// wrong makes a parser's error that of a check.
func wrong(err error) error { return require(err == nil, "is wrong: %w", err) }
