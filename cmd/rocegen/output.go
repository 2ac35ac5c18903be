package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/rocegen/rocegen/internal/units"
)

// messages is standard error. On a terminal its last line may be a live one,
// which messages push aside; a pipe gets plain lines only.
type messages struct {
	mutex    sync.Mutex
	terminal bool
	showing  bool
}

var stderr = &messages{terminal: term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb"}

const eraseLine = "\r\x1b[K"

// line prints a line as it is.
func (m *messages) line(text string) {
	m.show("")
	fmt.Fprintln(os.Stderr, text)
}

// notice prints a message under the program's name.
func (m *messages) notice(text string) { m.line("rocegen: " + inFlagTerms(text)) }

// show replaces the live line. It does nothing on a pipe.
func (m *messages) show(text string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.terminal && (m.showing || text != "") {
		if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 && len(text) >= width {
			text = text[:width-1] // a line that wraps cannot be erased
		}
		fmt.Fprint(os.Stderr, eraseLine+text)
		m.showing = text != ""
	}
}

// live keeps the live line up to date from render, until stop is called.
func (m *messages) live(render func(elapsed time.Duration) string) (stop func()) {
	if !m.terminal {
		return func() {}
	}
	stopTicking := every(250*time.Millisecond, func(elapsed time.Duration) { m.show(render(elapsed)) })
	return func() {
		stopTicking()
		m.show("")
	}
}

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
		return os.Stderr
	}
	return stdout
}

// printJSON prints one object on one line.
func printJSON[T any](value T) error {
	encoder := json.NewEncoder(stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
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
		return errors.Join(err, printJSON(result))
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
