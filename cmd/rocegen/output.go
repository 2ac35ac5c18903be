package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/units"
)

// every calls tick at intervals, with the time since the last call, until stop is called.
func every(interval time.Duration, tick func(elapsed time.Duration)) (stop func()) {
	var running sync.WaitGroup
	done := make(chan struct{})
	running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for last := time.Now(); ; {
			select {
			case <-done:
				return
			case <-ticker.C:
				now := time.Now()
				tick(now.Sub(last))
				last = now
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
}

// output is where a command's result goes, and in which form.
type output struct {
	json bool
	// taken says that standard output carries something else, such as a capture.
	taken bool
}

func (o *output) register(cmd *cobra.Command) {
	group(cmd, "Output", func(f *pflag.FlagSet) { f.BoolVar(&o.json, "json", false, "print the result as JSON") })
}

func (o *output) writer() io.Writer {
	if o.taken {
		return escaping{stderr}
	}
	return escaping{stdout}
}

// printJSON prints one object on one line.
func printJSON[T any](value T) error {
	encoder := json.NewEncoder(stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printResult prints the object of a run that ended with failure, which may be nil.
func printResult[T any](result *T, failure error) error {
	object, err := withKind(result, failure)
	if err != nil {
		return err
	}
	return printJSON(object)
}

// withKind returns the object of a result, and adds the kind of its failure, if it has one.
func withKind[T any](result *T, failure error) (json.RawMessage, error) {
	var object bytes.Buffer
	encoder := json.NewEncoder(&object)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil || failure == nil {
		return object.Bytes(), err
	}
	fields := bytes.TrimSuffix(object.Bytes(), []byte("}\n")) // they include error, so a comma may follow
	return fmt.Appendf(fields, `,"error_kind":%q}`, errorKind(failure)), nil
}

// finish prints the result of a run that may have failed, and returns its error.
// Wrong usage has no result. text is nil if there is nothing to tell people.
func finish[T any](o *output, result *T, errorField *string, text func(w io.Writer), err error) error {
	if err != nil {
		*errorField = inFlagTerms(err.Error())
	}
	switch {
	case isUsage(err) && text == nil:
	case o.json:
		return errors.Join(err, printResult(result, err))
	case text != nil:
		text(o.writer())
	}
	return err
}

// row prints one labelled line of a summary.
func row(w io.Writer, label, format string, args ...any) {
	fmt.Fprintf(w, "%-10s %s\n", label, fmt.Sprintf(format, args...))
}

// countsRow prints counts by name, if there are any.
func countsRow(w io.Writer, label string, counts map[string]uint64) {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, units.Grouped(counts[name])+" "+name)
	}
	if parts != nil {
		row(w, label, "%s", strings.Join(parts, ", "))
	}
}
