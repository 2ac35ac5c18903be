package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// peer is the link to the responder, and the queue pairs that it has granted.
type peer struct {
	ctx         context.Context
	dialer      *connect.Dialer
	interceptor *interceptor
	flow        roce.Flow // of the latest queue pair

	stream  *sender.Stream
	spare   []connect.Attributes // of that stream
	current *connection
	granted int
	streams int
	// reset may be nil. fresh says that nothing was sent since it ran.
	reset func(ctx context.Context) error
	fresh bool
	flaws flaws
	// exhausted says why there will be no more queue pairs, or is "".
	exhausted string
	// holdCopy ends a connection only after the next is made, as a private copy goes with its last user.
	holdCopy bool
	// vanished says that the last queue pair fell silent for no known reason.
	vanished bool

	// originals has the regions that are no private copy, by their address.
	originals map[uint64]*original
	// mayRead is cleared when a READ of an original has failed.
	mayRead bool

	frames    int
	roundTrip time.Duration // the longest of late
	// err ends the check. Nothing is sent or awaited after it.
	err error
}

// connection is a queue pair that is being tried. Its PSN is the first that the peer
// is not known to have executed.
type connection struct {
	connect.Attributes
	// unused is the first PSN that no frame has had.
	unused roce.PSN
	dead   bool // it has sent a fatal NAK
}

func dial(ctx context.Context, host string, run scenario.Options, mayRead bool) (p *peer, err error) {
	p = &peer{ctx: ctx, interceptor: newInterceptor(), originals: map[uint64]*original{}, mayRead: mayRead}
	link := &run.Link
	if link.AllQueues || len(link.Queues) > 1 {
		link.Notice(fmt.Sprintf("the check tries one queue pair at a time, so it uses only the first of %v",
			option.Queues))
	}
	link.AllQueues = false
	link.Queues = link.Queues[:min(1, len(link.Queues))]
	run.Primitive = scenario.Plain // which suits any region
	if p.dialer, err = connect.New(host, run); err != nil {
		return nil, err
	}
	request := p.dialer.Request(connect.Test)
	if err = p.dialer.Check(&request); err == nil {
		err = p.dialer.Open(ctx, node.Options{Wrap: p.interceptor.wrap})
	}
	return p, err
}

func (p *peer) close() error {
	p.drop()
	p.closeStream()
	return p.dialer.Close()
}

func (p *peer) closeStream() {
	p.interceptor.change(func() { p.interceptor.diverting = false })
	if p.stream != nil {
		_ = p.stream.Close() // a queue pair that the rules have ended cannot say goodbye
		p.stream = nil
	}
	p.spare = nil
}

// resetDevice has the user's command, if there is one, undo what the rules have done to the peer.
func (p *peer) resetDevice() error {
	if p.reset == nil || p.fresh || p.granted == 0 {
		return nil
	}
	p.closeStream()
	p.dialer.ForgetRemotes()
	p.fresh = true
	return p.reset(p.ctx)
}

func (p *peer) timeout() time.Duration { return p.dialer.Node.Options.Timeout }

// patience is how long an answer may take before its request is sent again.
func (p *peer) patience() time.Duration {
	return max(100*time.Millisecond, 4*p.roundTrip, p.dialer.Options.AckTimeout)
}

func (p *peer) pkey() uint16 { return p.dialer.Options.Link.PKey }

// model returns the REQ of the first connection, or nil if that was made without one.
func (p *peer) model() (request *cm.Request) {
	p.interceptor.change(func() { request = p.interceptor.request })
	return request
}

