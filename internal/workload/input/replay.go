package input

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/scenario"
)

// replay follows the times of an input.
type replay struct {
	begun         bool
	first, latest time.Time
	start         clock.Time // when the first report was read
	now           clock.Time // when the clock was read last
}

// reach is told the time of the next report. It waits until that is due, where the
// reading keeps the timing. A report from before an earlier one is due at once.
func (r *reading) reach(when time.Time) error {
	p := &r.replay
	switch {
	case !p.begun:
		p.begun, p.first, p.start = true, when, clock.Now()
	case when.Before(p.latest):
		r.stats.Backwards++
		return nil
	}
	p.latest = when
	if r.spec.Speed == 0 {
		return nil
	}
	const longest = 1 << 62
	r.stats.Span = time.Duration(min(float64(when.Sub(p.first))/r.spec.Speed, longest))
	if r.await == nil {
		return nil
	}
	due := p.start.Add(r.stats.Span)
	if due > p.now {
		p.now = clock.Now()
	}
	if due <= p.now {
		return nil
	}
	const noticeable = 10 * time.Second
	if wait := due.Sub(p.now); wait > noticeable { // of a file, the check has told the whole time
		r.tell(fmt.Sprintf("has its next report in %v", wait.Round(time.Second)))
	}
	return r.await(due)
}

// overrun returns how much longer than its span a replay has taken by now.
func (r *reading) overrun() time.Duration {
	if r.await == nil || !r.replay.begun {
		return 0
	}
	return clock.Now().Sub(r.replay.start) - r.stats.Span
}

// sleepUntil leaves the last stretch to the kernel, as Go's timers may be a millisecond late.
func sleepUntil(ctx context.Context, due clock.Time) error {
	const stretch = 2 * time.Millisecond
	if wait := due.Sub(clock.Now()) - stretch; wait > 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
	for wait := due.Sub(clock.Now()); wait > 0; wait = due.Sub(clock.Now()) {
		rest := unix.NsecToTimespec(int64(wait))
		_ = unix.Nanosleep(&rest, nil) // a signal only ends it early
	}
	return ctx.Err()
}

var (
	timeUnits = map[scenario.TimeUnit]time.Duration{
		scenario.Seconds: time.Second, scenario.Milliseconds: time.Millisecond,
		scenario.Microseconds: time.Microsecond, scenario.Nanoseconds: time.Nanosecond,
	}
	unitNames = map[time.Duration]string{
		time.Second: "seconds", time.Millisecond: "milliseconds", time.Microsecond: "microseconds",
		time.Nanosecond: "nanoseconds",
	}
)

// timeLayouts are tried in turn. Each also takes a fraction of a second.
var timeLayouts = []string{
	"2006-01-02T15:04:05", time.RFC3339, "2006-01-02T15:04:05Z0700",
	"2006/01/02T15:04:05", time.TimeOnly,
}

// parseTime reads a number of units, a time that starts with the year or the hour, or one of the exporter's layouts.
func parseTime(text []byte, unit time.Duration, dates []string) (time.Time, error) {
	if len(text) == 0 {
		return time.Time{}, fmt.Errorf("the time is missing; with %v every row needs one", option.Speed)
	}
	if bytes.IndexByte(text, ':') >= 0 {
		joined := strings.Replace(string(text), " ", "T", 1)
		for _, layouts := range [][]string{timeLayouts, dates} {
			for _, layout := range layouts {
				if when, err := time.Parse(layout, joined); err == nil {
					return when, nil
				}
			}
		}
	}
	const year2286 = 1e10
	seconds, err := strconv.ParseFloat(string(text), 64)
	seconds /= float64(time.Second / unit)
	switch {
	case err != nil || !startsNumber(text):
		return time.Time{}, fmt.Errorf("the time %.60q is neither a number, such as 1.25, "+
			"nor a date and time, such as 2030-01-02 15:04:05.25", text)
	case math.Abs(seconds) >= year2286:
		return time.Time{}, fmt.Errorf("the time %.60q is too large for %s; give its unit with %v",
			text, unitNames[unit], option.TimeUnit)
	}
	whole, fraction := math.Modf(seconds) // exact to a quarter of a microsecond since 1970
	return time.Unix(int64(whole), int64(math.Round(fraction*1e9))), nil
}
