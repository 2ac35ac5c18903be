package option

import (
	"cmp"
	"fmt"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/record"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

const (
	inRecords = InSend | InDemo | InBench | InExpect | InQuery

	recordHelp = "records of your own, as in seq:le64=seq,flow:be32=key,_:bytes2,sum:le32=crc32"
	ringHelp   = "where records go in turn: offset=,slots=,stride=,tail=TYPE@OFFSET,head=TYPE@OFFSET," +
		"pointers=count|index|bytes,every=BYTES"
	ringAuto  = "all the region, with no pointers"
	tableHelp = "in place of a ring, a record goes to the slot of its key: offset=,slots=,stride="
)

// A user's own records.
var (
	RecordFormat = define(Row{
		Flag: "record", Field: "Options.Record", Group: GroupWorkload, Commands: inRecords,
		Value: func(s *Settings) Value {
			v := syntax("FIELDS", &s.Options.Record, record.Parse).fromMap(joinParts(":"))
			set := v.Set
			v.Set = func(text string) error {
				defer implyRecords(&s.Options)
				return set(text)
			}
			return v
		},
		Help:   recordHelp,
		HelpIn: map[Command]string{InQuery: "decode --image as " + recordHelp},
	})
	RecordRing = define(Row{
		Flag: "ring", Field: "Options.Ring", Group: GroupWorkload, Commands: inRecords,
		Value: func(s *Settings) Value {
			return syntax("RING", &s.Options.Ring, record.ParseRing).fromMap(joinParts("="))
		},
		Help: ringHelp, Auto: ringAuto,
	})
	RecordTable = define(Row{
		Flag: "table", Field: "Options.Table", Group: GroupWorkload, Commands: inRecords,
		Value: func(s *Settings) Value {
			return syntax("TABLE", &s.Options.Table, record.ParseTable).fromMap(joinParts("="))
		},
		Help: tableHelp,
	})
	Immediate = define(Row{
		Flag: "imm", Field: "Options.Immediate", Group: GroupWorkload, Commands: InSend | InDemo | InBench,
		Value: func(s *Settings) Value { return Text("VALUE", &s.Options.Immediate) },
		Help:  "the immediate data of a message of records: any value that a field can have", Auto: "seq",
		Ignored: []Condition{{"without --op write-imm or send-imm", func(s *Settings) bool {
			return !dta.OperationOf(s.Options.Operation).Effect().Opcode.Is(roce.HasImmediate) && s.Search.Sweep == nil
		}}},
	})
	CollectorRecord = define(Row{
		Flag: "record", Field: "CollectorOptions.Record", Group: GroupStore, Commands: InCollect,
		Value: func(s *Settings) Value {
			return syntax("FIELDS", &s.Collector.Record, record.Parse).fromMap(joinParts(":"))
		},
		Help: "on port 7471, take and check " + recordHelp,
	})
	CollectorRing = define(Row{
		Flag: "ring", Field: "CollectorOptions.Ring", Group: GroupStore, Commands: InCollect,
		Value: func(s *Settings) Value {
			return syntax("RING", &s.Collector.Ring, record.ParseRing).fromMap(joinParts("="))
		},
		Help: ringHelp, Auto: "up to 64Ki slots, with no pointers",
	})
	CollectorTable = define(Row{
		Flag: "table", Field: "CollectorOptions.Table", Group: GroupStore, Commands: InCollect,
		Value: func(s *Settings) Value {
			return syntax("TABLE", &s.Collector.Table, record.ParseTable).fromMap(joinParts("="))
		},
		Help: tableHelp,
	})
	ConsumeRate = define(Row{
		Flag: "consume-rate", Field: "CollectorOptions.ConsumeRate", Group: GroupCollector, Commands: InCollect,
		Value: func(s *Settings) Value { return frameRate(&s.Collector.ConsumeRate) },
		Help:  "consume at most this many records a second, to stand in for a slower program",
		Ignored: []Condition{{"without a ring of --record", func(s *Settings) bool {
			return s.Collector.Record == "" || s.Collector.Table != ""
		}}},
	})
	Consumed = define(Row{
		Flag: "consumed", Field: "Search.Consumed", Group: GroupSearch, Commands: InBench,
		Value: func(s *Settings) Value { return Text("COMMAND", &s.Search.Consumed) },
		Help: "a shell command that prints how many reports the collector's program has taken so far; " +
			"a trial passes only if that rises by what was sent",
	})
)

// syntax is a text that parse accepts.
func syntax[T any](kind string, to *string, parse func(string) (T, error)) Value {
	valid := func(text string) error {
		_, err := parse(text)
		return err
	}
	return Parsed(kind, to, func(text string) (string, error) { return text, valid(text) }).checked(func() error {
		if *to == "" {
			return nil
		}
		return wrong(valid(*to))
	})
}

func implyRecords(o *scenario.Options) {
	if o.Record != "" {
		o.Primitive = cmp.Or(o.Primitive, scenario.Record)
	}
}

// PlaceOf returns the option that says where records lie.
func PlaceOf(r *record.Ring) *Row {
	if r.Table {
		return RecordTable
	}
	return RecordRing
}

// Records returns the records of some options, or nil if they have none.
func Records(o *scenario.Options) (*dta.Records, error) {
	return parseRecords(o, RecordFormat, RecordRing, RecordTable)
}

// CollectorRecords is Records for a collector.
func CollectorRecords(o *scenario.CollectorOptions) (*dta.Records, error) {
	return parseRecords(&scenario.Options{Record: o.Record, Ring: o.Ring, Table: o.Table},
		CollectorRecord, CollectorRing, CollectorTable)
}

func parseRecords(o *scenario.Options, format, ring, table *Row) (*dta.Records, error) {
	switch {
	case o.Record == "" && (o.Ring+o.Table+o.Immediate != "" || o.Fill != nil):
		return nil, usage.Errorf("a ring, a table and all else that describes records need their fields; give %v",
			format)
	case o.Record == "":
		return nil, nil
	case o.Ring != "" && o.Table != "":
		return nil, usage.Errorf("%v and %v each say where records go; give one of them", ring, table)
	}
	r, text, err := dta.ParseRecords(o)
	if err != nil {
		row := map[*string]*Row{&o.Record: format, &o.Ring: ring, &o.Table: table, &o.Immediate: Immediate}[text]
		return nil, usage.Errorf("%v: %w", row, err)
	}
	if r.Ring.Table && r.Format.Uses(record.Lap) {
		return nil, usage.Errorf("%v has no laps, so no field can be lap", table)
	}
	return r, nil
}

// checkRecords is CheckLayout for options that have records.
func checkRecords(o *scenario.Options, r *dta.Records) error {
	const longestBatch = 16 << 20
	operation := dta.OperationOf(o.Operation)
	effect := operation.Effect()
	ring := &r.Ring
	switch batch := max(1, o.Batch); {
	case effect.NeedsResources:
		return usage.Errorf("records go with %v write, write-imm, send or send-imm, not %v", Operation, operation)
	case effect.Regionless && (ring.Table || ring.Tail.Exists()):
		return usage.Errorf("with %v %v the collector places the records, so they have no table and no tail",
			Operation, operation)
	case effect.Regionless && ring.Head.Exists() && ring.Slots == 0:
		return usage.Errorf("with %v %v and a head, give %v slots= the records that the collector can hold",
			Operation, operation, RecordRing)
	case batch > 1 && ring.Table:
		return usage.Errorf("the records of %v are not next to each other; drop %v", RecordTable, Batch)
	case batch > 1 && ring.Stride != uint64(r.Format.Len):
		return usage.Errorf("%v %d needs a ring without gaps, and stride=%d leaves some behind records of %d bytes; "+
			"pad the record with _:bytes%d", Batch, batch, ring.Stride, r.Format.Len, ring.Stride-uint64(r.Format.Len))
	case batch*r.Format.Len > longestBatch:
		return usage.Errorf("a message has at most 16 MiB, not %d records of %d bytes; lower %v",
			batch, r.Format.Len, Batch)
	case ring.Head.Exists() && DefaultTransport(o) != scenario.Reliable:
		return usage.Errorf("the head at offset %d has to be READ, which needs %v reliable, the RC service and a "+
			"collector; drop head= from %v", ring.Head.Offset, Transport, RecordRing)
	case ring.Slots != 0:
		return usage.Mark(CheckCapacity(ring, batch))
	}
	return nil
}

// CheckCapacity refuses a ring that is too small for a batch.
func CheckCapacity(ring *record.Ring, batch int) error {
	if ring.Table || ring.Capacity() >= uint64(batch) {
		return nil
	}
	return fmt.Errorf("the ring at offset %d holds %d records, which is too small for a batch of %d; "+
		"raise slots= or lower %v", ring.Offset, ring.Capacity(), batch, Batch)
}
