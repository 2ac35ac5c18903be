package connect

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// fixed is the connector that makes no handshake, and sends no DREQ. A blind group with more queue
// pairs than its one remote takes the QPNs that follow the remote's.
type fixed struct {
	// mutex lets one group connect at a time, as an answer to an unknown QPN must be
	// for the one queue pair that is asking.
	mutex sync.Mutex
	// taken is true while a group has the queue pair, and false once it has left it at another PSN.
	taken map[roce.QPN]bool
}

func newFixed() *fixed { return &fixed{taken: map[roce.QPN]bool{}} }

// remotes returns those of the request's store, each with its port. Lists have one each.
func (r *Request) remotes() (remotes []scenario.Remote) {
	first := r.FirstPort()
	next := first
	lists := r.Traits().Lists
	for _, remote := range r.Remote {
		switch {
		case remote.Port == 0 && lists:
			remote.Port = next
			next++
		case remote.Port == 0:
			remote.Port = first
		case remote.Port != first && (!lists || remote.Port < first || int(remote.Port-first) >= r.Lists):
			continue
		}
		remotes = append(remotes, remote)
	}
	slices.SortStableFunc(remotes, func(a, b scenario.Remote) int { return cmp.Compare(a.Port, b.Port) })
	return remotes
}

// regionOf returns a remote's own region, or else that of the options.
func (r *Request) regionOf(remote *scenario.Remote) dta.Region {
	return cmp.Or(dta.Region{Addr: remote.Address, Len: remote.Length, RKey: remote.RKey}, givenRegion(&r.Options))
}

func (f *fixed) check(r *Request) error {
	remotes := r.remotes()
	lists := r.Traits().Lists
	wanted := r.count()
	if lists {
		wanted = max(1, r.Lists)
	}
	for i, remote := range remotes {
		switch {
		case lists && int(remote.Port) != int(r.FirstPort())+i:
			return usage.Errorf("each list takes one %v, and that of port %d has none or two",
				option.Remote, int(r.FirstPort())+i)
		case r.needsRegion() && cmp.Or(r.RegionLength, r.regionOf(&remote).Len) == 0:
			return usage.Errorf("the region of %v %d has no length; give addr=…,len=…,rkey=…, "+
				"which only SENDs go without", option.Remote, remote.QPN)
		}
	}
	switch {
	case len(remotes) == 0:
		return usage.Errorf("no %v is for the %s store, of port %d", option.Remote, r.Traits().Name, r.FirstPort())
	case len(remotes) == 1 && (r.Transport != scenario.Blind || lists):
		return r.checkOneQueuePair()
	case len(remotes) > 1 && (r.LocalQPN != 0 || wanted != 0 && wanted != len(remotes)):
		return usage.Errorf("%v names %d queue pairs; have %v or %v agree, and give each its own local-qpn in "+
			"place of %v", option.Remote, len(remotes), option.QueuePairs, option.Lists, option.LocalQPN)
	}
	return nil
}

func (f *fixed) connect(ctx context.Context, g *Group) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	g.Length = FromUser
	r := &g.request
	remotes := r.remotes()
	if r.Traits().Lists {
		ours := g.ports()
		remotes = slices.DeleteFunc(remotes, func(r scenario.Remote) bool { return !slices.Contains(ours, r.Port) })
	} else if len(remotes) == 1 {
		remotes = consecutive(remotes[0], max(1, r.count()))
	}
	for i, remote := range remotes {
		taken, used := f.taken[remote.QPN]
		if taken {
			return usage.Errorf("%v %d would serve two stores or senders at once; "+
				"give each its own, with the port of its store", option.Remote, remote.QPN)
		}
		remotes[i].FindPSN = remote.FindPSN || used
	}
	if err := g.attachAll(ctx, remotes); err != nil {
		return err
	}
	f.mark(remotes, true)
	g.beforeClose = func(*Outcome) error {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.mark(remotes, false)
		return nil
	}
	return nil
}

// ForgetRemotes says that the peer was reset, so that its queue pairs have the PSNs of the options again.
func (d *Dialer) ForgetRemotes() {
	if f, ok := d.connector.(*fixed); ok {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		clear(f.taken)
	}
}

func (f *fixed) mark(remotes []scenario.Remote, taken bool) {
	for _, r := range remotes {
		f.taken[r.QPN] = taken
	}
}

// consecutive returns so many remotes with consecutive QPNs. Only the first has r's LocalQPN.
func consecutive(r scenario.Remote, count int) []scenario.Remote {
	remotes := slices.Repeat([]scenario.Remote{r}, count)
	for i := 1; i < count; i++ {
		remotes[i].QPN = (r.QPN + roce.QPN(i)) & roce.Mask24
		remotes[i].LocalQPN = 0
	}
	return remotes
}

// attachAll adopts the remotes, and asks each where it is before it takes the next.
func (g *Group) attachAll(ctx context.Context, remotes []scenario.Remote) error {
	d := g.dialer
	var flow roce.Flow
	err := d.persist(ctx, func() (err error) {
		flow, err = d.flow(ctx)
		return err
	})
	if err != nil {
		return err
	}
	answers := d.Options.Link.Backend != scenario.Null && g.request.service() == roce.RC
	for i, r := range remotes {
		qp := g.newQueuePair(i, r.Port)
		p := g.params(i, len(remotes), flow)
		p.LocalQPN = cmp.Or(r.LocalQPN, p.LocalQPN)
		p.Transport.Outstanding = cmp.Or(d.Options.Outstanding, modestDepth) // no REP tells what it grants
		p.Transport.Stranger = true
		asking := answers && (r.FindPSN || d.Transport().AwaitsAcks())
		if asking {
			p.Transport.Transport = rc.Reliable
		}
		if err := g.attach(qp, p, &r, 0, nil); err != nil {
			return err
		}
		if asking {
			r.LocalQPN = p.LocalQPN
			if err := g.ask(ctx, qp, &r); err != nil {
				return err
			}
			qp.Worker.Call(func(clock.Time) { qp.Conn.Requester.SetTransport(d.Transport()) })
		}
	}
	return nil
}

// attach adopts a queue pair that is already connected.
func (g *Group) attach(
	qp *QueuePair, p endpoint.Params, remote *scenario.Remote, peerPSN roce.PSN, id *cm.Identity,
) error {
	// The source port follows from the QPN, so that the same Remote always gives
	// the same frames.
	p.Flow.SrcPort = g.dialer.sourcePort(len(g.QueuePairs), uint32(remote.QPN))
	p.Transport.PSN = remote.PSN
	p.Service = g.request.service()
	p.Receiver = qp.inbox.receiver()
	var err error
	qp.Worker.Call(func(now clock.Time) { qp.Conn, err = qp.Worker.Endpoint.Attach(now, p, remote.QPN, peerPSN, id) })
	if err == nil {
		qp.Region = g.request.regionOf(remote)
		g.adopt(qp)
	}
	return err
}
