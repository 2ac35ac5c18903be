package bench

import (
	"errors"
	"strings"

	"github.com/rocegen/rocegen/bench/internal/report"
	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/scenario"
)

// Gate is what every answer of a result must reach. It has the fields of scenario.Gate.
type Gate scenario.Gate

func (g Gate) valid() error { return (&option.Settings{Gate: scenario.Gate(g)}).Resolve() }

// Check returns why the result of a search does not reach MinRate, or nil. An
// incomplete result reaches none.
func (g Gate) Check(r *Result) error {
	found, err := r.search()
	if err := errors.Join(err, g.valid()); err != nil {
		return err
	}
	return failure(search.Gate(g).Check(found))
}

// Least spells MinRate with its unit.
func (g Gate) Least() string { return search.Gate(g).Least() }

func failure(reasons []string) error {
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(strings.Join(reasons, "\n"))
}

// Comparison is two results side by side. Its JSON is that of `rocegen bench compare`.
type Comparison struct {
	content search.Comparison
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
	content, err := search.Compare(&before.content, &after.content, search.Gate(gate))
	if err != nil {
		return nil, err
	}
	return &Comparison{*content}, nil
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
