package main

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"github.com/rocegen/rocegen/internal/dta"
)

// answers prints what queries find, a line each: as a table, CSV or JSON. It
// builds the lines itself, as there may be millions.
type answers struct {
	*bufio.Writer
	json, csv bool
	columns   []string
	headed    bool
	line      []byte
	column    int
}

func newAnswers(p dta.Primitive, json, csv bool) *answers {
	a := &answers{Writer: bufio.NewWriterSize(stdout, 64<<10), json: json, csv: csv, headed: json, columns: []string{"key", "found", "value"}}
	switch {
	case p == dta.Append:
		a.columns = []string{"list", "value"}
	case p == dta.Postcard && json:
		a.columns = []string{"key", "found", "hops"}
	case p == dta.Postcard:
		a.columns = []string{"key", "found", "hop1", "hop2", "hop3", "hop4", "hop5"}
	}
	return a
}

func (a *answers) head() {
	if !a.headed {
		a.headed = true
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
	line, column := a.line, a.column
	switch a.column++; {
	case a.json:
		return append(append(append(line, "{,"[min(column, 1)], '"'), a.columns[column]...), '"', ':')
	case a.csv && column > 0:
		return append(line, ',')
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
	a.line, a.column = a.line[:0], 0
	return err
}

func (a *answers) missing() {
	if a.line = a.cell(); !a.csv {
		a.line = append(a.line, '-')
	}
}

func (a *answers) key(key uint32, found bool) {
	a.line = strconv.AppendUint(a.cell(), uint64(key), 10)
	a.line = strconv.AppendBool(a.cell(), found)
}

func (a *answers) number(key uint32, value uint64, found bool) error {
	if a.key(key, found); found {
		a.line = strconv.AppendUint(a.cell(), value, 10)
	}
	return a.end()
}

// data prints four bytes as a number, and more as hexadecimal.
func (a *answers) data(key uint32, data []byte, found bool) error {
	if len(data) == 4 {
		return a.number(key, uint64(binary.BigEndian.Uint32(data)), found)
	}
	if a.key(key, found); found && a.json {
		a.line = append(hex.AppendEncode(append(a.cell(), '"'), data), '"')
	} else if found { // so that it reads back as input, whatever its digits
		a.line = hex.AppendEncode(append(a.cell(), "0x"...), data)
	}
	return a.end()
}

func (a *answers) path(key uint32, path *dta.Path, found bool) error {
	if a.key(key, found); a.json {
		a.line = a.cell()
	}
	for hop, value := range path.Values {
		switch present := path.Present[hop]; {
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
	return a.end()
}

func (a *answers) values(list int, values []uint32) error {
	for _, value := range values {
		a.line = strconv.AppendInt(a.cell(), int64(list), 10)
		a.line = strconv.AppendUint(a.cell(), uint64(value), 10)
		if err := a.end(); err != nil {
			return err
		}
	}
	return nil
}

// finish flushes. A query that went well has its header even without a row.
func (a *answers) finish(succeeded bool) error {
	if succeeded {
		a.head()
	}
	return a.Flush()
}
