package main

import (
	"bytes"
	"cmp"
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

// withFailure returns the object of a result. With a failure it adds its kind, and its text unless the
// result has an error of its own.
func withFailure[T any](result *T, failure error) (json.RawMessage, error) {
	var object bytes.Buffer
	encoder := json.NewEncoder(&object)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil || failure == nil {
		return object.Bytes(), err
	}
	var has struct{ Error *string }
	_ = json.Unmarshal(object.Bytes(), &has) // it was just encoded
	added := struct {
		Error string `json:"error,omitempty"`
		Kind  string `json:"error_kind"`
	}{Kind: errorKind(failure)}
	if has.Error == nil {
		added.Error = oneLine(failure.Error())
	}
	object.Truncate(object.Len() - len("}\n"))
	joint := object.Len()
	if err := encoder.Encode(added); err != nil {
		return nil, err
	}
	if joint == len("{") {
		return object.Bytes()[joint:], nil
	}
	object.Bytes()[joint] = ','
	return object.Bytes(), nil
}

// oneLine joins the lines of an error that has several causes.
func oneLine(text string) string { return strings.ReplaceAll(text, "\n", "; ") }

// finish prints the result of a run that may have failed, and returns its error.
// Wrong usage has no result. text is nil if there is nothing to tell people.
func finish[T any](o *output, result *T, text func(w io.Writer), err error) error {
	switch {
	case isUsage(err) && text == nil:
	case o.json:
		object, unprintable := withFailure(result, err)
		return errors.Join(err, cmp.Or(unprintable, printJSON(object)))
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
