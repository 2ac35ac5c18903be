package input

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/rocegen/rocegen/internal/dta"
)

// MaxLine is the length of the longest line, or of a row that spans lines.
const MaxLine = 64 << 10

// decode returns the text as UTF-8. Other encodings of one byte a character can
// stay as they are, since the columns that count are ASCII.
func decode(in io.Reader, start []byte) io.Reader {
	switch s := string(start); {
	case s == "\xff\xfe\x00\x00" || s == "\x00\x00\xfe\xff":
		return utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM).NewDecoder().Reader(in)
	case len(s) < 2:
	case s[:2] == "\xff\xfe" || s[0] != 0 && s[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(in)
	case s[:2] == "\xfe\xff" || s[0] == 0 && s[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(in)
	}
	return in
}

// lines reads lines that end in LF, CRLF or CR.
type lines struct {
	in      *bufio.Reader
	number  int
	line    []byte
	afterCR bool
}

// next returns a line that is valid until the next call, or io.EOF.
func (l *lines) next() ([]byte, error) {
	l.number++
	for l.line = l.line[:0]; ; {
		if _, err := l.in.Peek(1); errors.Is(err, io.EOF) && len(l.line) > 0 {
			break
		} else if err != nil {
			return nil, err // the part of a line before a failure is no row
		}
		b, _ := l.in.Peek(l.in.Buffered()) // neither this nor Discard reads
		end := 0
		for end < len(b) && b[end] != '\n' && b[end] != '\r' {
			end++
		}
		if l.line = append(l.line, b[:end]...); len(l.line) > MaxLine {
			return nil, at(l.number, 1, "the line is longer than the limit of 64 KiB; the input has one report a line")
		}
		secondHalf := l.afterCR && b[0] == '\n'
		l.afterCR = end < len(b) && b[end] == '\r'
		if _, _ = l.in.Discard(min(end+1, len(b))); end < len(b) && !secondHalf {
			break
		}
	}
	// Files that were joined have a byte-order mark inside, and DOS ends one with ^Z.
	return bytes.TrimSuffix(bytes.TrimPrefix(l.line, []byte("\ufeff")), []byte{0x1a}), nil
}

func at(line, column int, format string, args ...any) error {
	return &placeError{fmt.Sprintf("line %d, column %d", line, column), fmt.Sprintf(format, args...)}
}

// cell is the text of one field, and its column from 1.
type cell struct {
	text   []byte
	column int
}

// rows makes reports out of cells.
type rows struct {
	spec *Spec
	// all names the primitive's columns in their default order, and wanted those
	// that are read.
	all, wanted []string
	visit       func(*dta.Report) error
	cells       [3]cell // by wanted
	report      dta.Report
	data        [28]byte
}

func readText(in io.Reader, spec *Spec, visit func(*dta.Report) error) error {
	r := &rows{spec: spec, visit: visit, all: []string{"key", "value"}}
	switch spec.Primitive {
	case dta.Append:
		r.all = []string{"list", "value"}
	case dta.Postcard:
		r.all = []string{"key", "hop", "value"}
	}
	if r.wanted = r.all; spec.KeysOnly {
		r.wanted = r.all[:1]
	}
	l := &lines{in: bufio.NewReaderSize(in, MaxLine)}
	t := &table{rows: r, lines: l}
	var isJSON bool
	for {
		line, err := l.next()
		if errors.Is(err, io.EOF) {
			return t.end()
		} else if err != nil {
			return err
		}
		switch trimmed := bytes.TrimSpace(line); {
		case len(trimmed) == 0:
		case isJSON || t.columns == nil && (trimmed[0] == '{' || bytes.HasPrefix(trimmed, []byte("[{")) || string(trimmed) == "["):
			isJSON, t.titles = true, nil
			err = r.object(line, l.number)
		default:
			err = t.line(line)
		}
		if err != nil {
			return err
		}
	}
}

func (r *rows) names() string { return strings.Join(r.wanted, ",") }

// emit visits the report in r.cells.
func (r *rows) emit(line int) error {
	r.report = dta.Report{Primitive: r.spec.Primitive}
	for i, name := range r.wanted {
		if c := &r.cells[i]; len(c.text) == 0 {
			return at(line, c.column, "the %s is missing; a row has %s", name, r.names())
		} else if err := r.set(name, c.text); err != nil {
			return at(line, c.column, "%v", err)
		}
	}
	return r.visit(&r.report)
}

func (r *rows) set(name string, text []byte) error {
	if name == "value" {
		return r.setValue(text)
	}
	var word [4]byte
	err := parseNumber(word[:], name, text)
	switch n := binary.BigEndian.Uint32(word[:]); {
	case err != nil:
		return err
	case name == "hop" && (n < 1 || n > dta.Hops):
		return fmt.Errorf("hop %d is out of range: hops count from 1 to %d", n, dta.Hops)
	case name == "hop":
		r.report.Hop = uint8(n)
	case name == "list" && n >= uint32(r.spec.Lists):
		return unknownList(n, r.spec.Lists)
	default:
		r.report.Key = n
	}
	return nil
}

func (r *rows) setValue(text []byte) error {
	layout := dta.Layout{Primitive: r.spec.Primitive, Size: r.spec.Size}
	if layout.Primitive == dta.KeyWrite && layout.Size == 0 {
		err := parseNumber(r.data[:], "value", text)
		for _, size := range dta.KeyWriteSizes {
			if r.report.Data = r.data[len(r.data)-size:]; isZero(r.data[:len(r.data)-size]) {
				break
			}
		}
		return err
	}
	r.report.Data = r.data[:layout.Width()]
	err := parseNumber(r.report.Data, "value", text)
	if layout.Primitive == dta.KeyWrite && errors.Is(err, errTooLarge) {
		return fmt.Errorf("%w; longer data needs Options.Size 12 or 28, for the collector too", err)
	}
	return err
}

func isZero(b []byte) bool { return len(bytes.TrimLeft(b, "\x00")) == 0 }
