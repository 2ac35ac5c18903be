package search

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// An ACK comes from the collector's RDMA stack. This file asks the program behind it.

// Witness is what tells that a report has been ingested.
type Witness string

// The witnesses.
const (
	ByACK   Witness = ""
	ByHead  Witness = "head"
	ByCount Witness = "count"
)

// Meaning says in a sentence what an answer by the witness stands for.
func (w Witness) Meaning() string {
	switch w {
	case ByHead:
		return "what the collector's program consumed, by the head of its ring"
	case ByCount:
		return "what the collector's program consumed, by its own count"
	}
	return fmt.Sprintf("what the collector's RDMA stack acknowledged; for what its program consumes, give %v "+
		"or a ring with a head", option.Consumed)
}

// Consumption is what a trial shows of the collector's program.
type Consumption struct {
	Reports  uint64 `json:"reports"`
	Consumed uint64 `json:"reports_consumed"`
	// LagSeconds is how long the consumer of a ring had records waiting for more than a round trip.
	LagSeconds        float64                  `json:"consumer_lag_seconds,omitempty"`
	ConsumedLatency   *scenario.Latency        `json:"consumed_latency_us,omitempty"`
	ConsumedHistogram []scenario.LatencyBucket `json:"consumed_latency_histogram_ns,omitempty"`
}

// ConsumedRate returns the reports a second that the program took, over the trial and the wait for its last answers.
func (t *Trial) ConsumedRate() float64 {
	if t.Consumption == nil || t.Seconds+t.DrainSeconds <= 0 {
		return 0
	}
	return float64(t.Consumed) / (t.Seconds + t.DrainSeconds)
}

func witnessOf(o *scenario.Options, s *scenario.Search) Witness {
	if s.Consumed != "" || s.Count != nil {
		return ByCount
	}
	if hasHead(o) {
		return ByHead
	}
	return ByACK
}

func hasHead(o *scenario.Options) bool {
	r, _ := option.Records(o) // a later check refuses wrong ones
	return r != nil && r.Ring.Head.Exists()
}

// refuseWitness refuses a search that cannot learn what was consumed in the way that it is told to.
func refuseWitness(o *scenario.Options, s *scenario.Search) error {
	counted := witnessOf(o, s) == ByCount
	switch {
	case s.Consumed != "" && s.Count != nil:
		return usage.Errorf("%v and Search.Count each tell what was consumed; give one of them", option.Consumed)
	case counted && hasHead(o):
		return usage.Errorf("the ring's head tells what was consumed; drop %v", option.Consumed)
	case counted && o.Shard.Count > 1:
		return usage.Errorf("%v counts the reports of all senders, and a shard knows only its own; drop one of them",
			option.Consumed)
	case hasHead(o) && s.For == scenario.GoalBurst:
		return usage.Errorf("a ring with a head loses no burst; drop head=, or %v burst", option.Goal)
	}
	return nil
}

// count returns how many reports the program has taken so far.
func (j *Job) count(ctx context.Context) (uint64, error) {
	if j.search.Count != nil {
		return j.search.Count()
	}
	limited, cancel := context.WithTimeout(ctx, j.dialer.Timeout())
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(limited, "sh", "-c", j.search.Consumed)
	cmd.Stderr, cmd.WaitDelay = &complaint, 100*time.Millisecond
	out, err := cmd.Output()
	if err != nil {
		return 0, cmp.Or(ctx.Err(), fmt.Errorf("the command of %v failed (%w), and printed %.200q", option.Consumed,
			cmp.Or(limited.Err(), err), strings.TrimSpace(complaint.String())))
	}
	n, err := strconv.ParseUint(strings.TrimSpace(string(out)), 10, 64)
	if err != nil {
		return 0, usage.Errorf("the command of %v printed %.80q, and not one whole number", option.Consumed, out)
	}
	return n, nil
}

// restingCount waits until the program has worked off what an earlier trial left, and returns its count.
func (j *Job) restingCount(ctx context.Context) (uint64, error) {
	const stillFor, longest = 100 * time.Millisecond, time.Minute
	count, err := j.count(ctx)
	for began := time.Now(); err == nil && !j.caughtUp; {
		if time.Since(began) > longest {
			return 0, fmt.Errorf("the count of %v has kept rising for %v after a trial; it must count only the "+
				"reports of this run", option.Consumed, longest)
		}
		earlier := count
		if err = j.dialer.Sleep(ctx, stillFor); err == nil {
			count, err = j.count(ctx)
		}
		j.caughtUp = count == earlier
	}
	return count, err
}

// countConsumed completes a trial that began at a count. The program gets the time that any backlog may take.
func (j *Job) countConsumed(ctx context.Context, t *Trial, before uint64) error {
	allowed := time.Duration((allowedDrain(t) - t.DrainSeconds) * float64(time.Second))
	if err := j.dialer.Sleep(ctx, allowed); err != nil {
		return err
	}
	after, err := j.count(ctx)
	if err != nil {
		return err
	}
	if after < before || after-before > t.Reports {
		return fmt.Errorf("the count of %v went from %d to %d in a trial of %d reports; it must be up to date, and "+
			"count each report of this run once", option.Consumed, before, after, t.Reports)
	}
	t.Consumed = after - before
	j.caughtUp = t.Consumed == t.Reports
	t.Delivered = min(t.Delivered, t.Achieved*float64(t.Consumed)/float64(max(1, t.Reports)))
	return nil
}

// judgeConsumer amends the verdict that the frames of a trial got.
func (r Rules) judgeConsumer(t *Trial, byFrames Verdict) Verdict {
	switch {
	case t.Consumption == nil:
	case r.Witness == ByCount:
		missed := float64(t.Reports-t.Consumed) > r.Loss*float64(t.Reports)
		if missed && (byFrames == Pass || byFrames.Blames() == Sender && byFrames != LocalLoss) {
			return Unconsumed
		}
	case byFrames == Pass || byFrames == Short || byFrames == Pushback:
	case t.LagSeconds >= (t.Seconds+t.DrainSeconds)/2:
		return Unconsumed
	case t.Retransmits > 0 && byFrames.Blames() == Collector:
		return Loss
	}
	return byFrames
}
