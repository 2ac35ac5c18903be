package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"os"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/perftest"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// perftestRegion is the servers' default message size. They do not tell their own.
const perftestRegion = 65536

// perftestPrograms has the server that takes each operation.
var perftestPrograms = map[*dta.Effect]*perftest.Program{
	dta.OpWrite.Effect():          perftest.Write,
	dta.OpWriteImmediate.Effect(): perftest.WriteImmediate,
	dta.OpSend.Effect():           perftest.Send,
	dta.OpRead.Effect():           perftest.Read,
	dta.OpFetchAdd.Effect():       perftest.FetchAdd,
	dta.OpCompareSwap.Effect():    perftest.CompareSwap,
}

// perftestServer gets its queue pairs as a client of perftest does.
type perftestServer struct{}

func (perftestServer) check(r *Request) error {
	switch err := r.checkOneSender(fmt.Sprint(option.Peer, " perftest")); {
	case err != nil:
		return err
	case r.Lists > 1 || r.count() > 1 && r.Traits().Lists:
		return usage.Errorf("%v perftest has no lists, and takes append on one queue pair; drop %v and %v",
			option.Peer, option.Lists, option.QueuePairs)
	case r.Verify:
		return usage.Errorf("no server of %v perftest takes both WRITEs and READs; drop %v", option.Peer, option.Verify)
	case r.RegionLength > rc.MaxMessage:
		return usage.Errorf("%v perftest can be asked for a %v of at most 1Gi", option.Peer, option.RegionLength)
	}
	return nil
}

// perftestRun is the exchange with one server.
type perftestRun struct {
	group  *Group
	client perftest.Client
	flow   roce.Flow
	// length is that of each queue pair's region.
	length       uint64
	ours, theirs []perftest.Record
}

