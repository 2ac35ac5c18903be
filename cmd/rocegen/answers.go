package main

import (
	"bufio"
	"encoding/hex"
	"strconv"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload/input"
)

const sharedColumn = "shared_key"

// answers prints what queries find, a line each: as a table, CSV or JSON. It
// builds the lines itself, as there may be millions.
type answers struct {
	*bufio.Writer
	traits    *dta.Traits
	json, csv bool
	columns   []string
	// flows says that a column behind the answers has the flows that the keys were given as.
	// flowColumn is its number. One more marks the flows that share a key, if some do.
	flows      bool
	flowColumn int
	keys       sharedKeys
	headed     bool
	line       []byte
	column     int
}

func newAnswers(p dta.Primitive, json, csv bool) *answers {
	a := &answers{
		Writer: bufio.NewWriterSize(stdout, 64<<10), traits: p.Traits(), json: json, csv: csv, headed: json,
		columns: []string{"key", "found", "value"},
	}
	switch {
	case a.traits.Lists:
		a.columns = []string{"list", "value"}
	case a.traits.Sums && !json && !csv:
		a.columns = []string{"key", "found", "at most"}
	case a.traits.Paths && json:
		a.columns = []string{"key", "found", "hops"}
	case a.traits.Paths:
		a.columns = []string{"key", "found", "hop1", "hop2", "hop3", "hop4", "hop5"}
	}
	return a
}

// expect is shown keys before the first is printed.
func (a *answers) expect(key *input.Key) {
	if key.IsFlow && !a.flows {
		a.flows = true
		a.flowColumn = len(a.columns)
		a.columns = append(a.columns, "flow")
	}
	a.keys.add(key)
}

func (a *answers) head() {
	if !a.headed {
		a.headed = true
		if len(a.keys.shared) > 0 {
			a.columns = append(a.columns, sharedColumn)
		}
		for _, name := range a.columns {
			a.line = append(a.cell(), name...)
		}
		_ = a.end() // the writer keeps its error
	}
}

// cell returns the line with the start of the next cell.
func (a *answers) cell() []byte {
	const width = 12
	a.head()
	line := a.line
	column := a.column
	a.column++
	switch {
	case a.json:
		line = append(line, "{,"[min(column, 1)], '"')
		line = append(line, a.columns[column]...)
		return append(line, '"', ':')
	case a.csv && column > 0:
		return append(line, ',')
	}
	if column > 0 {
		line = append(line, ' ')
	}
	for len(line) < column*width {
		line = append(line, ' ')
	}
	return line
}

func (a *answers) end() error {
	for !a.json && a.column < len(a.columns) {
		a.missing()
	}
	if a.json {
		a.line = append(a.line, '}')
	}
	a.line = append(a.line, '\n')
	_, err := a.Write(a.line)
	a.line = a.line[:0]
	a.column = 0
	return err
}

func (a *answers) missing() {
	a.line = a.cell()
	if !a.csv {
		a.line = append(a.line, '-')
	}
}

// print takes a flow for each answer, or none.
func (a *answers) print(found []rocegen.Answer, flows []dta.Flow) error {
	for i := range found {
		answer := &found[i]
		a.line = strconv.AppendUint(a.cell(), uint64(answer.Key), 10)
		if !a.traits.Lists {
			a.line = strconv.AppendBool(a.cell(), answer.Found)
		}
		if a.traits.Paths {
			a.path(answer)
		} else if answer.Found {
			a.value(answer)
		}
		if len(flows) > 0 && flows[i].Src.IsValid() {
			a.flow(&flows[i], a.keys.shared[answer.Key])
		}
		if err := a.end(); err != nil {
			return err
		}
	}
	return nil
}

func (a *answers) flow(flow *dta.Flow, shared bool) {
	for !a.json && a.column < a.flowColumn {
		a.missing()
	}
	a.column = a.flowColumn
	if a.json {
		a.line = strconv.AppendQuote(a.cell(), flow.String())
	} else {
		a.line = append(a.cell(), flow.String()...)
	}
	switch {
	case a.json && shared:
		a.line = append(a.line, `,"`+sharedColumn+`":true`...)
	case a.column < len(a.columns):
		a.line = strconv.AppendBool(a.cell(), shared)
	}
}

// value prints up to four bytes as a number, and more as hexadecimal.
func (a *answers) value(answer *rocegen.Answer) {
	switch {
	case len(answer.Data) <= 4:
		a.line = strconv.AppendUint(a.cell(), answer.Value, 10)
	case a.json:
		a.line = append(hex.AppendEncode(append(a.cell(), '"'), answer.Data), '"')
	default: // with 0x it reads back as input, whatever its digits
		a.line = hex.AppendEncode(append(a.cell(), "0x"...), answer.Data)
	}
}

func (a *answers) path(answer *rocegen.Answer) {
	if a.json {
		a.line = a.cell()
	}
	for hop, value := range answer.Hops {
		switch present := answer.HasHop[hop]; {
		case a.json && present:
			a.line = strconv.AppendUint(append(a.line, "[,"[min(hop, 1)]), uint64(value), 10)
		case a.json:
			a.line = append(append(a.line, "[,"[min(hop, 1)]), "null"...)
		case present:
			a.line = strconv.AppendUint(a.cell(), uint64(value), 10)
		default:
			a.missing()
		}
	}
	if a.json {
		a.line = append(a.line, ']')
	}
}

// finish flushes. A query that went well has its header even without a row.
func (a *answers) finish(succeeded bool) error {
	if succeeded {
		a.head()
	}
	return a.Flush()
}
