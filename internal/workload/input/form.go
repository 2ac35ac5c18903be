package input

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
)

// form is what the regular lines of an input have in common: fixed text, with gaps
// for cells. Any line of a form means the same to the plain reader as to the bulk one.
type form struct {
	steps     []step
	delimiter byte
}

// step is up to eight bytes of fixed text, and the gap behind them.
type step struct {
	text, mask uint64 // little-endian
	length     int
	gap        gap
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
func (f *form) ofRow(t *table, line []byte) {
	*f = form{steps: f.steps[:0], delimiter: t.delimiter}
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
			f.add(text, gapCell) // not among spaces, where a header names only wanted columns
			text = nil
			continue
		}
		var quote []byte
		if bytes.Contains(line, slices.Concat([]byte(`"`), t.cells[t.wanted[i]].text, []byte(`"`))) {
			quote = []byte(`"`)
		}
		f.add(append(text, quote...), gapOf(t.wanted[i]))
		text = quote
	}
	f.end(text)
}

// ofObject takes the form of a line of JSON that was a report.
func (f *form) ofObject(r *rows, line []byte) {
	*f = form{steps: f.steps[:0]}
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
		if i := slices.IndexFunc(r.wanted, isName); i >= 0 {
			then = gapOf(r.wanted[i])
		}
		if then != gapNone {
			f.add(line[done:from], then)
			f.steps[len(f.steps)-1].bare = line[from-1] != '"'
			done = to
		}
	}
	f.end(line[done:])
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
