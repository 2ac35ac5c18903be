package sender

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
type perftestServer struct{ service roce.Opcode }

func (perftestServer) port(dta.Primitive) uint16 { return perftest.Port }

func (p perftestServer) check(o *StreamOptions, with *Options) error {
	if err := with.checkOneSender("Options.Peer perftest"); err != nil {
		return err
	}
	switch {
	case o.Lists > 1 || o.QPs > 1 && o.Primitive.Traits().Lists:
		return usage.Errorf("%v perftest has no lists, and takes append on one queue pair; "+
			"drop %v and %v", option.Peer, option.Lists, option.QueuePairs)
	case o.Verify:
		return usage.Errorf("no server of %v perftest takes both WRITEs and READs; drop %v", option.Peer, option.Verify)
	case o.RegionLen > rc.MaxMessage:
		return usage.Errorf("%v perftest can be asked for an %v of at most 1Gi", option.Peer, option.RegionLength)
	case p.service == roce.UC && o.effect().NeedsResources:
		return errUnreliable
	}
	return nil
}

// perftestRun is the exchange with one server.
type perftestRun struct {
	stream *Stream
	client perftest.Client
	flow   roce.Flow
	// length is that of each queue pair's region.
	length       uint64
	ours, theirs []perftest.Record
}

func (p perftestServer) connect(ctx context.Context, st *Stream) error {
	o := &st.options
	r := &perftestRun{stream: st, length: cmp.Or(o.RegionLen, max(perftestRegion, uint64(max(0, o.Size))))}
	r.client.Test = perftest.Test{Program: perftestPrograms[o.effect()], QPs: max(1, o.QPs), UC: p.service == roce.UC}
	var control control
	err := st.sender.persist(ctx, func() (err error) {
		if r.flow, err = st.sender.flow(ctx); err == nil {
			control, err = r.reach(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	r.client.Channel = control
	err = r.explain(r.prepare(ctx, p.service), "")
	control.detach()
	st.beforeClose = func() error {
		defer control.close()
		if err != nil || st.Err() != nil { // that failure has been told
			return nil
		}
		return r.finish()
	}
	return cmp.Or(ctx.Err(), err)
}

// explain adds the next step to a failure of the exchange.
func (r *perftestRun) explain(err error, hint string) error {
	s := r.stream.sender
	var refused *rejection
	kind := ErrDisconnected
	switch {
	case err == nil || Interrupted(err) || errors.Is(err, usage.Err) || errors.As(err, &refused):
		return err
	case errors.Is(err, perftest.ErrMismatch):
		kind = ErrUnsuitable
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ErrSilent):
		kind = ErrSilent
	}
	return fmt.Errorf("%s is %w for %v perftest: %w; %sthis run needs the server `%v`, with no option for "+
		"latency, both directions or another transport (its version: %g)",
		s.name(r.stream.options.Port), kind, option.Peer, err, hint, r.client.Test, r.client.Version)
}

func (r *perftestRun) prepare(ctx context.Context, service roce.Opcode) (err error) {
	s := r.stream.sender
	if r.client.Test.OverCM && service == roce.UC {
		return usage.Errorf("the server was started with -R, and %v uc goes without; restart it", option.Service)
	}
	mtu, err := r.client.Introduce(s.Node.MTU, 1<<bits.Len64(max(r.length, perftestRegion)-1))
	if err != nil {
		return err
	}
	s.Node.MTU = mtu
	s.tell("perftest version %g, path MTU %d", r.client.Version, mtu)
	if r.client.Test.OverCM {
		err = r.connectByCM(ctx)
	} else {
		err = r.connectByRecords(service)
	}
	if err != nil {
		return err
	}
	return r.client.Start(r.ours, r.theirs)
}

// describe exchanges the records of a queue pair, and returns the server's side.
func (r *perftestRun) describe(ours perftest.Record) (remote Remote, reads int, err error) {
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
	r.stream.sender.tell("perftest's QPN %#x has the address %#x, rkey %#x", theirs.QPN, theirs.Addr, theirs.RKey)
	region := dta.Region{Addr: theirs.Addr, Len: r.length, RKey: theirs.RKey}
	return Remote{QPN: theirs.QPN, PSN: ours.PSN, Region: region}, int(theirs.Reads), nil
}

// connectByRecords is for a server without -R, whose queue pairs the records set up.
func (r *perftestRun) connectByRecords(service roce.Opcode) error {
	st := r.stream
	count := r.client.Test.QPs
	for i := range count {
		qp := st.feeds[i%len(st.feeds)].newQueuePair(st.options.Port)
		p := st.params(qp.feed, r.flow, count)
		p.Agreed = true
		if p.LocalQPN == 0 {
			qp.worker.Call(func(clock.Time) { p.LocalQPN = qp.worker.Endpoint.FreeQPN() })
		}
		remote, reads, err := r.describe(perftest.Record{QPN: p.LocalQPN, PSN: roce.PSN(rand.Uint32() & roce.Mask24)})
		if err != nil {
			return err
		}
		if gid := r.theirs[i].GID; gid != r.flow.Dst {
			return fmt.Errorf("its RDMA address %v %w the one that you named; name that, or choose its GID with -x",
				gid, perftest.ErrMismatch)
		}
		remote.Service = service
		p.Transport.Outstanding = min(p.Transport.Outstanding, reads)
		if err := st.attach(qp, p, remote, r.theirs[i].PSN, nil); err != nil {
			return err
		}
	}
	return nil
}

// connectByCM is for a server with -R, which listens anew between two empty records.
func (r *perftestRun) connectByCM(ctx context.Context) error {
	st := r.stream
	var qps []*queuePair
	defer func() { st.extra = append(st.extra, qps[len(st.qps):]...) }()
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
		remote, _, err := r.describe(perftest.Record{QPN: qp.conn.LocalQPN})
		if err != nil {
			return err
		}
		qp.region = remote.Region
		st.adopt(qp)
	}
	return nil
}

// handshake returns that of the connection with an index.
func (r *perftestRun) handshake(index int) handshake {
	st := r.stream
	s := st.sender
	h := handshake{sender: s, port: st.options.Port, feed: st.feeds[index%len(st.feeds)], patience: s.timeout()}
	h.mutual = true
	h.params = st.params(h.feed, r.flow, r.client.Test.QPs)
	h.params.Flow.SrcPort = s.sourcePort(index, rand.Uint32())
	return h
}

func (r *perftestRun) connectData(ctx context.Context, index int) (*queuePair, error) {
	const pause = 20 * time.Millisecond
	s := r.stream.sender
	giveUp := s.Now().Add(s.timeout())
	for {
		qp, err := r.handshake(index).run(ctx)
		switch {
		case index > 0 && errors.Is(err, ErrRejected):
			return nil, fmt.Errorf("it has %d queue pairs, which %w %v", index, perftest.ErrMismatch, option.QueuePairs)
		case !rejectedFor(err, cm.InvalidService) || s.Now() > giveUp:
			return qp, err
		}
		if err := s.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// finish tells the server what was sent.
func (r *perftestRun) finish() error {
	st := r.stream
	mtu := st.sender.Node.MTU
	var size int
	if target := &st.qps[0].target; st.qps[0].writer != nil {
		frames, bytes := target.Cost(mtu)
		size = max(target.Size, int(bytes/frames+0.5))
	}
	done := st.Progress()
	frames := done.Acked
	if !st.sender.options.Transport.AwaitsAcks() {
		frames = done.Sent
	}
	messages := frames / uint64(mtu.Frames(size))
	hint := ""
	if r.client.Test.Program.Counts {
		hint = fmt.Sprintf("it waits for as many messages on each queue pair as its -n says, and %d were sent; ",
			messages)
	}
	return r.explain(r.client.Finish(r.ours[0], uint64(size), messages, done.Seconds()), hint)
}
