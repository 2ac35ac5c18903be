// Package sender owns a run: it feeds a workload into queue pairs that package connect has made,
// and waits until the fate of every frame is known. A [Stream] is the queue pairs to one store,
// and [Stream.Run] sends a [Load] on them.
//
// Apart from the reading of a file, the package starts no goroutine and reads no clock. It waits
// only for its workers, so it runs unchanged under the scheduler of a simulation.
package sender

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/verify"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

var be = binary.BigEndian

// Stream is the queue pairs to one store, or to a row of lists. Summary and
// Progress may be called at any time, and its other methods one at a time.
type Stream struct {
	dialer  *connect.Dialer
	request connect.Request
	group   *connect.Group
	// mix, if not zero, has the request's primitive and those of the joined streams.
	mix       workload.Mix
	transport rc.Transport
	qps       []*queuePair
	feeds     []*feed // by worker
	// used, if not 0, is how many of the queue pairs a run sends on.
	used    int
	regions []verifiedRegion
	lastRun *Run // until the regions' models have caught up with it
	closed  bool
	// failed counts the queue pairs of isolated sources that were given up.
	failed  atomic.Int32
	endless bool // the last load was
	// mayOverwrite says that plain operations may change a store's file.
	mayOverwrite bool

	writes writeQueue // for the first queue pair

	mutex  sync.Mutex
	joined []*Stream // for the other primitives of a mix
	// outcome has the parts of the summary that are known only between runs.
	outcome scenario.Summary
}

// feed is one worker's queue pairs of a stream, and what it has fed them over all
// runs. It belongs to that worker.
type feed struct {
	index  int
	worker *endpoint.Worker
	qps    []*queuePair
	pool   *rc.Pool

	reports        uint64
	byPrimitive    dta.Counts
	started, ended clock.Time // of the data; 0 until known
	unsentAt       clock.Time
	pacedUntil     clock.Time    // the end of the time that the reports were given
	behind         time.Duration // that the pace has lost for good
	changed        bool          // a connection has changed its state
	running        bool
	held           time.Duration

	// For the queue pairs whose rings have a head.
	heads           []*queuePair
	lagging         time.Duration
	consumedLatency result.Histogram

	_ [64]byte // keeps two workers' counts off one cache line
}

// queuePair is one connection of a stream. It belongs to its worker.
type queuePair struct {
	connect.QueuePair
	feed *feed

	target dta.Target
	writer dta.Writer
	// records is the writer if that writes a user's records, and head is nil unless their ring has one.
	records *dta.RecordWriter
	head    *head
	teller  *connect.Teller // nil unless the collector records how its store is written
	model   *verify.Model   // of its region, if the stream verifies

	ledger          ledger
	abandonedFrames uint64
	broken          bool // a message was broken off, so nothing more can be sent
	// frozen, if set, stands for the requester's counts while it READs for a verification.
	frozen *frozen

	signals  bool // a report has asked for immediate data
	stripped bool // and the collector would not take it
}

// frozen is what a queue pair had done with data.
type frozen struct {
	rc.Counters
	ackedAt clock.Time
}

// Connect connects to the store of a request, and to those of the other primitives of a mix. The
// request's transport may be another than the dialer's, if both await ACKs.
func Connect(ctx context.Context, d *connect.Dialer, r connect.Request, mix workload.Mix) (*Stream, error) {
	r, mix = ForMix(r, mix)
	if err := Check(d, r, mix); err != nil {
		return nil, err
	}
	st, err := open(ctx, d, r, mix)
	if err == nil && len(st.qps) < len(st.feeds) {
		d.Notice("%d of the %d queues will send: a queue pair's frames must stay in order, so each uses one queue, "+
			"and the number of connections caps the rate", len(st.qps), len(st.feeds))
	}
	return st, err
}

