package nic

import (
	"cmp"
	"fmt"

	"golang.org/x/sys/unix"
)

// Version is a release of Linux.
type Version struct{ Major, Minor int }

// Before reports whether v is older than w.
func (v Version) Before(w Version) bool {
	return cmp.Or(cmp.Compare(v.Major, w.Major), cmp.Compare(v.Minor, w.Minor)) < 0
}

func (v Version) String() string { return fmt.Sprintf("Linux %d.%d", v.Major, v.Minor) }

// Span is the releases from From up to, and without, Until. The zero Span has none.
type Span struct{ From, Until Version }

// Has reports whether v is in the span.
func (s Span) Has(v Version) bool { return !v.Before(s.From) && v.Before(s.Until) }

func runningVersion() (v Version) {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad pointer
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &v.Major, &v.Minor)
	return v
}
