package input

import (
	"encoding/binary"
	"math"

	"github.com/rocegen/rocegen/internal/dta"
)

const (
	wordLen = 8
	// stepReach is how far a step may read: its text, three words of digits and a line's end.
	stepReach = 5 * wordLen
)

// bulk reads the lines that have the form of an earlier one straight into columns.
// It never finds a fault: it stops before any other line, and leaves that to the
// plain reader.
type bulk struct {
	form
	spec *Spec
	out  *batcher
	// misses counts the lines that the plain reader has had since the last regular one.
	misses int
}

// wantsForm is told of a row that the plain reader took, and reports whether to take
// its form. That is rare in input that has no regular lines.
func (k *bulk) wantsForm() bool {
	const eager, every = 3, 64
	k.misses++
	return k.misses <= eager || k.misses%every == 0
}

// read takes the regular lines that l has buffered. The batch is of the kind of the
// last row.
func (k *bulk) read(l *lines) error {
	for {
		b, _ := l.in.Peek(l.in.Buffered()) // neither this nor Discard reads
		start := 0
		if l.afterCR && len(b) > 0 && b[0] == '\n' {
			start = 1
		}
		used, rows := k.scan(b[start:], k.out.room())
		if rows == 0 {
			return nil
		}
		_, _ = l.in.Discard(start + used)
		l.afterCR = false
		l.number += rows
		k.misses = 0
		if err := k.out.flushIfFull(); err != nil {
			return err
		}
	}
}

// bounds is the range of a number.
type bounds struct{ least, most uint64 }

// limits returns the range of the numbers in each gap, for data of that width.
func (k *bulk) limits(width int) [gapNone]bounds {
	traits := k.spec.Primitive.Traits()
	limits := [...]bounds{gapKey: {0, math.MaxUint32}, gapHop: {1, dta.Hops}, gapValue: {0, 1<<(8*width) - 1}}
	if traits.Lists {
		limits[gapKey].most = uint64(k.spec.Lists) - 1
	}
	if traits.Paths {
		limits[gapValue].most = uint64(k.spec.highestValue())
	}
	return limits
}

// scan adds up to most lines to the batch, and returns their length and their number.
func (k *bulk) scan(b []byte, most int) (used, rows int) {
	to := &k.out.reports
	width := to.Width
	paths := k.spec.Primitive.Traits().Paths
	limits := k.limits(width)
	var numbers [gapNone]uint64
	for ; rows < most; rows++ {
		length := k.line(b[used:], &limits, &numbers)
		if length == 0 {
			break
		}
		used += length
		to.Keys = append(to.Keys, uint32(numbers[gapKey]))
		if paths {
			to.Hops = append(to.Hops, uint8(numbers[gapHop]))
		}
		if width < wordLen {
			to.Data = binary.BigEndian.AppendUint32(to.Data, uint32(numbers[gapValue]))
		} else {
			to.Data = append(to.Data, make([]byte, width-wordLen)...)
			to.Data = binary.BigEndian.AppendUint64(to.Data, numbers[gapValue])
		}
	}
	return used, rows
}

// line reads the numbers of the line that b starts with. It returns the length of
// the line with its end, or 0 if it is not regular or too near the end of b.
func (f *form) line(b []byte, limits *[gapNone]bounds, numbers *[gapNone]uint64) int {
	at := 0
	for i := range f.steps {
		s := &f.steps[i]
		if at+stepReach > len(b) {
			return 0
		}
		reach := (*[stepReach]byte)(b[at : at+stepReach])
		if binary.LittleEndian.Uint64(reach[:])&s.mask != s.text {
			return 0
		}
		at += s.length
		if s.gap > gapNone {
			length := f.pass(s.gap, b[at:])
			if length < 0 {
				return 0
			}
			at += length
		}
		if s.gap >= gapNone {
			continue
		}
		text := (*[3 * wordLen]byte)(reach[s.length&15:]) // the mask spares a bounds check
		n, length := leadingDigits(binary.LittleEndian.Uint64(text[:]))
		if length == wordLen {
			low, more := leadingDigits(binary.LittleEndian.Uint64(text[wordLen:]))
			n = n*powersOfTen[more] + low
			length += more
			if more == wordLen {
				low, more = leadingDigits(binary.LittleEndian.Uint64(text[2*wordLen:]))
				n = n*powersOfTen[more] + low
				length += more
			}
		}
		const mostDigits = 19 // more could overflow
		if length == 0 || length > mostDigits || s.bare && text[0] == '0' && length > 1 {
			return 0
		}
		if next := text[length]; (next == '.' || next|0x20 == 'x') && !s.bare {
			n, length = otherNumber(text)
		}
		if length == 0 || n < limits[s.gap].least || n > limits[s.gap].most {
			return 0
		}
		numbers[s.gap] = n
		at += length
	}
	switch {
	case at+2 > len(b):
	case b[at] == '\n':
		return at + 1
	case b[at] == '\r' && b[at+1] == '\n':
		return at + 2
	}
	return 0
}

// otherNumber reads up to 16 hexadecimal digits after 0x, or an IPv4 address without
// padding. It returns the length, which is 0 for anything else.
func otherNumber(text *[3 * wordLen]byte) (n uint64, length int) {
	if text[0] == '0' && text[1]|0x20 == 'x' {
		const prefix, longest = 2, 18
		for length = prefix; length < longest && hexValues[text[length]] > 0; length++ {
			n = n<<4 | uint64(hexValues[text[length]]-1)
		}
		if length == prefix {
			return 0, 0
		}
		return n, length
	}
	for part := range 4 {
		octet, digits := leadingDigits(binary.LittleEndian.Uint64(text[length:]))
		if digits == 0 || octet > math.MaxUint8 || digits > 1 && text[length] == '0' ||
			part < 3 && text[length+digits] != '.' {
			return 0, 0
		}
		n = n<<8 | octet
		length += digits + 1
	}
	return n, length - 1
}

// hexValues holds one more than the value of each hexadecimal digit, and else 0.
var hexValues = func() (values [256]uint8) {
	for value := range uint8(16) {
		values["0123456789abcdef"[value]] = value + 1
		values["0123456789ABCDEF"[value]] = value + 1
	}
	return values
}()

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// leadingDigits returns the value and the count of the decimal digits that a
// little-endian word starts with. It has no branch, as the count is not predictable.
func leadingDigits(word uint64) (n uint64, count int) {
	const each = 0x0101010101010101
	word ^= '0' * each
	others := (word + 0x76*each | word) & (0x80 * each) // the top bit of each byte that is no digit
	// Adding up the bytes before the first of those is faster than a bit scan on AMD.
	count = int((others - 1) &^ others >> 7 & each * each >> 56)
	word <<= uint(64 - 8*count)
	// Neighbours join to numbers of two digits, then of four and of eight.
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32, count
}
