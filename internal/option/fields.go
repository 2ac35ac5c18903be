package option

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// fields is the parts of a value such as qpn=17,psn=0, by name.
type fields map[string]Value

// set reads such a value, and returns the names that it has.
func (f fields) set(text string, required ...string) (given []string, err error) {
	for item := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(item), "=")
		if f[name].Set == nil || slices.Contains(given, name) {
			return nil, fmt.Errorf("%q: expected NAME=VALUE, each once, of %s",
				item, strings.Join(slices.Sorted(maps.Keys(f)), ", "))
		}
		if err := f[name].Set(value); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		given = append(given, name)
	}
	return given, needFields(given, required...)
}

// check is Value.check for each part.
func (f fields) check() error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if check := f[name].check; check != nil {
			if err := check(); err != nil {
				return fmt.Errorf("has a wrong part: %s %w", name, err)
			}
		}
	}
	return nil
}

func needFields(given []string, required ...string) error {
	for _, name := range required {
		if !slices.Contains(given, name) {
			return fmt.Errorf("%s=… is missing", name)
		}
	}
	return nil
}
