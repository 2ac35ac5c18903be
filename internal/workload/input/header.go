package input

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
)

// mostTitles is how many lines may stand above the header.
const mostTitles = 100

// remark matches a comment, a spreadsheet's hint, and what Zeek writes around its rows. A spreadsheet's #N/A
// or ### is none.
var remark = regexp.MustCompile(
	`^"?(#$|# |##[^#]|##$|sep=|#(separator|set_separator|empty_field|unset_field|path|open|close|types)\b)`)

// title is a line above the first row. It is passed over if a header follows it, or if it looks nothing like a row.
type title struct {
	number int
	text   []byte
}

// begin looks at a line before the columns are known, and reports whether it is the first row.
func (t *table) begin(line []byte) (isRow bool, err error) {
	here := title{t.lines.number, bytes.Clone(line)}
	if column := bytes.IndexByte(line, 0); column >= 0 {
		return false, at(here.number, column+1, "this is not text in UTF-8, or in UTF-16 with a byte-order mark; "+
			"the input is CSV, JSON Lines, or a capture")
	}
	for _, t.delimiter = range []byte(delimiters) {
		if names := t.headerNames(line); !t.byPosition() && t.isHeader(names) {
			return false, t.takeHeader(here, names)
		}
		t.isExport = t.isExport || t.exporter != noExporter
	}
	t.use(t.given)
	t.exporter = noExporter
	t.delimiter = delimiterOf(line)
	if t.split(line, t.delimiter) && len(t.fields) == 0 {
		return false, nil
	}
	if t.needsHeader() || !t.isRow() {
		if t.titles = append(t.titles, here); len(t.titles) > mostTitles {
			return false, t.end()
		}
		return false, nil
	}
	t.width = min(len(t.all), len(t.fields))
	if t.byPosition() {
		t.width, t.headerCells = t.rowCells, t.rowCells
		for i, title := range slices.Backward(t.titles) {
			names := t.headerNames(title.text)
			if t.pick(); !t.hasDigits() && !remark.Match(title.text) && len(names) >= max(1, t.last) {
				below := t.titles[i+1:]
				err = t.takeHeader(title, names)
				t.titles = below
				break
			}
		}
	}
	if err == nil {
		err = t.checkTitles()
	}
	t.begun = true
	t.titles = nil
	return true, err
}

// byPosition reports whether the user has given no column that is read by its name.
func (t *table) byPosition() bool {
	return !slices.ContainsFunc(t.namesOf(t.wanted), func(n string) bool { return position(n) == 0 && !isConstant(n) })
}

// needsHeader reports whether the columns cannot be told by their order.
func (t *table) needsHeader() bool {
	return (t.given.Named() || t.spec.Speed > 0 || t.isExport || len(t.spec.fields) > 0) && !t.byPosition()
}

