package connect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
)

// sources connects many senders, none of which waits long for another.
type sources struct {
	managed
	group *Group
	// begin starts the handshake of the group's queue pair with that index.
	begin func(qp int) *handshake

	begun    []*handshake
	begunAt  []clock.Time
	failures []error // of the handshakes that are finished
	// awaited handshakes have had their turn. Of those that were complete by then, slowest took longest.
	awaited int
	slowest time.Duration
}

// connect has the group adopt so many queue pairs. If the sources are isolated, one that gets no connection
// stands there as failed, unless all of the first few fail.
func (c *sources) connect(ctx context.Context, count int) error {
	// A busy connection manager gives up on RTUs that lie behind too many requests, so the
	// handshakes that are open at once grow slowly.
	const fewest, most, growthEvery = 4, 32, 4
	for i := 0; i < count && ctx.Err() == nil; i++ {
		for ; i-c.awaited >= max(fewest, min(most, i/growthEvery)); c.awaited++ {
			c.awaitBriefly(ctx, c.awaited)
		}
		if i == most && c.slowest == 0 && c.finishBegun(ctx) != nil {
			break
		}
		c.begunAt = append(c.begunAt, c.group.dialer.Now())
		c.begun = append(c.begun, c.begin(i))
	}
	err := c.finishBegun(ctx)
	if err == nil {
		c.retryForgotten(ctx)
	}
	err = cmp.Or(err, ctx.Err())
	if err == nil && !c.group.request.IsolatesSources() {
		err = cmp.Or(c.failures...)
	}
	if err != nil {
		for i, failure := range c.failures {
			if failure == nil {
				c.begun[i].qp.disconnect()
			}
		}
		return err
	}
	c.adopt()
	return nil
}

// awaitBriefly waits for a handshake to end, for as long as that can be expected.
func (c *sources) awaitBriefly(ctx context.Context, i int) {
	const least, margin = 250 * time.Millisecond, 4
	h := c.begun[i]
	if h.err != nil || i < len(c.failures) {
		return
	}
	qp := h.qp
	deadline := c.begunAt[i].Add(max(least, margin*c.slowest))
	_, _ = qp.Await(ctx, deadline, func(clock.Time) bool { // finishBegun meets any error again
		state := qp.Conn.State()
		complete := state == cm.Established && (!c.awaitsSend() || len(qp.inbox.messages) > 0)
		if complete {
			c.slowest = max(c.slowest, qp.Conn.Heard.Sub(c.begunAt[i]), time.Nanosecond)
		}
		return complete || state != cm.Established && state != cm.Requesting
	})
}

// finishBegun waits for the handshakes that are begun. It fails if none has brought a
// connection, or one could not even begin.
func (c *sources) finishBegun(ctx context.Context) (err error) {
	for _, h := range c.begun[len(c.failures):] {
		_, failure := c.complete(ctx, h)
		c.failures = append(c.failures, failure)
	}
	for _, h := range c.begun {
		err = cmp.Or(err, h.err)
	}
	if !slices.Contains(c.failures, nil) {
		return cmp.Or(c.failures...)
	}
	return err
}

// retryForgotten asks again, one at a time, for the connections that were accepted and never
// advertised a region: the peer may have given up on their RTUs. It stops at the first that fails again.
func (c *sources) retryForgotten(ctx context.Context) {
	for i, h := range c.begun {
		if accepted := h.qp.Reply.QPN != 0; !accepted || !errors.Is(c.failures[i], ErrSilent) {
			continue
		}
		h.begin()
		if _, c.failures[i] = c.complete(ctx, h); c.failures[i] != nil {
			return
		}
	}
}

// adopt fills in the queue pairs that have no connection.
func (c *sources) adopt() {
	g := c.group
	like := c.begun[slices.Index(c.failures, nil)].qp
	for i, h := range c.begun {
		qp := h.qp
		if failure := c.failures[i]; failure != nil {
			qp.Reply = like.Reply
			qp.Mark = like.Mark
			qp.Region = like.Region
			qp.Unconnected = failure
			qp.Worker.Call(func(clock.Time) { qp.Conn.Requester = rc.NewRequester(h.params.Transport) })
			if !slices.ContainsFunc(c.failures[:i], func(earlier error) bool { return earlier != nil }) {
				g.dialer.Notice("the sender at %v has no connection, and the others go on: %v",
					qp.Conn.Flow.Src, failure)
			}
		}
		g.adopt(qp)
	}
}
