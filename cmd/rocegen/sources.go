package main

import (
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/units"
)

// allowManySources lets a command's --src-ip take ranges and lists, whose values add up.
func allowManySources(cmd *cobra.Command, o *rocegen.Options, each string) {
	var texts []string
	flag := cmd.Flag("src-ip")
	flag.Usage += "; in a range or list such as 192.0.2.16-192.0.2.115, each is a " + each + " of its own"
	flag.Value = &flagValue{kind: "ADDRESS", adds: true, set: func(text string) error {
		if slices.Contains(texts, text) {
			return nil
		}
		texts = append(texts, text)
		all, err := units.AppendAddresses(hook.Of(o).Sources, text)
		if err == nil {
			hook.Of(o).Sources = all
			o.Link.Address = all[0]
		}
		return err
	}}
}

// crowdRow prints the spread between so many senders or reporters, if there are several.
func crowdRow(w io.Writer, label string, n int, c result.Crowd) {
	if c.Spread == nil || c.Failed == nil {
		return
	}
	row(w, label, "%s, of which %d failed; slowest %sreports/s, median %sreports/s, fastest %sreports/s",
		units.Grouped(uint64(n)), *c.Failed, units.SI(c.Spread.Min), units.SI(c.Spread.Median), units.SI(c.Spread.Max))
}

func printSources(w io.Writer, s *result.Sent) {
	crowdRow(w, "senders", len(s.Sources), s.Crowd)
	var skipped uint64
	for _, source := range s.Sources {
		skipped += source.ReportsSkipped
	}
	if skipped > 0 {
		row(w, "skipped", "%s reports of senders that could not keep up with the others", units.Grouped(skipped))
	}
}
