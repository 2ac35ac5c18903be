package sender

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/verify"
	"github.com/rocegen/rocegen/roce"
)

// Stream is the connections to one store, or to a row of lists. Summary and
// Progress may be called at any time, and its other methods one at a time.
type Stream struct {
	sender  *Sender
	options StreamOptions
	// transport is the sender's, unless SetTransport has changed it.
	transport rc.Transport
	qps       []*queuePair
	feeds     []*feed // by worker
	// used, if not 0, is how many of the queue pairs a run sends on.
	used    int
	regions []verifiedRegion
	closed  bool
	// failed counts the queue pairs that were given up, under Apart.
	failed  atomic.Int32
	endless bool // the last load was

	// What the connector may set.
	settle        time.Duration // the default of StreamOptions.Settle
	lengthGiven   bool          // the user told the region's length, not the collector
	imaginedSlots uint64        // takes the place of a region's length
	extra         []*queuePair  // carry no data, and are ended with the stream
	beforeClose   func() error
	// beforeLongMessage is called before the first message of several frames.
	beforeLongMessage func() error
	leaveOpen         bool
	told              *dta.Usage // by the REQs, if they had an intent

	// mayOverwrite says that plain operations may change a store's file.
	mayOverwrite bool

	writes writeQueue // for the first queue pair

	mutex      sync.Mutex
	joined     []*Stream // for the other primitives of a mix
	comparison verify.Comparison
	offered    float64 // reports a second, in the last run that had a rate
}

// feed is one worker's queue pairs of a stream, and what it has fed them over all
// runs. It belongs to that worker.
type feed struct {
	index  int
	worker *endpoint.Worker
	qps    []*queuePair
	pool   rc.Pool

	reports        uint64
	byPrimitive    dta.Counts
	started, ended clock.Time // of the data; 0 until known
	unsentAt       clock.Time
	pacedUntil     clock.Time    // the end of the time that the reports were given
	behind         time.Duration // that the pace has lost for good
	changed        bool          // a connection has changed its state
	running        bool
	held           time.Duration
	_              [64]byte // keeps two workers' counts off one cache line
}

func (f *feed) newQueuePair(port uint16) *queuePair {
	return &queuePair{port: port, worker: f.worker, feed: f}
}

// Connect connects to a store.
func (s *Sender) Connect(ctx context.Context, o StreamOptions) (*Stream, error) {
	if senders := len(s.Node.Addresses); senders > 1 && !o.Primitive.Traits().Lists {
		o.QPs = cmp.Or(o.QPs, senders)
	}
	if err := o.Check(&s.options); err != nil {
		return nil, err
	}
	o.Port = o.FirstPort()
	st := &Stream{sender: s, options: o, transport: s.options.Transport}
	for i, worker := range s.Node.Workers {
		st.feeds = append(st.feeds, &feed{index: i, worker: worker})
	}
	if err := st.open(ctx); err != nil {
		return nil, errors.Join(err, st.Close())
	}
	return st, nil
}

func (st *Stream) open(ctx context.Context) error {
	s := st.sender
	o := &st.options
	if err := o.connector().connect(ctx, st); err != nil {
		return err
	}
	greeted := s.Now()
	if len(st.qps) < len(st.feeds) && !o.joins {
		s.notice("%d of the %d queues will send: a queue pair's frames must stay in order, so each uses one queue, "+
			"and the number of connections caps the rate", len(st.qps), len(st.feeds))
	}
	if !o.Bare {
		if err := st.protect(ctx); err != nil {
			return err
		}
	}
	if o.Reliable {
		st.SetTransport(rc.Reliable)
	}
	if !o.Bare {
		if err := st.Reshape(o.Shape); err != nil {
			return err
		}
	}
	if err := st.Join(ctx, o.Mix); err != nil {
		return err
	}
	settle := *cmp.Or(o.Settle, &st.settle)
	if settle > 0 {
		s.tell("waiting %v for the collector to settle", settle)
	}
	if err := s.Sleep(ctx, greeted.Add(settle).Sub(s.Now())); err != nil || !o.Verify {
		return err
	}
	return st.startVerifying(ctx)
}

