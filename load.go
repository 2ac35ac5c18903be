package rocegen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/pace"
	"github.com/rocegen/rocegen/scenario"
)

// Keys is how a Load chooses its keys.
type Keys string

// The distributions of keys.
const (
	Sequential Keys = "sequential"
	Uniform    Keys = "uniform"
	// Zipf makes key k come up in proportion to (k+1)^-1.1.
	Zipf Keys = "zipf"
)

// RateUnit is what a Load's Rate counts.
type RateUnit string

// The units.
const (
	ReportsPerSecond RateUnit = "reports"
	FramesPerSecond  RateUnit = "frames"
	// BitsPerSecond counts all that a frame takes on the wire.
	BitsPerSecond RateUnit = "bits"
	// LinkShare is a share of the link's speed, from 0 to 1.
	LinkShare RateUnit = "link"
)

// Pattern is how a Load spreads its reports over time.
type Pattern string

// The patterns. All have the same mean rate.
const (
	Steady  Pattern = "steady"
	Poisson Pattern = "poisson"
	Bursts  Pattern = "burst"
)

// Load says which reports to send, how fast and for how long. The zero Load sends
// sequential keys for ten seconds, as fast as they go.
type Load struct {
	// Input is a file of reports, in place of generated ones: CSV, JSON Lines or a
	// capture. "-" is standard input. A capture gives all its reports, unless
	// Options.Primitive names the ones to take.
	Input string
	// KeyColumns names the column of the keys, or the five of a flow: source, destination,
	// source port, destination port and protocol. ValueColumn and TimeColumn name those.
	// By default they are key, value and time.
	KeyColumns              []string
	ValueColumn, TimeColumn string
	// Traffic, in place of Input, is a capture of any packets. Each IP packet is a report
	// of its FlowKey and its length.
	Traffic string
	// Speed, if not 0, keeps the timing of a capture or a time column, so many times as fast.
	Speed float64
	// Mix, if not empty, interleaves several primitives by their weights, in place of the
	// sender's own. Each has its usual sequence, and Count and Rate are for all together.
	Mix map[Primitive]int
	// Loop holds the reports of Input or Traffic in memory, and repeats them until Count or
	// Duration is reached, or for ten seconds. It holds up to 16,777,216 reports.
	Loop bool
	// Keys is Sequential by default. Keyspace, if not 0, is what they are taken modulo.
	Keys     Keys
	Keyspace uint64
	// Interleave is how many flows have postcards on their way at once, 1 by default. It
	// changes only the order of the generated reports.
	Interleave int
	// Seed decides random keys and arrivals, and in Send the faults of a Link that
	// has no seed of its own.
	Seed uint64

	// Count and Duration each end the load, unless they are 0.
	Count    uint64
	Duration time.Duration

	// Rate is 0 for no limit. RateUnit is ReportsPerSecond by default.
	Rate     float64
	RateUnit RateUnit
	// Pattern is Steady by default. Burst is the number of reports in each of the
	// Bursts, 64 by default.
	Pattern Pattern
	Burst   int

	loadHook //nolint:unused // package hook reaches it
}

type loadHook = hook.Carrier[hook.Load] //nolint:unused // it is embedded

// plan fills in the defaults, and reads an input file through once.
func (l *Load) plan(ctx context.Context, config *sender.Config) (hook.Plan, error) {
	const defaultDuration, mostBurst = 10 * time.Second, 1 << 30
	var c checker
	stream := &config.Stream
	p := hook.Plan{
		Generated: workload.Generated{
			Keys:    choose[workload.Distribution](&c, "Load.Keys", workload.DistributionNames, l.Keys),
			Modulus: within(&c, "Load.Keyspace", l.Keyspace, 1<<32),
			Seed:    l.Seed,
			Count:   within(&c, "Load.Count", l.Count, math.MaxInt64),
			Lists:   stream.Lists,
			Mix:     l.mix(&c),

			Interleave: within(&c, "Load.Interleave", l.Interleave, workload.MaxInterleave),
		},
		Schedule: pace.Schedule{
			Rate: scenario.Rate{
				Value: within(&c, "Load.Rate", l.Rate, math.MaxFloat64),
				Unit:  scenario.RateUnit(l.RateUnit),
			},
			Pattern: scenario.Pattern(cmp.Or(l.Pattern, Steady)),
			Burst:   cmp.Or(within(&c, "Load.Burst", l.Burst, mostBurst), 64),
			Seed:    l.Seed,
			Steps:   hook.Of(l).Steps,
		},
		Duration: within(&c, "Load.Duration", l.Duration, longest),
	}
	if p.Schedule.Steps != nil {
		p.Schedule.Rate = scenario.Rate{}
		p.Duration = p.Schedule.Length()
	}
	if l.Count == 0 && (l.path() == "" || l.Loop) {
		p.Duration = cmp.Or(p.Duration, defaultDuration)
	}
	switch {
	case p.Schedule.Pattern != scenario.Steady && l.Rate == 0 && p.Schedule.Steps == nil:
		c.fault("Load.Pattern %s needs a mean rate; give Load.Rate", l.Pattern)
	case l.RateUnit == LinkShare && l.Rate > 1:
		c.fault("Load.Rate is a share of the link from 0 to 1, not %v", l.Rate)
	case stream.Primitive == dta.Write && len(l.Mix) > 0:
		c.fault("Load.Mix is of reports, and Options.Primitive write is plain RDMA; drop one of them")
	}
	if c.err == nil {
		p.Input, c.err = l.open(ctx, &p, config)
	}
	return p, c.err
}

