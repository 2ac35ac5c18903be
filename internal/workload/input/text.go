package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// MaxLine is the length of the longest line, or of a row that spans lines.
const MaxLine = 64 << 10

// lines reads lines that end in LF, CRLF or CR.
type lines struct {
	in      *bufio.Reader
	number  int
	line    []byte
	afterCR bool
}

// next returns a line that is valid until the next call, or io.EOF.
func (l *lines) next() (line []byte, _ error) {
	l.number++
	l.line = l.line[:0]
	for {
		if _, err := l.in.Peek(1); errors.Is(err, io.EOF) && len(l.line) > 0 {
			break
		} else if err != nil {
			return nil, err // the part of a line before a failure is no row
		}
		b, _ := l.in.Peek(l.in.Buffered()) // neither this nor Discard reads
		end := lineEnd(b)
		if line = b[:end]; len(l.line) > 0 || end == len(b) { // else it need not be copied
			l.line = append(l.line, line...)
			line = l.line
		}
		if len(l.line) > MaxLine {
			return nil, at(l.number, 1, "the line is longer than the limit of 64 KiB; the input has one report a line")
		}
		endOfCRLF := l.afterCR && b[0] == '\n'
		l.afterCR = end < len(b) && b[end] == '\r'
		_, _ = l.in.Discard(min(end+1, len(b)))
		if end < len(b) && !endOfCRLF {
			break
		}
	}
	// Files that were joined have a byte-order mark inside, and DOS ends one with ^Z.
	return bytes.TrimSuffix(bytes.TrimPrefix(line, []byte("\ufeff")), []byte{0x1a}), nil
}

// lineEnd returns the index of the first LF or CR, or else the length of b. It searches piece by piece, as a
// file may have only one of the two.
func lineEnd(b []byte) int {
	const pieceLen = 512
	for at := 0; at < len(b); at += pieceLen {
		piece := b[at:min(len(b), at+pieceLen)]
		lf := bytes.IndexByte(piece, '\n')
		if lf >= 0 {
			piece = piece[:lf]
		}
		if cr := bytes.IndexByte(piece, '\r'); cr >= 0 {
			return at + cr
		} else if lf >= 0 {
			return at + lf
		}
	}
	return len(b)
}

// isFault reports whether an error is the input's, and not that of whoever takes the reports.
func isFault(err error) bool { return err != nil && errors.As(err, new(*placeError)) }

// at returns an error at a line and a column, which both count from 1.
func at(line, column int, format string, args ...any) error {
	return &placeError{fmt.Sprintf("line %d, column %d", line, column), fmt.Sprintf(format, args...)}
}

// readText visits the rows. If they go to a batcher, regular lines may go to that directly.
func readText(in io.Reader, from *reading) error {
	r := newRows(from)
	l := &lines{in: bufio.NewReaderSize(in, MaxLine)}
	t := &table{rows: r, lines: l}
	regular := &bulk{table: t}
	for {
		r.exemplary = false
		line, err := l.next()
		if errors.Is(err, io.EOF) {
			return t.end()
		} else if err != nil {
			return err
		}
		switch trimmed := bytes.TrimSpace(line); {
		case len(trimmed) == 0:
		case r.hasObjects || !t.begun && startsJSON(trimmed):
			t.titles = nil
			err = r.object(line, l.number)
		default:
			err = t.line(line)
		}
		if err == nil && r.direct != nil {
			err = regular.follow(line)
		}
		if err != nil {
			return err
		}
	}
}

// startsJSON reports whether a trimmed line opens an object or an array of objects.
func startsJSON(line []byte) bool {
	return line[0] == '{' || bytes.HasPrefix(line, []byte("[{")) || string(line) == "["
}
