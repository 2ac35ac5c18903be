package sender

import (
	"context"
	"fmt"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/roce"
)

// Remote is a queue pair that was set up by other means.
type Remote struct {
	QPN roce.QPN
	// PSN is the one that the queue pair expects next.
	PSN    roce.PSN
	Region dta.Region
}

// Fixed returns the connector that makes no handshake, and sends no DREQ. A blind
// stream of several queue pairs takes the QPNs that follow the remote's.
func Fixed(remote Remote) Connector { return fixed{remote: remote} }

type fixed struct {
	storePort
	remote Remote
}

func (fixed) check(o *StreamOptions, with *Options) error {
	if with.Transport.AwaitsAcks() || o.Primitive.Traits().Lists && o.Lists > 1 {
		return o.checkOneQueuePair()
	}
	return nil
}

func (f fixed) connect(ctx context.Context, st *Stream) error {
	s := st.sender
	st.lengthGiven = true
	count := 1
	if st.options.QPs > 1 || st.options.Primitive.Traits().Lists {
		count = len(st.ports())
	}
	if err := st.attachRow(ctx, f.remote, count); err != nil || !s.options.Transport.AwaitsAcks() {
		return err
	}
	// WRITEs with a PSN that is behind are acknowledged and thrown away, so ask
	// first. Silence may be a responder that ignores probes, which the first WRITE will show.
	askFor := s.timeout() / 3
	qp := st.qps[0]
	psn, found, err := s.locate(ctx, qp, false, s.Now().Add(askFor))
	var echoes bool
	var aimed int
	var answered roce.QPN
	qp.worker.Call(func(clock.Time) {
		echoes = qp.conn.Requester.Echoes()
		answered = qp.conn.AnsweredQPN
		aimed = qp.conn.Requester.Aimed()
	})
	name := s.name(st.options.Port)
	switch {
	case err != nil:
		return err
	case found && (psn.Sub(f.remote.PSN) < 0 || psn.Sub(f.remote.PSN) > min(1, aimed)): // a probe may have used ours
		return fmt.Errorf("%s is %w: its queue pair expects PSN %d, not %d, so nothing was sent; "+
			"give psn=%[3]d in Options.Remote", name, ErrUnsuitable, psn, f.remote.PSN)
	case !found && echoes:
		return fmt.Errorf("%s is %w: it acknowledges any old PSN, and does not tell which it expects, so nothing "+
			"was sent; reset its queue pair, and check the psn of Options.Remote", name, ErrUnsuitable)
	case !found && answered != 0:
		return fmt.Errorf("%s is %w: its ACKs arrive for queue pair %d, not for %d, so nothing was sent; "+
			"give that as Options.LocalQPN, or leave it out", name, ErrUnsuitable, answered, st.options.LocalQPN)
	}
	return nil
}

// attachRow adopts queue pairs with consecutive QPNs, from that of the remote.
func (st *Stream) attachRow(ctx context.Context, remote Remote, count int) error {
	var flow roce.Flow
	err := st.sender.persist(ctx, func() (err error) {
		flow, err = st.sender.flow(ctx)
		return err
	})
	for i := 0; i < count && err == nil; i++ {
		qp := st.feeds[i%len(st.feeds)].newQueuePair(st.options.Port)
		err = st.attach(qp, st.params(qp.feed, flow, count), remote, 0, nil)
		remote.QPN = (remote.QPN + 1) & roce.Mask24
	}
	return err
}

// attach adopts a queue pair that is already connected.
func (st *Stream) attach(qp *queuePair, p endpoint.Params, remote Remote, peerPSN roce.PSN, id *cm.Identity) error {
	// The source port follows from the QPN, so that the same Remote always gives
	// the same frames.
	p.Flow.SrcPort = sourcePort(uint32(remote.QPN))
	p.Transport.PSN = remote.PSN
	p.Receiver = &qp.inbox
	var err error
	qp.worker.Call(func(now clock.Time) { qp.conn, err = qp.worker.Endpoint.Attach(now, p, remote.QPN, peerPSN, id) })
	if err == nil {
		qp.region = remote.Region
		st.adopt(qp)
	}
	return err
}