// ports returns the RDMA-CM port of each queue pair that is wanted.
func (st *Stream) ports() (ports []uint16) {
	o := &st.options
	if !o.Primitive.Traits().Lists {
		return slices.Repeat([]uint16{o.Port}, cmp.Or(o.QPs, len(st.feeds)))
	}
	if o.QPs > 1 {
		st.sender.notice("a list takes one queue pair at a time, so %v does nothing for %v; "+
			"use %v", option.QueuePairs, o.Primitive, option.Lists)
	}
	for list := o.Shard.Index; list < max(1, o.Lists); list += max(1, o.Shard.Count) {
		ports = append(ports, o.Port+uint16(list))
	}
	return ports
}

// params returns our side of one of so many queue pairs.
func (st *Stream) params(f *feed, flow roce.Flow, count int) endpoint.Params {
	return endpoint.Params{Flow: flow, LocalQPN: st.options.LocalQPN, Transport: st.sender.transport(&f.pool, count)}
}

func (st *Stream) adopt(qp *queuePair) {
	qp.worker.Call(func(clock.Time) {
		qp.conn.SetRKey(qp.region.RKey)
		qp.conn.OnChange = func(clock.Time, *endpoint.Conn) { qp.feed.changed = true }
		qp.feed.qps = append(qp.feed.qps, qp)
	})
	st.qps = append(st.qps, qp)
}

// Layout returns the layout of the store, as the collector and the options made it.
func (st *Stream) Layout() dta.Layout { return st.qps[0].target.Layout }

// Use makes later runs send on the first n queue pairs alone, or with 0 on all.
// It returns how many that is, which is fewer if the collector granted fewer.
func (st *Stream) Use(n int) int {
	for _, joined := range st.joined {
		if !joined.options.Primitive.Traits().Lists {
			joined.Use(n)
		}
	}
	st.used = min(n, len(st.qps))
	return cmp.Or(st.used, len(st.qps))
}

// SetTransport changes the transport between two runs, from one that awaits ACKs to another.
func (st *Stream) SetTransport(t rc.Transport) {
	if t == st.transport {
		return
	}
	st.transport = t
	for _, qp := range st.qps {
		qp.worker.Call(func(clock.Time) {
			q := qp.conn.Requester
			q.SetTransport(t)
			qp.ledger.writtenOff = q.Counters.Sent - q.Acked
			qp.ledger.entries = nil // the positions in the queue start anew
		})
	}
}

// Err returns why the stream is of no more use, or nil.
func (st *Stream) Err() (err error) {
	for _, member := range st.all() {
		for _, f := range member.feeds {
			f.worker.Call(func(now clock.Time) { err = cmp.Or(err, member.feedError(now, f)) })
		}
	}
	return err
}

// feedError runs on the feed's worker.
func (st *Stream) feedError(now clock.Time, f *feed) error {
	if err := f.worker.Endpoint.Err(now, st.sender.timeout()); err != nil {
		return err
	}
	for _, qp := range f.qps {
		if err := st.sender.failure(qp); err != nil {
			return err
		}
	}
	return nil
}

// Close disconnects, unless the connections are to be left open. Summary still
// works afterwards.
func (st *Stream) Close() (err error) {
	if st.closed {
		return nil
	}
	st.closed = true
	if st.beforeClose != nil {
		err = st.beforeClose()
	}
	if len(st.qps) > 0 {
		st.qps[0].worker.Call(func(clock.Time) { st.writes.stopped = true })
	}
	for _, qp := range st.qps {
		err = cmp.Or(err, qp.teller.close())
	}
	var jobs []*endpoint.Job
	for _, f := range st.feeds {
		var conns []*endpoint.Conn
		for _, qp := range f.qps {
			conns = append(conns, qp.conn)
		}
		if !st.leaveOpen {
			jobs = append(jobs, f.worker.Disconnect(conns))
			continue
		}
		f.worker.Call(func(clock.Time) {
			for _, c := range conns {
				f.worker.Endpoint.Remove(c)
			}
		})
	}
	for _, job := range jobs {
		job.Wait()
	}
	for _, qp := range st.extra {
		qp.disconnect()
	}
	for _, joined := range st.joined {
		err = errors.Join(err, joined.Close())
	}
	return err
}
