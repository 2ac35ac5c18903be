// Package bench finds how much a collector can ingest, as `rocegen bench` does.
//
// [Run] offers load open-loop, narrows down the highest rate without loss, and
// returns a [Result] with an [Answer] for each workload. A result is saved as JSON
// and read back with [ReadFile]. [Merge] adds up the results of many senders,
// [Compare] sets two side by side, and a [Gate] says whether one is good enough.
//
// Errors match those of package rocegen, such as [rocegen.ErrInvalid].
package bench

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench/internal/drive"
	"github.com/rocegen/rocegen/bench/internal/ingest"
	"github.com/rocegen/rocegen/bench/internal/report"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/sender"
)

// Goal is what a Search seeks.
type Goal string

// The goals.
const (
	// Rate is the highest rate without loss. READs and messages above the path MTU cannot
	// be offered open-loop, so for them it is the goodput of the reliable transport.
	Rate Goal = "rate"
	// Burst is the longest run of back-to-back frames without loss.
	Burst Goal = "burst"
)

// Search describes a search. Every field may be left zero.
type Search struct {
	// For is Rate by default.
	For Goal
	// Trial is how long each rate is offered: one second by default, and at least
	// 10 ms. The trial that confirms the answer is twice as long, and at least a second.
	// For a Burst it is the silence before each, in which the collector has to recover.
	Trial time.Duration
	// Repeat is the number of searches for each workload, up to 100: one by default.
	// The answer is their median, or the lower of the two in the middle.
	Repeat int
	// Loss is the share of frames that a trial may lose and still pass, below 1.
	Loss float64
	// Sweep has dimensions such as "size=8,64,1024", and every combination of their
	// values is searched. The names are primitive, op, size, entry-size, redundancy, batch,
	// interleave, cache, region-len and qps. Without an Options.Primitive, one is chosen that
	// the sweep applies to.
	Sweep []string
	// Label names the run in the result and its reports.
	Label string

	searchHook //nolint:unused // package hook reaches it
}

type searchHook = hook.Carrier[hook.Search] //nolint:unused // it is embedded

// Run connects to a collector, searches, and disconnects. It gets a private copy of a store
// that rocegen's collector keeps in a file, unless Options.Overwrite is set. It overwrites the
// memory of any other collector.
//
// The load gives the keys, [rocegen.Uniform] by default, and its Rate, if not 0, is the most that is offered. It
// may have no input, end or pattern of its own. The transport is [rocegen.Tofino],
// with no congestion control.
//
// The result is nil if the arguments were refused before anything was opened. With
// any other error, which may be that of ctx, it holds the trials that had finished.
func Run(ctx context.Context, collector string, o rocegen.Options, load rocegen.Load, s Search) (*Result, error) {
	j, err := newJob(ctx, o, load, s)
	if err != nil {
		return nil, err
	}
	r := &ingest.Result{
		Header:  result.NewHeader(result.Bench, j.trials.Stream.Shard),
		Label:   s.Label,
		Started: time.Now().UTC(),
		Method:  j.method(),
	}
	r.SetPoints(nil)
	err = j.measure(ctx, collector, r)
	r.Seconds = time.Since(r.Started).Seconds()
	r.Incomplete = err != nil
	r.Setup.Collector = cmp.Or(r.Setup.Collector, collector)
	r.Setup.Flags = j.extras.Flags
	if err != nil && !errors.Is(err, ctx.Err()) {
		r.Error = err.Error()
	}
	return newResult(ingest.Stored{Header: r.Header, Name: "the run " + r.Title(), Bench: r}), err
}

// measure fills in the result, as far as it gets.
func (j *job) measure(ctx context.Context, collector string, r *ingest.Result) (err error) {
	if j.resume != "" {
		config := sender.Config{Options: j.sender, Stream: j.trials.Stream}
		var saved *sender.Saved
		if saved, collector, err = config.OpenSaved(j.resume, collector); err != nil {
			return err
		}
		defer saved.Close()
		j.sender, j.trials.Stream = config.Options, config.Stream
	}
	if j.opening != nil {
		if err := j.opening(); err != nil {
			return err
		}
	}
	s, err := sender.Open(ctx, collector, j.sender)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(j.noticeIfInterrupted(ctx, s.Close()), err) }()
	r.Setup = drive.Setup(s.Node)
	r.Setup.Collector = collector
	b, err := drive.Connect(ctx, s, j.trials)
	if err != nil {
		return err
	}
	ended := func() {}
	if j.extras.Connected != nil {
		ended = j.extras.Connected(hook.Progress{Status: b.Status, Summary: b.Summary})
	}
	err = b.Run(ctx, cmp.Or(j.extras.StartAt, time.Now()), j.showTrial)
	ended()
	r.SetPoints(b.Points)
	return errors.Join(err, j.noticeIfInterrupted(ctx, b.Close()))
}

// showTrial hands on the row of a workload's latest trial.
func (j *job) showTrial(p *ingest.Point) {
	if j.extras.Row == nil {
		return
	}
	var text strings.Builder
	if len(p.Trials) == 1 {
		report.Heading(&text, p)
	}
	report.Row(&text, &p.Trials[len(p.Trials)-1])
	j.extras.Row(text.String())
}

// noticeIfInterrupted makes a failure to close a notice if the run was cut short.
func (j *job) noticeIfInterrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		j.sender.Link.Notice(err.Error())
		return nil
	}
	return err
}
