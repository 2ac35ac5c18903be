package input

import (
	"bytes"
	"errors"
	"io"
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

// table reads CSV. encoding/csv would need to be told the delimiter, and bounds
// neither lines nor cells.
type table struct {
	*rows
	lines     *lines
	delimiter byte
	// columns holds the index of each wanted column, once they are known.
	columns []int
	header  []string // nil if there is none
	width   int      // the most cells that a row may fill
	titles  []title
	fields  [][]byte
	joined  []byte
}

// title is a line above the first row, which has to be explained by a header
// below it, or else be unlike any row.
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
		for quoted < len(row) && row[quoted] == '"' { // again after a doubled quote
			end := bytes.IndexByte(row[quoted+1:], '"')
			if end < 0 {
				return false
			}
			quoted += end + 2
		}
		end := bytes.IndexByte(row[quoted:], delimiter)
		if more = end >= 0; !more {
			end = len(row) - quoted
		}
		field := bytes.TrimSpace(row[:quoted+end])
		if n := len(field); n > 1 && field[0] == field[n-1] && (field[0] == '"' || field[0] == '\'') {
			field = bytes.TrimSpace(field[1 : n-1])
		}
		t.fields, row = append(t.fields, field), row[min(len(row), quoted+end+1):]
	}
	for len(t.fields) > 0 && len(t.fields[len(t.fields)-1]) == 0 {
		t.fields = t.fields[:len(t.fields)-1]
	}
	return true
}

// splitRow splits the row that starts with line, and may go on in later ones.
func (t *table) splitRow(line []byte) error {
	if t.split(line, t.delimiter) {
		return nil
	}
	first, column := t.lines.number, len(t.fields)+1
	for t.joined = append(t.joined[:0], line...); len(t.joined) <= MaxLine && t.lines.number-first < mostSpanned; {
		next, err := t.lines.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if t.joined = append(append(t.joined, '\n'), next...); t.split(t.joined, t.delimiter) {
			return nil
		}
	}
	return at(first, column, "the quote that opens here is not closed within the limits of a row, 64 KiB and %d lines", mostSpanned)
}

func (t *table) line(line []byte) error {
	number := t.lines.number
	if t.columns == nil {
		if isRow, err := t.begin(line); !isRow || err != nil {
			return err
		}
	}
	if t.isComment(line) {
		return nil
	}
	if err := t.splitRow(line); err != nil || len(t.fields) == 0 || t.repeatsHeader() {
		return err
	}
	if len(t.fields) > t.width && t.header == nil {
		return at(number, t.width+1, "the row has %d cells where %s were expected; write numbers without commas, and name further columns in a header row",
			len(t.fields), strings.Join(t.all[:t.width], ","))
	} else if len(t.fields) > t.width {
		return at(number, t.width+1, "the row has %d cells and the header %d; write numbers without commas, and put text that has one in quotes", len(t.fields), t.width)
	}
	for i, column := range t.columns {
		if t.cells[i] = (cell{column: column + 1}); column < len(t.fields) {
			t.cells[i].text = t.fields[column]
		}
	}
	return t.emit(number)
}

// isComment does not take a spreadsheet's #N/A, or a row that starts with text.
func (t *table) isComment(line []byte) bool {
	return line[0] == '#' && (len(line) == 1 || line[1] == ' ' || line[1] == '#') && slices.Contains(t.columns, 0) && !bytes.HasPrefix(line, []byte("###"))
}

func columnName(field []byte) string {
	return strings.ToLower(strings.Trim(string(field), "# "))
}

func (t *table) repeatsHeader() bool {
	if column := t.columns[0]; t.header == nil || column >= len(t.fields) || startsNumber(t.fields[column]) {
		return false
	}
	return slices.EqualFunc(t.fields, t.header, func(field []byte, name string) bool { return columnName(field) == name })
}

func startsNumber(text []byte) bool {
	return len(text) > 0 && strings.IndexByte("0123456789+-.", text[0]) >= 0
}