// isRow gives the roles their columns as a file without a header has them, and reports whether the line
// that was split last then has a key and numbers.
func (t *table) isRow() bool {
	t.used = nil
	for i, role := range t.wanted {
		if t.byPosition() {
			t.assign(role, position(t.names[role]))
		} else {
			t.assign(role, i+1)
		}
	}
	t.pick()
	if t.names[roleFlow] != "" {
		_, err := t.setKey()
		return err == nil || t.noFlow() != noReason
	}
	isNumber := func(r role) bool { return r == roleTime || parseNumber(t.data[:], "", t.cells[r].text) == nil }
	return (isNumber(t.wanted[0]) || new(Key).parse("", t.cells[t.wanted[0]].text) == nil) &&
		!slices.ContainsFunc(t.wanted[1:], func(r role) bool { return !isNumber(r) })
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

// headerNames splits a line as a header with the present delimiter, and returns its names.
func (t *table) headerNames(line []byte) (names []string) {
	if !t.split(bytes.TrimPrefix(line, []byte("# ")), t.delimiter) {
		return nil
	}
	if len(t.fields) > 0 && string(t.fields[0]) == "#fields" { // Zeek's label is no column
		t.fields = t.fields[1:]
		t.rowCells--
	}
	for _, field := range t.fields {
		names = append(names, columnName(field))
	}
	return names
}

// columnOf returns that of a role among the names of a header, from 1, or else 0.
func (t *table) columnOf(r role, names []string) int {
	if n := position(t.names[r]); n > 0 && n <= len(names) {
		return n
	} else if n > 0 || t.names[r] == "" {
		return 0
	}
	return 1 + slices.Index(names, t.names[r])
}

// missing fits the columns to a header, and returns the roles that it lacks. Where each row tells its
// primitive, that leaves out what only some of them need.
func (t *table) missing(names []string) []role {
	t.fit(names)
	wanted := t.wanted
	if t.columnOf(rolePrimitive, names) > 0 {
		_,
			wanted = t.spec.rolesOf(&dta.Traits{Lists: t.columnOf(roleKey, names) == 0 &&
			t.columnOf(roleList, names) > 0})
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(r role) bool {
		return t.columnOf(r, names) > 0 || isConstant(t.names[r])
	})
}

// isHeader reports whether the names have all the columns. Among spaces and other words, the default
// names are only a sentence.
func (t *table) isHeader(names []string) bool {
	unknown := func(name string) bool { return !slices.Contains(t.names[:], name) }
	return len(t.missing(names)) == 0 &&
		(t.delimiter != ' ' || t.spec.Columns.Named() || len(t.spec.fields) > 0 || !slices.ContainsFunc(names, unknown))
}

// takeHeader takes the columns from the line that was split last.
func (t *table) takeHeader(line title, names []string) error {
	t.tell(t.fit(names))
	t.used = nil
	for r := range roles {
		column := t.columnOf(r, names)
		if column == 0 || t.columnOf(rolePrimitive, names) == 0 && !slices.Contains(t.wanted, r) {
			continue
		}
		if again := slices.Index(names[column:], t.names[r]); again >= 0 {
			return at(line.number, column+again+1, "two columns are named %s; rename the one that is not meant",
				t.names[r])
		}
		t.assign(r, column)
	}
	t.begun = true
	t.header = names
	t.width, t.headerCells = len(names), t.rowCells
	t.titles = nil
	return nil
}

// checkTitles is for the lines above the first row that no header follows. None may be a row with a fault,
// nor a header with other names.
func (t *table) checkTitles() error {
	for _, title := range t.titles {
		delimiter := delimiterOf(title.text)
		closed := t.split(title.text, delimiter)
		digits := slices.ContainsFunc(t.fields, startsNumber)
		switch {
		case remark.Match(title.text):
		case !closed:
			return at(title.number, len(t.fields)+1, "the quote that opens here is not closed")
		case delimiter == ' ' && !startsNumber(t.fields[0]) && (len(t.fields) > len(t.all) || !digits) &&
			len(t.fields) != t.headerCells: // it is prose
		case !digits && (len(t.fields) == 1 && len(t.wanted) > 1 || t.byPosition()):
		case !digits && len(t.fields) > 1:
			return t.noHeader(title)
		default:
			t.pick()
			return t.emit(title.number) // which fails, or the line would have been a row
		}
	}
	return nil
}

func (t *table) noHeader(first title) error {
	return at(first.number, 1, "%.60q is neither a row of numbers nor a header with the columns %s; "+
		"give the names or positions of the columns with %v and %v, or check the primitive",
		first.text, t.listed(t.wanted), option.KeyColumns, option.ValueColumn)
}

// end says what is wrong with input that has had neither a header nor a row.
func (t *table) end() error {
	if len(t.titles) == 0 {
		return nil
	}
	// The line that comes nearest to being the header has the most of the columns, and then the most names.
	var best title
	var bestNames []string
	most := -1
	for _, title := range t.titles {
		for _, t.delimiter = range []byte(delimiters) {
			names := t.headerNames(title.text)
			missing := len(t.missing(names))
			wider := title.number == best.number && t.delimiter != ' ' && len(names) > len(bestNames)
			if found := len(t.wanted) - missing; found > most || found == most && wider {
				most, best, bestNames = found, title, names
			}
		}
	}
	lacking := t.missing(bestNames)
	if len(lacking) > 0 && t.needsHeader() {
		flag := map[role]*option.Row{roleValue: option.ValueColumn, roleTime: option.TimeColumn}[lacking[0]]
		advice := ""
		if flag != nil {
			advice = fmt.Sprintf("; %v takes another name, or a position", flag)
		}
		return at(best.number, 1, "no column is named %.60q; the header has %.300q%s",
			t.names[lacking[0]], strings.Join(bestNames, ","), advice)
	}
	if t.use(t.given); t.needsHeader() {
		return t.noHeader(best)
	}
	t.isRow()
	if err := t.checkTitles(); err != nil {
		return err
	}
	return t.noHeader(t.titles[0])
}
