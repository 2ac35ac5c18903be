package input

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/simd"
)

// This file reads the cells of regular lines that are no single numbers, and those of wide tables.

// span is where a cell lies in its line.
type span struct{ from, to int }

// row is the cells of a regular line.
type row struct {
	numbers [gapNone]uint64
	texts   [roleField]span // of the time and the parts of a flow

	ends      []uint16
	protocols [64]knownProtocol
	times     timeParser
}

// knownProtocol has the text of a protocol, and its length in the top byte.
type knownProtocol struct {
	text   uint64
	number uint8
}

// findCells returns how many bytes precede the first quote or line's end, and how many delimiters are among them.
// It puts the places of those in ends, but for the last simd.CellsSlack elements, whose values mean nothing.
func findCells(b []byte, delimiter byte, ends []uint16) (length, delimiters int) {
	b = b[:min(len(b), MaxLine)]
	if length, delimiters, done := simd.Cells(b, delimiter, ends); done {
		return length, delimiters
	}
	b = b[:lineEnd(b)]
	if quote := bytes.IndexByte(b, '"'); quote >= 0 {
		b = b[:quote]
	}
	const each = 0x0101010101010101
	at, n := 0, 0
	for ; n < len(ends)-simd.CellsSlack && at+wordLen <= len(b); at += wordLen {
		word := binary.LittleEndian.Uint64(b[at:]) ^ uint64(delimiter)*each
		// This has the top bit of each byte that is 0.
		for found := ^(word&(0x7f*each) + 0x7f*each | word) & (0x80 * each); found != 0; found &= found - 1 {
			ends[n] = uint16(at + bits.TrailingZeros64(found)/8)
			n++
		}
	}
	for ; n < len(ends)-simd.CellsSlack && at < len(b); at++ {
		if b[at] == delimiter {
			ends[n] = uint16(at)
			n++
		}
	}
	return len(b), n + bytes.Count(b[at:], []byte{delimiter})
}

// grid is the rows of a table that have no quotes, and as many cells as the header. An export has dozens of
// columns, and most of them are only counted.
type grid struct {
	delimiter byte
	// cells counts the unnamed ones at the end too, which must be empty. last is the highest column that is used.
	cells, unnamed, last int
}

// split returns the length of the line that b starts with, or -1 if that has other cells. It ends at a quote
// too. Each cell up to the last then lies between two elements of ends, the first of which wraps round.
func (g *grid) split(b []byte, ends *[]uint16) (length int) {
	if len(*ends) != 1+g.last+simd.CellsSlack {
		*ends = make([]uint16, 1+g.last+simd.CellsSlack)
		(*ends)[0] = math.MaxUint16
	}
	length, delimiters := findCells(b, g.delimiter, (*ends)[1:])
	if delimiters+1 != g.cells || length >= MaxLine {
		return -1
	}
	for _, c := range b[length-g.unnamed : length] {
		if c != g.delimiter {
			return -1
		}
	}
	if g.last == g.cells {
		(*ends)[g.last] = uint16(length)
	}
	return length
}

// gridLine is line for a form that has a grid.
func (f *form) gridLine(b []byte, r *row) int {
	length := f.grid.split(b, &r.ends)
	if length < 0 || length+stepReach > len(b) {
		return 0
	}
	ends := r.ends
	for _, c := range f.picks {
		r.texts[c.role] = span{int(ends[c.column-1] + 1), int(ends[c.column])}
	}
	for i := 0; f.padded && i < len(f.picks); i++ {
		for s := &r.texts[f.picks[i].role]; s.from < s.to && b[s.from] == ' '; {
			s.from++
		}
	}
	for _, c := range f.picks[:f.numbers] {
		s, g := r.texts[c.role], gapOf(c.role)
		n, ok := shortNumber(b, s)
		if !ok {
			n, ok = longNumber(b, s)
		}
		if !ok || n < f.limits[g].least || n > f.limits[g].most {
			return 0
		}
		r.numbers[g] = n
	}
	return lineLen(b, length)
}

// shortNumber reads a cell of one to eight digits.
func shortNumber(b []byte, s span) (n uint64, ok bool) {
	const each = 0x0101010101010101
	length := uint(s.to - s.from)
	word := (binary.LittleEndian.Uint64(b[s.from:]) ^ '0'*each) << (-length * 8 & 63)
	return joinDigits(word), length-1 < wordLen && (word+0x76*each|word)&(0x80*each) == 0
}

func longNumber(b []byte, s span) (n uint64, ok bool) {
	if n, ok = plainNumber(b[s.from:s.to]); ok {
		return n, true
	}
	n, length := otherNumber((*[3 * wordLen]byte)(b[s.from:]))
	return n, length > 0 && length == s.to-s.from
}

// isBare reports whether a cell surely has neither spaces nor quotes around it.
func isBare(text []byte) bool {
	return len(text) == 0 || text[0]-'-' <= 'z'-'-' && text[len(text)-1]-'-' <= 'z'-'-'
}

// flowKey returns the key of a row's flow. b goes on for stepReach bytes after each cell.
func (f *form) flowKey(b []byte, r *row) (key uint32, ok bool) {
	parts := (*[FlowColumns]span)(r.texts[roleFlow:])
	protocol, known := f.protocol(b, parts[partProtocol], r)
	from, isFrom := shortNumber(b, parts[partSourcePort])
	to, isTo := shortNumber(b, parts[partDestinationPort])
	if known && (isFrom && isTo && from|to <= math.MaxUint16 || !dta.HasPorts(protocol)) {
		source, destination, ports := parts[partSource], parts[partDestination], uint32(from<<16|to)
		if both, ok := addresses4(b, source, destination); ok {
			return dta.FlowKey4(both, bits.ReverseBytes32(ports), protocol), true
		}
		var fields [dta.MaxFlowLen]byte
		if dta.HasPorts(protocol) && address6(b, source, (*[16]byte)(fields[:])) &&
			address6(b, destination, (*[16]byte)(fields[16:])) {
			return dta.FlowKey(append(binary.BigEndian.AppendUint32(fields[:32], ports), protocol)), true
		}
	}
	var cells [FlowColumns]cell
	for i, s := range parts {
		if cells[i].text = b[s.from:s.to]; !isBare(cells[i].text) {
			return 0, false
		}
	}
	var k Key
	_, err := k.setFlow(&cells, f.exporter)
	return k.Number, err == nil
}

// protocol is parseProtocol for a short cell, and remembers what it has seen.
func (f *form) protocol(b []byte, s span, r *row) (number uint8, ok bool) {
	length := uint64(s.to - s.from)
	if length-1 >= wordLen-1 {
		return 0, false
	}
	text := binary.LittleEndian.Uint64(b[s.from:])&(1<<(8*length&63)-1) | length<<56
	known := &r.protocols[text*0x9e3779b97f4a7c15>>58]
	if known.text != text {
		number, err := f.exporter.parseProtocol(b[s.from:s.to])
		if err != nil || !isBare(b[s.from:s.to]) {
			return 0, false
		}
		*known = knownProtocol{text, number}
	}
	return known.number, true
}
