package sender

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/verify"
	"github.com/rocegen/rocegen/roce"
)

// queuePair is one connection of a stream. Its conn, inbox and writer belong to
// its worker.
type queuePair struct {
	port   uint16
	worker *endpoint.Worker
	feed   *feed
	conn   *endpoint.Conn
	inbox  inbox

	// What the connector found out.
	reply  cm.Reply
	region dta.Region
	mark   *dta.Mark // of rocegen's own collector
	head   *uint64   // of a resumed list, when the run began

	target dta.Target
	writer dta.Writer
	teller *teller       // nil unless the collector records how its store is written
	model  *verify.Model // of its region, if the stream verifies

	ledger          ledger
	abandonedFrames uint64
	broken          bool // a message was broken off, so nothing more can be sent
	// frozen, if set, stands for the requester's counts while it READs for a verification.
	frozen *frozen

	signals  bool // a report has asked for immediate data
	stripped bool // and the collector would not take it
}

func (qp *queuePair) usable() bool {
	q := qp.conn.Requester
	return q.Err() == nil && q.Overtaken == 0 && qp.conn.State() == cm.Established
}

// frozen is what a queue pair had done with data.
type frozen struct {
	rc.Counters
	ackedAt clock.Time
}

// disconnect ends a connection that the stream has not adopted.
func (qp *queuePair) disconnect() {
	if qp.conn != nil {
		qp.worker.Disconnect([]*endpoint.Conn{qp.conn}).Wait()
	}
}

// inbox keeps the first few SENDs from the collector.
type inbox struct{ messages [][]byte }

func (in *inbox) receiver() rc.Receiver {
	const most = 16
	return &rc.Inbox{Take: func(message []byte) {
		if len(in.messages) < most {
			in.messages = append(in.messages, message)
		}
	}}
}

// await asks done on a queue pair's worker, at every turn, until it says yes, the
// deadline passes, ctx ends or the link fails. It reports whether done was the reason.
func (s *Sender) await(
	ctx context.Context, qp *queuePair, deadline clock.Time, done func(now clock.Time) bool,
) (ok bool, err error) {
	qp.worker.Go(ctx, func(now clock.Time) (clock.Time, bool) {
		ok = done(now)
		if !ok {
			err = cmp.Or(ctx.Err(), qp.worker.Endpoint.Err(now, s.timeout()))
		}
		return deadline, ok || err != nil || now >= deadline
	}).Wait()
	return ok, err
}

// receive waits for the next SEND from the collector. It returns nil if none has
// come by the deadline.
func (s *Sender) receive(ctx context.Context, qp *queuePair, deadline clock.Time) (message []byte, err error) {
	ok, err := s.await(ctx, qp, deadline, func(clock.Time) bool {
		if len(qp.inbox.messages) == 0 {
			return qp.conn.State() != cm.Established
		}
		message = qp.inbox.messages[0]
		qp.inbox.messages = qp.inbox.messages[1:]
		return true
	})
	if ok && message == nil {
		return nil, fmt.Errorf("%s %w right after it accepted; read its log", s.name(qp.port), ErrDisconnected)
	}
	return message, err
}

// locate finds the PSN that the collector expects on an idle queue pair: see
// rc.Requester.Locate. Silence until the deadline is no error, and found is false.
func (s *Sender) locate(
	ctx context.Context, qp *queuePair, anywhere bool, deadline clock.Time,
) (psn roce.PSN, found bool, err error) {
	return s.probe(ctx, qp, deadline, func(now clock.Time) { qp.conn.Requester.Locate(now, anywhere) })
}

// probe waits for the answer to the probes that start sets off.
func (s *Sender) probe(
	ctx context.Context, qp *queuePair, deadline clock.Time, start func(now clock.Time),
) (psn roce.PSN, found bool, err error) {
	q := qp.conn.Requester
	qp.worker.Call(func(now clock.Time) {
		start(now)
		qp.conn.Kick()
	})
	found, err = s.await(ctx, qp, deadline, func(clock.Time) bool { return q.Idle() || !qp.usable() })
	qp.worker.Call(func(clock.Time) {
		q.StopLocating()
		psn = q.PSN()
		err = cmp.Or(err, s.failure(qp))
	})
	return psn, found, err
}
