package search

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Stored is one result from a file: of bench or of send.
type Stored struct {
	result.Header
	Name string // for messages
	// ErrorKind is the word that the command put beside the result's error.
	ErrorKind string
	Bench     *Result
	Sent      *result.Sent
}

// ReadFile returns the results in a file, of which there is at least one. A
// launcher joins the output of its ranks, so there may be several.
func ReadFile(path string) ([]Stored, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, usage.Mark(err)
	}
	defer file.Close()
	results, err := read(file, path)
	if err != nil {
		return nil, usage.Errorf("cannot read %s: %w", path, err)
	}
	return results, nil
}

func read(r io.Reader, name string) (results []Stored, err error) {
	const longest = 256 << 20
	limited := &io.LimitedReader{R: files.Text(r), N: longest}
	for decoder := json.NewDecoder(limited); ; {
		var text json.RawMessage
		var head struct {
			result.Header
			Interval  float64 `json:"interval_seconds"`
			ErrorKind string  `json:"error_kind"`
		}
		if err = decoder.Decode(&text); err == nil {
			err = json.Unmarshal(text, &head)
		}
		s := Stored{Header: head.Header, Name: name, ErrorKind: head.ErrorKind}
		switch {
		case limited.N == 0:
			return nil, fmt.Errorf("it is longer than %d bytes", longest)
		case errors.Is(err, io.EOF) && len(results) > 0:
			return results, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("it holds no result; save one with --json")
		case err != nil:
			return nil, fmt.Errorf("it is not what --json prints: %w", files.ExplainJSON(err, nil))
		case head.Interval > 0:
			continue
		case head.Version == 0:
			return nil, errors.New("it has no version, so it is no result of bench or send")
		case head.Version != result.Version:
			return nil, fmt.Errorf("it has format version %d, and this rocegen reads version %d",
				head.Version, result.Version)
		case head.Command == result.Bench:
			err = json.Unmarshal(text, &s.Bench)
		case head.Command == result.Send:
			err = json.Unmarshal(text, &s.Sent)
		default:
			err = errors.New("it is no result of bench or send")
		}
		if err != nil {
			return nil, files.ExplainJSON(err, nil)
		}
		if len(results) > 0 {
			s.Name = fmt.Sprintf("%s (result %d)", name, len(results)+1)
		}
		results = append(results, s)
	}
}

// Workloads returns what the result measured.
func (s *Stored) Workloads() (all []scenario.Workload) {
	if s.Bench == nil {
		if s.Sent.Workload != nil {
			all = append(all, *s.Sent.Workload)
		}
		return all
	}
	for _, p := range s.Bench.Points() {
		if p.Workload.Primitive != "" {
			all = append(all, p.Workload)
		}
	}
	return all
}

// alike returns why two results are not of the same thing, or nil.
func alike(a, b *Stored) error {
	if a.Command != b.Command {
		return usage.Errorf("%s is a result of %s, and %s of %s", a.Name, a.Command, b.Name, b.Command)
	}
	ours := a.Workloads()
	theirs := b.Workloads()
	for _, s := range []*Stored{a, b} {
		if len(s.Workloads()) == 0 {
			return usage.Errorf("%s is of a run that never connected; run it again", s.Name)
		}
	}
	if len(ours) != len(theirs) {
		return usage.Errorf("the workloads differ: %s has %d and %s has %d; run both with the same %v",
			a.Name, len(ours), b.Name, len(theirs), option.Sweep)
	}
	for i := range ours {
		if ours[i] != theirs[i] {
			return usage.Errorf("the workloads differ: %s has %q and %s has %q; run both with the same flags",
				a.Name, ours[i], b.Name, theirs[i])
		}
		if a.Bench != nil && a.Bench.Points()[i].Measure != b.Bench.Points()[i].Measure {
			return usage.Errorf("the methods differ: %s measures the %.20v and %s the %.20v; "+
				"run both with the same %v and %v",
				a.Name, a.Bench.Points()[i].Measure, b.Name, b.Bench.Points()[i].Measure, option.Goal, option.MTU)
		}
	}
	if a.Bench != nil && a.Bench.Method.Witness != b.Bench.Method.Witness {
		return usage.Errorf("the methods differ: only one of %s and %s counts what the collector's program consumed; "+
			"run both with the same %v", a.Name, b.Name, option.Consumed)
	}
	if a.Bench != nil && a.Bench.Method.Loss != b.Bench.Method.Loss {
		return usage.Errorf("the methods differ: %s allows a loss of %g%% and %s of %g%%; "+
			"run both with the same %v", a.Name, 100*a.Bench.Method.Loss, b.Name, 100*b.Bench.Method.Loss, option.Loss)
	}
	return nil
}
