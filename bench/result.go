package bench

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/rocegen/rocegen/bench/internal/report"
	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Limit is who set the limit that a search found.
type Limit string

// The limits.
const (
	// LimitApplication is the collector's program, and LimitCollector its RDMA stack or the path to it.
	LimitApplication = Limit(search.Application)
	LimitCollector   = Limit(search.Collector)
	LimitSender      = Limit(search.Sender)
	LimitLink        = Limit(search.Link)
	// LimitUnknown is that of a search that ended early, or whose trials disagree.
	LimitUnknown = Limit(search.Unknown)
)

// Answer is what a search found for one workload.
type Answer struct {
	// Workload is the primitive and its settings, for people to read.
	Workload string
	// These are the highest rate that passed, in three units. It is the collector's
	// own limit only if LimitedBy says so.
	FramesPerSecond, ReportsPerSecond, WireGbps float64
	LimitedBy                                   Limit
	// Consumed says that the rates are what the collector's program took, and not only what its RDMA stack
	// acknowledged. ConsumedLatency is set for a ring with a head.
	Consumed        bool
	ConsumedLatency *scenario.Latency
	// Goodput says that the rates are what the reliable transport delivered.
	Goodput bool
	// BurstFrames takes the place of the rates in a search for a Burst.
	BurstFrames uint64
	// Evidence is a sentence that says why.
	Evidence string
	// Confirmed says that a longer trial passed at this rate, and Noisy that trials
	// contradicted each other.
	Confirmed, Noisy bool
	// Spread is the lowest and the highest FramesPerSecond of several searches. It is zero for one.
	Spread [2]float64
}

// Result is the result of a search, or a stored one of `rocegen send`, which has no
// answers and can be merged. It comes from Run, ReadFile or Merge. Its JSON is that
// of the command, and holds every trial.
type Result struct {
	content search.Stored
}

var errEmpty = usage.Errorf("the result is empty; take one from Run, ReadFile or Merge")

func (r *Result) empty() bool { return r == nil || r.content.Command == "" }

// search returns the result of a search, or why this is none.
func (r *Result) search() (*search.Result, error) {
	switch {
	case r.empty():
		return nil, errEmpty
	case r.content.Bench == nil:
		return nil, usage.Errorf("%s is a result of send, which has no trials", r.content.Name)
	}
	return r.content.Bench, nil
}

// Answers returns an answer for each workload that has a trial, in the order of the sweep.
func (r *Result) Answers() (answers []Answer) {
	found, err := r.search()
	if err != nil {
		return nil
	}
	for _, p := range found.Points() {
		if len(p.Trials) == 0 {
			continue
		}
		answers = append(answers, Answer{
			Workload:         p.Workload.String(),
			FramesPerSecond:  p.Frames,
			ReportsPerSecond: p.Reports,
			WireGbps:         p.WireGbps,
			LimitedBy:        Limit(p.LimitedBy),
			Goodput:          p.Measure == search.Goodput,
			Consumed:         found.Method.Witness != search.ByACK,
			ConsumedLatency:  p.ConsumedLatency,
			BurstFrames:      p.Burst,
			Evidence:         p.Evidence,
			Confirmed:        p.Confirmed,
			Noisy:            p.Noisy,
			Spread:           p.Spread,
		})
	}
	return answers
}

// Incomplete reports whether this is the result of a search that ended early.
func (r *Result) Incomplete() bool {
	found, err := r.search()
	return err == nil && found.Incomplete
}

// Sent returns the summary of a result of send, or nil.
func (r *Result) Sent() *scenario.Summary {
	if r.empty() || r.content.Sent == nil {
		return nil
	}
	return &r.content.Sent.Summary
}

// Failure returns the error and the error_kind that the result's JSON had, or that merged ones agree on.
func (r *Result) Failure() (text, kind string) {
	if r.empty() {
		return "", ""
	}
	return *r.errorText(), r.content.ErrorKind
}

// SetFailure replaces the error in the result's JSON and its reports, as with that of a Gate.
func (r *Result) SetFailure(text string) {
	if !r.empty() {
		*r.errorText() = text
	}
}

// SetConfig puts the settings of the run into the JSON of a search, in the form that `rocegen --config` reads.
func (r *Result) SetConfig(config json.RawMessage) {
	if found, err := r.search(); err == nil {
		found.Config, r.content.Config = config, config
	}
}

// Workloads returns what each answer is about.
func (r *Result) Workloads() []scenario.Workload {
	if r.empty() {
		return nil
	}
	return r.content.Workloads()
}

func (r *Result) errorText() *string {
	if r.content.Sent != nil {
		return &r.content.Sent.Error
	}
	return &r.content.Bench.Error
}

// PrintAnswers prints what the trials of a search add up to.
func (r *Result) PrintAnswers(w io.Writer) {
	if found, err := r.search(); err == nil {
		report.Answers(w, found)
	}
}

// PrintTable prints the trials of a search, and then its answers.
func (r *Result) PrintTable(w io.Writer) {
	if found, err := r.search(); err == nil {
		report.Table(w, found)
	}
}

// MarshalJSON returns what ReadFile and the commands read.
func (r *Result) MarshalJSON() ([]byte, error) {
	switch {
	case r.empty():
		return nil, errEmpty
	case r.content.Sent != nil:
		return marshal(r.content.Sent)
	}
	return marshal(r.content.Bench)
}

// marshal leaves it to the caller's encoder whether HTML is escaped.
func marshal[T any](value *T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// WriteCSV writes a row for each trial.
func (r *Result) WriteCSV(w io.Writer) error { return r.write(w, report.CSV) }

// WriteHTML writes a report in one page that needs no network.
func (r *Result) WriteHTML(w io.Writer) error { return r.write(w, report.HTML) }

func (r *Result) write(w io.Writer, render func(*search.Result) ([]byte, error)) error {
	found, err := r.search()
	if err != nil {
		return err
	}
	data, err := render(found)
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

// ReadFile returns the results in a JSON file, of which there is at least one. A
// launcher joins the output of its ranks, so there may be several.
func ReadFile(path string) ([]*Result, error) {
	contents, err := search.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var results []*Result
	for _, content := range contents {
		results = append(results, &Result{content})
	}
	return results, nil
}

// Merge adds up the results of all the senders that the command ran as shards of
// one workload. Every shard must be there once.
func Merge(parts ...*Result) (*Result, error) {
	if len(parts) == 0 {
		return nil, usage.Errorf("there is nothing to merge; give the result of every shard")
	}
	var contents []search.Stored
	for _, part := range parts {
		if part.empty() {
			return nil, errEmpty
		}
		contents = append(contents, part.content)
	}
	merged, err := search.Merge(contents)
	if err != nil {
		return nil, err
	}
	merged.Name = "the merged result"
	return &Result{*merged}, nil
}
