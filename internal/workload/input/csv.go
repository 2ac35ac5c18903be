package input

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	// delimiters are tried in this order. The comma comes late, since beside one of
	// the others it is part of a number.
	delimiters = "\t;|, "
	// mostTitles is how many lines may stand above the header.
	mostTitles = 100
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
}

// title is a line above the first row. It is passed over if a header follows it, or if it looks nothing like a row.
type title struct {
	number int
	text   []byte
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
		field := bytes.TrimSpace(row[:quoted+end])
		if n := len(field); n > 1 && field[0] == field[n-1] && (field[0] == '"' || field[0] == '\'') {
			field = bytes.TrimSpace(field[1 : n-1])
		}
		t.fields = append(t.fields, field)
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
	if t.isComment(line) {
		return nil
	}
	if err := t.splitRow(line); err != nil || len(t.fields) == 0 || t.repeatsHeader() || t.inFooter() {
		return err
	}
	if len(t.fields) > t.width && t.header == nil {
		return at(number, t.width+1, "the row has %d cells where %s were expected; "+
			"write numbers without commas, and name further columns in a header row",
			len(t.fields), t.listed(t.all[:t.width]))
	} else if len(t.fields) > t.width {
		return at(number, t.width+1, "the row has %d cells and the header %d; write numbers without commas, "+
			"and put text that has one in quotes", len(t.fields), t.width)
	}
	if len(t.fields) < t.width && t.rowCells < t.headerCells {
		return t.shortRow(number)
	}
	if t.spec.KeysOnly && t.header == nil && len(t.fields) > 1 && groupedNumber.Match(line) {
		return at(number, 1, "%.30q looks like one number with commas; write keys without them, "+
			"or name the columns in a header row", line)
	}
	t.pick()
	return t.emit(number)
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

// assign gives a role its column, from 1.
func (t *table) assign(to role, column int) {
	t.cells[to].column = column
	t.used = append(t.used, to)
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

// inFooter reports whether the row that was split last is one of those with which nfdump
// ends an export: a remark if it is empty, a title, the names of some totals, and the totals.
func (t *table) inFooter() bool {
	const titled, named = 2, 1
	last := len(t.fields) - 1
	isAlone := func(text string) bool {
		return string(t.fields[last]) == text && len(bytes.Join(t.fields[:last], nil)) == 0
	}
	switch {
	case t.header == nil:
		return false
	case t.footer == named,
		t.footer == titled && slices.ContainsFunc(t.fields, func(name []byte) bool { return string(name) == "flows" }):
		t.footer--
		return true
	case isAlone("Summary"):
		t.footer = titled
		return true
	}
	t.footer = 0
	return isAlone("No matching flows")
}

// isComment reports whether a line is a comment. A spreadsheet's #N/A or ### is not one, and neither is a row whose
// first column is unwanted, since that column may hold any text.
func (t *table) isComment(line []byte) bool {
	isFirst := func(r role) bool { return t.cells[r].column == 1 }
	return line[0] == '#' && (len(line) == 1 || line[1] == ' ' || line[1] == '#') &&
		slices.ContainsFunc(t.used, isFirst) && !bytes.HasPrefix(line, []byte("###"))
}

func (t *table) repeatsHeader() bool {
	if len(t.fields) != len(t.header) || slices.ContainsFunc(t.used, t.holdsNumber) {
		return false
	}
	return slices.EqualFunc(t.fields, t.header, func(field []byte, name string) bool {
		return columnName(field) == name
	})
}

func (t *table) holdsNumber(r role) bool { return startsNumber(t.fields[t.cells[r].column-1]) }

func startsNumber(text []byte) bool {
	return len(text) > 0 && strings.IndexByte("0123456789+-.", text[0]) >= 0
}
