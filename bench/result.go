package bench

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/rocegen/rocegen/bench/internal/ingest"
	"github.com/rocegen/rocegen/bench/internal/report"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/usage"
)

// Limit is who set the limit that a search found.
type Limit string

// The limits.
const (
	LimitCollector = Limit(ingest.Collector)
	LimitSender    = Limit(ingest.Sender)
	LimitLink      = Limit(ingest.Link)
	// LimitUnknown is that of a search that ended early, or whose trials disagree.
	LimitUnknown = Limit(ingest.Unknown)
)

// Answer is what a search found for one workload.
type Answer struct {
	// Workload is the primitive and its settings, for people to read.
	Workload string
	// These are the highest rate that passed, in three units. It is the collector's
	// own limit only if LimitedBy says so.
	FramesPerSecond, ReportsPerSecond, WireGbps float64
	LimitedBy                                   Limit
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
	content ingest.Stored

	resultHook //nolint:unused // package hook reaches it
}

type resultHook = hook.Carrier[hook.Result] //nolint:unused // it is embedded

var errEmpty = usage.Errorf("the result is empty; take one from Run, ReadFile or Merge")

func newResult(content ingest.Stored) *Result {
	r := &Result{content: content}
	if sent := content.Sent; sent != nil {
		summary := hook.Summary(sent.Summary)
		*hook.Of(r) = hook.Result{
			Error: &sent.Error, ErrorKind: content.ErrorKind,
			Reword: func(func(string) string) {}, Sent: &summary, Steps: sent.Steps, Sources: sent.Sources,
		}
		return r
	}
	search := content.Bench
	*hook.Of(r) = hook.Result{
		Error:     &search.Error,
		ErrorKind: content.ErrorKind,
		Reword: func(change func(string) string) {
			points := search.Points()
			for i := range points {
				points[i].Evidence = change(points[i].Evidence)
			}
			search.SetPoints(points)
		},
		Trials:  len(search.Trials),
		Answers: func(w io.Writer) { report.Answers(w, search) },
		Table:   func(w io.Writer) { report.Table(w, search) },
	}
	return r
}

func (r *Result) empty() bool { return r == nil || r.content.Command == "" }

// search returns the result of a search, or why this is none.
func (r *Result) search() (*ingest.Result, error) {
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
	search, err := r.search()
	if err != nil {
		return nil
	}
	for _, p := range search.Points() {
		if len(p.Trials) == 0 {
			continue
		}
		answers = append(answers, Answer{
			Workload:         p.Workload.String(),
			FramesPerSecond:  p.Frames,
			ReportsPerSecond: p.Reports,
			WireGbps:         p.WireGbps,
			LimitedBy:        Limit(p.LimitedBy),
			Goodput:          p.Measure == ingest.Goodput,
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
	search, err := r.search()
	return err == nil && search.Incomplete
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

func (r *Result) write(w io.Writer, render func(*ingest.Result) ([]byte, error)) error {
	search, err := r.search()
	if err != nil {
		return err
	}
	data, err := render(search)
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

// ReadFile returns the results in a JSON file, of which there is at least one. A
// launcher joins the output of its ranks, so there may be several.
func ReadFile(path string) ([]*Result, error) {
	contents, err := ingest.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var results []*Result
	for _, content := range contents {
		results = append(results, newResult(content))
	}
	return results, nil
}

// Merge adds up the results of all the senders that the command ran as shards of
// one workload. Every shard must be there once.
func Merge(parts ...*Result) (*Result, error) {
	if len(parts) == 0 {
		return nil, usage.Errorf("there is nothing to merge; give the result of every shard")
	}
	var contents []ingest.Stored
	for _, part := range parts {
		if part.empty() {
			return nil, errEmpty
		}
		contents = append(contents, part.content)
	}
	merged, err := ingest.Merge(contents)
	if err != nil {
		return nil, err
	}
	merged.Name = "the merged result"
	return newResult(*merged), nil
}
