// Package check owns `rocegen check`: it tries the rules of an RC responder and of
// its connection manager from outside, with frames of its own making.
//
// Loss and delay must not become a verdict. So a rule fails at once only on an answer
// that no network can cause. What a lost frame could explain is a miss, and a rule
// fails on misses only if it misses in every one of several attempts. Between attempts a
// valid WRITE is acknowledged, which shows that the peer is alive and has answered all.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// The bounds of a check.
const (
	MostFrames = 50_000
	// LongestRun is the default of Options.Duration.
	LongestRun = 10 * time.Minute
	// mostTrials is how often a rule has to miss before it fails.
	mostTrials = 5
)

// NotTried is what is observed of the rules that an error has kept from being tried.
const NotTried = "not tried, as the check had ended"

// ErrFailed says that the peer broke a rule.
var ErrFailed = errors.New("failed")

// Options says what to check.
type Options struct {
	// Only, unless it is empty, names the rules to try.
	Only []string
	// Skip names rules to leave out, also where another builds on them.
	Skip []string
	// Duration is the time limit.
	Duration time.Duration
	// Reset, if set, gives the peer the state in which the check found it. It is called whenever
	// a queue pair has ended or hung.
	Reset func(ctx context.Context) error
	// Without names operations that must not be sent, from OptionalNames.
	Without []string
	// Progress, if set, is told the name of each rule before it is tried.
	Progress func(name string)
}

// checker runs the rules against one peer.
type checker struct {
	ctx     context.Context
	options Options
	peer    *peer
	// results has the rules that have been tried, whether the user chose them or not.
	results map[string]*Result
	// blind lists the rules that would have looked at the region if they could have.
	blind []*rule
}

// Run checks the peer at host. With an error, the result still has what was found before it.
func Run(ctx context.Context, host string, run scenario.Options, o Options) (*Report, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	if run.Link.Backend == scenario.Null {
		return nil, usage.Errorf("%v null hears no answer, so it can check nothing", option.Backend)
	}
	if run.Service == scenario.ServiceUC {
		return nil, usage.Errorf("the rules are those of RC, and %v uc has no answers to judge", option.Service)
	}
	start := time.Now()
	limit := cmp.Or(o.Duration, LongestRun)
	tooLong := fmt.Errorf("the check has reached its limit of %v, which --duration raises", limit)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, tooLong)
	defer cancel()
	p, err := dial(ctx, host, run, !run.Overwrite && !slices.Contains(o.Without, "read"))
	if err != nil {
		return nil, err
	}
	p.reset = o.Reset
	c := &checker{ctx: ctx, options: o, peer: p, results: map[string]*Result{}}
	err = c.run()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	p.putBackAtEnd(err == nil || ctx.Err() != nil)
	if err == nil && p.current == nil {
		err = p.resetDevice()
	}
	report := c.report(err)
	err = errors.Join(err, p.close())
	report.Seconds = time.Since(start).Seconds()
	if err == nil && report.Failed > 0 {
		err = fmt.Errorf("%d of %d rules %w: %s", report.Failed, len(report.Checks), ErrFailed, report.failedNames())
	}
	return report, cmp.Or(err, report.checkCoverage())
}

// leftOut starts what is observed of a rule that the user has ruled out.
const leftOut = "left out by "

// checkCoverage refuses a check that has failed nothing only because it tried next to nothing.
func (r *Report) checkCoverage() error {
	const leastShare = 3 // one in so many
	wanted := 0
	for _, result := range r.Checks {
		if !strings.HasPrefix(result.Observed, leftOut) {
			wanted++
		}
	}
	switch {
	case r.Passed == 0 && (len(r.Checks) > 0 || len(r.Quirks) == 0):
		return fmt.Errorf("the peer is %w for the chosen rules: none could be tried", connect.ErrUnsuitable)
	case r.Passed*leastShare < wanted:
		return fmt.Errorf("the peer is %w for the chosen rules: only %d of %d could be tried; give --reset for "+
			"more queue pairs, or leave the others out with --skip", connect.ErrUnsuitable, r.Passed, wanted)
	}
	return nil
}

func (o *Options) check() error {
	for _, name := range slices.Concat(o.Only, o.Skip) {
		if !slices.ContainsFunc(rules, func(r *rule) bool { return r.matches(name) }) {
			return usage.Errorf("no rule has the name %q; `rocegen check --rules` lists them", name)
		}
	}
	for _, name := range o.Without {
		if !slices.Contains(OptionalNames, name) {
			return usage.Errorf("--without takes %s, not %q", strings.Join(OptionalNames, ", "), name)
		}
	}
	return nil
}

func (o *Options) chose(r *rule) bool {
	return len(o.Only) == 0 || slices.ContainsFunc(o.Only, r.matches)
}

func (o *Options) tries(r *rule) bool { return o.chose(r) && !slices.ContainsFunc(o.Skip, r.matches) }

