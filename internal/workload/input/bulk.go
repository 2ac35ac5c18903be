package input

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"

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
	*table
	form    *form
	columns scanned
	// Since the form was last judged, so many rows had it, and so many others could have given a form.
	hits, misses, patience int
}

// follow is told of a line that the plain reader took, and reads the regular ones behind it.
func (k *bulk) follow(line []byte) error {
	if k.exemplary {
		k.judge(line)
	}
	for l := k.lines; k.form != nil && k.footer == 0; {
		b, _ := l.in.Peek(l.in.Buffered()) // neither this nor Discard reads
		if l.afterCR && len(b) > 0 && b[0] == '\n' {
			b, l.afterCR = b[1:], false
			_, _ = l.in.Discard(1)
		}
		r := k.blocks.take(k.form, len(b))
		if r.count == 0 {
			k.columns.reset()
			_, _ = l.in.Discard(k.form.scan(b, &k.columns))
			r = run{scanned: &k.columns, count: len(k.columns.keys)}
		}
		if r.count == 0 {
			break
		}
		l.afterCR = false
		l.number += r.count
		k.hits += r.count
		if err := k.add(r); err != nil {
			return err
		}
	}
	return nil
}

// judge takes a line's form if most rows lack the present one. It does so ever more rarely, as some input
// has no regular lines.
func (k *bulk) judge(line []byte) {
	const leastPatience, mostPatience = 16, 1 << 12 // the lines at the end of a block are misses too
	if k.misses++; k.misses <= k.patience {
		return
	}
	if k.hits < k.misses {
		k.form = k.formOf(line)
	}
	k.hits, k.misses, k.patience = 0, 0, min(2*k.patience+leastPatience, mostPatience)
}

func (k *bulk) add(r run) error {
	layout := k.layout(k.spec.Primitive)
	k.report = dta.Report{Primitive: k.spec.Primitive, Data: k.data[:layout.Width()]}
	if k.spec.Speed == 0 {
		return k.direct.addRun(&k.report, r)
	}
	clear(k.report.Data)
	for i := r.first; i < r.first+r.count; i++ {
		k.reach(time.Unix(0, r.times[i]))
		k.report.Key = r.keys[i]
		copy(k.report.Data[len(k.report.Data)-r.width:], r.values[i*r.width:])
		if len(r.hops) > 0 {
			k.report.Hop = r.hops[i]
		}
		if err := k.direct.add(&k.report); err != nil {
			return err
		}
	}
	return nil
}

func (f *form) guess(b []byte) int {
	if end := bytes.IndexByte(b, '\n'); end >= 0 {
		return end + 1
	}
	return len(b)
}

func (f *form) scan(b []byte, to *scanned) (used int) {
	to.width = f.width
	r := &to.row
	clear(r.texts[:]) // JSON may leave out the ports
	for {
		var length int
		line := b[used:]
		if f.picks != nil {
			length = f.gridLine(line, r)
		} else {
			length = f.line(line, r)
		}
		if length == 0 || length > MaxLine {
			return used
		}
		key, ok := uint32(r.numbers[gapKey]), true
		if f.flows {
			if key, ok = f.flowKey(line, r); f.lists > 0 {
				key %= f.lists
			}
		}
		if !ok || f.unit != 0 && !f.addTime(line, to) {
			return used
		}
		used += length
		to.keys = append(to.keys, key)
		if f.paths {
			to.hops = append(to.hops, uint8(r.numbers[gapHop]))
		}
		if f.width < wordLen {
			to.values = binary.BigEndian.AppendUint32(to.values, uint32(r.numbers[gapValue]))
		} else {
			to.values = binary.BigEndian.AppendUint64(to.values, r.numbers[gapValue])
		}
	}
}

// addTime adds that of a line, and reports whether it could.
func (f *form) addTime(line []byte, to *scanned) bool {
	s := to.row.texts[roleTime]
	when, err := to.row.times.parse(line[s.from:s.to], f.unit, f.exporter.dates)
	if err != nil || !isBare(line[s.from:s.to]) || !time.Unix(0, when.UnixNano()).Equal(when) {
		return false
	}
	to.times = append(to.times, when.UnixNano())
	return true
}

// line reads the cells of the line that b starts with. It returns the length of
// the line with its end, or 0 if it is not regular or too near the end of b.
func (f *form) line(b []byte, r *row) int {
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
			if length < 0 || at+length+stepReach > len(b) {
				return 0
			}
			r.texts[s.role] = span{at, at + length}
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
		if length == 0 || n < f.limits[s.gap].least || n > f.limits[s.gap].most {
			return 0
		}
		r.numbers[s.gap] = n
		at += length
	}
	return lineLen(b, at)
}

// lineLen returns the length of a line with its end, if that is at the given place, and else 0.
func lineLen(b []byte, at int) int {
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
	return joinDigits(word << uint(64-8*count)), count
}

// joinDigits returns the number whose digits are the bytes of a little-endian word.
func joinDigits(word uint64) uint64 {
	// Neighbours join to numbers of two digits, then of four and of eight.
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32
}
