package sender

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// Remote is a queue pair that was set up by other means.
type Remote struct {
	QPN roce.QPN
	// PSN is the one that the queue pair expects next, unless FindPSN says to ask it.
	PSN     roce.PSN
	FindPSN bool
	Region  dta.Region
	// LocalQPN is the one that it answers to. If it is 0, its first answer tells.
	LocalQPN roce.QPN
	// Port, if not 0, keeps it for the store that would have that RDMA-CM port.
	Port uint16
	// Service is roce.RC or roce.UC.
	Service roce.Opcode
}

// Fixed returns the connector that makes no handshake, and sends no DREQ. A blind stream
// with more queue pairs than its one remote takes the QPNs that follow the remote's.
func Fixed(remotes ...Remote) Connector {
	return &fixed{remotes: remotes, taken: map[roce.QPN]bool{}}
}

type fixed struct {
	storePort
	remotes []Remote
	deaf    bool // the link hears nothing

	// mutex lets one stream connect at a time, as an answer to an unknown QPN must be
	// for the one queue pair that is asking.
	mutex sync.Mutex
	// taken is true while a stream has the queue pair, and false once it has left it at another PSN.
	taken map[roce.QPN]bool
}

// of returns the remotes of a stream, each with its port. Lists have one each.
func (f *fixed) of(o *StreamOptions) (remotes []Remote) {
	first := o.FirstPort()
	next := first
	lists := o.Primitive.Traits().Lists
	for _, r := range f.remotes {
		switch {
		case r.Port == 0 && lists:
			r.Port = next
			next++
		case r.Port == 0:
			r.Port = first
		case r.Port != first && (!lists || r.Port < first || int(r.Port-first) >= o.Lists):
			continue
		}
		remotes = append(remotes, r)
	}
	slices.SortStableFunc(remotes, func(a, b Remote) int { return cmp.Compare(a.Port, b.Port) })
	return remotes
}

func (f *fixed) check(o *StreamOptions, with *Options) error {
	remotes := f.of(o)
	wanted := o.QPs
	if o.Primitive.Traits().Lists {
		wanted = max(1, o.Lists)
	}
	for i, r := range remotes {
		switch {
		case r.Service == roce.UC && (o.Verify || o.effect().NeedsResources):
			return errUnreliable
		case o.Primitive.Traits().Lists && int(r.Port) != int(o.FirstPort())+i:
			return usage.Errorf("each list takes one %v, and that of port %d has none or two",
				option.Remote, int(o.FirstPort())+i)
		case o.needsRegion() && !o.Bare && cmp.Or(o.RegionLen, r.Region.Len) == 0:
			return usage.Errorf("the region of %v %d has no length; give addr=…,len=…,rkey=…, "+
				"which only SENDs go without", option.Remote, r.QPN)
		}
	}
	switch {
	case len(remotes) == 0:
		return usage.Errorf("no %v is for the %v store, of port %d", option.Remote, o.Primitive, o.FirstPort())
	case len(remotes) == 1 && (with.Transport.AwaitsAcks() || o.Primitive.Traits().Lists):
		return o.checkOneQueuePair()
	case len(remotes) > 1 && (o.LocalQPN != 0 || wanted != 0 && wanted != len(remotes)):
		return usage.Errorf("%v names %d queue pairs; have %v or %v agree, "+
			"and give each its own local-qpn in place of %v",
			option.Remote, len(remotes), option.QueuePairs, option.Lists, option.LocalQPN)
	}
	return nil
}

func (f *fixed) connect(ctx context.Context, st *Stream) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	st.lengthGiven = true
	remotes := f.of(&st.options)
	if len(remotes) == 1 && st.options.QPs > 1 && !st.options.Primitive.Traits().Lists {
		remotes = remotes[0].row(st.options.QPs)
	}
	if st.options.Primitive.Traits().Lists {
		ours := st.ports()
		remotes = slices.DeleteFunc(remotes, func(r Remote) bool { return !slices.Contains(ours, r.Port) })
	}
	for i, r := range remotes {
		taken, used := f.taken[r.QPN]
		if taken {
			return usage.Errorf("%v %d would serve two stores or senders at once; "+
				"give each its own, with the port of its store", option.Remote, r.QPN)
		}
		remotes[i].FindPSN = r.FindPSN || used
	}
	if err := f.attach(ctx, st, remotes); err != nil {
		return err
	}
	f.mark(remotes, true)
	st.beforeClose = func() error {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.mark(remotes, false)
		return nil
	}
	return nil
}

func (f *fixed) mark(remotes []Remote, taken bool) {
	for _, r := range remotes {
		f.taken[r.QPN] = taken
	}
}

// row returns so many remotes with consecutive QPNs. Only the first has r's LocalQPN.
func (r Remote) row(count int) []Remote {
	remotes := slices.Repeat([]Remote{r}, count)
	for i := 1; i < count; i++ {
		remotes[i].QPN = (r.QPN + roce.QPN(i)) & roce.Mask24
		remotes[i].LocalQPN = 0
	}
	return remotes
}

