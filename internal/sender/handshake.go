package sender

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/roce"
)

// lane is one queue pair of a stream. Its conn, inbox and writer belong to its
// worker.
type lane struct {
	port   uint16
	worker int
	conn   *endpoint.Conn
	inbox  inbox
	reply  cm.Reply
	region dta.Region
	mark   *dta.Mark
	target dta.Target
	writer dta.Writer

	head      *uint64 // of a resumed list, when the run began
	abandoned bool    // posted frames were never sent
	signals   bool    // a report has asked for immediate data
	stripped  bool    // and the collector would not take it
}

func (l *lane) usable() bool {
	return l.conn.Requester.Err() == nil && l.conn.State() == cm.Established
}

// inbox keeps the first few SENDs from the collector.
type inbox struct{ messages [][]byte }

func (*inbox) Ready() bool { return true }

func (in *inbox) Receive(p *roce.Packet) {
	const most = 16
	if p.Opcode.Is(roce.IsSend) && len(in.messages) < most {
		in.messages = append(in.messages, bytes.Clone(p.Payload))
	}
}

// attempt is all that one handshake needs.
type attempt struct {
	port     uint16
	worker   int
	params   endpoint.Params
	patience time.Duration
}

const stockAdvice = "DTA's stock collector takes one connection a port in its lifetime: restart it, or use `rocegen connect` once and then Options.Resume"

// rejection is a REJ.
type rejection struct {
	cm.Rejection
	who string
}

func (r *rejection) Unwrap() error { return ErrRejected }

func (r *rejection) Error() string {
	advice := r.Reason.Advice()
	if bytes.HasPrefix(r.Private[:], []byte(dta.ListBusy)) {
		advice = "another sender is writing to that list, and a list takes one at a time; stop that sender, or use other lists"
	}
	return fmt.Sprintf("%s %v the connection: %v; %s", r.who, ErrRejected, r.Reason, advice)
}

// await runs on a lane's worker until done reports true, ctx ends or the link or
// the deadline does. It reports whether done was the reason.
func (s *Sender) await(ctx context.Context, l *lane, deadline clock.Time, done func(now clock.Time) bool) (ok bool, err error) {
	worker := s.Station.Workers[l.worker]
	worker.Do(ctx, func(now clock.Time) (clock.Time, bool) {
		if ok = done(now); !ok {
			err = errors.Join(ctx.Err(), worker.Err(now, s.timeout()))
		}
		return deadline, ok || err != nil || now >= deadline
	})
	return ok, err
}

// handshake makes one connection. It tries again after a stale connection,
// which the collector ends as it rejects ours.
func (s *Sender) handshake(ctx context.Context, a attempt) (*lane, error) {
	const staleTries, pause = 10, 50 * time.Millisecond
	for try := 1; ; try++ {
		l, err := s.handshakeOnce(ctx, a)
		var rejected *rejection
		stale := errors.As(err, &rejected) && rejected.Reason == cm.StaleConnection && try < staleTries
		if stale {
			s.options.OnEvent(fmt.Sprintf("%v: the collector ends an earlier connection; trying again", rejected.Reason))
			err = sleep(ctx, pause) // the queue pair stays claimed, so that the DREQ is answered
		}
		if (stale || err != nil) && l.conn != nil {
			s.drop(l)
		}
		if err != nil {
			return nil, err
		}
		if !stale {
			return l, nil
		}
	}
}

func (s *Sender) drop(l *lane) { s.Station.Workers[l.worker].Disconnect([]*endpoint.Conn{l.conn}) }

func (s *Sender) handshakeOnce(ctx context.Context, a attempt) (l *lane, err error) {
	l = &lane{port: a.port, worker: a.worker}
	a.params.Receiver = &l.inbox
	worker := s.Station.Workers[a.worker]
	worker.Call(func(now clock.Time) {
		l.conn, err = worker.Connect(now, a.params, a.port, *s.options.Profile, a.patience)
	})
	if err != nil {
		return l, err
	}
	s.options.OnEvent(fmt.Sprintf("REQ  to %v port %d: our QPN %#x, path MTU %d", a.params.Flow.Dst, a.port, l.conn.LocalQPN, a.params.Transport.MTU))
	var state cm.State
	var delayed bool
	rejected := &rejection{who: s.name(a.port)}
	_, err = s.await(ctx, l, clock.Never, func(clock.Time) bool {
		state, l.reply, rejected.Rejection = l.conn.State(), *l.conn.CM.Reply(), *l.conn.CM.Rejection()
		delayed = l.conn.CM.Delayed()
		return state != cm.Requesting
	})
	switch {
	case err != nil:
		return l, err
	case state == cm.Rejected:
		return l, rejected
	case state == cm.TimedOut && delayed:
		return l, fmt.Errorf("%s is %w: its host has the connect request (MRA), but the program did not accept it in %v; raise Link.Timeout if it is only slow. %s",
			s.name(a.port), ErrSilent, a.patience.Round(100*time.Millisecond), stockAdvice)
	case state == cm.TimedOut:
		return l, fmt.Errorf("%s is %w: no answer to the connect request in %v; check that it runs and can reach %v, and that UDP 4791 is open both ways "+
			"(`rocegen doctor %v` tests the path). %s",
			s.name(a.port), ErrSilent, a.patience.Round(100*time.Millisecond), a.params.Flow.Src, a.params.Flow.Dst, stockAdvice)
	}
	l.mark = dta.ParseMark(l.reply.Private[:])
	s.options.OnEvent(fmt.Sprintf("REP  its QPN %#x, first PSN %d, responder resources %d", l.reply.QPN, l.reply.PSN, l.reply.ResponderResources))
	s.options.OnEvent("RTU  sent")
	return l, nil
}

