package input

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
)

// Columns names the columns, or the members of JSON, that take the place of key, value and time. A number
// is a column's position from 1, and =TEXT stands for a column that has TEXT in every row.
type Columns struct {
	// Key is one column, or the FlowColumns of a flow.
	Key         []string
	Value, Time string
}

// Named reports whether any column has another name than its default.
func (c *Columns) Named() bool { return len(c.Key) > 0 || c.Value != "" || c.Time != "" }

// CheckKey says what is wrong with the key's columns.
func (c *Columns) CheckKey() error {
	if n := len(c.Key); n > 1 && n != FlowColumns {
		return fmt.Errorf("%d columns are no key; name one, or the five of a flow: %s; "+
			"a constant such as =tcp stands for a column that the file lacks",
			n, strings.Join(roleNames[roleFlow:roleField], ", "))
	}
	var seen []string
	for i, name := range c.Key {
		switch name = columnName([]byte(name)); {
		case name == "":
			return fmt.Errorf("name %d is empty", i+1)
		case name == "0":
			return fmt.Errorf("name %d is 0, and positions count from 1", i+1)
		case slices.Contains(seen, name) && !isConstant(name):
			return fmt.Errorf("%q is named twice", name)
		}
		seen = append(seen, name)
	}
	return nil
}

func columnName(field []byte) string { return strings.ToLower(string(bytes.Trim(field, "# "))) }

func isConstant(name string) bool { return strings.HasPrefix(name, "=") }

// position returns the column that a name gives by its number, or 0.
func position(name string) int {
	if n, isNumber := plainNumber([]byte(name)); isNumber {
		return int(min(n, MaxLine))
	}
	return 0
}

// role is what a column means.
type role uint8

const (
	roleKey role = iota
	roleList
	roleHop
	roleValue
	roleTime
	rolePrimitive
	roleFlow                           // the first of FlowColumns
	roleField = roleFlow + FlowColumns // the first of mostFields
	roles     = roleField + mostFields
)

// roleNames are for messages, and up to roleFlow the default names of the columns.
var roleNames = [roles]string{
	"key", "list", "hop", "value", "time", "primitive",
	"source", "destination", "source port", "destination port", "protocol",
}

// use takes the names of the roles from the columns. A role that is not read has none.
func (r *rows) use(c Columns) {
	r.spec.Columns = c
	r.names = [roles]string{}
	copy(r.names[:roleFlow], roleNames[:])
	r.names[roleValue] = cmp.Or(c.Value, r.names[roleValue])
	r.names[roleTime] = cmp.Or(c.Time, r.names[roleTime])
	if r.spec.Speed == 0 {
		r.names[roleTime] = ""
	}
	if len(c.Key) == FlowColumns {
		r.names[roleKey] = ""
		copy(r.names[roleFlow:], c.Key)
	} else {
		copy(r.names[roleKey:], c.Key)
	}
	if r.spec.Primitive.Traits().Records {
		r.names[rolePrimitive] = ""
	}
	for i, field := range r.spec.fields {
		r.names[roleField+role(i)] = field.Column
	}
	for i, name := range r.names {
		r.names[i] = columnName([]byte(name))
		r.constants[i] = cell{}
		if isConstant(r.names[i]) {
			r.constants[i].text = []byte(r.names[i][1:])
		}
	}
	r.cells = r.constants
	r.all, r.wanted = r.spec.rolesOf(r.spec.Primitive.Traits())
	distinct := slices.Compact(slices.Sorted(slices.Values(r.namesOf(r.wanted))))
	r.scannable = len(distinct) == len(r.wanted) && !r.spec.KeysOnly &&
		!r.spec.Primitive.Traits().Records && !slices.ContainsFunc(distinct, isConstant)
}

// fit chooses the columns for a file that has those names. They are its exporter's where the user has
// named no key and the file has none. It returns what to tell the user of that, or "".
func (r *rows) fit(names []string) (choice string) {
	var c Columns
	r.exporter, c = recognise(names)
	r.use(r.given)
	if r.exporter == noExporter || len(r.given.Key) > 0 || slices.Contains(names, r.names[r.wanted[0]]) {
		return ""
	}
	r.use(Columns{Key: c.Key, Value: cmp.Or(r.given.Value, c.Value), Time: cmp.Or(r.given.Time, c.Time)})
	choice = fmt.Sprintf("has the columns of %s: the key is %s", r.exporter.name, strings.Join(c.Key, ","))
	for _, other := range r.wanted[FlowColumns:] {
		choice += fmt.Sprintf(", the %s is %s", roleName(other), r.names[other])
	}
	return choice
}

// rolesOf returns the roles of a primitive's rows in their default order, and those of them that are read.
func (s *Spec) rolesOf(traits *dta.Traits) (all, wanted []role) {
	switch {
	case len(s.Columns.Key) == FlowColumns:
		all = []role{roleFlow, roleFlow + 1, roleFlow + 2, roleFlow + 3, roleFlow + 4}
	case traits.Lists && len(s.Columns.Key) == 0:
		all = []role{roleList}
	default:
		all = []role{roleKey}
	}
	keys := len(all)
	if traits.Paths {
		all = append(all, roleHop)
	}
	if traits.Records {
		all = s.recordRoles(all)
	} else {
		all = append(all, roleValue)
	}
	if s.Speed > 0 {
		all = append(all, roleTime)
	}
	if s.KeysOnly {
		return all, all[:keys]
	}
	return all, all
}

func (r *rows) namesOf(some []role) (names []string) {
	for _, role := range some {
		names = append(names, r.names[role])
	}
	return names
}

// listed returns the names of some roles for a message.
func (r *rows) listed(some []role) string { return strings.Join(r.namesOf(some), ",") }

// label returns what a message calls the cell of a role.
func (r *rows) label(of role) string {
	if name := r.names[of]; !isConstant(name) && position(name) == 0 {
		return name
	}
	return roleName(of)
}

func roleName(of role) string { return cmp.Or(roleNames[of], "column of a field") }
