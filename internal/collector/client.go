package collector

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/perftest"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// client is one run of perftest, with its queue pairs. It implements perftest.Host.
type client struct {
	service   *perftestService
	from, to  netip.Addr
	overCM    bool
	accepting atomic.Bool
	heard     clock.Time

	mutex sync.Mutex
	conns []*endpoint.Conn
}

func (c *client) add(conn *endpoint.Conn) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.conns = append(c.conns, conn)
}

// each runs f for each queue pair on its worker, and waits.
func (c *client) each(f func(now clock.Time, conn *endpoint.Conn)) {
	c.mutex.Lock()
	conns := slices.Clone(c.conns)
	c.mutex.Unlock()
	for _, conn := range conns {
		done := make(chan struct{})
		conn.Post(func(now clock.Time) {
			f(now, conn)
			close(done)
		})
		<-done
	}
}

func (c *client) Accepting(yes bool) { c.accepting.Store(yes) }

func (c *client) offerData() (*endpoint.Offer, *cm.Rejection) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.conns) == perftest.MaxQPs {
		return nil, &cm.Rejection{Reason: cm.NoResources}
	}
	p := c.service
	adopt := func(_ clock.Time, conn *endpoint.Conn) {
		if conn.State() == cm.Replying {
			c.add(conn)
		}
	}
	return &endpoint.Offer{Region: &p.region, Receiver: &p.collector.receiver, OnChange: adopt}, nil
}

func (c *client) Offer(theirs perftest.Record, mtu roce.MTU) (ours perftest.Record, err error) {
	p := c.service
	s := p.collector.Node
	ours = perftest.Record{Reads: theirs.Reads, QPN: theirs.QPN, RKey: p.region.RKey, Addr: p.region.Addr}
	if c.overCM { // the handshake has told all but the region
		return ours, nil
	}
	for _, addr := range append([]netip.Addr{c.to}, s.Addresses...) {
		if !ours.GID.IsValid() && addr.Is4() == theirs.GID.Is4() {
			ours.GID = addr
		}
	}
	if !ours.GID.IsValid() {
		return ours, fmt.Errorf("its GID %v is of another family than ours; choose another with -x", theirs.GID)
	}
	fixed := endpoint.Fixed{Peer: endpoint.Peer{Addr: theirs.GID, QPN: theirs.QPN}, AnyService: true}
	fixed.Responder = rc.ResponderConfig{
		MTU: mtu, PSN: theirs.PSN, Region: &p.region, Resources: mostResources, Receiver: &p.collector.receiver,
	}
	worker := s.Workers[len(c.conns)%len(s.Workers)]
	worker.Call(func(now clock.Time) {
		var conn *endpoint.Conn
		if conn, err = worker.Endpoint.Expect(now, fixed); err == nil {
			ours.QPN = conn.LocalQPN
			c.add(conn)
		}
	})
	return ours, err
}

func (c *client) Busy() bool {
	before := c.heard
	c.each(func(_ clock.Time, conn *endpoint.Conn) { c.heard = max(c.heard, conn.Heard) })
	return c.heard > before
}

// release ends the queue pairs. With -R the client waits for that.
func (c *client) release() {
	c.Accepting(false)
	c.each(func(now clock.Time, conn *endpoint.Conn) { conn.End(now) })
}

// sendChannel is the perftest.Channel of a client with -R.
type sendChannel struct {
	conn     *endpoint.Conn
	messages chan []byte
	patience time.Duration
	ctx      context.Context
	closed   context.CancelCauseFunc
}

func newSendChannel(ctx context.Context, patience time.Duration) *sendChannel {
	c := &sendChannel{messages: make(chan []byte, 1), patience: patience}
	c.ctx, c.closed = context.WithCancelCause(ctx)
	return c
}

func (c *sendChannel) inbox() rc.Receiver {
	return &rc.Inbox{Take: func(message []byte) {
		select {
		case c.messages <- message:
		default:
			c.closed(fmt.Errorf("it sends without waiting for answers, which %w the exchange", perftest.ErrMismatch))
		}
	}}
}

func (c *sendChannel) Send(message []byte) error {
	c.conn.Post(func(clock.Time) {
		c.conn.Requester.Post(&rc.Message{Operation: rc.Send, Length: len(message), Data: message})
	})
	return nil
}

func (*sendChannel) Buffered() int { return 0 }

func (c *sendChannel) Receive(int) ([]byte, error) {
	select {
	case message := <-c.messages:
		return message, nil
	case <-c.ctx.Done():
		return nil, context.Cause(c.ctx)
	case <-time.After(c.patience):
		return nil, os.ErrDeadlineExceeded
	}
}

// hangUp disconnects once the last answer has arrived, or a second later.
func (c *sendChannel) hangUp() {
	const pause, tries = 10 * time.Millisecond, 100
	ended := make(chan bool, 1)
	for try := 1; ; try++ {
		c.conn.Post(func(now clock.Time) {
			done := c.conn.Requester.Idle() || c.ctx.Err() != nil || try == tries
			if done {
				c.conn.End(now)
			}
			ended <- done
		})
		if <-ended {
			return
		}
		time.Sleep(pause)
	}
}
