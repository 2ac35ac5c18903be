package scenario

import (
	"fmt"
	"reflect"
	"strings"
)

// Workload is what must be equal for two results to be compared or merged. It leaves out what does
// not apply. Its JSON members are named as the flags are.
type Workload struct {
	Primitive Primitive `json:"primitive"`
	// Mix has the weights of all primitives, if there are several. Primitive is then one of them.
	Mix string `json:"mix,omitempty"`
	// Input is the name of the file whose reports a benchmark repeats.
	Input     string    `json:"input,omitempty"`
	Operation Operation `json:"op,omitempty"`
	Size      int       `json:"size,omitempty"`
	Record    string    `json:"record,omitempty"`
	Ring      string    `json:"ring,omitempty"`
	Table     string    `json:"table,omitempty"`
	Immediate string    `json:"imm,omitempty"`
	// EntrySize is left out where it is the default.
	EntrySize  int `json:"entry_size,omitempty"`
	Redundancy int `json:"redundancy,omitempty"`
	Batch      int `json:"batch,omitempty"`
	Lists      int `json:"lists,omitempty"`
	// QPs is of all senders together. Only a benchmark has it.
	QPs      int    `json:"qps,omitempty"`
	Keys     Keys   `json:"keys"`
	Keyspace uint64 `json:"keyspace,omitempty"`
	Seed     uint64 `json:"seed,omitempty"`
	Count    uint64 `json:"count,omitempty"`
	// Interleave, Cache and PathTimeout, in seconds, are there if they were chosen. RegionLen is
	// there if it was swept.
	Interleave  int     `json:"interleave,omitempty"`
	Cache       int     `json:"cache,omitempty"`
	PathTimeout float64 `json:"path_timeout,omitempty"`
	RegionLen   uint64  `json:"region_len,omitempty"`
	// Sources is how many addresses a benchmark sent from, if several.
	Sources int `json:"sources,omitempty"`
	// Swept has the other options that a sweep has set, as in "mtu=1024 queue=0-3".
	Swept string `json:"swept,omitempty"`
}

// Setting is the value of one flag.
type Setting struct{ Name, Value string }

// Settings returns what applies to the workload, but for sequential keys.
func (w Workload) Settings() (settings []Setting) {
	fields := reflect.ValueOf(w)
	for i := range fields.NumField() {
		name, _, _ := strings.Cut(fields.Type().Field(i).Tag.Get("json"), ",")
		s := Setting{strings.ReplaceAll(name, "_", "-"), fmt.Sprint(fields.Field(i))}
		if name == "swept" {
			for word := range strings.FieldsSeq(w.Swept) {
				s.Name, s.Value, _ = strings.Cut(word, "=")
				settings = append(settings, s)
			}
			continue
		}
		emptyMessages := name == "size" && w.Primitive == Plain
		if (!fields.Field(i).IsZero() || emptyMessages) && s != (Setting{"keys", string(Sequential)}) {
			settings = append(settings, s)
		}
	}
	return settings
}

func (w Workload) String() string {
	var words []string
	if w.Mix == "" {
		words = append(words, string(w.Primitive))
	}
	for _, s := range w.Settings() {
		if s.Name != "primitive" {
			words = append(words, s.Name+"="+s.Value)
		}
	}
	return strings.Join(words, " ")
}
