package input

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
)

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
	cells       [3]cell // in the order of wanted
	report      dta.Report
	data        [dta.MaxData]byte
	// widest has the lengths that the values so far needed, where the spec leaves them open.
	widest dta.Sizes
	// exemplary says that the present line was a report, and that others of its form need no further look.
	exemplary bool
	// primitive is the present line's cell of that name.
	primitive cell
}

func (r *rows) names() string { return strings.Join(r.wanted, ",") }

// emit visits the report in r.cells.
func (r *rows) emit(line int) error {
	r.report = dta.Report{Primitive: r.spec.Primitive}
	if c := r.primitive; len(c.text) > 0 && !r.spec.KeysOnly {
		name := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(string(c.text)))
		if name != r.spec.Primitive.String() && slices.Contains(dta.PrimitiveNames, name) {
			return at(line, c.column, "this is a %s report, and Options.Primitive is %v; "+
				"a run takes the rows of one primitive, so split the file", name, r.spec.Primitive)
		}
	}
	for i, name := range r.wanted {
		c := &r.cells[i]
		if len(c.text) == 0 {
			return at(line, c.column, "the %s is missing; a row has %s", name, r.names())
		}
		if err := r.set(name, c.text); err != nil {
			return at(line, c.column, "%v", err)
		}
	}
	r.exemplary = r.primitive.column == 0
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
	p := r.report.Primitive
	traits := p.Traits()
	open := p.Sized() && r.spec.Sizes.Of(p) == 0
	layout := r.spec.Sizes.Layout(p)
	if open {
		layout = r.widest.Layout(p)
	}
	for {
		r.report.Data = r.data[:layout.Width()]
		err := parseNumber(r.report.Data, "value", text)
		switch longer := layout.Size + 4; {
		case !errors.Is(err, errTooLarge) || !p.Sized() || longer > traits.MaxSize:
			return err
		case !open:
			return fmt.Errorf("%w; longer data needs Options.%s, %s, for the collector too",
				err, traits.SizeOption, p.SizeChoices())
		default:
			layout.Size = longer
			r.widest.Set(p, longer)
		}
	}
}
