// Package fields owns the writing of named values as JSON or as name=value text,
// without reflection or allocation. One description of a record then serves both
// forms, at millions of records a second.
package fields

import (
	"encoding/hex"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// Writer appends to B. Names must need no escaping.
type Writer struct {
	B    []byte
	JSON bool
}

func (w *Writer) name(name string) {
	if !w.JSON {
		w.B = append(append(append(w.B, ' '), name...), '=')
		return
	}
	w.comma()
	w.B = append(append(append(w.B, '"'), name...), '"', ':')
}

func (w *Writer) comma() {
	if n := len(w.B); n > 0 && w.B[n-1] != '{' && w.B[n-1] != '[' && w.B[n-1] != '\n' {
		w.B = append(w.B, ',')
	}
}

func (w *Writer) punctuate(c byte) {
	if w.JSON {
		w.B = append(w.B, c)
	}
}

// Begin starts a record, or an item of a list.
func (w *Writer) Begin() {
	if w.JSON {
		w.comma()
		w.B = append(w.B, '{')
	}
}

// Group starts a named group, which in text has a line of its own.
func (w *Writer) Group(name string) {
	if w.JSON {
		w.name(name)
		w.B = append(w.B, '{')
	} else {
		w.B = append(append(append(w.B, "\n    "...), name...), ':')
	}
}

// End ends what Begin or Group started.
func (w *Writer) End() { w.punctuate('}') }

// List starts a named list, which text does not mark.
func (w *Writer) List(name string) {
	if w.JSON {
		w.name(name)
		w.B = append(w.B, '[')
	}
}

// EndList ends a list.
func (w *Writer) EndList() { w.punctuate(']') }

// Plain appends text as it is.
func (w *Writer) Plain(text string) { w.B = append(w.B, text...) }

// Uint writes a number.
func (w *Writer) Uint(name string, value uint64) {
	w.name(name)
	w.B = strconv.AppendUint(w.B, value, 10)
}

// Hex writes a number that people read in hexadecimal.
func (w *Writer) Hex(name string, value uint64) {
	if w.JSON {
		w.Uint(name, value)
		return
	}
	w.name(name)
	w.B = strconv.AppendUint(append(w.B, "0x"...), value, 16)
}

// Bool writes a truth value.
func (w *Writer) Bool(name string, value bool) {
	w.name(name)
	w.B = strconv.AppendBool(w.B, value)
}

// Text writes a string. Whatever is not printable ASCII is escaped.
func (w *Writer) Text(name, value string) {
	w.name(name)
	quoted := w.JSON || strings.Contains(value, " ")
	if quoted {
		w.B = append(w.B, '"')
	}
	copied := 0
	for i := range len(value) {
		switch c := value[i]; {
		case c < ' ' || c > '~':
			w.B = hex.AppendEncode(append(append(w.B, value[copied:i]...), `\u00`...), []byte{c})
			copied = i + 1
		case c == '"' || c == '\\':
			w.B = append(append(w.B, value[copied:i]...), '\\')
			copied = i
		}
	}
	w.B = append(w.B, value[copied:]...)
	if quoted {
		w.B = append(w.B, '"')
	}
}

// Addr writes an IP address, which must have no zone.
func (w *Writer) Addr(name string, value netip.Addr) {
	w.name(name)
	w.punctuate('"')
	w.B = value.AppendTo(w.B)
	w.punctuate('"')
}

// Bytes writes bytes in hexadecimal.
func (w *Writer) Bytes(name string, value []byte) {
	w.name(name)
	w.punctuate('"')
	w.B = hex.AppendEncode(w.B, value)
	w.punctuate('"')
}

// Time writes seconds since 1970, with nine decimals.
func (w *Writer) Time(name string, value time.Time) {
	w.name(name)
	w.B = strconv.AppendInt(w.B, value.Unix(), 10)
	point := len(w.B)
	w.B = strconv.AppendInt(w.B, 1e9+int64(value.Nanosecond()), 10) // the leading 1 keeps the zeros
	w.B[point] = '.'
}
