package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/roce"
)

// StockSettle outwaits DTA's collector, which clears its memory two seconds after
// its SEND and so loses the WRITEs that it has acknowledged by then.
const StockSettle = 2200 * time.Millisecond

// greeting is DTA's handshake: RDMA-CM, and then a SEND that tells the region.
type greeting struct{ storePort }

func (greeting) check(*StreamOptions, *Options) error { return nil }

// connect makes the first connection with all patience, and then the others in
// growing waves. Only lists must all be granted.
func (g greeting) connect(ctx context.Context, st *Stream) error {
	const widestWave, morePatience = 32, 1500 * time.Millisecond
	s := st.sender
	ports := st.ports()
	firstSourcePort := rand.Uint32()
	var flow roce.Flow
	wave := func(from, to int, patience time.Duration) error {
		var begun []*handshake
		for i := from; i < to; i++ {
			h := &handshake{sender: s, port: ports[i], feed: st.feeds[i%len(st.feeds)], patience: patience}
			h.params = st.params(h.feed, flow, len(ports))
			h.params.Flow.SrcPort = sourcePort(firstSourcePort + uint32(i))
			h.begin()
			begun = append(begun, h)
		}
		var failure error
		for _, h := range begun {
			err := g.finish(ctx, st, h)
			failure = cmp.Or(failure, err)
		}
		return failure
	}

	var firstTook time.Duration
	err := s.persist(ctx, func() (err error) {
		start := s.Now()
		if flow, err = s.flow(ctx); err != nil {
			return err
		}
		err = wave(0, 1, s.timeout()-s.Now().Sub(start))
		firstTook = s.Now().Sub(start)
		return err
	})
	if err != nil {
		return err
	}
	if st.qps[0].mark == nil {
		st.settle = StockSettle
	}
	lists := st.options.Primitive.Traits().Lists
	patience := s.timeout()
	if !lists {
		patience = min(patience, max(morePatience, 2*firstTook))
	}
	for from := 1; from < len(ports) && err == nil; {
		to := min(2*from, from+widestWave, len(ports))
		err = wave(from, to, patience)
		from = to
	}
	if !lists && (errors.Is(err, ErrSilent) || errors.Is(err, ErrRejected)) {
		s.notice("the collector granted %d of %d queue pairs, and answers no more requests; going on with those",
			len(st.qps), len(ports))
		return nil
	}
	return err
}

// finish waits for a connection and for the SEND that tells its region.
func (greeting) finish(ctx context.Context, st *Stream, h *handshake) error {
	s := st.sender
	qp, err := h.finish(ctx)
	if err != nil {
		return err
	}
	var heard clock.Time
	qp.worker.Call(func(clock.Time) { heard = qp.conn.Heard })
	message, err := s.receive(ctx, qp, heard.Add(s.timeout()))
	if region, ok := dta.ParseGreeting(message); ok {
		s.tell("SEND its region: address %#x, %d bytes, rkey %#x", region.Addr, region.Len, region.RKey)
		qp.region = region
		st.adopt(qp)
		return nil
	}
	qp.disconnect()
	switch {
	case err != nil:
		return err
	case message == nil:
		return fmt.Errorf("%s accepted and then was %w: it did not SEND its memory region in %v, as a DTA collector "+
			"does; for ib_write_bw use Options.Peer perftest", s.name(qp.port), ErrSilent, s.timeout())
	}
	return fmt.Errorf("%s is %w: its first SEND has %d bytes, not the %d that tell a memory region; "+
		"check Options.Port", s.name(qp.port), ErrUnsuitable, len(message), dta.GreetingLen)
}
