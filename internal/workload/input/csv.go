package input

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/option"
)

const (
	// delimiters are tried in this order. The comma comes late, since beside one of
	// the others it is part of a number.
	delimiters = "\t;|, "
	// mostSpanned is how many lines one row may have in its quoted cells.
	mostSpanned = 1000
)

// groupedNumber matches thousands that no one would write as a cell of their own, as in 1,037.
var groupedNumber = regexp.MustCompile(`^\s*[1-9]\d{0,2}(,\d{3})*,0\d\d(,\d{3})*\s*$`)

// table reads CSV. encoding/csv would need to be told the delimiter, and bounds
// neither lines nor cells.
type table struct {
	*rows
	lines     *lines
	delimiter byte
	// begun says that the columns are known. Each cell then has its own, and used lists the roles that have one.
	begun  bool
	used   []role
	header []string // nil if there is none
	footer int      // lines of it that are still to come
	width  int      // the most cells that a row may fill
	// headerCells is the width of the header with the unnamed cells at its end, or 0.
	headerCells int
	titles      []title
	fields      [][]byte
	// rowCells counts the fields with the empty ones that were dropped.
	rowCells int
	joined   []byte
	// last is the highest column that is used, and ends is for grid.split.
	last int
	ends []uint16
	// isExport says that a title had an exporter's columns, and hasRows that a row has followed the header.
	isExport, hasRows bool
}

// split cuts a row into trimmed fields, and drops the empty ones at its end. It
// reports whether every quote was closed.
func (t *table) split(row []byte, delimiter byte) (closed bool) {
	t.fields = t.fields[:0]
	for more := true; more; {
		for len(row) > 0 && (row[0] == ' ' || row[0] == '\t' && delimiter != '\t') {
			row = row[1:]
		}
		quoted := 0
		if bytes.HasPrefix(row, []byte(`="`)) { // a spreadsheet's way to keep text as it is
			row = row[1:]
		}
		for quoted < len(row) && row[quoted] == '"' { // a doubled quote starts another round
			end := bytes.IndexByte(row[quoted+1:], '"')
			if end < 0 {
				return false
			}
			quoted += end + 2
		}
		end := bytes.IndexByte(row[quoted:], delimiter)
		more = end >= 0
		if !more {
			end = len(row) - quoted
		}
		t.fields = append(t.fields, bare(row[:quoted+end]))
		row = row[min(len(row), quoted+end+1):]
	}
	t.rowCells = len(t.fields)
	for len(t.fields) > 0 && len(t.fields[len(t.fields)-1]) == 0 {
		t.fields = t.fields[:len(t.fields)-1]
	}
	if delimiter == ' ' { // spaces cannot mark an empty cell
		t.rowCells = len(t.fields)
	}
	return true
}

// bare takes the spaces and the quotes off a field.
func bare(field []byte) []byte {
	n := len(field)
	if n > 0 && field[0]-'0' <= 'z'-'0' && field[n-1]-'0' <= 'z'-'0' {
		return field
	}
	field = bytes.TrimSpace(field)
	if n := len(field); n > 1 && field[0] == field[n-1] && (field[0] == '"' || field[0] == '\'') {
		return bytes.TrimSpace(field[1 : n-1])
	}
	return field
}

// grid returns that of the table's plain rows, if it has any.
func (t *table) grid() (_ grid, ok bool) {
	return grid{t.delimiter, t.headerCells, t.headerCells - t.width, t.last},
		t.delimiter != ' ' && t.last <= t.width && t.headerCells > 0
}

// pickPlain fills the cells from a line of the grid, and reports whether it is such a line.
func (t *table) pickPlain(line []byte) bool {
	if g, ok := t.grid(); !ok || g.split(line, &t.ends) != len(line) {
		return false
	}
	for _, role := range t.used {
		c := &t.cells[role]
		c.text = bare(line[t.ends[c.column-1]+1 : t.ends[c.column]])
	}
	return true
}

// splitRow splits the row that starts with line, and may go on in later ones.
func (t *table) splitRow(line []byte) error {
	if t.split(line, t.delimiter) {
		return nil
	}
	first := t.lines.number
	column := len(t.fields) + 1
	t.joined = append(t.joined[:0], line...)
	for len(t.joined) <= MaxLine && t.lines.number-first < mostSpanned {
		next, err := t.lines.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		t.joined = append(append(t.joined, '\n'), next...)
		if t.split(t.joined, t.delimiter) {
			return nil
		}
	}
	return at(first, column, "the quote that opens here is not closed within the limits of a row, 64 KiB and %d lines",
		mostSpanned)
}

