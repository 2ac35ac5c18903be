// Package usage marks the errors that the caller can mend by asking for
// something else: a wrong option, a name that does not exist, unreadable input.
// The command line turns them into exit status 2.
package usage

import (
	"errors"
	"fmt"
)

// Err is matched, with errors.Is, by every error of this package.
var Err = errors.New("invalid option or input")

type marked struct{ error }

func (m marked) Unwrap() error      { return m.error }
func (marked) Is(target error) bool { return target == Err }

// Errorf is fmt.Errorf for an error that matches Err.
func Errorf(format string, args ...any) error {
	return marked{fmt.Errorf(format, args...)}
}

// Mark makes err match Err and keeps its text. It returns nil for nil.
func Mark(err error) error {
	if err == nil {
		return nil
	}
	return marked{err}
}
