package decode

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/units"
)

// Undecoded counts the headers at which decoding ended, for as long as no frame has been anything to show.
// One of them may be an encapsulation that hides the RoCE.
type Undecoded struct {
	counts map[capture.Header]uint64
	found  bool
}

// Add takes the next frame.
func (u *Undecoded) Add(f *Frame) {
	if u.found = u.found || f.Kind != Other; u.found {
		return
	}
	if u.counts == nil {
		u.counts = map[capture.Header]uint64{}
	}
	u.counts[f.Captured.Innermost()]++
}

// String names the most frequent headers. It is empty if there was no frame, or one to show.
func (u *Undecoded) String() string {
	const shown = 3
	if u.found || len(u.counts) == 0 {
		return ""
	}
	headers := slices.SortedFunc(maps.Keys(u.counts), func(a, b capture.Header) int {
		return cmp.Or(cmp.Compare(u.counts[b], u.counts[a]), strings.Compare(a.String(), b.String()))
	})
	var parts []string
	for _, header := range headers[:min(shown, len(headers))] {
		parts = append(parts, fmt.Sprintf("%v (%s frames)", header, units.Grouped(u.counts[header])))
	}
	return "decoding ended mostly at " + strings.Join(parts, ", ") +
		"; unless one of these carries the RoCE, note that a NIC hides offloaded traffic from its interface"
}