func (t *table) line(line []byte) error {
	number := t.lines.number
	if !t.begun {
		if isRow, err := t.begin(line); !isRow || err != nil {
			return err
		}
	}
	if t.footer == 0 && t.pickPlain(line) {
		if err := t.emit(number); !isFault(err) {
			t.hasRows = true
			return err
		}
	}
	// A first column that is not read may hold any text, so there only a line that is no row is a remark.
	isFirst := func(r role) bool { return t.cells[r].column == 1 }
	if line[0] == '#' && slices.ContainsFunc(t.used, isFirst) && remark.Match(line) {
		return nil
	}
	if err := t.splitRow(line); err != nil || len(t.fields) == 0 || t.inFooter() {
		return err
	}
	if t.lines.number > number {
		line = t.joined
	}
	t.pick()
	err := t.checkWidth(number, line)
	if err == nil {
		err = t.emit(number)
	}
	if isFault(err) && t.passOver(line) {
		return nil
	}
	t.hasRows = true
	return err
}

// checkWidth refuses a row whose cells may stand in the wrong columns.
func (t *table) checkWidth(number int, line []byte) error {
	if len(t.fields) > t.width && t.headerCells == 0 {
		return at(number, t.width+1, "the row has %d cells where %s were expected; "+
			"write numbers without commas, and name further columns in a header row, or give positions with %v",
			len(t.fields), t.listed(t.all[:t.width]), option.KeyColumns)
	} else if len(t.fields) > t.width {
		return at(number, t.width+1, "the row has %d cells and the table %d; write numbers without commas, "+
			"and put text that has one in quotes", len(t.fields), t.width)
	}
	if len(t.fields) < t.width && t.rowCells < t.headerCells {
		return t.shortRow(number)
	}
	if t.spec.KeysOnly && t.header == nil && len(t.fields) > 1 && groupedNumber.Match(line) {
		return at(number, 1, "%.30q looks like one number with commas; write keys without them, "+
			"or name the columns in a header row", line)
	}
	return nil
}

// shortRow refuses a row that has fewer cells than the header. Any of them may be the missing one, which
// moves the others to the wrong columns, and the last may be cut.
func (t *table) shortRow(number int) error {
	advice := "write a separator for each empty cell, and check that the file is not cut short"
	if t.delimiter == ' ' {
		advice = "spaces cannot show an empty cell, so export the table with commas or tabs"
	}
	return at(number, t.rowCells+1, "the row has only %d of the header's %d cells, and does not tell which are "+
		"missing; %s", t.rowCells, t.headerCells, advice)
}

// assign gives a role its column, from 1. A constant has none.
func (t *table) assign(to role, column int) {
	if len(t.used) == 0 {
		t.last = 0
	}
	if column > 0 {
		t.cells[to].column = column
		t.used = append(t.used, to)
		t.last = max(t.last, column)
	}
}

// pick fills the cells from the fields.
func (t *table) pick() {
	for _, role := range t.used {
		c := &t.cells[role]
		c.text = nil
		if c.column <= len(t.fields) {
			c.text = t.fields[c.column-1]
		}
	}
}

// totalsLabel matches the first text of a row of totals.
var totalsLabel = regexp.MustCompile(`(?i)^(grand )?(totals?|sum):?$`)

// passOver reports whether a line that is no report is no fault either, and counts it if it is a row.
func (t *table) passOver(line []byte) bool {
	first := t.fields[slices.IndexFunc(t.fields, func(field []byte) bool { return len(field) > 0 })]
	switch {
	case remark.Match(line) && (t.rowCells != t.headerCells || !t.hasDigits() || !bytes.HasPrefix(first, []byte("# "))):
	case totalsLabel.Match(first) && !startsNumber(t.cells[t.wanted[0]].text):
		t.stats.Skipped[Totals]++
	case t.header == nil:
		return false
	case string(first) == "Summary" && !t.hasDigits():
		t.footer = 2
	case string(first) == "No matching flows", slices.Equal(t.headerNames(line), t.header):
	case t.names[roleFlow] != "" && !t.hasRows && !t.hasDigits():
		t.stats.Skipped[Units]++
	default:
		return false
	}
	return true
}

// inFooter reports whether the row that was split last is one of the two that follow nfdump's
// "Summary": the names of some totals, and the totals.
func (t *table) inFooter() bool {
	switch {
	case t.footer == 2 && slices.ContainsFunc(t.fields, func(name []byte) bool { return string(name) == "flows" }):
	case t.footer == 1:
		t.stats.Skipped[Totals]++
	default:
		t.footer = 0
		return false
	}
	t.footer--
	return true
}

// hasDigits reports whether a cell that was picked starts as a number or an address does.
func (t *table) hasDigits() bool {
	return slices.ContainsFunc(t.used, func(r role) bool {
		return startsNumber(t.cells[r].text) && string(t.cells[r].text) != "-"
	})
}

func startsNumber(text []byte) bool {
	return len(text) > 0 && strings.IndexByte("0123456789+-.", text[0]) >= 0
}
