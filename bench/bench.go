// Package bench finds how much a collector can ingest, as `rocegen bench` does.
//
// [Run] offers load open-loop, narrows down the highest rate without loss, and
// returns a [Result] with an [Answer] for each workload. A result is saved as JSON
// and read back with [ReadFile]. [Merge] adds up the results of many senders,
// [Compare] sets two side by side, and a [Gate] says whether one is good enough.
//
// Errors match those of package rocegen, such as [rocegen.ErrInvalid].
package bench

import (
	"context"
	"strings"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench/internal/report"
	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/scenario"
)

// Search describes a search.
type Search = scenario.Search

// Goal is what a search seeks.
type Goal = scenario.Goal

// The goals.
const (
	Rate  = scenario.GoalRate
	Burst = scenario.GoalBurst
)

// Run connects to a collector, searches, and disconnects. It gets a private copy of a store
// that rocegen's collector keeps in a file, unless Options.Overwrite is set. It overwrites the
// memory of any other collector.
//
// The load gives the keys, [rocegen.Uniform] by default, and its Rate, if not 0, is the most that is offered. It
// may have no input, end or pattern of its own. The transport is [rocegen.Tofino],
// or for a ring with a head [rocegen.Reliable], with no congestion control.
//
// The result is nil if the arguments were refused before anything was opened. With
// any other error, which may be that of ctx, it holds the trials that had finished.
func Run(ctx context.Context, collector string, o rocegen.Options, load rocegen.Load, s Search) (*Result, error) {
	r, err := search.Run(ctx, collector, option.Settings{Options: o, Load: load, Search: s}, func(p *search.Point) {
		if s.OnTrial == nil {
			return
		}
		var text strings.Builder
		if len(p.Trials) == 1 {
			report.Heading(&text, p)
		}
		report.Row(&text, &p.Trials[len(p.Trials)-1])
		s.OnTrial(text.String())
	})
	if r == nil {
		return nil, err
	}
	return &Result{search.Stored{Header: r.Header, Name: "the run " + r.Title(), Bench: r}}, err
}