func (perftestServer) connect(ctx context.Context, g *Group) error {
	o := &g.request
	r := &perftestRun{group: g, length: cmp.Or(o.RegionLength, max(perftestRegion, uint64(max(0, o.Size))))}
	target := o.Target()
	r.client.Test = perftest.Test{
		Program: perftestPrograms[target.Effect()], QPs: max(1, o.count()), UC: o.service() == roce.UC,
	}
	var control control
	err := g.dialer.persist(ctx, func() (err error) {
		if r.flow, err = g.dialer.flow(ctx); err == nil {
			control, err = r.reach(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	r.client.Channel = control
	err = r.explain(r.prepare(ctx), "")
	control.detach()
	g.beforeClose = func(outcome *Outcome) error {
		defer control.close()
		if err != nil || outcome.Err != nil { // that failure has been told
			return nil
		}
		return r.finish(outcome)
	}
	return cmp.Or(ctx.Err(), err)
}

// explain adds the next step to a failure of the exchange.
func (r *perftestRun) explain(err error, hint string) error {
	d := r.group.dialer
	var refused *rejection
	kind := ErrDisconnected
	switch {
	case err == nil || errors.Is(err, context.Canceled) || errors.Is(err, usage.Err) || errors.As(err, &refused):
		return err
	case errors.Is(err, perftest.ErrMismatch):
		kind = ErrUnsuitable
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ErrSilent):
		kind = ErrSilent
	}
	return fmt.Errorf("%s is %w for %v perftest: %w; %sthis run needs the server `%v`, with no option for "+
		"latency, both directions or another transport (its version: %g)",
		d.name(r.group.request.FirstPort()), kind, option.Peer, err, hint, r.client.Test, r.client.Version)
}

func (r *perftestRun) prepare(ctx context.Context) (err error) {
	d := r.group.dialer
	if r.client.Test.OverCM && r.client.Test.UC {
		return usage.Errorf("the server was started with -R, and %v uc goes without; restart it", option.Service)
	}
	mtu, err := r.client.Introduce(d.Node.MTU, 1<<bits.Len64(max(r.length, perftestRegion)-1))
	if err != nil {
		return err
	}
	d.Node.MTU = mtu
	d.Tell("perftest version %g, path MTU %d", r.client.Version, mtu)
	if r.client.Test.OverCM {
		err = r.connectByCM(ctx)
	} else {
		err = r.connectByRecords()
	}
	if err != nil {
		return err
	}
	return r.client.Start(r.ours, r.theirs)
}

// describe exchanges the records of a queue pair, and returns the server's side.
func (r *perftestRun) describe(ours perftest.Record) (remote scenario.Remote, reads int, err error) {
	ours.Reads = 1
	ours.GID = r.flow.Src
	theirs, err := r.client.Swap(ours)
	if err != nil {
		return remote, 0, err
	}
	if len(r.theirs) > 0 && theirs.QPN == r.theirs[0].QPN {
		return remote, 0, fmt.Errorf("it has %d queue pairs, which %w %v",
			len(r.theirs), perftest.ErrMismatch, option.QueuePairs)
	}
	r.ours = append(r.ours, ours)
	r.theirs = append(r.theirs, theirs)
	r.group.dialer.Tell("perftest's QPN %#x has the address %#x, rkey %#x", theirs.QPN, theirs.Addr, theirs.RKey)
	remote = scenario.Remote{QPN: theirs.QPN, PSN: ours.PSN, Address: theirs.Addr, Length: r.length, RKey: theirs.RKey}
	return remote, int(theirs.Reads), nil
}

// connectByRecords is for a server without -R, whose queue pairs the records set up.
func (r *perftestRun) connectByRecords() error {
	g := r.group
	count := r.client.Test.QPs
	for i := range count {
		qp := g.newQueuePair(i, g.request.FirstPort())
		p := g.params(i, count, r.flow)
		p.Agreed = true
		if p.LocalQPN == 0 {
			qp.Worker.Call(func(clock.Time) { p.LocalQPN = qp.Worker.Endpoint.FreeQPN() })
		}
		remote, reads, err := r.describe(perftest.Record{QPN: p.LocalQPN, PSN: roce.PSN(rand.Uint32() & roce.Mask24)})
		if err != nil {
			return err
		}
		if gid := r.theirs[i].GID; gid != r.flow.Dst {
			return fmt.Errorf("its RDMA address %v %w the one that you named; name that, or choose its GID with -x",
				gid, perftest.ErrMismatch)
		}
		p.Transport.Outstanding = min(p.Transport.Outstanding, reads)
		if err := g.attach(qp, p, &remote, r.theirs[i].PSN, nil); err != nil {
			return err
		}
	}
	return nil
}

// connectByCM is for a server with -R, which listens anew between two empty records.
func (r *perftestRun) connectByCM(ctx context.Context) error {
	g := r.group
	var qps []*QueuePair
	defer func() { g.extra = append(g.extra, qps[len(g.QueuePairs):]...) }()
	if _, err := r.client.Swap(perftest.Record{}); err != nil {
		return err
	}
	for i := range r.client.Test.QPs {
		qp, err := r.connectData(ctx, i)
		if err != nil {
			return err
		}
		qps = append(qps, qp)
	}
	if _, err := r.client.Swap(perftest.Record{}); err != nil {
		return err
	}
	for _, qp := range qps {
		remote, _, err := r.describe(perftest.Record{QPN: qp.Conn.LocalQPN})
		if err != nil {
			return err
		}
		qp.Region = g.request.regionOf(&remote)
		g.adopt(qp)
	}
	return nil
}

// handshake returns that of the connection with an index.
func (r *perftestRun) handshake(index int) handshake {
	g := r.group
	d := g.dialer
	h := handshake{group: g, index: index, port: g.request.FirstPort(), patience: d.Timeout(), mutual: true}
	h.params = g.params(index, r.client.Test.QPs, r.flow)
	h.params.Flow.SrcPort = d.sourcePort(index, rand.Uint32())
	return h
}

func (r *perftestRun) connectData(ctx context.Context, index int) (*QueuePair, error) {
	const pause = 20 * time.Millisecond
	d := r.group.dialer
	giveUp := d.Now().Add(d.Timeout())
	for {
		qp, err := r.handshake(index).run(ctx)
		switch {
		case index > 0 && errors.Is(err, ErrRejected):
			return nil, fmt.Errorf("it has %d queue pairs, which %w %v", index, perftest.ErrMismatch, option.QueuePairs)
		case !rejectedFor(err, cm.InvalidService) || d.Now() > giveUp:
			return qp, err
		}
		if err := d.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// finish tells the server what was sent.
func (r *perftestRun) finish(o *Outcome) error {
	hint := ""
	if r.client.Test.Program.Counts {
		hint = fmt.Sprintf("it waits for as many messages on each queue pair as its -n says, and %d were sent; ",
			o.Messages)
	}
	return r.explain(r.client.Finish(r.ours[0], o.MessageLen, o.Messages, o.Seconds), hint)
}
