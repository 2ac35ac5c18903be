package main

import (
	"bufio"
	"encoding/hex"
	"errors"
	"strconv"
	"syscall"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/expect"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/record"
	"github.com/rocegen/rocegen/internal/usage"
)

// decodeRecords prints a row for each record in raw memory.
func (c *queryCommand) decodeRecords(records *dta.Records, args []string) error {
	switch {
	case len(args) > 0 || c.input != "" || c.follow || c.Store.Image == "":
		return usage.Errorf("%v decodes all of %v; give that, and no primitive, keys, --input or --follow",
			option.RecordFormat, option.StoreImage)
	case c.csv && c.out.json:
		return usage.Errorf("give --json or --csv, not both")
	}
	memory, err := expect.ReadMemory(c.Store.Image)
	if err != nil {
		return err
	}
	format := records.Format
	out := &answers{Writer: bufio.NewWriterSize(stdout, 64<<10), json: c.out.json, csv: c.csv, headed: c.out.json}
	var named []record.Field
	for _, field := range format.Fields {
		if field.Name != record.Unnamed {
			named = append(named, field)
			out.columns = append(out.columns, field.Name)
		}
	}
	if named == nil {
		return usage.Errorf("%v has no field with a name, so there is nothing to print", option.RecordFormat)
	}
	held, err := records.Ring.Held(memory, format.Len)
	if err != nil {
		return usage.Errorf("%v does not suit %s: %w", option.PlaceOf(&records.Ring), c.Store.Image, err)
	}
	for b := range held {
		for i := range named {
			out.field(&named[i], b[named[i].Offset:][:named[i].Len])
		}
		if out.end() != nil { // finish tells of it
			break
		}
	}
	if err = out.finish(true); errors.Is(err, syscall.EPIPE) {
		return nil // as into `head`
	}
	return err
}

// field prints bytes as value does.
func (a *answers) field(f *record.Field, b []byte) {
	switch {
	case !f.Bytes:
		a.line = strconv.AppendUint(a.cell(), f.Get(b), 10)
	case a.json:
		a.line = append(hex.AppendEncode(append(a.cell(), '"'), b), '"')
	default:
		a.line = hex.AppendEncode(append(a.cell(), "0x"...), b)
	}
}
