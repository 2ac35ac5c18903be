package input

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/record"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// This file reads the columns of a user's own records. Each has a role of its own.

// mostFields is how many fields of a record can be columns.
const mostFields = 32

// takeRecords completes the spec of some options that have been checked.
func (s *Spec) takeRecords(o *scenario.Options, l *scenario.Load) error {
	r, _ := option.Records(o)
	if r == nil {
		return nil
	}
	s.fields = r.Format.Columns()
	s.keyless = len(s.fields) > 0 && !r.Format.Uses(record.Key) && !r.Ring.Table
	switch {
	case len(s.fields) > 0 && l.Input == "":
		return usage.Errorf("the field %s is one that an input fills; give %v a table", s.fields[0].Name, option.Input)
	case len(s.fields) > mostFields:
		return usage.Errorf("at most %d fields can be columns, and the field %s is one more",
			mostFields, s.fields[mostFields].Name)
	case l.ValueColumn != "":
		return usage.Errorf("a record names its own columns, as in bytes:le32=column(NAME); drop %v",
			option.ValueColumn)
	}
	return nil
}

// recordRoles returns the roles of a record's rows, given those of a key.
func (s *Spec) recordRoles(key []role) (all []role) {
	if !s.keyless || len(s.Columns.Key) > 0 {
		all = key
	}
	for i := range s.fields {
		all = append(all, roleField+role(i))
	}
	return all
}

// fillRecord is fill for a record, whose data is its columns as they are stored.
func (r *rows) fillRecord() (role, error) {
	r.report.Key = r.records // without a key, the rows are spread over the queue pairs
	if r.wanted[0] < roleField {
		if role, err := r.setKey(); err != nil {
			return role, err
		}
	}
	r.columns = r.columns[:0]
	for i := range r.spec.fields {
		field, role := &r.spec.fields[i], roleField+role(i)
		r.columns = append(r.columns, make([]byte, field.Len)...)
		text, err := r.text(role)
		if err == nil {
			err = parseField(r.columns[field.ColumnAt:], field, text)
		}
		if err != nil {
			return role, err
		}
	}
	r.records++
	r.report.Data = r.columns
	return roleField, nil
}

func parseField(to []byte, field *record.Field, text []byte) error {
	if !field.Bytes {
		err := parseNumber(to, "field "+field.Name+"'s value", text)
		if !field.BigEndian {
			slices.Reverse(to)
		}
		return err
	}
	// Decimal digits could be hexadecimal too, so bytes are never read as a number.
	value, err := hex.DecodeString(strings.TrimPrefix(string(text), "0x"))
	if err != nil {
		value, _ = net.ParseMAC(string(text))
	}
	if address, err := netip.ParseAddr(string(text)); err == nil && len(to) == net.IPv6len {
		value = netip.AddrFrom16(address.As16()).AsSlice()
	} else if err == nil {
		value = address.AsSlice()
	}
	if len(value) != len(to) {
		return fmt.Errorf("the field %s's value %.80q does not fit: it is %d hexadecimal digits, "+
			"or an address of %d bytes",
			field.Name, text, 2*len(to), len(to))
	}
	copy(to, value)
	return nil
}

// numbering gives the reports of a file the data that a writer of records takes.
type numbering struct {
	next    uint64
	reports dta.Reports
}

func (n *numbering) of(batch *dta.Reports, l *dta.Layout) *dta.Reports {
	r := &n.reports
	r.Reset()
	r.Width = l.Width()
	r.Keys = append(r.Keys, batch.Keys...)
	r.Data = slices.Grow(r.Data, len(r.Keys)*r.Width)[:len(r.Keys)*r.Width]
	for i := range r.Keys {
		data := r.Data[i*r.Width:]
		binary.LittleEndian.PutUint64(data, n.next)
		copy(data[record.NumberLen:][:l.Records.Format.ColumnsLen], batch.Data[i*batch.Width:])
		n.next++
	}
	l.Route(r)
	return r
}
