// Package record owns the records of a user's own collector: their fields ([Format]), where they lie in
// its memory ([Ring]), and how they are made ([Encoder]) and checked. It does no I/O and reads no clock.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rocegen/rocegen/internal/units"
)

var be, le = binary.BigEndian, binary.LittleEndian

// MaxLen is the length of the longest record.
const MaxLen = 1 << 20

// Type is how a field or a pointer is stored.
type Type struct {
	Len       int
	BigEndian bool
	// Bytes says that it is no number.
	Bytes bool
}

var numberTypes = map[string]Type{
	"u8": {Len: 1}, "le16": {Len: 2}, "le32": {Len: 4}, "le64": {Len: 8},
	"be16": {Len: 2, BigEndian: true}, "be32": {Len: 4, BigEndian: true}, "be64": {Len: 8, BigEndian: true},
}

const numberTypeNames = "u8, le16, be16, le32, be32, le64 or be64"

// Max returns the highest number that the type holds.
func (t Type) Max() uint64 { return math.MaxUint64 >> (64 - 8*min(8, t.Len)) }

// Get reads a number from the start of b.
func (t Type) Get(b []byte) uint64 {
	switch t.Len {
	case 1:
		return uint64(b[0])
	case 2:
		return t.order(uint64(le.Uint16(b)))
	case 4:
		return t.order(uint64(le.Uint32(b)))
	}
	return t.order(le.Uint64(b))
}

// Put writes a number, cut to the type's width, at the start of b.
func (t Type) Put(b []byte, value uint64) {
	var word [8]byte
	le.PutUint64(word[:], t.order(value))
	copy(b[:t.Len], word[:])
}

// Source is where a field's value comes from.
type Source uint8

// The sources.
const (
	// Unset is zeros, or what a program's function fills in.
	Unset Source = iota
	Constant
	Seq
	Slot
	Lap
	Key
	Now
	Sender
	Random
	Column
	CRC32
)

var sourceNames = map[string]Source{
	"seq": Seq, "slot": Slot, "lap": Lap, "key": Key, "now": Now, "sender": Sender, "random": Random,
	"column": Column, "crc32": CRC32,
}

// Unnamed is the name that any number of fields may have.
const Unnamed = "_"

// Field is one part of a record.
type Field struct {
	Name string
	Type
	Offset int
	Source Source
	// Column is the name of the input's column, and ColumnAt where a report carries its value.
	Column   string
	ColumnAt int

	// add is added to a counter, and is the lowest of a Random. span is how many values that has, or 0 for all.
	add, span uint64
	constant  []byte // as it is stored
}

// Format is the fields of a record. It does not change, so any goroutine may use it.
type Format struct {
	Fields []Field
	// Len is the length of a record, and ColumnsLen that of the values of its Columns.
	Len, ColumnsLen int
	// Immediate is the immediate data of a message, as a field behind its first record.
	Immediate Field

	template  []byte  // has the constants
	varying   []Field // differ between the records of a batch, but for checksums
	checksums []checksum
	checked   []Field
	// runSums has the CRC of each number of good records, end to end, if that is always the same.
	runSums []uint32
}

var (
	fieldSyntax = regexp.MustCompile(`^([A-Za-z_][\w.-]*)\s*:\s*(\w+)\s*(?:=\s*(.+))?$`)
	valueSyntax = regexp.MustCompile(`^([a-z][a-z0-9]*)\s*(?:\+\s*(.+)|\(\s*(.+?)\s*\))?$`)
)

// Parse reads fields such as "seq:le64=seq,_:bytes4,sum:le32=crc32".
func Parse(text string) (*Format, error) {
	f := &Format{Immediate: Field{Type: numberTypes["be32"], Source: Seq}}
	named := map[string]bool{}
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		field, err := parseField(item)
		switch {
		case err != nil:
		case named[field.Name] && field.Name != Unnamed:
			err = fmt.Errorf("another field has that name; rename it, or call it %s", Unnamed)
		case f.Len+field.Len > MaxLen:
			err = fmt.Errorf("it ends at byte %d, and a record has at most 1 MiB", f.Len+field.Len)
		}
		if err != nil {
			return nil, fmt.Errorf("field %d, %.80q: %w", len(f.Fields)+1, item, err)
		}
		named[field.Name] = true
		f.place(&field)
		f.Fields = append(f.Fields, field)
		f.Len += field.Len
	}
	f.compile()
	return f, nil
}

