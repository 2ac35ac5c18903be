package connect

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
	group *Group
	// index is that of the queue pair in its group.
	index    int
	port     uint16
	params   endpoint.Params
	patience time.Duration
	// mutual offers to serve as many READs as it asks for. perftest grants no more than that.
	mutual bool

	qp    *QueuePair
	depth uint8 // of the last REQ
	err   error // of begin
}

// begin sends the REQ.
func (h *handshake) begin() {
	d := h.group.dialer
	qp := h.group.newQueuePair(h.index, h.port)
	h.qp = qp
	h.params.Receiver = qp.inbox.receiver()
	profile := d.profile
	profile.InitiatorDepth = min(profile.InitiatorDepth, uint8(h.params.Transport.Outstanding))
	h.depth = profile.InitiatorDepth
	if h.mutual {
		profile.ResponderResources = h.depth
	}
	qp.Worker.Call(func(now clock.Time) {
		qp.Conn, h.err = qp.Worker.Endpoint.Connect(now, h.params, h.port, profile, h.patience)
	})
	if h.err == nil {
		d.Tell("REQ  to %v port %d: our QPN %#x, path MTU %d",
			h.params.Flow.Dst, h.port, qp.Conn.LocalQPN, h.params.Transport.MTU)
	}
}

// modestDepth is the most READs and atomics in flight that a ConnectX grants.
const modestDepth = 16

// finish waits for the connection. It asks again after a stale connection, which
// the collector ends as it rejects ours, and once more if it may have asked for too much.
func (h *handshake) finish(ctx context.Context) (*QueuePair, error) {
	const staleTries, pause = 10, 50 * time.Millisecond
	for try := 1; ; try++ {
		err := h.awaitAnswer(ctx)
		if err == nil {
			return h.qp, nil
		}
		if rejectedFor(err, cm.StaleConnection) && try < staleTries {
			h.group.dialer.Tell("%v: the collector ends an earlier connection; trying again", cm.StaleConnection)
			err = h.group.dialer.Sleep(ctx, pause) // the queue pair stays claimed, so that the DREQ is answered
		}
		if h.depth > modestDepth && rejectedFor(err, cm.FewResources, cm.ConsumerReject) && !listIsBusy(err) {
			h.group.dialer.Tell("REJ  asking once more, for %d READs and atomics in flight", modestDepth)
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
func (h handshake) run(ctx context.Context) (*QueuePair, error) {
	h.begin()
	return h.finish(ctx)
}

func (h *handshake) awaitAnswer(ctx context.Context) error {
	if h.err != nil {
		return h.err
	}
	d := h.group.dialer
	qp := h.qp
	var refusal error
	_, err := qp.Await(ctx, clock.Never, func(clock.Time) bool {
		if qp.Conn.State() == cm.Requesting {
			return false
		}
		qp.Reply = *qp.Conn.CM.Reply()
		refusal = d.handshakeError(qp, h.patience)
		return true
	})
	if err := cmp.Or(err, refusal); err != nil {
		return err
	}
	qp.Mark = dta.ParseMark(qp.Reply.Private[:])
	d.Tell("REP  its QPN %#x, first PSN %d, responder resources %d",
		qp.Reply.QPN, qp.Reply.PSN, qp.Reply.ResponderResources)
	if private := trimPadding(qp.Reply.Private[:]); len(private) > 0 && qp.Mark == nil {
		d.Tell("REP  its private data: %s", showData(private))
	}
	d.Tell("RTU  sent")
	return nil
}

// persist calls try until it works, for as long as Options.Wait allows and the
// collector is merely not up.
func (d *Dialer) persist(ctx context.Context, try func() error) error {
	const pause = 200 * time.Millisecond
	giveUp := d.Now().Add(d.Options.Wait - pause)
	for told := false; ; told = true {
		err := try()
		if !notUp(err) || d.Now() >= giveUp {
			return err
		}
		if !told {
			d.Notice("waiting up to %v for the collector: %v", d.Options.Wait, err)
		}
		if err := d.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func notUp(err error) bool {
	return errors.Is(err, ErrSilent) || errors.Is(err, route.ErrUnreachable) ||
		errors.Is(err, datapath.ErrLinkDown) || rejectedFor(err, cm.InvalidService, cm.ConsumerReject)
}

// flow returns the headers for a new connection, with the next hop as it is now.
func (d *Dialer) flow(ctx context.Context) (flow roce.Flow, err error) {
	flow = d.Node.Flow()
	flow.DstMAC, err = d.Node.Resolve(ctx)
	return flow, err
}
