package bench

import (
	"io"

	"github.com/rocegen/rocegen/bench/internal/report"
	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Plot draws the answers of some searches in one figure, as `rocegen bench plot` does. Each result is a
// series that its label names, or several if a second setting varies.
func Plot(w io.Writer, o scenario.Plot, results ...*Result) error {
	s := option.Settings{Plot: o}
	if err := s.Resolve(); err != nil {
		return err
	}
	if len(results) == 0 {
		return usage.Errorf("there is nothing to plot; give a result")
	}
	var contents []search.Stored
	for _, r := range results {
		if _, err := r.search(); err != nil {
			return err
		}
		contents = append(contents, r.content)
	}
	data, err := report.Plot(contents, s.Plot)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}