// connection returns a queue pair that answers, or nil if the peer grants no more.
func (p *peer) connection() (*connection, error) {
	if p.current != nil || p.exhausted != "" {
		return p.current, nil
	}
	if err := p.resetDevice(); err != nil {
		return nil, err
	}
	if len(p.spare) == 0 {
		if err := p.connect(); err != nil || p.exhausted != "" {
			return nil, err
		}
	}
	c := &connection{Attributes: p.spare[0], unused: p.spare[0].PSN}
	p.spare = p.spare[1:]
	p.flow = c.Flow
	p.granted++
	p.vanished = false
	if p.granted == 1 && c.room() < leastRoom {
		return nil, fmt.Errorf("the peer is %w: its region has %d bytes, and the rules need %d; if it is longer, "+
			"give its length with %v", connect.ErrUnsuitable, c.Region.Len, leastRoom, option.RegionLength)
	}
	if p.keepOriginal(c); c.dead {
		next, err := p.connection()
		if next == nil && err == nil {
			err = errReadRefused
		}
		return next, err
	}
	p.noteChange(c)
	t := &attempt{peer: p, conn: c}
	if !t.settle(p.timeout()) {
		return nil, cmp.Or(p.err, t.whyUnsettled())
	}
	p.current = c
	return c, nil
}

func (p *peer) notice(format string, args ...any) {
	p.dialer.Node.Options.Notice(fmt.Sprintf(format, args...))
}

// connect gets more queue pairs, or finds that there are none.
func (p *peer) connect() (err error) {
	if p.granted > 0 && p.model() == nil && !p.fresh {
		return p.exhaust(fmt.Sprintf("it needs one more queue pair than the %d given, or --reset", p.granted), nil)
	}
	if earlier := p.stream; p.holdCopy && earlier != nil && earlier.Private() {
		p.stream = nil
		defer earlier.Close()
	}
	p.closeStream()
	request := p.dialer.Request(connect.Test)
	if p.granted > 0 { // nothing that is written on a later connection has to last
		request.Settle = cmp.Or(request.Settle, -1)
	}
	p.stream, err = sender.Connect(p.ctx, p.dialer, request, workload.Mix{})
	silent := errors.Is(err, connect.ErrSilent)
	switch {
	case err == nil:
		p.streams++
		p.fresh = false
		p.spare = p.stream.Attributes()
		p.interceptor.change(func() { p.interceptor.diverting = true })
		return nil
	case p.fresh:
		return fmt.Errorf("after the reset: %w", err)
	case p.granted == 0 || !silent && !errors.Is(err, connect.ErrRejected):
		return err
	case p.streams > 1 && (silent || connect.NotListening(err)):
		return fmt.Errorf("the peer has gone after %d connections: %w", p.granted, err)
	case silent:
		return p.exhaust("it needs a new connection, and the peer answers only one REQ", err)
	}
	return p.exhaust("it needs a new connection, and the peer rejects that", err)
}

// exhaust notes that no queue pair is left. That is a failure if the last one just fell silent.
func (p *peer) exhaust(reason string, cause error) error {
	if p.vanished {
		return errors.Join(fmt.Errorf("the peer has been %w for %v, and gives no other queue pair",
			connect.ErrSilent, p.timeout()), cause)
	}
	p.exhausted = reason
	return nil
}

// drop gives up the current queue pair.
func (p *peer) drop() { p.current = nil }

// call runs f on the worker, which owns the port.
func (p *peer) call(f func() error) {
	if p.err == nil {
		p.dialer.Node.Workers[0].Call(func(clock.Time) { p.err = f() })
	}
}

func (p *peer) send(frames [][]byte) {
	p.frames += len(frames)
	if p.frames > MostFrames {
		p.err = cmp.Or(p.err, fmt.Errorf("the check has reached its limit of %d frames", MostFrames))
	}
	p.call(func() (err error) {
		for _, frame := range frames {
			err = cmp.Or(err, p.interceptor.send(frame))
		}
		return err
	})
}

// receive returns the next frame from the peer, unless none comes by the deadline.
func (p *peer) receive(deadline time.Time) (a answer, ok bool) {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for p.err == nil {
		select {
		case a = <-p.interceptor.answers:
			if a.Src == p.dialer.Node.Path.Dst {
				return a, true
			}
		case <-p.ctx.Done():
			p.err = p.ctx.Err()
		case <-timer.C:
			return a, false
		}
	}
	return a, false
}