// SetImmediate reads the value of the immediate data, before the format is used.
func (f *Format) SetImmediate(value string) error {
	f.Immediate.Name = "imm"
	if err := f.Immediate.parseValue(strings.TrimSpace(value)); err != nil {
		return err
	}
	f.place(&f.Immediate)
	return nil
}

// place puts a field behind those so far.
func (f *Format) place(field *Field) {
	field.Offset = f.Len
	if field.Source == Column {
		field.ColumnAt = f.ColumnsLen
		f.ColumnsLen += field.Len
	}
}

// Columns returns the fields that an input fills.
func (f *Format) Columns() []Field {
	return slices.DeleteFunc(append(slices.Clone(f.Fields), f.Immediate),
		func(field Field) bool { return field.Source != Column })
}

// Uses reports whether a field or the immediate data has a source.
func (f *Format) Uses(s Source) bool {
	return f.Immediate.Source == s || slices.ContainsFunc(f.Fields, func(field Field) bool { return field.Source == s })
}

func parseField(item string) (f Field, err error) {
	parts := fieldSyntax.FindStringSubmatch(item)
	if parts == nil {
		return f, errors.New("expected NAME:TYPE or NAME:TYPE=VALUE, as in seq:le64=seq")
	}
	f.Name = parts[1]
	f.Type = numberTypes[parts[2]]
	if digits, isBytes := strings.CutPrefix(parts[2], "bytes"); isBytes {
		length, _ := units.ParseCount(digits, 1, MaxLen) // it is 0 with an error
		f.Type = Type{Len: int(length), Bytes: true, BigEndian: true}
	}
	if f.Len == 0 {
		return f, fmt.Errorf("the type is %s, or bytesN with N from 1 to %d", numberTypeNames, MaxLen)
	}
	if parts[3] == "" {
		return f, nil
	}
	return f, f.parseValue(parts[3])
}

func (f *Field) parseValue(text string) (err error) {
	if text != "" && text[0] >= '0' && text[0] <= '9' {
		return f.parseConstant(text)
	}
	parts := valueSyntax.FindStringSubmatch(text)
	if parts == nil || sourceNames[parts[1]] == Unset {
		return errors.New("the value is a number from 0, or one of seq, slot, lap, key, now, sender, random, " +
			"random(A..B), column, column(NAME) and crc32")
	}
	f.Source = sourceNames[parts[1]]
	switch addend, argument := parts[2], parts[3]; {
	case addend != "" && (f.Source < Seq || f.Source > Lap):
		return errors.New("only seq, slot and lap take a +N")
	case argument != "" && f.Source != Random && f.Source != Column:
		return errors.New("only random and column take an argument")
	case f.Source == Column && argument == "" && f.Name == Unnamed:
		return errors.New("it has no name, so name its column, as in column(bytes)")
	case f.Source == Column:
		if f.Column = argument; argument == "" {
			f.Column = f.Name
		}
	case f.Bytes && (f.Source != Random || argument != ""):
		return fmt.Errorf("%s is a number, so its type is %s", text, numberTypeNames)
	case f.Source == CRC32 && f.Len != 4:
		return errors.New("a crc32 is le32 or be32")
	case addend != "":
		f.add, err = units.ParseCount(addend, 0, math.MaxUint64)
	case argument != "":
		err = f.parseRange(argument)
	}
	return err
}

func (f *Field) parseConstant(text string) error {
	value := new(big.Int)
	if digits, isHex := strings.CutPrefix(text, "0x"); isHex {
		value, _ = value.SetString(digits, 16)
	} else if n, err := units.ParseCount(text, 0, math.MaxUint64); err == nil {
		value.SetUint64(n)
	} else {
		value, _ = value.SetString(text, 10)
	}
	if value == nil || value.Sign() < 0 {
		return fmt.Errorf("%.80s is no whole number", text)
	}
	if value.BitLen() > 8*f.Len {
		return fmt.Errorf("%.80s does not fit in %d bits", text, 8*f.Len)
	}
	f.Source = Constant
	f.constant = value.FillBytes(make([]byte, f.Len))
	if !f.BigEndian {
		slices.Reverse(f.constant)
	}
	return nil
}

func (f *Field) parseRange(text string) error {
	from, to, _ := strings.Cut(text, "..")
	low, errLow := units.ParseCount(strings.TrimSpace(from), 0, f.Max())
	high, errHigh := units.ParseCount(strings.TrimSpace(to), low, f.Max())
	if errLow != nil || errHigh != nil {
		return errors.New("expected random(A..B) with A up to B, and B up to " + strconv.FormatUint(f.Max(), 10))
	}
	f.add, f.span = low, high-low+1
	return nil
}
