package sender

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/roce"
)

// handshake is one RDMA-CM connection in the making. Its worker sends and
// repeats the messages, so any number of handshakes can be begun and then finished.
type handshake struct {
	sender   *Sender
	port     uint16
	feed     *feed
	params   endpoint.Params
	patience time.Duration
	// mutual offers to serve as many READs as it asks for. perftest grants no more than that.
	mutual bool

	qp    *queuePair
	depth uint8 // of the last REQ
	err   error // of begin
}

// begin sends the REQ.
func (h *handshake) begin() {
	s := h.sender
	qp := h.feed.newQueuePair(h.port)
	h.qp = qp
	h.params.Receiver = qp.inbox.receiver()
	profile := *s.options.Profile
	profile.InitiatorDepth = min(profile.InitiatorDepth, uint8(h.params.Transport.Outstanding))
	h.depth = profile.InitiatorDepth
	if h.mutual {
		profile.ResponderResources = h.depth
	}
	qp.worker.Call(func(now clock.Time) {
		qp.conn, h.err = qp.worker.Endpoint.Connect(now, h.params, h.port, profile, h.patience)
	})
	if h.err == nil {
		s.tell("REQ  to %v port %d: our QPN %#x, path MTU %d",
			h.params.Flow.Dst, h.port, qp.conn.LocalQPN, h.params.Transport.MTU)
	}
}

// modestDepth is the most READs and atomics in flight that a ConnectX grants.
const modestDepth = 16

// finish waits for the connection. It asks again after a stale connection, which
// the collector ends as it rejects ours, and once more if it may have asked for too much.
func (h *handshake) finish(ctx context.Context) (*queuePair, error) {
	const staleTries, pause = 10, 50 * time.Millisecond
	for try := 1; ; try++ {
		err := h.awaitAnswer(ctx)
		if err == nil {
			return h.qp, nil
		}
		if rejectedFor(err, cm.StaleConnection) && try < staleTries {
			h.sender.tell("%v: the collector ends an earlier connection; trying again", cm.StaleConnection)
			err = h.sender.Sleep(ctx, pause) // the queue pair stays claimed, so that the DREQ is answered
		}
		if h.depth > modestDepth && rejectedFor(err, cm.FewResources, cm.ConsumerReject) && !listIsBusy(err) {
			h.sender.tell("REJ  asking once more, for %d READs and atomics in flight", modestDepth)
			h.params.Transport.Outstanding = modestDepth
			err = nil
		}
		h.qp.disconnect()
		if err != nil {
			return nil, err
		}
		h.begin()
	}
}

// run is begin and finish.
func (h handshake) run(ctx context.Context) (*queuePair, error) {
	h.begin()
	return h.finish(ctx)
}

func (h *handshake) awaitAnswer(ctx context.Context) error {
	if h.err != nil {
		return h.err
	}
	s := h.sender
	qp := h.qp
	var refusal error
	_, err := s.await(ctx, qp, clock.Never, func(clock.Time) bool {
		if qp.conn.State() == cm.Requesting {
			return false
		}
		qp.reply = *qp.conn.CM.Reply()
		refusal = s.handshakeError(qp, h.patience)
		return true
	})
	if err := cmp.Or(err, refusal); err != nil {
		return err
	}
	qp.mark = dta.ParseMark(qp.reply.Private[:])
	s.tell("REP  its QPN %#x, first PSN %d, responder resources %d",
		qp.reply.QPN, qp.reply.PSN, qp.reply.ResponderResources)
	if private := trimPadding(qp.reply.Private[:]); len(private) > 0 && qp.mark == nil {
		s.tell("REP  its private data: %s", showData(private))
	}
	s.tell("RTU  sent")
	return nil
}

// persist calls try until it works, for as long as Options.Wait allows and the
// collector is merely not up.
func (s *Sender) persist(ctx context.Context, try func() error) error {
	const pause = 200 * time.Millisecond
	giveUp := s.Now().Add(s.options.Wait - pause)
	for told := false; ; told = true {
		err := try()
		if !notUp(err) || s.Now() >= giveUp {
			return err
		}
		if !told {
			s.notice("waiting up to %v for the collector: %v", s.options.Wait, err)
		}
		if err := s.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func notUp(err error) bool {
	return errors.Is(err, ErrSilent) || errors.Is(err, route.ErrUnreachable) ||
		errors.Is(err, datapath.ErrLinkDown) || rejectedFor(err, cm.InvalidService, cm.ConsumerReject)
}

// flow returns the headers for a new connection, with the next hop as it is now.
func (s *Sender) flow(ctx context.Context) (flow roce.Flow, err error) {
	flow = s.Node.Flow()
	flow.DstMAC, err = s.Node.Resolve(ctx)
	return flow, err
}
