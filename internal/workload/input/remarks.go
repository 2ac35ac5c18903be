package input

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Reason is why a row or a frame gave no report.
type Reason uint8

// The reasons.
const (
	noReason Reason = iota
	NotIP
	CutAddresses
	UnknownLink
	NoData
	StatusRow
	Totals
	Units
	UnnamedProtocol
	NoValue
	OtherPrimitive
	Malformed
	reasons
)

// reasonWords has each reason's name in a summary, and what a message says after the count.
var reasonWords = [reasons]struct{ name, text string }{
	NotIP:           {"not_ip", "that are not IP"},
	CutAddresses:    {"cut", "that are cut before their addresses"},
	UnknownLink:     {"unknown_link_type", "of an unknown link type"},
	NoData:          {"no_data", "without a flow"},
	StatusRow:       {"status", "of the exporter's own status"},
	Totals:          {"totals", "of totals"},
	Units:           {"units", "of units"},
	UnnamedProtocol: {"unnamed_protocol", "that do not tell their protocol's number"},
	NoValue:         {"no_value", "whose value is not set"},
	OtherPrimitive:  {"other_primitive", "of other primitives"},
	Malformed:       {"malformed", "with a malformed report"},
}

func (s *Stats) counts() (c scenario.InputCounts) {
	for reason, n := range s.Skipped {
		if n == 0 {
			continue
		}
		if c.InputSkipped == nil {
			c.InputSkipped = map[string]uint64{}
		}
		c.InputSkipped[reasonWords[reason].name] += n
	}
	c.InputCutBeforePorts = s.CutBeforePorts
	return c
}

// skipped lists what was left out, and is "" if nothing was.
func (s *Stats) skipped() string {
	what := "rows"
	if s.Capture {
		what = "frames"
	}
	var parts []string
	for reason, n := range s.Skipped {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%s %s %s", units.Grouped(n), what, reasonWords[reason].text))
		}
	}
	return strings.Join(parts, ", ")
}

func (s *Stats) isEmpty() bool { return slices.Max(s.Reports[:]) == 0 }

// CheckNotEmpty returns an error if a file had no report to visit, and something else in their place.
func (s *Stats) CheckNotEmpty(file *File, spec *Spec) error {
	others := s.Skipped[OtherPrimitive]
	switch {
	case !s.isEmpty():
		return nil
	case spec.Traffic:
		return usage.Errorf("%s has no IP packet: it has %s", file.Name, cmp.Or(s.skipped(), "no frames"))
	case s.Capture:
		return usage.Errorf("%s has no %v report to UDP port %d, and %d of other primitives; "+
			"check the capture and the primitive%s", file.Name, spec.Primitive, dta.ReportPort, others, s.advice(spec))
	case others > 0:
		return usage.Errorf("%s has no %v row, and %d of other primitives", file.Name, spec.Primitive, others)
	case s.skipped() != "":
		return usage.Errorf("%s has no row that makes a report, only %s", file.Name, s.skipped())
	}
	return nil
}

// advice names the option that would take more of a capture.
func (s *Stats) advice(spec *Spec) string {
	switch {
	case spec.KeysOnly || spec.Traffic || !s.Capture:
		return ""
	case s.Skipped[OtherPrimitive] > 0:
		return fmt.Sprintf("; without %v all are taken", option.Primitive)
	case s.Skipped[Malformed] > 0:
		return ""
	}
	return fmt.Sprintf("; %v makes reports of ordinary packets", option.Traffic)
}

// Remarks says what a reading of the file left out, or could not keep as it was.
func (s *Stats) Remarks(file *File, spec *Spec) (remarks []string) {
	const unnoticed = 10 * time.Millisecond
	say := func(when bool, format string, args ...any) {
		if when {
			remarks = append(remarks, fmt.Sprintf(format, args...))
		}
	}
	say(s.skipped() != "", "left out of %s: %s%s", file.Name, s.skipped(), s.advice(spec))
	say(s.CutBeforePorts > 0, "%s has %s packets that are cut before their ports, whose flows have the ports 0",
		file.Name, units.Grouped(s.CutBeforePorts))
	say(s.Backwards > 0, "time runs backwards in %s: %s reports are older than one before them, "+
		"and kept their place in the file", file.Name, units.Grouped(s.Backwards))
	say(s.Overrun > max(unnoticed, s.Span/100), "the run fell short of %v: %s took %.3f s in place of %.3f s",
		option.Speed, file.Name, (s.Span + s.Overrun).Seconds(), s.Span.Seconds())
	say(s.MoreReporters, "%s has more than %s reporters, so some of them were not kept apart",
		file.Name, units.Grouped(MostReporters))
	return remarks
}