func (l *Load) mix(c *checker) (mix workload.Mix) {
	for _, name := range slices.Sorted(maps.Keys(l.Mix)) {
		p := choose[dta.Primitive](c, "a primitive of Load.Mix", dta.StoredNames(), name)
		mix[p] += uint64(within(c, "a weight of Load.Mix", l.Mix[name], workload.MaxWeight))
	}
	if len(l.Mix) > 0 && mix.Total() == 0 {
		c.fault("Load.Mix needs a weight above 0")
	}
	return mix
}

// Send sends a load, after all that is queued, and waits until the fate of every
// frame is known. An input file is checked before any of it is sent.
//
// The end of ctx stops the load early and leaves up to two seconds for that wait.
// Send then returns the error of ctx, and the sender can only be closed.
func (s *Sender) Send(ctx context.Context, load Load) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	plan, err := load.plan(ctx, &s.config)
	if err != nil {
		return err
	}
	return s.send(ctx, &plan, hook.Of(&load))
}

func (s *Sender) send(ctx context.Context, plan *hook.Plan, extras *hook.Load) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	load := sender.Load{
		Workload: &plan.Generated, Mix: plan.Mix(), Schedule: plan.Schedule, Duration: plan.Duration,
		Latency: extras.Latency, Timeline: extras.Timeline,
		Endless: plan.Generated.Count == 0 && (plan.Input == nil || plan.Input.Loops()),
	}
	if err := s.stream.Join(ctx, load.Mix); err != nil {
		return err
	}
	behind := s.stream.Progress().Behind
	run, inputErr := s.start(ctx, plan.Input, load)
	if run == nil {
		return inputErr
	}
	s.failed = s.stream.WithSources(run.Wait())
	s.interrupted = ctx.Err() != nil
	s.tellShortfall(behind, plan.Schedule.Steps != nil)
	return cmp.Or(errors.Join(inputErr, s.failed), ctx.Err())
}

// tellShortfall says so if the pace of the last run has lost more than 1% of its time.
func (s *Sender) tellShortfall(behindBefore time.Duration, inSteps bool) {
	asked := "Load.Rate"
	if inSteps {
		asked = "its steps"
	}
	done := s.stream.Progress()
	if s.failed == nil && (done.Behind-behindBefore).Seconds() > 0.01*done.Seconds() {
		summary := s.Summary()
		s.config.Link.Notice(fmt.Sprintf("the run fell short of %s: %sreports/s of the %sreports/s asked for",
			asked, units.SI(summary.ReportsPerSecond), units.SI(summary.OfferedReportsPerSecond)))
	}
}

// Send does all that `rocegen send` does. It checks the options and an input file,
// connects, sends the load, verifies it if the options say so, and disconnects.
//
// The summary tells how far it came, also with an error: its QueuePairs is 0 if
// there was no connection. The end of ctx stops it early, as it does Sender.Send.
func Send(ctx context.Context, collector string, o Options, load Load) (Summary, error) {
	s, err := newSender(collector, &o)
	if err != nil {
		return s.Summary(), err
	}
	plan, err := load.plan(ctx, &s.config)
	if err == nil {
		s.config.Link.InjectSeed = cmp.Or(s.config.Link.InjectSeed, load.Seed)
		s.config.Stream.Expect(plan.Mix())
		err = s.config.Stream.Check(&s.config.Options)
	}
	if err == nil {
		err = s.dial(ctx)
	}
	if err == nil {
		err = s.sendAndVerify(ctx, &plan, hook.Of(&load))
	}
	err = orInterruption(ctx, err, s.release(ctx))
	summary := s.Summary()
	if summary.Transport == string(Blind) && summary.NAKs > 0 && err == nil {
		o.Link.Notice("the collector sent a NAK: it missed a frame and discards all that follow; " +
			"Options.Transport tofino recovers from that")
	}
	return summary, err
}

func (s *Sender) sendAndVerify(ctx context.Context, plan *hook.Plan, extras *hook.Load) error {
	ended := func() {}
	if s.extras.Connected != nil {
		ended = s.extras.Connected(hook.Connection{
			Shape: s.stream.Shape(), Generated: plan.Generated, Summary: s.stream.Summary, Sources: s.stream.Sources,
		})
	}
	err := s.send(ctx, plan, extras)
	ended()
	if !s.config.Stream.Verify || err != nil && !errors.Is(err, ctx.Err()) {
		return err
	}
	return cmp.Or(s.verifyPatiently(ctx), err)
}

// verifyPatiently goes on for two seconds after the end of ctx, so that a run which is
// stopped by a signal is still verified.
func (s *Sender) verifyPatiently(ctx context.Context) error {
	const grace = 2 * time.Second
	patient, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, giveUp) })()
	err := s.stream.Verify(patient, s.extras.Memory)
	if sender.Interrupted(err) {
		return fmt.Errorf("the run is %w: it was stopped, and Options.Verify did not finish within %v of that",
			ErrUnverified, grace)
	}
	return err
}

// orInterruption joins two errors, but lets the end of ctx give way to a real failure.
func orInterruption(ctx context.Context, first, second error) error {
	if second != nil && ctx.Err() != nil && errors.Is(first, ctx.Err()) {
		return second
	}
	return errors.Join(first, second)
}
