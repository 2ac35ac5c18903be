package input

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
)

// begin looks at a line before the columns are known, and reports whether it is
// the first row.
func (t *table) begin(line []byte) (isRow bool, err error) {
	if column := bytes.IndexByte(line, 0); column >= 0 {
		return false, at(t.lines.number, column+1,
			"this is not text in UTF-8, or in UTF-16 with a byte-order mark; "+
				"the input is CSV, JSON Lines, or a pcap or pcapng capture")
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
	if t.needsHeader() || !t.fieldsAreNumbers() {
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
	t.assignInOrder()
	t.titles = nil
	return true, err
}

// needsHeader reports whether the columns cannot be told by their order.
func (t *table) needsHeader() bool { return t.spec.Columns.Named() || t.spec.Speed > 0 }

func (t *table) assignInOrder() {
	t.begun = true
	t.used = nil
	for i, role := range t.wanted {
		t.assign(role, i+1)
	}
}

// fieldsAreNumbers reports whether the line that was split last starts with a key, and a number for each other
// wanted column.
func (t *table) fieldsAreNumbers() bool {
	notNumber := func(field []byte) bool { return parseNumber(t.data[:], "", field) != nil }
	return len(t.fields) >= len(t.wanted) && (!notNumber(t.fields[0]) || new(Key).parse("", t.fields[0]) == nil) &&
		!slices.ContainsFunc(t.fields[1:len(t.wanted)], notNumber)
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

// headerNames returns the names in a line, if that is a header with the present delimiter.
func (t *table) headerNames(line []byte) (names []string) {
	line = bytes.TrimPrefix(line, []byte("#fields\t")) // Zeek's label is no column
	if !t.split(bytes.TrimPrefix(line, []byte("# ")), t.delimiter) {
		return nil
	}
	for _, field := range t.fields {
		names = append(names, columnName(field))
	}
	return names
}

// required returns the roles that a header with those names must have. Where each row
// tells its primitive, that leaves out what only some of them need.
func (t *table) required(names []string) []role {
	if !slices.Contains(names, t.names[rolePrimitive]) {
		return t.wanted
	}
	lists := !slices.Contains(names, t.names[roleKey]) && slices.Contains(names, t.names[roleList])
	_, wanted := t.spec.rolesOf(&dta.Traits{Lists: lists})
	return wanted
}

// missing returns the required roles that a header lacks.
func (t *table) missing(names []string) []role {
	return slices.DeleteFunc(slices.Clone(t.required(names)), func(r role) bool {
		return slices.Contains(names, t.names[r])
	})
}

// readHeader takes the columns from a line that names them all.
func (t *table) readHeader(line []byte) (found bool, _ error) {
	names := t.headerNames(line)
	mixed := slices.Contains(names, t.names[rolePrimitive])
	unknown := func(name string) bool {
		return !slices.Contains(t.namesOf(t.all), name) && (!mixed || !slices.Contains(t.names[:], name))
	}
	if len(t.missing(names)) > 0 {
		return false, nil
	}
	if t.delimiter == ' ' && slices.ContainsFunc(names, unknown) {
		if !t.spec.Columns.Named() {
			return false, nil // the line is a sentence
		}
		t.numeric = false // the bulk reader cannot pass over a cell among spaces
	}
	for r := range roles {
		name := t.names[r]
		column := slices.Index(names, name)
		if name == "" || column < 0 || !mixed && !slices.Contains(t.wanted, r) {
			continue
		}
		if again := slices.Index(names[column+1:], name); again >= 0 {
			return true, at(t.lines.number, column+again+2,
				"two columns are named %s; rename the one that is not meant", name)
		}
		t.assign(r, column+1)
	}
	t.begun = true
	t.header = names
	t.width = len(names)
	t.headerCells = t.rowCells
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
			t.assignInOrder()
			t.pick()
			return t.emit(title.number) // which fails, or the line would have been a row
		}
	}
	return nil
}

func (t *table) noHeader(first title) error {
	return at(first.number, 1, "%.60q is neither a row of numbers nor a header with the columns %s; "+
		"rename the columns, name them with %v and %v, or check the primitive",
		first.text, t.listed(t.wanted), option.KeyColumns, option.ValueColumn)
}

// noColumn names what is missing from the line that comes nearest to being the header.
func (t *table) noColumn() error {
	var best title
	var bestNames []string
	fewest := len(t.wanted) + 1
	for _, title := range t.titles {
		for _, t.delimiter = range []byte(delimiters) {
			names := t.headerNames(title.text)
			wider := title.number == best.number && t.delimiter != ' ' && len(names) > len(bestNames)
			if missing := len(t.missing(names)); missing < fewest || missing == fewest && wider {
				fewest = missing
				best = title
				bestNames = names
			}
		}
	}
	lacking := t.missing(bestNames)
	if len(lacking) == 0 { // among spaces and other words
		return t.noHeader(best)
	}
	advice := ""
	if lacking[0] == roleTime && t.spec.Columns.Time == "" {
		advice = fmt.Sprintf("; %v needs it, or another that %v names", option.Speed, option.TimeColumn)
	}
	return at(best.number, 1, "no column is named %.60q; the header has %.300q%s",
		t.names[lacking[0]], strings.Join(bestNames, ","), advice)
}

// end says what is wrong with input that has had neither a header nor a row.
func (t *table) end() error {
	if len(t.titles) == 0 {
		return nil
	}
	if t.needsHeader() {
		return t.noColumn()
	}
	if err := t.checkTitles(); err != nil {
		return err
	}
	return t.noHeader(t.titles[0])
}
