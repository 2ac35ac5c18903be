package option

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/scenario"
)

// parts are the structs of a run, by the names that Row.Field gives them.
func parts(s *Settings) map[string]reflect.Value {
	of := func(part any) reflect.Value { return reflect.ValueOf(part).Elem() }
	return map[string]reflect.Value{
		"Link": of(s.Link()), "Options": of(&s.Options), "Load": of(&s.Load), "Search": of(&s.Search),
		"Gate": of(&s.Gate), "Plot": of(&s.Plot), "CollectorOptions": of(&s.Collector), "StoreOptions": of(&s.Store),
	}
}

// field returns the one that a row names, which is not valid if there is none.
func field(s *Settings, name string) reflect.Value {
	path := strings.Split(name, ".")
	v := parts(s)[path[0]]
	for _, name := range path[1:] {
		if v.IsValid() {
			v = v.FieldByName(name)
		}
	}
	return v
}

func TestEachRowSetsTheFieldThatItNames(t *testing.T) {
	samples := []string{
		"true", "16", "1s", "5%", "1k:1s", "192.0.2.1", "02:00:00:00:00:01", "1/2", "keywrite=1", "size=8", "ab", "256",
	}
	for _, r := range Table {
		if !strings.Contains(r.Field, ".") {
			continue // it is an argument of a function
		}
		if !field(new(Settings), r.Field).IsValid() {
			t.Errorf("--%s names %s, which is no field", r.Flag, r.Field)
			continue
		}
		for _, text := range slices.Concat(r.Value(new(Settings)).Choices, samples) {
			s := new(Settings)
			if r.Value(s).Set(text) != nil || s.Pcap+s.Trace != "" || reflect.DeepEqual(s, new(Settings)) {
				continue
			}
			if field(s, r.Field).IsZero() {
				t.Errorf("--%s %s does not set %s", r.Flag, text, r.Field)
			}
			break
		}
	}
}

// onlyForPrograms are the fields that no text can fill, or that a flag of another row fills.
var onlyForPrograms = []string{
	"Link.Network", "Link.Datapath", "Link.AllQueues", "Link.InjectSeed", "Link.Log",
	"Options.Link", "Options.Memory", "Options.Fill", "Search.Count",
	"Options.Events", "Search.Flags", "Search.OnStatus", "Search.OnTrial",
	"CollectorOptions.Link", "CollectorOptions.Buffers", "CollectorOptions.Prefault", "StoreOptions.Log",
}

func TestEachFieldHasARow(t *testing.T) {
	for part, v := range parts(new(Settings)) {
		for i := range v.NumField() {
			name := part + "." + v.Type().Field(i).Name
			hasRow := slices.ContainsFunc(Table, func(r *Row) bool {
				return r.Field == name || strings.HasPrefix(r.Field, name+".")
			})
			if hasRow == slices.Contains(onlyForPrograms, name) {
				t.Errorf("%s needs either a row or a place in onlyForPrograms", name)
			}
		}
	}
}

func TestDefaultsAreInRange(t *testing.T) {
	for _, r := range Table {
		if r.Default == "" {
			continue
		}
		v := r.Value(new(Settings))
		if v.isZero == nil || !v.isZero() || v.Set(r.Default) != nil || v.isZero() {
			t.Errorf("the default %q of --%s cannot be filled in", r.Default, r.Flag)
		}
	}
}

func TestNoCommandHasAFlagTwice(t *testing.T) {
	for c := InSend; c <= InQuery; c <<= 1 {
		seen := map[string]bool{}
		for _, r := range For(c) {
			if seen[r.Flag] || r.Short != "" && seen[r.Short] || r.Usage(c) == "" || !slices.Contains(Groups, r.Group) {
				t.Errorf("--%s of command %#x is repeated, or lacks help or a heading", r.Flag, c)
			}
			seen[r.Flag], seen[r.Short] = true, true
		}
	}
}

func TestTheEngineKnowsEachChoice(t *testing.T) {
	for _, name := range scenario.Reliable.Values() {
		if !slices.Contains(rc.TransportNames, string(name)) {
			t.Errorf("transport %s", name)
		}
	}
	for _, name := range scenario.OpWrite.Values() {
		if got := dta.OperationOf(name).String(); got != string(name) {
			t.Errorf("operation %s is %s", name, got)
		}
	}
}
