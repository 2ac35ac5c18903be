package input

import (
	"bytes"
	"slices"
)

// begin looks at a line before the columns are known, and reports whether it is
// the first row.
func (t *table) begin(line []byte) (isRow bool, err error) {
	if column := bytes.IndexByte(line, 0); column >= 0 {
		return false, at(t.lines.number, column+1,
			"this is not text; the input is CSV, JSON Lines, or a pcap or pcapng capture")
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
	if !t.fieldsAreNumbers() {
		t.titles = append(t.titles, title{t.lines.number, bytes.Clone(line)})
		if len(t.titles) > mostTitles {
			return false, t.end()
		}
		return false, nil
	}
	delimiter := t.delimiter
	width := min(len(t.all), len(t.fields))
	err = t.checkTitles()
	t.delimiter = delimiter
	t.width = width
	t.columns = []int{0, 1, 2}[:len(t.wanted)]
	t.titles = nil
	return true, err
}

// fieldsAreNumbers reports whether the line that was split last starts with a number for each wanted column.
func (t *table) fieldsAreNumbers() bool {
	notNumber := func(field []byte) bool { return parseNumber(t.data[:], "", field) != nil }
	return len(t.fields) >= len(t.wanted) && !slices.ContainsFunc(t.fields[:len(t.wanted)], notNumber)
}

// delimiterOf guesses the delimiter of input that has no header.
func delimiterOf(line []byte) byte {
	line = bytes.TrimSpace(line)
	for _, delimiter := range []byte(delimiters) {
		// A tab next to another delimiter is only padding.
		padding := delimiter == '\t' && (bytes.Contains(line, []byte(",\t")) || bytes.Contains(line, []byte(";\t")))
		if !padding && bytes.IndexByte(line, delimiter) >= 0 {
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
	unknown := func(name string) bool { return !slices.Contains(t.all, name) }
	if t.delimiter == ' ' && slices.ContainsFunc(names, unknown) {
		return false, nil // the line is a sentence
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
			return true, at(t.lines.number, column+again+2,
				"two columns are named %s; rename the one that is not meant", names[column])
		}
	}
	t.columns = columns
	t.header = names
	t.primitive.column = slices.Index(names, "primitive") + 1
	t.width = len(names)
	t.titles = nil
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
		case delimiter == ' ' && !startsNumber(t.fields[0]) && (len(t.fields) > len(t.all) || !digits): // it is prose
		case len(t.fields) == 1 && !digits && len(t.wanted) > 1:
		case !digits && len(t.fields) > 1:
			return t.noHeader(title)
		default:
			for i := range t.wanted {
				t.cells[i] = cell{column: i + 1}
				if i < len(t.fields) {
					t.cells[i].text = t.fields[i]
				}
			}
			return t.emit(title.number) // which fails, or the line would have been a row
		}
	}
	return nil
}

func (t *table) noHeader(first title) error {
	return at(first.number, 1, "%.60q is neither a row of numbers nor a header with the columns %s; "+
		"rename the columns, or check the primitive", first.text, t.names())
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