// begin looks at a line before the columns are known, and reports whether it is
// the first row.
func (t *table) begin(line []byte) (isRow bool, err error) {
	if column := bytes.IndexByte(line, 0); column >= 0 {
		return false, at(t.lines.number, column+1, "this is not text; the input is CSV, JSON Lines, or a pcap or pcapng capture")
	}
	for _, t.delimiter = range []byte(delimiters) {
		if found, err := t.readHeader(line); found || err != nil {
			return false, err
		}
	}
	t.delimiter = delimiterOf(line)
	if t.split(line, t.delimiter) && len(t.fields) == 0 {
		return false, nil
	}
	if isRow = len(t.fields) >= len(t.wanted); isRow {
		isRow = !slices.ContainsFunc(t.fields[:len(t.wanted)], func(field []byte) bool { return parseNumber(t.data[:], "", field) != nil })
	}
	if !isRow {
		if t.titles = append(t.titles, title{t.lines.number, bytes.Clone(line)}); len(t.titles) > mostTitles {
			return false, t.end()
		}
		return false, nil
	}
	delimiter, width := t.delimiter, min(len(t.all), len(t.fields))
	err = t.checkTitles()
	t.delimiter, t.width, t.columns, t.titles = delimiter, width, []int{0, 1, 2}[:len(t.wanted)], nil
	return true, err
}

func delimiterOf(line []byte) byte {
	line = bytes.TrimSpace(line)
	for _, delimiter := range []byte(delimiters) {
		// A tab next to another delimiter is only padding.
		if padding := delimiter == '\t' && (bytes.Contains(line, []byte(",\t")) || bytes.Contains(line, []byte(";\t"))); !padding && bytes.IndexByte(line, delimiter) >= 0 {
			return delimiter
		}
	}
	return ','
}

// readHeader takes the columns from a line that names them all.
func (t *table) readHeader(line []byte) (found bool, _ error) {
	if !t.split(bytes.TrimPrefix(line, []byte("# ")), t.delimiter) {
		return false, nil
	}
	var names []string
	for _, field := range t.fields {
		names = append(names, columnName(field))
	}
	if t.delimiter == ' ' && slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(t.all, name) }) {
		return false, nil // a sentence
	}
	var columns []int
	for _, name := range t.wanted {
		columns = append(columns, slices.Index(names, name))
	}
	if slices.Contains(columns, -1) {
		return false, nil
	}
	for _, column := range columns {
		if again := slices.Index(names[column+1:], names[column]); again >= 0 {
			return true, at(t.lines.number, column+again+2, "two columns are named %s; rename the one that is not meant", names[column])
		}
	}
	t.columns, t.header, t.width, t.titles = columns, names, len(names), nil
	return true, nil
}

// checkTitles is for input without a header. A line that was passed over must not
// be a row with a fault, nor a header with other names.
func (t *table) checkTitles() error {
	for _, title := range t.titles {
		delimiter := delimiterOf(title.text)
		closed := t.split(title.text, delimiter)
		digits := slices.ContainsFunc(t.fields, startsNumber)
		switch {
		case bytes.HasPrefix(title.text, []byte("# ")), bytes.HasPrefix(title.text, []byte("sep=")):
		case !closed:
			return at(title.number, len(t.fields)+1, "the quote that opens here is not closed")
		case delimiter == ' ' && !startsNumber(t.fields[0]) && (len(t.fields) > len(t.all) || !digits): // words
		case len(t.fields) == 1 && !digits && len(t.wanted) > 1:
		case !digits && len(t.fields) > 1:
			return t.noHeader(title)
		default:
			for i := range t.wanted {
				if t.cells[i] = (cell{column: i + 1}); i < len(t.fields) {
					t.cells[i].text = t.fields[i]
				}
			}
			return t.emit(title.number) // which fails, or the line would have been a row
		}
	}
	return nil
}

func (t *table) noHeader(first title) error {
	return at(first.number, 1, "%.60q is neither a row of numbers nor a header with the columns %s; rename the columns, or check the primitive", first.text, t.names())
}

// end says what is wrong with input that has had neither a header nor a row.
func (t *table) end() error {
	if len(t.titles) == 0 {
		return nil
	}
	if err := t.checkTitles(); err != nil {
		return err
	}
	return t.noHeader(t.titles[0])
}