// attach adopts the remotes, and asks each where it is before it takes the next.
func (f *fixed) attach(ctx context.Context, st *Stream, remotes []Remote) error {
	s := st.sender
	var flow roce.Flow
	err := s.persist(ctx, func() (err error) {
		flow, err = s.flow(ctx)
		return err
	})
	if err != nil {
		return err
	}
	for i, r := range remotes {
		qp := st.feeds[i%len(st.feeds)].newQueuePair(r.Port)
		p := st.params(qp.feed, s.sourceFlow(flow, i), len(remotes))
		p.LocalQPN = cmp.Or(r.LocalQPN, p.LocalQPN)
		p.Transport.Outstanding = cmp.Or(s.options.Outstanding, modestDepth) // no REP tells what it grants
		asking := !f.deaf && r.Service == roce.RC && (r.FindPSN || s.options.Transport.AwaitsAcks())
		if asking {
			p.Transport.Transport = rc.Reliable
		}
		if err := st.attach(qp, p, r, 0, nil); err != nil {
			return err
		}
		if asking {
			r.LocalQPN = p.LocalQPN
			if err := f.ask(ctx, st, qp, r); err != nil {
				return err
			}
			qp.worker.Call(func(clock.Time) { qp.conn.Requester.SetTransport(s.options.Transport) })
		}
	}
	return nil
}

// ask checks or finds a remote's PSN: WRITEs with one that is behind are acknowledged and thrown
// away. Silence may be a responder that ignores probes, which the first WRITE will show.
func (f *fixed) ask(ctx context.Context, st *Stream, qp *queuePair, r Remote) error {
	s := st.sender
	askFor := s.timeout() / 3
	psn, found, err := s.locate(ctx, qp, r.FindPSN, s.Now().Add(askFor))
	if found && r.FindPSN && err == nil { // or a run that sends nothing leaves the next no NAK to find it by
		psn, found, err = s.probe(ctx, qp, s.Now().Add(askFor), qp.conn.Requester.Spend)
	}
	var echoes bool
	var aimed int
	var local, answered roce.QPN
	qp.worker.Call(func(clock.Time) {
		echoes = qp.conn.Requester.Echoes()
		local = qp.conn.LocalQPN
		answered = qp.conn.AnsweredQPN
		aimed = qp.conn.Requester.Aimed()
	})
	name := fmt.Sprintf("queue pair %d at %v", r.QPN, s.Node.Path.Dst)
	switch moved := psn.Sub(r.PSN); {
	case err != nil:
		return err
	case found && !r.FindPSN && (moved < 0 || moved > min(1, aimed)): // a probe may have used ours
		return fmt.Errorf("%s is %w: it expects PSN %d, not %d, so nothing was sent; "+
			"give psn=%[3]d in %[5]v", name, ErrUnsuitable, psn, r.PSN, option.Remote)
	case found:
		s.tell("queue pair %d expects PSN %d, and answers to our QPN %d", r.QPN, psn, local)
	case echoes:
		return fmt.Errorf("%s is %w: it acknowledges any old PSN, and does not tell which it expects, so nothing "+
			"was sent; reset its queue pair, and check the psn of %v", name, ErrUnsuitable, option.Remote)
	case answered != 0:
		return fmt.Errorf("%s is %w: its ACKs arrive for queue pair %d, not for %d, so nothing was sent; "+
			"give that as %v, or leave it out", name, ErrUnsuitable, answered, r.LocalQPN, option.LocalQPN)
	case r.FindPSN || st.options.Bare || r.LocalQPN == 0 && len(f.remotes) > 1:
		return fmt.Errorf("%s is %w: it answered no empty WRITE in %v, so nothing was sent; check that it exists and "+
			"has %v as its peer. If it ignores such probes, or has spent its one NAK, "+
			"give psn and local-qpn in %v",
			name, ErrSilent, askFor.Round(time.Millisecond), qp.conn.Flow.Src, option.Remote)
	}
	return nil
}

// attach adopts a queue pair that is already connected.
func (st *Stream) attach(qp *queuePair, p endpoint.Params, remote Remote, peerPSN roce.PSN, id *cm.Identity) error {
	// The source port follows from the QPN, so that the same Remote always gives
	// the same frames.
	p.Flow.SrcPort = st.sender.sourcePort(len(st.qps), uint32(remote.QPN))
	p.Transport.PSN = remote.PSN
	p.Service = remote.Service
	p.Receiver = qp.inbox.receiver()
	var err error
	qp.worker.Call(func(now clock.Time) { qp.conn, err = qp.worker.Endpoint.Attach(now, p, remote.QPN, peerPSN, id) })
	if err == nil {
		qp.region = remote.Region
		st.adopt(qp)
	}
	return err
}
