package connect

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// QueuePair is one connection, and what its connector found out. Conn belongs to Worker, and the
// rest does not change once the group has it.
type QueuePair struct {
	Conn        *endpoint.Conn
	Worker      *endpoint.Worker
	WorkerIndex int

	Port   uint16
	Reply  cm.Reply
	Region dta.Region
	// Mark is there if the collector is rocegen's own.
	Mark *dta.Mark
	// Head is that of a resumed list, when it was resumed.
	Head *uint64
	// Unconnected is why one of many senders never got its connection. It then has an idle
	// requester and another's region, so that it takes its share of the keys like any other.
	Unconnected error

	dialer *Dialer
	inbox  *inbox
}

// Usable reports whether the queue pair takes more frames. It runs on the worker.
func (qp *QueuePair) Usable() bool {
	q := qp.Conn.Requester
	return q.Err() == nil && q.Overtaken == 0 && qp.Conn.State() == cm.Established
}

// GrantsResources reports whether the peer takes READs and atomics, as far as it has told.
func (qp *QueuePair) GrantsResources() bool {
	return qp.Conn.CM == nil || qp.Reply.ResponderResources > 0
}

// Name returns the collector as messages name it.
func (qp *QueuePair) Name() string { return qp.dialer.name(qp.Port) }

// StoreLen returns the length of a store of rocegen's collector.
func (qp *QueuePair) StoreLen() uint64 {
	return cmp.Or(qp.Mark.Slots*uint64(qp.Mark.SlotLen), qp.Region.Len)
}

// CheckLength refuses to divide a store of rocegen's collector otherwise than its queries do.
func (qp *QueuePair) CheckLength(r *Request, length uint64) error {
	if qp.Mark == nil || r.Tests() || length == qp.StoreLen() {
		return nil
	}
	return usage.Errorf("%s has a %v store of %d bytes, not %d, and queries would miss what is written; drop "+
		"%v, or start a collector with other %v",
		qp.Name(), qp.Mark.Primitive, qp.StoreLen(), length, option.RegionLength, option.CollectorSlots)
}

// disconnect ends a connection that the group has not adopted.
func (qp *QueuePair) disconnect() {
	if qp.Conn != nil {
		qp.Worker.Disconnect([]*endpoint.Conn{qp.Conn}).Wait()
	}
}

// inbox keeps the first few SENDs from the collector. It belongs to the worker.
type inbox struct{ messages [][]byte }

func (in *inbox) receiver() rc.Receiver {
	const most = 16
	return &rc.Inbox{Take: func(message []byte) {
		if len(in.messages) < most {
			in.messages = append(in.messages, message)
		}
	}}
}

// Await asks done on the worker, at every poll, until it says yes, the
// deadline passes, ctx ends or the link fails. It reports whether done was the reason.
func (qp *QueuePair) Await(ctx context.Context, deadline clock.Time, done func(clock.Time) bool) (ok bool, err error) {
	qp.Worker.Go(ctx, func(now clock.Time) (clock.Time, bool) {
		ok = done(now)
		if !ok {
			err = cmp.Or(ctx.Err(), qp.Worker.Endpoint.Err(now, qp.dialer.Timeout()))
		}
		return deadline, ok || err != nil || now >= deadline
	}).Wait()
	return ok, err
}

// AwaitUsable is Await with no deadline, which also ends with the queue pair's failure.
func (qp *QueuePair) AwaitUsable(ctx context.Context, done func(clock.Time) bool) error {
	var failure error
	_, err := qp.Await(ctx, clock.Never, func(now clock.Time) bool {
		failure = qp.Failure()
		return failure != nil || done(now)
	})
	return cmp.Or(failure, err)
}

// receive waits for the next SEND from the collector. It returns nil if none has
// come by the deadline.
func (qp *QueuePair) receive(ctx context.Context, deadline clock.Time) (message []byte, err error) {
	ok, err := qp.Await(ctx, deadline, func(clock.Time) bool {
		if len(qp.inbox.messages) == 0 {
			return qp.Conn.State() != cm.Established
		}
		message = qp.inbox.messages[0]
		qp.inbox.messages = qp.inbox.messages[1:]
		return true
	})
	if ok && message == nil {
		return nil, fmt.Errorf("%s %w right after it accepted; read its log", qp.Name(), ErrDisconnected)
	}
	return message, err
}

// Locate finds the PSN that the collector expects on an idle queue pair, with probes that are behind
// it, or anywhere. Silence until the deadline is no error, and found is false.
func (qp *QueuePair) Locate(
	ctx context.Context, anywhere bool, deadline clock.Time,
) (psn roce.PSN, found bool, err error) {
	return qp.probe(ctx, deadline, func(now clock.Time) { qp.Conn.Requester.Locate(now, anywhere) })
}

// probe waits for the answer to the probes that start sets off.
func (qp *QueuePair) probe(
	ctx context.Context, deadline clock.Time, start func(now clock.Time),
) (psn roce.PSN, found bool, err error) {
	q := qp.Conn.Requester
	qp.Worker.Call(func(now clock.Time) {
		start(now)
		qp.Conn.Kick()
	})
	found, err = qp.Await(ctx, deadline, func(clock.Time) bool { return q.Idle() || !qp.Usable() })
	qp.Worker.Call(func(clock.Time) {
		q.StopLocating()
		psn = q.PSN()
		err = cmp.Or(err, qp.Failure())
	})
	return psn, found, err
}

// Attributes describe a connected queue pair to code that sends requests of its own making on it.
type Attributes struct {
	Flow roce.Flow
	// LocalQPN is 0 for a queue pair that was set up by other means, whose peer decides it.
	LocalQPN, RemoteQPN roce.QPN
	// PSN is the one that the peer expects next.
	PSN    roce.PSN
	MTU    roce.MTU
	Region dta.Region
	// NoResources says that the peer's REP grants no READ or atomic.
	NoResources bool
}

// Attributes describes the queue pairs of a group that will run no load. Their requesters stay idle, and
// must not be shown the answers to the caller's requests.
func (g *Group) Attributes() (all []Attributes) {
	for _, qp := range g.QueuePairs {
		qp.Worker.Call(func(clock.Time) {
			c := qp.Conn
			a := Attributes{
				Flow: c.Flow, RemoteQPN: c.RemoteQPN, PSN: c.Requester.PSN(), MTU: c.Requester.MTU(), Region: qp.Region,
				NoResources: !qp.GrantsResources(),
			}
			a.Region.Len = cmp.Or(g.request.RegionLength, a.Region.Len)
			if c.CM != nil {
				a.LocalQPN = c.LocalQPN
			}
			all = append(all, a)
		})
	}
	return all
}
