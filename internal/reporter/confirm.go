package reporter

import (
	"context"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// afterInterrupted is the longest wait once the context has ended.
const afterInterrupted = time.Second

// confirm joins the confirmers to the wire and the clock, until done says so or the deadline
// has passed. It fails with the wire, or when the last reporter has been given up.
func (r *Reporter) confirm(ctx context.Context, done func() bool, deadline clock.Time) error {
	defer r.publish()
	wake := clock.Time(0)
	for {
		r.group.hear(min(wake, deadline))
		var err error
		if wake, err = r.pollGroup(ctx); err != nil {
			return err
		}
		if done() || clock.Now() >= deadline {
			return nil
		}
		r.publish()
	}
}

// pollGroup polls each busy reporter, and returns when the next poll is due.
func (r *Reporter) pollGroup(ctx context.Context) (wake clock.Time, _ error) {
	c := r.group
	wake = clock.Never
	for i, m := range c.members {
		if !m.busy() {
			continue
		}
		if ctx.Err() != nil {
			m.Hurry(afterInterrupted)
		}
		due, err := c.poll(i, clock.Now())
		if err != nil {
			if last := c.giveUp(i, fmt.Errorf("the translator at %v %w", r.to, err)); last {
				return 0, c.err()
			}
			continue
		}
		if _, err := r.wire.write(ctx, due); err != nil {
			return 0, err
		}
		wake = min(wake, m.Wake())
	}
	return wake, r.wire.drain(ctx)
}

// publish shows the confirmers' counts to Summary.
func (r *Reporter) publish() {
	delivery := r.group.delivery()
	if before := r.delivery.Swap(&delivery); delivery.Unproven && !before.Unproven {
		r.options.Notice(fmt.Sprintf("the translator at %v does not tell what the collector acknowledges, "+
			"so its answers cannot prove delivery", r.to))
	}
}
