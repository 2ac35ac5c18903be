package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
)

// StockSettle outwaits DTA's collector, which clears its memory two seconds after
// its SEND and so loses the WRITEs that it has acknowledged by then.
const StockSettle = 2200 * time.Millisecond

// StreamOptions says which store to connect to and how to write to it. The zero
// value of each field means its default.
type StreamOptions struct {
	Shape
	Peer Peer
	// Port is that of the store, or of the first list.
	Port  uint16
	Lists int
	// QPs is one for each queue by default. Append has one for each list.
	QPs   int
	Shard workload.Shard
	// RegionLen overrides the length that the collector tells.
	RegionLen uint64
	// Settle is the wait between the collector's SEND and the first WRITE. It is
	// StockSettle by default, and 0 for rocegen's own collector.
	Settle *time.Duration
	// LocalQPN is for a stream of one queue pair.
	LocalQPN roce.QPN
	// Remote or Resume take the place of the handshake, and no DREQ is sent.
	Remote *Remote
	Resume *Saved
	// Verify keeps what is written, for Stream.Verify.
	Verify bool
	// Scratch says that the store holds nothing of worth, so that overwriting it
	// needs no warning.
	Scratch bool
	// Bare skips all checks of the store: the stream is only for Save.
	Bare bool
}

// Stream is the connections to one store, or to a row of lists. Summary and
// Progress may be called at any time, and its other methods one at a time.
type Stream struct {
	sender  *Sender
	options StreamOptions
	lanes   []*lane
	parts   []*part // by worker
	shadows map[shadowKey]*shadow
	closed  bool
	// used, if not 0, is how many of the lanes a Run sends on.
	used     int
	perftest *perftest

	mutex    sync.Mutex
	verified *bool
}

// part is one worker's share of a stream, and belongs to that worker.
type part struct {
	lanes          []*lane
	pool           rc.Pool
	reports        uint64
	started, ended clock.Time // of the data; 0 until known
	unsentAt       clock.Time
	running        bool
	held           time.Duration
	_              [64]byte
}

// Connect connects to a store.
func (s *Sender) Connect(ctx context.Context, o StreamOptions) (*Stream, error) {
	if err := o.Check(&s.options); err != nil {
		return nil, err
	}
	o.Port = o.FirstPort()
	st := &Stream{sender: s, options: o}
	for range s.Station.Workers {
		st.parts = append(st.parts, new(part))
	}
	if err := st.open(ctx); err != nil {
		return nil, errors.Join(err, st.Close())
	}
	return st, nil
}

// FirstPort returns the RDMA-CM port of the store, or of the first list.
func (o *StreamOptions) FirstPort() uint16 {
	if o.Peer == Perftest {
		return cmp.Or(o.Port, perftestPort)
	}
	return cmp.Or(o.Port, o.Primitive.Port())
}

// Check says what is wrong with the options, as far as that is known without the
// collector.
func (o *StreamOptions) Check(with *Options) error {
	null := with.Link.Backend == backend.Null
	single := o.Remote != nil && !null && with.Transport != rc.Blind || o.Resume != nil || o.LocalQPN != 0
	switch {
	case o.QPs < 0 || o.QPs > MaxQPs:
		return usage.Errorf("Options.QueuePairs is from 1 to %d, not %d", MaxQPs, o.QPs)
	case o.Lists < 0 || o.Lists > dta.MaxLists:
		return usage.Errorf("Options.Lists is from 1 to %d, not %d", dta.MaxLists, o.Lists)
	case int(o.Port)+o.Lists > 1<<16:
		return usage.Errorf("%d lists from port %d go past port 65535; lower Options.Port or Options.Lists", o.Lists, o.Port)
	case o.Primitive == dta.Append && max(1, o.Lists) <= o.Shard.Index:
		return usage.Errorf("a list has one writer, so %d lists leave none for shard %d; raise Options.Lists", max(1, o.Lists), o.Shard.Index)
	case o.Remote != nil && o.Resume != nil:
		return usage.Errorf("Options.Remote and Options.Resume each name a queue pair; give one of them")
	case single && o.QPs > 1 || (single || o.Remote != nil && !null) && o.Primitive == dta.Append && o.Lists > 1:
		return usage.Errorf("Options.Remote, Options.Resume and Options.LocalQPN name one queue pair; drop Options.QueuePairs and Options.Lists")
	case o.Peer == Perftest && (null || o.Remote != nil || o.Resume != nil):
		return usage.Errorf("Options.Peer perftest needs its own handshake; drop Options.Remote, Options.Resume and Link.Backend null")
	case o.Peer == Perftest && (o.QPs > 1 || o.Lists > 1):
		return usage.Errorf("Options.Peer perftest drives one queue pair; drop Options.QueuePairs and Options.Lists, or use the verbs collector from the examples")
	case o.Peer == Perftest && (o.Verify || o.Primitive == dta.KeyIncrement || o.Operation != dta.OpWrite):
		return usage.Errorf("ib_write_bw takes plain WRITEs only, so Options.Peer perftest goes with neither Options.Verify, Options.Operation nor keyincrement")
	case null && (o.Verify || o.Resume != nil):
		return usage.Errorf("Link.Backend null discards every frame, so it can neither Options.Verify nor Options.Resume")
	}
	return o.check(o.Verify)
}

// ports returns the RDMA-CM port of each lane that is wanted.
func (st *Stream) ports() (ports []uint16) {
	o := &st.options
	if o.Primitive != dta.Append {
		return slices.Repeat([]uint16{o.Port}, cmp.Or(o.QPs, len(st.parts)))
	}
	if o.QPs > 1 {
		st.sender.notice("a list takes one queue pair at a time, so Options.QueuePairs does nothing for append; use Options.Lists")
	}
	for list := o.Shard.Index; list < max(1, o.Lists); list += max(1, o.Shard.Count) {
		ports = append(ports, o.Port+uint16(list))
	}
	return ports
}