// receive waits for the lane's next SEND from the collector. It returns nil if
// none comes in time.
func (s *Sender) receive(ctx context.Context, l *lane) (message []byte, err error) {
	var over bool
	_, err = s.await(ctx, l, clock.Now()+s.timeout(), func(clock.Time) bool {
		if len(l.inbox.messages) > 0 {
			message, l.inbox.messages = l.inbox.messages[0], l.inbox.messages[1:]
			return true
		}
		over = l.conn.State() != cm.Established
		return over
	})
	if over {
		return nil, fmt.Errorf("%s %w right after it accepted; read its log", s.name(l.port), ErrDisconnected)
	}
	return message, err
}

// greet makes a connection and waits for the SEND that tells its region.
func (s *Sender) greet(ctx context.Context, a attempt) (*lane, error) {
	l, err := s.handshake(ctx, a)
	if err != nil {
		return nil, err
	}
	message, err := s.receive(ctx, l)
	var ok bool
	if l.region, ok = dta.ParseGreeting(message); ok {
		s.options.OnEvent(fmt.Sprintf("SEND its region: address %#x, %d bytes, rkey %#x", l.region.Addr, l.region.Len, l.region.RKey))
		return l, nil
	}
	s.drop(l)
	switch {
	case err != nil:
		return nil, err
	case message == nil:
		return nil, fmt.Errorf("%s accepted and then was %w: it did not SEND its memory region in %v, as a DTA collector does; for ib_write_bw use Options.Peer perftest",
			s.name(a.port), ErrSilent, s.timeout())
	}
	return nil, fmt.Errorf("%s is %w: its first SEND has %d bytes, not the %d that tell a memory region; check Options.Port", s.name(a.port), ErrUnsuitable, len(message), dta.GreetingLen)
}

// persist calls try until it works, for as long as Options.Wait allows and the
// collector is merely not up.
func (s *Sender) persist(ctx context.Context, try func(patience time.Duration) error) error {
	const pause = 200 * time.Millisecond
	start := time.Now()
	for told := false; ; told = true {
		err := try(s.timeout())
		var rejected *rejection
		notUp := errors.Is(err, ErrSilent) || errors.Is(err, route.ErrUnreachable) || errors.Is(err, datapath.ErrLinkDown) ||
			errors.As(err, &rejected) && (rejected.Reason == cm.InvalidService || rejected.Reason == cm.ConsumerReject)
		if !notUp || time.Since(start)+pause >= s.options.Wait {
			return err
		}
		if !told {
			s.notice("waiting up to %v for the collector: %v", s.options.Wait, err)
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// flow returns the headers for a new connection, with the next hop as it is now.
func (s *Sender) flow(ctx context.Context) (flow roce.Flow, err error) {
	flow = s.Station.Flow()
	flow.DstMAC, err = s.Station.Resolve(ctx)
	return flow, err
}

// locate finds the PSN that the collector expects on an idle lane. With a
// patience above 0, silence for that long is no error and found is false.
func (s *Sender) locate(ctx context.Context, l *lane, anywhere bool, patience time.Duration) (psn roce.PSN, found bool, err error) {
	q, deadline, started := l.conn.Requester, clock.Never, false
	if patience > 0 {
		deadline = clock.Now() + patience
	}
	found, err = s.await(ctx, l, deadline, func(now clock.Time) bool {
		if !started {
			started = true
			q.Locate(now, anywhere)
			l.conn.Kick()
		}
		return q.Idle() || q.Err() != nil || l.conn.State() != cm.Established
	})
	l.conn.Endpoint().Call(func(clock.Time) {
		q.StopLocating()
		if psn = q.PSN(); err == nil {
			err = s.laneError(l)
		}
	})
	return psn, found, err
}

// laneError returns why a lane is of no more use. It runs on the lane's worker.
func (s *Sender) laneError(l *lane) error {
	if q := l.conn.Requester; q.Err() != nil {
		return s.explain(l.port, q, l.conn.Endpoint().LinkStatus())
	}
	if l.conn.State() != cm.Established {
		return fmt.Errorf("%s %w (DREQ); it may be stopping or at its limit of connections: read its log and run again", s.name(l.port), ErrDisconnected)
	}
	return nil
}
