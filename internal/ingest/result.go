// Package ingest owns the question of how much a collector can take: which trial
// to run next, what a trial shows, what the trials add up to, and the stored
// result with its comparing and merging. It sends nothing and reads no clock.
package ingest

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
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
func NewHeader(command Command, shard workload.Shard) Header {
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
	Error    string    `json:"error,omitempty"`
	Workload *Workload `json:"workload,omitempty"`
}

// Workload is what must be equal for two results to be compared or merged.
type Workload struct {
	Primitive  string `json:"primitive"`
	Operation  string `json:"op,omitempty"`
	Size       int    `json:"size,omitempty"`
	Redundancy int    `json:"redundancy,omitempty"`
	Batch      int    `json:"batch,omitempty"`
	Lists      int    `json:"lists,omitempty"`
	// QPs is of all senders together. It is 0 in the result of send.
	QPs      int    `json:"qps,omitempty"`
	Keys     string `json:"keys"`
	Keyspace uint64 `json:"keyspace,omitempty"`
	Seed     uint64 `json:"seed,omitempty"`
	Count    uint64 `json:"count,omitempty"`
}

// Describe returns the workload of a stream's shape and its generator.
func Describe(shape sender.Shape, g *workload.Generated, lists int) Workload {
	w := Workload{
		Primitive: shape.Primitive.String(), Size: shape.Size, Redundancy: shape.Copies, Batch: shape.Batch,
		Keys: workload.DistributionNames[g.Keys], Keyspace: g.Modulus, Count: g.Count,
	}
	if shape.Primitive == dta.Append {
		w.Lists = max(1, lists)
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
		{"primitive", w.Primitive}, {"op", w.Operation}, {"size", fmt.Sprint(w.Size)},
		{"redundancy", fmt.Sprint(w.Redundancy)},
		{"batch", fmt.Sprint(w.Batch)}, {"lists", fmt.Sprint(w.Lists)}, {"qps", fmt.Sprint(w.QPs)}, {"keys", w.Keys},
		{"keyspace", fmt.Sprint(w.Keyspace)}, {"seed", fmt.Sprint(w.Seed)}, {"count", fmt.Sprint(w.Count)},
	} {
		if s.Value != "" && s.Value != "0" && s.Value != workload.DistributionNames[workload.Sequential] {
			settings = append(settings, s)
		}
	}
	return settings
}

func (w Workload) String() string {
	words := []string{w.Primitive}
	for _, s := range w.Settings() {
		if s.Name != "primitive" {
			words = append(words, s.Name+"="+s.Value)
		}
	}
	return strings.Join(words, " ")
}

// Setup is where and how a benchmark ran.
type Setup struct {
	Rocegen   string  `json:"rocegen"`
	Go        string  `json:"go"`
	Kernel    string  `json:"kernel"`
	Host      string  `json:"host"`
	CPU       string  `json:"cpu"`
	CPUs      int     `json:"cpus"`
	Collector string  `json:"collector"`
	Interface string  `json:"interface"`
	NIC       string  `json:"nic,omitempty"`
	Driver    string  `json:"driver"`
	LinkGbps  float64 `json:"link_gbps,omitempty"`
	Backend   string  `json:"backend"`
	Mode      string  `json:"mode"`
	Queues    int     `json:"queues"`
	MTU       int     `json:"path_mtu"`
	Flags     string  `json:"flags"`
}

// Method is the rules of a benchmark. Results agree on them to be merged.
type Method struct {
	TrialSeconds float64 `json:"trial_seconds"`
	// Loss is the share of frames that a trial may lose and still pass.
	Loss float64 `json:"loss_allowed"`
	// Ceiling is --rate as it was given.
	Ceiling string `json:"rate,omitempty"`
	// Steps says that the rates follow a fixed ladder, and not a search.
	Steps bool `json:"steps,omitempty"`
}

// Point is the measurement of one workload.
type Point struct {
	Workload Workload `json:"workload"`
	Answer
	FramesPerReport float64 `json:"frames_per_report"`
	BitsPerFrame    float64 `json:"wire_bits_per_frame"`
	Trials          []Trial `json:"trials"`
}

// Result is the result of bench. Its own Point is the first of a sweep.
type Result struct {
	Header
	Label      string    `json:"label,omitempty"`
	Started    time.Time `json:"started"`
	Seconds    float64   `json:"seconds"`
	Incomplete bool      `json:"incomplete"`
	Error      string    `json:"error,omitempty"`
	Method     Method    `json:"method"`
	Setup      Setup     `json:"setup"`
	Point
	Sweep []Point `json:"sweep,omitempty"`
}

// Points returns every workload's measurement.
func (r *Result) Points() []Point {
	if len(r.Sweep) > 0 {
		return r.Sweep
	}
	return []Point{r.Point}
}

// SetPoints is the reverse of Points.
func (r *Result) SetPoints(points []Point) {
	r.Point = Point{Answer: Answer{LimitedBy: Unknown}, Trials: []Trial{}}
	r.Sweep = nil
	if len(points) > 0 {
		r.Point = points[0]
	}
	if len(points) > 1 {
		r.Sweep = points
	}
}

// Title returns the label, or else the collector.
func (r *Result) Title() string { return cmp.Or(r.Label, r.Setup.Collector) }