func (st *Stream) open(ctx context.Context) (err error) {
	s, o := st.sender, &st.options
	switch {
	case o.Resume != nil:
		err = st.resume(ctx)
	case o.Remote != nil || s.options.Link.Backend == backend.Null:
		err = st.attachRemote(ctx)
	case o.Peer == Perftest:
		err = st.connectPerftest(ctx)
	default:
		err = st.connectLanes(ctx)
	}
	if err != nil {
		return err
	}
	greeted, first := time.Now(), st.lanes[0]
	if len(st.lanes) < len(st.parts) {
		s.notice("%d of the %d queues will send: a queue pair's frames must stay in order, so each uses one queue, and the number of connections caps the rate",
			len(st.lanes), len(st.parts))
	}
	if !o.Bare {
		if err := st.Reshape(o.Shape); err != nil {
			return err
		}
	}
	settle := StockSettle
	if o.Settle != nil {
		settle = *o.Settle
	} else if first.mark != nil || o.Peer == Perftest || o.Remote != nil || o.Resume != nil || s.options.Link.Backend == backend.Null {
		settle = 0
	}
	if settle > 0 {
		s.options.OnEvent(fmt.Sprintf("waiting %v for the collector to settle", settle))
	}
	if err := sleep(ctx, settle-time.Since(greeted)); err != nil || !o.Verify {
		return err
	}
	return st.startShadows(ctx)
}

func (st *Stream) adopt(l *lane) {
	p := st.parts[l.worker]
	l.conn.Endpoint().Call(func(clock.Time) {
		l.conn.SetRKey(l.region.RKey)
		p.lanes = append(p.lanes, l)
	})
	st.lanes = append(st.lanes, l)
}

// connectLanes makes the first connection with all patience, and then the others
// in growing waves. Only lists must all be granted.
func (st *Stream) connectLanes(ctx context.Context) error {
	const widestWave, morePatience = 32, 1500 * time.Millisecond
	s, ports, firstPort := st.sender, st.ports(), rand.Uint32()
	var flow roce.Flow
	plan := func(i int, patience time.Duration) attempt {
		a := attempt{port: ports[i], worker: i % len(st.parts), patience: patience}
		a.params = endpoint.Params{Flow: flow, LocalQPN: st.options.LocalQPN, Transport: s.transport(&st.parts[a.worker].pool, len(ports))}
		a.params.Flow.SrcPort = sourcePort(firstPort + uint32(i))
		return a
	}
	err := s.persist(ctx, func(patience time.Duration) (err error) {
		start := time.Now()
		if flow, err = s.flow(ctx); err != nil {
			return err
		}
		l, err := s.greet(ctx, plan(0, patience-time.Since(start)))
		if err == nil {
			st.adopt(l)
		}
		return err
	})
	isLists, patience := st.options.Primitive == dta.Append, min(morePatience, s.timeout())
	if isLists {
		patience = s.timeout()
	}
	for next := 1; next < len(ports) && err == nil; {
		wave := min(next, widestWave, len(ports)-next)
		lanes, errs := make([]*lane, wave), make([]error, wave)
		var all sync.WaitGroup
		for i := range wave {
			all.Go(func() { lanes[i], errs[i] = s.greet(ctx, plan(next+i, patience)) })
		}
		all.Wait()
		for _, l := range lanes {
			if l != nil {
				st.adopt(l)
			}
		}
		next, err = next+wave, cmp.Or(errs...)
		if !isLists && (errors.Is(err, ErrSilent) || errors.Is(err, ErrRejected)) {
			s.notice("the collector granted %d of %d queue pairs, and answers no more requests; going on with those", len(st.lanes), len(ports))
			return nil
		}
	}
	return err
}

// Layout returns the layout of the store, as the collector and the options made it.
func (st *Stream) Layout() dta.Layout { return st.lanes[0].target.Layout }

// Use makes later runs send on the first n queue pairs alone, or with 0 on all.
// It returns how many that is, which is fewer if the collector granted fewer.
func (st *Stream) Use(n int) int {
	st.used = min(n, len(st.lanes))
	return cmp.Or(st.used, len(st.lanes))
}

// eachPart runs f for every part at once, each on a goroutine of its own.
func (st *Stream) eachPart(f func(worker int, p *part) error) error {
	errs := make([]error, len(st.parts))
	var all sync.WaitGroup
	for worker, p := range st.parts {
		all.Go(func() { errs[worker] = f(worker, p) })
	}
	all.Wait()
	return cmp.Or(errs...)
}

// Close disconnects, unless the connection was not ours to make or was saved.
// Summary still works afterwards.
func (st *Stream) Close() (err error) {
	if st.closed {
		return nil
	}
	st.closed = true
	o := &st.options
	if o.Resume != nil && len(st.lanes) > 0 {
		err = st.saveProgress()
	}
	if st.perftest != nil {
		err = st.perftest.finish(st)
		defer st.sender.drop(st.perftest.control)
	}
	return errors.Join(err, st.eachPart(func(i int, p *part) error {
		worker := st.sender.Station.Workers[i]
		conns := make([]*endpoint.Conn, len(p.lanes))
		for n, l := range p.lanes {
			conns[n] = l.conn
		}
		if o.Resume == nil {
			worker.Disconnect(conns)
			return nil
		}
		worker.Call(func(clock.Time) {
			for _, c := range conns {
				worker.Remove(c)
			}
		})
		return nil
	}))
}