func (c *checker) run() error {
	if _, err := c.peer.connection(); err != nil {
		return err
	}
	for _, r := range rules {
		// A READ may end the only queue pair, so the rules before it first do without.
		if c.options.chose(r) || r.name == readRule && (len(c.blind) > 0 || c.laterRuleReads()) {
			if err := c.judge(r); err != nil {
				return err
			}
		}
		if r.name != readRule || !c.passed(readRule) {
			continue
		}
		for _, again := range c.blind {
			if err := c.judge(again); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *checker) laterRuleReads() bool {
	return slices.ContainsFunc(rules, func(r *rule) bool { return r.leavesRegion && c.options.chose(r) })
}

func (c *checker) passed(name string) bool {
	result := c.results[name]
	return result != nil && result.Verdict == Pass
}

// judge tries a rule, after the one that it builds on.
func (c *checker) judge(r *rule) error {
	if r.after != "" && c.results[r.after] == nil {
		if err := c.judge(named(r.after)); err != nil {
			return err
		}
	}
	if c.options.Progress != nil {
		c.options.Progress(r.name)
	}
	result := r.describe()
	start := time.Now()
	if reason := c.obstacle(r); reason != "" {
		result.decide(Skip, reason)
	} else if err := c.tryRepeatedly(r, &result); err != nil {
		return fmt.Errorf("%w; that was during the rule %s", err, r.name)
	}
	result.Seconds = time.Since(start).Seconds()
	if earlier := c.results[r.name]; earlier == nil || result.Verdict != Skip {
		c.results[r.name] = &result
	}
	return nil
}

// obstacle returns why a rule cannot be tried, or "".
func (c *checker) obstacle(r *rule) string {
	switch earlier := c.results[r.after]; {
	case slices.ContainsFunc(c.options.Skip, r.matches):
		return leftOut + "--skip"
	case slices.Contains(c.options.Without, r.uses):
		return leftOut + "--without " + r.uses
	case earlier != nil && earlier.Verdict == Skip:
		return earlier.Observed
	case earlier != nil && earlier.Verdict == Fail:
		return fmt.Sprintf("it builds on the rule %s, which failed", r.after)
	}
	return ""
}

func (c *checker) tryRepeatedly(r *rule, result *Result) error {
	var miss *attempt
	misses := 0
	for misses < mostTrials {
		t, err := c.try(r, misses)
		switch {
		case err != nil:
			return err
		case t.outcome == missed:
			miss = t
			misses += t.weight
			result.Trials++
			continue
		case t.outcome == skipped && miss != nil && miss.hung:
			result.Evidence = miss.evidence
			result.decide(Fail, miss.observed)
			return nil
		case t.outcome == skipped && miss != nil:
			result.Evidence = miss.evidence
			result.decide(Skip, fmt.Sprintf("%s, which a lost frame could explain, and %s", miss.observed, t.observed))
			return nil
		case t.outcome == held && t.wasBlind && c.results[readRule] == nil:
			c.blind = append(c.blind, r)
		}
		result.Trials++
		result.Evidence = t.evidence
		result.decide([...]Verdict{held: Pass, broken: Fail, skipped: Skip}[t.outcome], t.summary())
		return nil
	}
	result.Evidence = miss.evidence
	result.decide(Fail, fmt.Sprintf("%s, in each of %d trials", miss.observed, result.Trials))
	if r.uses != "" {
		result.Observed += "; if the peer lacks that operation, give --without " + r.uses
	}
	return nil
}

// try makes one attempt of a rule, and leaves the peer's connection in a known state or ends it.
func (c *checker) try(r *rule, number int) (*attempt, error) {
	t := &attempt{peer: c.peer, number: number, weight: 1, canRead: c.passed(readRule)}
	if r.stage != ordinary || r.uses != "" { // it may end the last queue pair
		c.peer.putBack()
	}
	defer c.judgeFlaws(r, t)
	c.peer.flaws = flaws{}
	if r.stage == managing {
		r.try(t)
		return t, t.hangUp()
	}
	if err := t.connect(); err != nil || t.outcome == skipped {
		c.peer.flaws = flaws{}
		return t, err
	}
	c.peer.flaws = flaws{} // those of the set-up are not the rule's
	r.try(t)
	if err := t.windUp(r.stage == ending); err != nil {
		return t, err
	}
	if r.leavesRegion && c.peer.reset == nil { // a reset may clear the region
		return t, t.lookAtRegionAgain()
	}
	return t, nil
}

// report lists the chosen rules. After an error, those that were not tried are skipped.
func (c *checker) report(failure error) *Report {
	report := &Report{Checks: []Result{}, Quirks: []Quirk{}, Frames: c.peer.frames, Connections: c.peer.granted}
	for _, r := range rules {
		result := c.results[r.name]
		switch {
		case !c.options.chose(r):
		case r.quirk && result != nil && result.Verdict == Pass:
			report.Quirks = append(report.Quirks, Quirk{r.name, r.sent, result.Observed})
		case r.quirk:
		case result != nil:
			report.add(*result)
		case failure != nil:
			untried := r.describe()
			untried.decide(Skip, NotTried)
			report.add(untried)
		}
	}
	return report
}
