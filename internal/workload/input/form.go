package input

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
)

// form is what the regular lines of an input have in common: fixed text, with gaps
// for cells. Any line of a form means the same to the plain reader as to the bulk one.
type form struct {
	steps     []step
	delimiter byte
	// picks, if not nil, takes the place of the steps, for the rows of a grid. So many of them are numbers, which
	// come first. padded says that a cell may start with spaces.
	picks   []pick
	numbers int
	padded  bool
	grid    grid

	width        int // of the values that it reads
	limits       [gapNone]bounds
	paths, flows bool
	lists        uint32        // if not 0, the number that flows are divided among
	unit         time.Duration // if not 0, the rows have times
	exporter     *exporter
}

type pick struct {
	role   role
	column int
}

// bounds is the range of a number.
type bounds struct{ least, most uint64 }

// step is up to eight bytes of fixed text, and the gap behind them.
type step struct {
	text, mask uint64 // little-endian
	length     int
	gap        gap
	// role is that of a time or a part of a flow, which is passed over and read later.
	role role
	// bare says that a number is one of JSON, which is decimal and has no leading zero.
	bare bool
}

// gap is what may stand between two pieces of fixed text.
type gap uint8

const (
	gapKey gap = iota
	gapHop
	gapValue
	gapNone
	// The others are passed over.
	gapCell
	gapString
	gapNumber
)

// gapOf returns the gap of a role that holds a number.
func gapOf(r role) gap {
	return [...]gap{roleKey: gapKey, roleList: gapKey, roleHop: gapHop, roleValue: gapValue}[r]
}

// formOf returns the form of the line that was read last, which was a report, or nil.
func (t *table) formOf(line []byte) *form {
	traits := t.spec.Primitive.Traits()
	layout := t.layout(t.spec.Primitive)
	f := &form{
		width: min(layout.Width(), wordLen), paths: traits.Paths, flows: t.wanted[0] == roleFlow, exporter: t.exporter,
	}
	f.limits = [...]bounds{gapKey: {0, math.MaxUint32}, gapHop: {1, dta.Hops}, gapValue: {0, 1<<(8*f.width) - 1}}
	if traits.Lists {
		f.lists = uint32(t.spec.Lists)
		f.limits[gapKey].most = uint64(f.lists) - 1
	}
	if traits.Paths {
		f.limits[gapValue].most = uint64(t.spec.highestValue())
	}
	if t.spec.Speed > 0 {
		f.unit = t.timeUnit()
	}
	if t.hasObjects && f.ofObject(t.rows, line) || !t.hasObjects && f.ofRow(t, line) {
		return f
	}
	return nil
}

// addCell adds a wanted cell, which is passed over in the given way unless it is a number.
func (f *form) addCell(text []byte, r role, passed gap) {
	if r <= roleValue {
		f.add(text, gapOf(r))
		return
	}
	f.add(text, passed)
	f.steps[len(f.steps)-1].role = r
}

func (f *form) add(text []byte, then gap) {
	for ; len(text) > wordLen; text = text[wordLen:] {
		f.add(text[:wordLen], gapNone)
	}
	var word [wordLen]byte
	copy(word[:], text)
	f.steps = append(f.steps, step{
		text: binary.LittleEndian.Uint64(word[:]), mask: 1<<(8*len(text)) - 1, length: len(text), gap: then,
	})
}

