package input

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/scenario"
)

// reach is told the time of the next report, and makes the span end there. A report from before an earlier
// one is due at once.
func (r *reading) reach(when time.Time) {
	switch {
	case !r.hasTimes:
		r.hasTimes, r.first = true, when
	case when.Before(r.latest):
		r.stats.Backwards++
		return
	}
	if r.latest = when; r.spec.Speed > 0 {
		const longest = 1 << 62
		r.stats.Span = time.Duration(min(float64(when.Sub(r.first))/r.spec.Speed, longest))
	}
}

// reachAll is reach for the times of some packets, where the timing is not kept.
func (r *reading) reachAll(times []int64) {
	r.reach(time.Unix(0, times[0]))
	before := int64(r.latest.Sub(time.Unix(0, 0))) // if that is cut off, it is still later than any of them
	latest, backwards := before, uint64(0)
	for _, when := range times[1:] {
		if when < latest {
			backwards++
		}
		latest = max(latest, when)
	}
	if r.stats.Backwards += backwards; latest > before {
		r.latest = time.Unix(0, latest)
	}
}

// replay hands on reports when they are due.
type replay struct {
	Batches
	// tell, if set, is told of a long wait.
	tell  func(wait time.Duration)
	begun bool
	start clock.Time    // when the first report came
	now   clock.Time    // when the clock was read last
	span  time.Duration // up to the latest report
	part  dta.Reports
}

func (p *replay) hand(ctx context.Context, b *batch) error {
	if len(b.dues) == 0 {
		return p.Batch(b.primitive, &b.Reports)
	}
	if !p.begun {
		p.begun, p.start = true, clock.Now()
	}
	for at, end := 0, 0; at < b.Len(); at = end {
		if err := p.await(ctx, b.dues[at]); err != nil {
			return err
		}
		for ; end < b.Len() && p.start.Add(b.dues[end]) <= p.now; end++ {
			p.span = b.dues[end]
		}
		b.Slice(at, end-at, &p.part)
		if err := p.Batch(b.primitive, &p.part); err != nil {
			return err
		}
	}
	return nil
}

func (p *replay) await(ctx context.Context, span time.Duration) (err error) {
	const noticeable = 10 * time.Second
	due := p.start.Add(span)
	if p.span, p.now = span, clock.Now(); due <= p.now {
		return nil
	}
	if wait := due.Sub(p.now); wait > noticeable && p.tell != nil {
		p.tell(wait)
	}
	if p.Pause != nil {
		err = p.Pause()
	}
	if err == nil {
		err = sleepUntil(ctx, due)
	}
	p.now = clock.Now()
	return err
}

// end waits for the reports that are still queued, unless there is an error, and notes how long the replay took.
func (p *replay) end(stats *Stats, err error) error {
	if !p.begun {
		return err
	}
	if err == nil && p.Drain != nil {
		err = p.Drain()
	}
	stats.Span, stats.Overrun = p.span, clock.Now().Sub(p.start)-p.span
	return err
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

// timeParser reads times without allocating, as long as they keep to one layout.
type timeParser struct {
	layout string // of the last
	joined []byte
}

// parse reads a number of units, a time that starts with the year or the hour, or one of the exporter's layouts.
func (p *timeParser) parse(text []byte, unit time.Duration, dates []string) (time.Time, error) {
	if len(text) == 0 {
		return time.Time{}, fmt.Errorf("the time is missing; with %v every row needs one", option.Speed)
	}
	if bytes.IndexByte(text, ':') >= 0 {
		p.joined = append(p.joined[:0], text...)
		if space := bytes.IndexByte(text, ' '); space >= 0 {
			p.joined[space] = 'T'
		}
		for _, layouts := range [...][]string{{p.layout}, timeLayouts, dates} {
			for _, layout := range layouts {
				// Only the error would keep the text, and that is dropped.
				if when, err := time.Parse(layout, unsafe.String(&p.joined[0], len(p.joined))); err == nil {
					p.layout = layout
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
