package input

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
)

// cell is the text of one field, and its column from 1. The column is 0 where there is no such field.
type cell struct {
	text   []byte
	column int
}

// rows makes reports out of cells.
type rows struct {
	*reading
	// given is the columns as the user named them. Those of the spec are the ones in use.
	given    Columns
	exporter *exporter
	names    [roles]string
	// all has the roles of the spec's primitive in their default order, and wanted those
	// that are read.
	all, wanted []role
	// constants has the cells that are the same in every row, and else empty ones.
	cells, constants [roles]cell
	report           dta.Report
	data             [dta.MaxData]byte
	// columns is the data of a record, and records counts those so far.
	columns []byte
	records uint32
	// widest has the lengths that the values so far needed, where the spec leaves them open.
	widest dta.Sizes
	times  timeParser
	// scannable says that each wanted column has one role, which a form can have.
	scannable bool
	// exemplary says that the present line was a report, and that others of its form need no further look.
	exemplary bool
	// hasObjects says that the input is JSON Lines, and nests that a name may be that of an inner member.
	hasObjects, nests bool
	// stopped is the error of meet, which is no fault of a row.
	stopped error
}

func newRows(from *reading) *rows {
	r := &rows{reading: from, given: from.spec.Columns, exporter: noExporter}
	r.use(r.given)
	return r
}

// emit visits the report in r.cells.
func (r *rows) emit(line int) error {
	r.report = dta.Report{Primitive: r.spec.Primitive}
	if c := r.cells[rolePrimitive]; len(c.text) > 0 {
		p, known := parsePrimitive(c.text)
		if !known {
			return at(line, c.column, "%.40q is no primitive; write %s", c.text, units.Choices(dta.StoredNames()))
		}
		r.report.Primitive = p
	}
	if r.spec.KeysOnly && r.report.Primitive != r.spec.Primitive {
		r.stats.Skipped[OtherPrimitive]++
		return nil
	}
	if role, err := r.fill(); err != nil {
		if r.stopped != nil {
			return err
		}
		if reason := r.noReport(role); reason != noReason {
			r.stats.Skipped[reason]++
			return nil
		}
		return at(line, max(1, r.cells[role].column), "%v", err)
	}
	if r.spec.Speed > 0 {
		c := r.cells[roleTime]
		when, err := r.times.parse(c.text, r.timeUnit(), r.exporter.dates)
		if err != nil {
			return at(line, max(1, c.column), "%v", err)
		}
		r.reach(when)
	}
	r.exemplary = r.scannable && r.cells[rolePrimitive].column == 0
	return r.visit(&r.report)
}

func (r *rows) timeUnit() time.Duration { return cmp.Or(r.spec.TimeUnit, r.exporter.unit, time.Second) }

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// parsePrimitive takes a primitive's name in any case, also as the paper spells it.
func parsePrimitive(text []byte) (_ dta.Primitive, known bool) {
	i := slices.IndexFunc(dta.StoredNames(), func(name string) bool { return name == string(text) })
	if i < 0 {
		name := separators.Replace(strings.ToLower(string(text)))
		i = slices.Index(dta.StoredNames(), strings.Replace(name, "postcarding", "postcard", 1))
	}
	return dta.Primitive(i), i >= 0
}

// fill reads the cells into the report, and with an error returns the role at fault.
func (r *rows) fill() (role, error) {
	if r.report.Primitive.Traits().Records {
		return r.fillRecord()
	}
	if role, err := r.setKey(); err != nil || r.spec.KeysOnly {
		return role, err
	}
	if r.stopped = r.meet(r.report.Primitive); r.stopped != nil {
		return roleValue, r.stopped
	}
	if r.report.Primitive.Traits().Paths {
		if err := r.setHop(); err != nil {
			return roleHop, err
		}
	}
	if err := r.setValue(); err != nil {
		return roleValue, err
	}
	return roleValue, r.spec.checkValue(&r.report)
}

// text returns a cell that must not be empty.
func (r *rows) text(of role) ([]byte, error) {
	if text := r.cells[of].text; len(text) > 0 {
		return text, nil
	}
	_, wanted := r.spec.rolesOf(r.report.Primitive.Traits())
	return nil, fmt.Errorf("the %s is missing; a row has %s", r.label(of), r.listed(wanted))
}

