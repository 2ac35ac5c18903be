package bench

import (
	"errors"
	"math"
	"strings"

	"github.com/rocegen/rocegen/bench/internal/ingest"
	"github.com/rocegen/rocegen/bench/internal/report"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

// Gate is what every answer of a result must reach. The zero Gate passes all.
// Any other fails a rate that is not confirmed, and a spread that straddles it.
type Gate struct {
	// MinRate is in frames a second.
	MinRate float64
	// MaxRegression, if set, is the share of the earlier rate that may be lost, below
	// 1. Only Compare uses it, and fails it unless the collector limited both results.
	MaxRegression *float64
}

func (g Gate) valid() error {
	if g.MinRate < 0 || math.IsNaN(g.MinRate) {
		return usage.Errorf("%v is at least 0, not %v", option.MinRate, g.MinRate)
	}
	if share := g.MaxRegression; share != nil && (*share < 0 || *share >= 1 || math.IsNaN(*share)) {
		return usage.Errorf("%v is at least 0 and below 1, not %v", option.MaxRegression, *share)
	}
	return nil
}

// Check returns why the result of a search does not reach MinRate, or nil. An
// incomplete result reaches none.
func (g Gate) Check(r *Result) error {
	search, err := r.search()
	if err := errors.Join(err, g.valid()); err != nil {
		return err
	}
	return failure(ingest.Gate(g).Check(search))
}

func failure(reasons []string) error {
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(strings.Join(reasons, "\n"))
}

// Comparison is two results side by side. Its JSON is that of `rocegen bench compare`.
type Comparison struct {
	content ingest.Comparison

	resultHook //nolint:unused // package hook reaches it
}

// Compare sets two searches of the same workloads side by side, and holds the later
// to the gate. Its error says that they cannot be compared; the gate's is Comparison.Err.
func Compare(before, after *Result, gate Gate) (*Comparison, error) {
	if before.empty() || after.empty() {
		return nil, errEmpty
	}
	if err := gate.valid(); err != nil {
		return nil, err
	}
	content, err := ingest.Compare(&before.content, &after.content, ingest.Gate(gate))
	if err != nil {
		return nil, err
	}
	c := &Comparison{content: *content}
	*hook.Of(c) = hook.Result{
		Error: &c.content.Error,
		Reword: func(change func(string) string) {
			for i, reason := range c.content.Failures {
				c.content.Failures[i] = change(reason)
			}
		},
	}
	return c, nil
}

// Err returns why the later result fails the gate, or nil.
func (c *Comparison) Err() error { return failure(c.content.Failures) }

// String returns a table of the changes, and the reasons to read it with care.
func (c *Comparison) String() string {
	var text strings.Builder
	report.Comparison(&text, &c.content)
	return text.String()
}

// MarshalJSON implements json.Marshaler.
func (c *Comparison) MarshalJSON() ([]byte, error) { return marshal(&c.content) }
