// Package search owns the question of how much a collector can take: which trial
// to run next, what a trial shows, what the trials add up to, and the stored
// result with its comparing and merging. It sends nothing and reads no clock.
package search

import (
	"cmp"
	"time"

	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/scenario"
)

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
	// Ceiling is the highest rate to offer, as it was given.
	Ceiling string `json:"rate,omitempty"`
	// Repeat is the number of searches for each workload, if it is more than one.
	Repeat int `json:"repeat,omitempty"`
	// Steps says that the rates follow a fixed ladder, and not a search.
	Steps bool `json:"steps,omitempty"`
	// Witness is left out where the answer is that of the RDMA stack.
	Witness Witness `json:"consumed_by,omitempty"`
}

// Measure is what a workload's trials find.
type Measure string

// The measures.
const (
	// LosslessRate is the highest rate without loss, offered open-loop.
	LosslessRate Measure = ""
	// LongestBurst is the longest run of back-to-back frames without loss.
	LongestBurst Measure = "burst"
	// Goodput is what the reliable transport delivers, of messages that cannot be offered open-loop.
	Goodput Measure = "goodput"
)

func (m Measure) String() string { return cmp.Or(string(m), "rate") }

// Point is the measurement of one workload.
type Point struct {
	Workload scenario.Workload `json:"workload"`
	Measure  Measure           `json:"measure,omitempty"`
	Answer
	FramesPerReport     float64 `json:"frames_per_report"`
	BitsPerFrame        float64 `json:"wire_bits_per_frame"`
	PayloadBitsPerFrame float64 `json:"payload_bits_per_frame,omitempty"`
	// WholePaths is, for postcards alone, the share of flows whose path leaves the cache whole.
	WholePaths *float64 `json:"share_of_whole_paths,omitempty"`
	Trials     []Trial  `json:"trials"`
	// Searches has the answer of each search, if there were several.
	Searches []Answer `json:"searches,omitempty"`
	scenario.InputCounts
}

// Result is the result of bench. Its own Point is the first of a sweep.
type Result struct {
	result.Header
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
