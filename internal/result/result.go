// Package result has what the results of send and of bench share: the header, the
// workload, and the result of send, which the command writes and package bench merges.
package result

import (
	"fmt"
	"strings"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// Version is that of the result format.
const Version = 1

// Command names what wrote a result.
type Command string

// The commands.
const (
	Bench Command = "bench"
	Send  Command = "send"
)

// Header begins every stored result.
type Header struct {
	Version int     `json:"version"`
	Command Command `json:"command"`
	// Shard is I/N if this is one sender's part.
	Shard string `json:"shard,omitempty"`
	// Senders is how many parts were merged into this.
	Senders int `json:"senders,omitempty"`
}

// NewHeader returns the header of one sender's result.
func NewHeader(command Command, shard scenario.Shard) Header {
	h := Header{Version: Version, Command: command}
	if shard.Count > 1 {
		h.Shard = fmt.Sprintf("%d/%d", shard.Index, shard.Count)
	}
	return h
}

// Sent is the result of send.
type Sent struct {
	Header
	rocegen.Summary
	Error    string                 `json:"error,omitempty"`
	Workload *Workload              `json:"workload,omitempty"`
	Steps    []sender.StepSummary   `json:"steps,omitempty"`
	Sources  []sender.SourceSummary `json:"sources,omitempty"`
	Crowd
}

// Workload is what must be equal for two results to be compared or merged.
type Workload struct {
	Primitive string `json:"primitive"`
	// Mix has the weights of all primitives, if there are several. Primitive is then one of them.
	Mix       string `json:"mix,omitempty"`
	Operation string `json:"op,omitempty"`
	Size      int    `json:"size,omitempty"`
	// EntrySize is left out where it is the default.
	EntrySize  int `json:"entry_size,omitempty"`
	Redundancy int `json:"redundancy,omitempty"`
	Batch      int `json:"batch,omitempty"`
	Lists      int `json:"lists,omitempty"`
	// Sources is how many addresses a benchmark sent from, if several.
	Sources int `json:"sources,omitempty"`
	// QPs is of all senders together. It is 0 in the result of send.
	QPs int `json:"qps,omitempty"`
	// Input is the name of the file whose reports a benchmark repeats.
	Input    string `json:"input,omitempty"`
	Keys     string `json:"keys"`
	Keyspace uint64 `json:"keyspace,omitempty"`
	Seed     uint64 `json:"seed,omitempty"`
	Count    uint64 `json:"count,omitempty"`
	// Interleave, Cache and PathTimeout, in seconds, are there if they were chosen. RegionLen is
	// there if it was swept.
	Interleave  int     `json:"interleave,omitempty"`
	Cache       int     `json:"cache,omitempty"`
	PathTimeout float64 `json:"path_timeout,omitempty"`
	RegionLen   uint64  `json:"region_len,omitempty"`
}

// Describe returns the workload of a stream's shape and its generator.
func Describe(shape sender.Shape, g *workload.Generated, lists int) Workload {
	w := Workload{
		Primitive: shape.Primitive.String(), Size: shape.Size, Redundancy: shape.Redundancy, Batch: shape.Batch,
		Keys: workload.DistributionNames[g.Keys], Keyspace: g.Modulus, Count: g.Count,
	}
	if shape.Mix.Total() > 0 {
		w.Mix = shape.Mix.String()
	}
	if shape.Has(dta.Append) {
		w.Lists = max(1, lists)
	}
	if shape.EntrySize != dta.Append.Traits().DefaultSize {
		w.EntrySize = shape.EntrySize
	}
	if shape.Primitive.Traits().Paths {
		w.Interleave = g.Interleave
		w.Cache = shape.Caching.Rows
		w.PathTimeout = shape.Caching.Timeout.Seconds()
	}
	if shape.Operation != dta.OpWrite {
		w.Operation = shape.Operation.String()
	}
	if g.Keys != workload.Sequential {
		w.Seed = g.Seed
	}
	return w
}

// Setting is one named value.
type Setting struct{ Name, Value string }

// Settings returns what applies to the workload, under the names of the flags.
func (w Workload) Settings() (settings []Setting) {
	for _, s := range []Setting{
		{"primitive", w.Primitive}, {"mix", w.Mix}, {"input", w.Input},
		{"op", w.Operation}, {"size", fmt.Sprint(w.Size)},
		{"entry-size", fmt.Sprint(w.EntrySize)}, {"redundancy", fmt.Sprint(w.Redundancy)},
		{"batch", fmt.Sprint(w.Batch)}, {"lists", fmt.Sprint(w.Lists)}, {"qps", fmt.Sprint(w.QPs)}, {"keys", w.Keys},
		{"keyspace", fmt.Sprint(w.Keyspace)}, {"seed", fmt.Sprint(w.Seed)}, {"count", fmt.Sprint(w.Count)},
		{"interleave", fmt.Sprint(w.Interleave)}, {"cache", fmt.Sprint(w.Cache)},
		{"path-timeout", fmt.Sprint(w.PathTimeout)}, {"region-len", fmt.Sprint(w.RegionLen)},
		{"sources", fmt.Sprint(w.Sources)},
	} {
		emptyMessages := s.Name == "size" && w.Primitive == dta.Write.String()
		if s.Value != "" && (s.Value != "0" || emptyMessages) &&
			s.Value != workload.DistributionNames[workload.Sequential] {
			settings = append(settings, s)
		}
	}
	return settings
}

func (w Workload) String() string {
	var words []string
	if w.Mix == "" {
		words = append(words, w.Primitive)
	}
	for _, s := range w.Settings() {
		if s.Name != "primitive" {
			words = append(words, s.Name+"="+s.Value)
		}
	}
	return strings.Join(words, " ")
}
