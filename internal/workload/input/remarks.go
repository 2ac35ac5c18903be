package input

import (
	"fmt"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
)

// CheckNotEmpty returns an error if a file had no report to visit, and something else in their place.
func (s *Stats) CheckNotEmpty(file *File, spec *Spec) error {
	switch {
	case slices.Max(s.Reports[:]) > 0:
		return nil
	case spec.Traffic:
		return usage.Errorf("%s has no IP packet with its addresses and ports: %s", file.Name, s.withoutFlow())
	case s.Capture:
		return usage.Errorf("%s has no %v report to UDP port %d, and %d of other primitives; "+
			"check the capture and the primitive%s",
			file.Name, spec.Primitive, dta.ReportPort, s.Others, s.advice(spec))
	case s.Others > 0:
		return usage.Errorf("%s has no %v row, and %d of other primitives", file.Name, spec.Primitive, s.Others)
	}
	return nil
}

// advice names the option that would take more of a capture.
func (s *Stats) advice(spec *Spec) string {
	switch {
	case spec.KeysOnly:
		return ""
	case s.Others > 0:
		return fmt.Sprintf("; without %v all are taken", option.Primitive)
	case s.Malformed > 0:
		return ""
	}
	return fmt.Sprintf("; %v makes reports of ordinary packets", option.Traffic)
}

func (s *Stats) withoutFlow() string {
	return fmt.Sprintf("%s frames that are not IP, and %s packets that are cut before their ports",
		units.Grouped(s.NotIP), units.Grouped(s.Cut))
}

// Remarks says what a reading of the file left out, or could not keep as it was.
func (s *Stats) Remarks(file *File, spec *Spec) (remarks []string) {
	const unnoticed = 10 * time.Millisecond
	say := func(when bool, format string, args ...any) {
		if when {
			remarks = append(remarks, fmt.Sprintf(format, args...))
		}
	}
	say(s.Others+s.Malformed > 0, "left out of %s: %s reports of other primitives, and %s malformed datagrams%s",
		file.Name, units.Grouped(s.Others), units.Grouped(s.Malformed), s.advice(spec))
	say(s.NotIP+s.Cut > 0, "left out of %s: %s", file.Name, s.withoutFlow())
	say(s.Backwards > 0, "time runs backwards in %s: %s reports are older than one before them, "+
		"and kept their place in the file", file.Name, units.Grouped(s.Backwards))
	say(s.Overrun > max(unnoticed, s.Span/100), "the run fell short of %v: %s took %.3f s in place of %.3f s",
		option.Speed, file.Name, (s.Span + s.Overrun).Seconds(), s.Span.Seconds())
	say(s.MoreReporters, "%s has more than %s reporters, so some of them were not kept apart",
		file.Name, units.Grouped(MostReporters))
	return remarks
}
