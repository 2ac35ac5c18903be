package expect

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"io"
	"strconv"

	"github.com/rocegen/rocegen/internal/dta"
)

// table lists reports as CSV, in the columns that an input has. A nil table lists nothing.
type table struct {
	out *bufio.Writer
	// counters are the one kind of long data that is a number.
	counters bool
}

func newTable(w io.Writer, l *dta.Layout) *table {
	if w == nil {
		return nil
	}
	t := &table{out: bufio.NewWriterSize(w, 1<<16), counters: !l.Primitive.Sized()}
	header := l.Primitive.Traits().KeyName()
	if l.Primitive.Traits().Paths {
		header += ",hop"
	}
	_, _ = t.out.WriteString(header + ",value\n") // a failure sticks, and flush tells of it
	return t
}

func (t *table) add(batch *dta.Reports) error {
	if t == nil {
		return nil
	}
	for i, key := range batch.Keys {
		row := append(strconv.AppendUint(t.out.AvailableBuffer(), uint64(key), 10), ',')
		if len(batch.Hops) > 0 {
			row = append(strconv.AppendUint(row, uint64(batch.Hops[i]), 10), ',')
		}
		switch data := batch.Data[i*batch.Width:][:batch.Width]; {
		case len(data) == 4:
			row = strconv.AppendUint(row, uint64(binary.BigEndian.Uint32(data)), 10)
		case t.counters:
			row = strconv.AppendUint(row, binary.BigEndian.Uint64(data), 10)
		default:
			row = hex.AppendEncode(append(row, "0x"...), data)
		}
		if _, err := t.out.Write(append(row, '\n')); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) flush() error {
	if t == nil {
		return nil
	}
	return t.out.Flush()
}
