package input

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
)

// Columns names the columns, or the members of JSON, that take the place of key, value and time.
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
		return fmt.Errorf("%d columns are no key; name one, or the five of a flow: %s",
			n, strings.Join(partNames[:], ", "))
	}
	for i, name := range c.Key {
		name = columnName([]byte(name))
		if name == "" {
			return fmt.Errorf("name %d is empty", i+1)
		}
		if slices.ContainsFunc(c.Key[:i], func(other string) bool { return columnName([]byte(other)) == name }) {
			return fmt.Errorf("%q is named twice", name)
		}
	}
	return nil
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
	roleFlow // the first of FlowColumns
	roles    = roleFlow + FlowColumns
)

// columnNames returns the name of each role's column, which is "" for a role that is not read.
func (s *Spec) columnNames() (names [roles]string) {
	names = [roles]string{
		roleKey: "key", roleList: "list", roleHop: "hop", roleValue: cmp.Or(s.Columns.Value, "value"),
		rolePrimitive: "primitive",
	}
	if s.Speed > 0 {
		names[roleTime] = cmp.Or(s.Columns.Time, "time")
	}
	if key := s.Columns.Key; len(key) == FlowColumns {
		names[roleKey] = ""
		copy(names[roleFlow:], key)
	} else if len(key) == 1 {
		names[roleKey] = key[0]
	}
	for i, name := range names {
		names[i] = columnName([]byte(name))
	}
	return names
}

// keyRoles returns those of a key that is not in the column of lists.
func (s *Spec) keyRoles() []role {
	if len(s.Columns.Key) == FlowColumns {
		return []role{roleFlow, roleFlow + 1, roleFlow + 2, roleFlow + 3, roleFlow + 4}
	}
	return []role{roleKey}
}

// rolesOf returns the roles of a primitive's rows in their default order, and those of them that are read.
func (s *Spec) rolesOf(traits *dta.Traits) (all, wanted []role) {
	all = s.keyRoles()
	if traits.Lists && len(s.Columns.Key) == 0 {
		all = []role{roleList}
	}
	keys := len(all)
	if traits.Paths {
		all = append(all, roleHop)
	}
	all = append(all, roleValue)
	if s.Speed > 0 {
		all = append(all, roleTime)
	}
	if s.KeysOnly {
		return all, all[:keys]
	}
	return all, all
}