// ofRow takes the form of a table's rows. The row that was read last only hints at
// which numbers are quoted or padded.
func (f *form) ofRow(t *table, line []byte) (ok bool) {
	var picks []pick
	for _, r := range slices.Sorted(slices.Values(t.wanted)) {
		column := t.cells[r].column
		taken := slices.ContainsFunc(picks, func(p pick) bool { return p.column == column })
		if column == 0 || column > t.width || taken {
			return false
		}
		if picks = append(picks, pick{r, column}); r <= roleValue {
			f.numbers++
		}
	}
	if f.grid, ok = t.grid(); ok && f.numbers < t.width && bytes.IndexByte(line, '"') < 0 {
		f.picks = picks
		cells := bytes.Split(line, []byte{t.delimiter})
		isPadded := func(cell []byte) bool { return len(cell) > 0 && cell[0] == ' ' }
		f.padded = slices.ContainsFunc(cells[:min(t.last, len(cells))], isPadded)
		return true
	}
	f.delimiter = t.delimiter
	var text []byte
	for column := range max(t.width, t.headerCells) {
		if column > 0 {
			text = append(text, t.delimiter)
			if bytes.Contains(line, []byte{t.delimiter, ' '}) {
				text = append(text, ' ')
			}
		}
		if column >= t.width { // it has no name, and must be empty
			continue
		}
		i := slices.IndexFunc(t.wanted, func(r role) bool { return t.cells[r].column == column+1 })
		if i < 0 {
			f.add(text, gapCell)
			text = nil
			continue
		}
		var quote []byte
		if bytes.Contains(line, slices.Concat([]byte(`"`), t.cells[t.wanted[i]].text, []byte(`"`))) {
			quote = []byte(`"`)
		}
		f.addCell(append(text, quote...), t.wanted[i], gapCell)
		text = quote
	}
	f.end(text)
	return true
}

// ofObject takes the form of a line of JSON that was a report.
func (f *form) ofObject(r *rows, line []byte) (ok bool) {
	done := 0
	for end := bytes.IndexByte(line, '{'); line[end] != '}'; {
		colon := end + 1 + tokenEnd(line[end+1:])
		name := string(unquote(line[end+1 : colon]))
		end = colon + 1 + tokenEnd(line[colon+1:])
		from := end - len(bytes.TrimLeft(line[colon+1:end], " \t"))
		to := len(bytes.TrimRight(line[:end], " \t"))
		then := gapNone
		if line[from] == '"' {
			then = gapString
			from++
			to--
		} else if startsNumber(line[from:]) {
			then = gapNumber
		}
		isName := func(wanted role) bool { return strings.EqualFold(r.names[wanted], name) }
		switch i := slices.IndexFunc(r.wanted, isName); {
		case i < 0 && then == gapNone:
			continue
		case i < 0:
			f.add(line[done:from], then)
		case then == gapNone:
			return false
		default:
			f.addCell(line[done:from], r.wanted[i], then)
		}
		f.steps[len(f.steps)-1].bare = line[from-1] != '"'
		done = to
	}
	f.end(line[done:])
	return true
}

func (f *form) end(text []byte) {
	if len(text) > 0 {
		f.add(text, gapNone)
	}
}

// pass returns the length of what b starts with and a gap passes over, or -1.
func (f *form) pass(g gap, b []byte) int {
	switch {
	case g == gapString:
		return plainLen(b, '\\')
	case g == gapNumber:
		return numberLen(b)
	case f.delimiter == ' ' && !isBare(b[:1]): // spaces cannot mark an empty cell
		return -1
	case b[0] != '"':
		return plainLen(b, f.delimiter)
	}
	if end := 1 + plainLen(b[1:], '"'); end < len(b) && b[end] == '"' {
		return end + 1
	}
	return -1
}

// plainLen returns how many bytes precede the first quote, control character or stop.
func plainLen(b []byte, stop byte) int {
	for i, c := range b {
		if c < ' ' || c == '"' || c == stop {
			return i
		}
	}
	return len(b)
}

// numberLen returns the length of a JSON number that has no exponent, or -1.
func numberLen(b []byte) int {
	start := 0
	if b[0] == '-' {
		start = 1
	}
	end := digitsEnd(b, start)
	if end == start || b[start] == '0' && end > start+1 {
		return -1
	}
	if end+1 < len(b) && b[end] == '.' && b[end+1]-'0' <= 9 {
		return digitsEnd(b, end+1)
	}
	return end
}

func digitsEnd(b []byte, at int) int {
	for at < len(b) && b[at]-'0' <= 9 {
		at++
	}
	return at
}