func open(ctx context.Context, d *connect.Dialer, r connect.Request, mix workload.Mix) (_ *Stream, err error) {
	st := &Stream{dialer: d, request: r, transport: d.Transport()}
	r.Vet = func(qp *connect.QueuePair) error {
		_, err := st.target(qp, 0)
		return err
	}
	if st.group, err = d.Connect(ctx, r); err != nil {
		return nil, err
	}
	for i, worker := range d.Node.Workers {
		st.feeds = append(st.feeds, &feed{index: i, worker: worker, pool: st.group.Pools[i]})
	}
	for _, connected := range st.group.QueuePairs {
		st.adopt(connected)
	}
	if err := st.prepare(ctx, mix); err != nil {
		return nil, errors.Join(err, st.Close())
	}
	return st, nil
}

func (st *Stream) adopt(connected *connect.QueuePair) {
	qp := &queuePair{QueuePair: *connected, feed: st.feeds[connected.WorkerIndex]}
	if qp.ledger.failure = qp.Unconnected; qp.Unconnected != nil {
		st.failed.Add(1)
	}
	qp.Worker.Call(func(clock.Time) {
		qp.Conn.OnChange = func(clock.Time, *endpoint.Conn) { qp.feed.changed = true }
		qp.feed.qps = append(qp.feed.qps, qp)
	})
	st.qps = append(st.qps, qp)
}

// prepare makes a stream that has its queue pairs ready for its first run.
func (st *Stream) prepare(ctx context.Context, mix workload.Mix) error {
	d := st.dialer
	connected := d.Now()
	if err := st.protect(ctx); err != nil {
		return err
	}
	st.SetTransport(connect.TransportOf(st.request.Transport))
	if err := st.Reshape(st.request.Options, mix); err != nil {
		return err
	}
	if err := st.Join(ctx, mix); err != nil {
		return err
	}
	if err := d.Settle(ctx, cmp.Or(st.request.Settle, st.group.Settle), connected); err != nil {
		return err
	}
	if err := st.findPointers(ctx); err != nil || !st.request.Verify {
		return err
	}
	return st.startVerifying(ctx)
}

// Layout returns the layout of the store, as the collector and the options made it.
func (st *Stream) Layout() dta.Layout { return st.qps[0].target.Layout }

// Attributes describes the queue pairs of a stream that will run no load.
func (st *Stream) Attributes() []connect.Attributes { return st.group.Attributes() }

// Use makes later runs send on the first n queue pairs alone, or with 0 on all.
// It returns how many that is, which is fewer if the collector granted fewer.
func (st *Stream) Use(n int) int {
	for _, joined := range st.joined {
		if !joined.request.Traits().Lists {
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
		qp.Worker.Call(func(clock.Time) {
			q := qp.Conn.Requester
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
			f.worker.Call(func(now clock.Time) {
				err = cmp.Or(err, f.worker.Endpoint.Err(now, st.dialer.Timeout()))
				for i := 0; i < len(f.qps) && err == nil; i++ {
					err = f.qps[i].Failure()
				}
			})
		}
	}
	return err
}

// Close disconnects, unless the connections are to be left open. Summary still
// works afterwards.
func (st *Stream) Close() (err error) {
	if st.closed {
		return nil
	}
	st.closed = true
	for _, qp := range st.qps {
		err = cmp.Or(err, qp.teller.Close())
	}
	err = errors.Join(err, st.group.Close(st.stop()))
	for _, joined := range st.joined {
		err = errors.Join(err, joined.Close())
	}
	return err
}

// stop ends the posting of a program's WRITEs, and returns what the queue pairs have carried.
func (st *Stream) stop() *connect.Outcome {
	done := st.Progress()
	o := &connect.Outcome{Err: st.Err(), Messages: done.Acked, Seconds: done.Seconds()}
	if !st.dialer.Transport().AwaitsAcks() {
		o.Messages = done.Sent
	}
	qp := st.qps[0]
	qp.Worker.Call(func(clock.Time) {
		st.writes.stopped = true
		o.InMessage, o.Abandoned, o.Head = qp.broken, qp.abandonedFrames > 0, dta.HeadOf(qp.writer)
	})
	if mtu := st.dialer.Node.MTU; qp.writer != nil {
		frames, bytes := qp.target.Cost(mtu)
		size := max(qp.target.Size, int(bytes/frames+0.5))
		o.MessageLen = uint64(size)
		o.Messages /= uint64(mtu.Frames(size))
	}
	return o
}