func (r *rows) setKey() (from role, err error) {
	lists := r.report.Primitive.Traits().Lists
	from = r.keyRole(lists)
	if from == roleFlow {
		if part, err := r.key.setFlow(r.flowCells(), r.exporter); err != nil {
			return roleFlow + role(part), err
		}
	} else {
		text, err := r.text(from)
		if err == nil {
			err = r.key.parse(r.label(from), text)
		}
		if err != nil {
			return from, err
		}
	}
	r.report.Key = r.key.Number
	if lists && r.key.IsFlow {
		r.report.Key %= uint32(r.spec.Lists)
	}
	if lists && r.report.Key >= uint32(r.spec.Lists) {
		return from, unknownList(r.report.Key, r.spec.Lists)
	}
	return from, nil
}

// keyRole returns where the present row's key or list is. Among rows of several primitives,
// a list may stand in the key's column.
func (r *rows) keyRole(lists bool) role {
	mixed := r.cells[rolePrimitive].column != 0
	switch {
	case lists && mixed && len(r.cells[roleList].text) > 0:
		return roleList
	case r.names[roleFlow] != "":
		return roleFlow
	case lists && len(r.spec.Columns.Key) == 0 && (!mixed || len(r.cells[roleKey].text) == 0):
		return roleList
	}
	return roleKey
}

func (r *rows) setHop() error {
	var word [4]byte
	text, err := r.text(roleHop)
	if err == nil {
		err = parseNumber(word[:], "hop", text)
	}
	hop := binary.BigEndian.Uint32(word[:])
	if err == nil && (hop < 1 || hop > dta.Hops) {
		return fmt.Errorf("hop %d is out of range: hops count from 1 to %d", hop, dta.Hops)
	}
	r.report.Hop = uint8(hop)
	return err
}

func (r *rows) setValue() error {
	text, err := r.text(roleValue)
	if err != nil {
		return err
	}
	if r.exporter.doubles && bytes.IndexByte(text, 'E') > 0 && bytes.IndexByte(text, '+') < 0 {
		if n, err := strconv.ParseFloat(string(text), 64); err == nil {
			text = strconv.AppendFloat(nil, n, 'f', -1, 64)
		}
	}
	p := r.report.Primitive
	traits := p.Traits()
	open := p.Sized() && r.spec.Sizes.Of(p) == 0
	layout := r.layout(p)
	for {
		r.report.Data = r.data[:layout.Width()]
		err := parseNumber(r.report.Data, r.label(roleValue), text)
		switch longer := layout.Size + 4; {
		case err == nil || !errors.Is(err, errTooLarge) || longer > traits.MaxSize:
			return err
		case !open:
			return fmt.Errorf("%w; longer data needs %v, %s, for the collector too",
				err, option.SizeOf(p), p.SizeChoices())
		default:
			layout.Size = longer
			r.widest.Set(p, longer)
		}
	}
}

// layout returns that of a primitive's next report.
func (r *rows) layout(p dta.Primitive) dta.Layout {
	if r.spec.Sizes.Of(p) == 0 {
		return r.widest.Layout(p)
	}
	return r.spec.Sizes.Layout(p)
}

func (r *rows) flowCells() *[FlowColumns]cell { return (*[FlowColumns]cell)(r.cells[roleFlow:]) }

// noReport returns why a row is no report, given the role that could not be read. A damaged row has noReason.
func (r *rows) noReport(failed role) Reason {
	value := r.cells[roleValue]
	switch {
	case r.names[roleFlow] == "":
	case failed >= roleField:
	case failed >= roleFlow:
		return r.noFlow()
	case failed == roleValue && (string(value.text) == "-" || value.column == 0 && r.exporter.omitsUnset):
		return NoValue
	}
	return noReason
}

// noFlow returns what a row is whose five cells are no flow. A damaged row has noReason.
func (r *rows) noFlow() Reason {
	parts := r.flowCells()
	protocol := strings.ToLower(string(parts[partProtocol].text))
	if reason, known := noProtocols[protocol]; known {
		return reason
	}
	if mac, _ := net.ParseMAC(string(parts[partSource].text)); len(mac) == 6 {
		return NotIP
	}
	for part, c := range parts[:partProtocol] {
		if text := string(c.text); text != "" && text != "-" && (text != "0" || part < partSourcePort) {
			return noReason
		}
	}
	switch {
	case protocol != "" && r.cells[roleFlow+partProtocol].column != 0, string(parts[partSource].text) == "-":
		return NoData
	case startsNumber(r.cells[roleValue].text):
		return Totals
	}
	return noReason
}
