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
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// StockSettle outwaits DTA's collector, which clears its memory two seconds after
// its SEND and so loses the WRITEs that it has acknowledged by then.
const StockSettle = 2200 * time.Millisecond

// managed makes its connections with RDMA-CM.
type managed struct {
	storePort
	terms Terms
	// greets says that the peer is DTA's collector, whose first SEND tells the region.
	greets bool
}

func (m managed) check(o *StreamOptions, _ *Options) error {
	if !m.greets && m.terms.From == (RegionFrom{}) && o.Primitive.Traits().Lists && o.Lists > 1 {
		return usage.Errorf("%d lists would share Options.Region; have each told with Options.RegionFrom", o.Lists)
	}
	if m.greets || o.Bare || !o.needsRegion() || cmp.Or(o.RegionLen, m.terms.Region.Len) != 0 ||
		m.terms.From.Len.Width != 0 {
		return nil
	}
	return usage.Errorf("Options.Peer cm needs the region's address, length and rkey: give them with Options.Region, "+
		"or say where the peer tells them, as with Options.RegionFrom rep:%s", RegionFromExample)
}

// connect makes the first connection with all patience, and then the others in
// growing waves. Only lists must all be granted.
func (m managed) connect(ctx context.Context, st *Stream) error {
	const widestWave, morePatience = 32, 1500 * time.Millisecond
	s := st.sender
	ports := st.ports()
	st.lengthGiven = !m.greets && m.terms.From.Len.Width == 0
	firstSourcePort := rand.Uint32()
	var flow roce.Flow
	wave := func(from, to int, patience time.Duration) error {
		var begun []*handshake
		for i := from; i < to; i++ {
			h := &handshake{sender: s, port: ports[i], feed: st.feeds[i%len(st.feeds)], patience: patience}
			h.params = st.params(h.feed, flow, len(ports))
			h.params.Flow.SrcPort = s.sourcePort(i, firstSourcePort+uint32(i))
			h.params.Private = m.terms.Private
			h.begin()
			begun = append(begun, h)
		}
		var failure error
		for _, h := range begun {
			err := m.finish(ctx, st, h)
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
	first := st.qps[0]
	if first.mark == nil && m.greets {
		st.settle = StockSettle
	}
	unread := m.terms.From == RegionFrom{} || m.terms.From.InSend
	if private := trimPadding(first.reply.Private[:]); len(private) > 0 && first.mark == nil && !m.greets && unread {
		s.notice("the REP's private data is %s", showData(private))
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

// finish waits for a connection and for the message that tells its region.
func (m managed) finish(ctx context.Context, st *Stream, h *handshake) error {
	qp, err := h.finish(ctx)
	if err != nil {
		return err
	}
	if qp.region, err = m.region(ctx, st.sender, qp); err != nil {
		qp.disconnect()
		return err
	}
	st.adopt(qp)
	return nil
}

func (m managed) region(ctx context.Context, s *Sender, qp *queuePair) (region dta.Region, err error) {
	name := s.name(qp.port)
	message := qp.reply.Private[:]
	step, what := "REP ", "the private data of its REP"
	if m.greets || m.terms.From.InSend {
		var heard clock.Time
		qp.worker.Call(func(clock.Time) { heard = qp.conn.Heard })
		if message, err = s.receive(ctx, qp, heard.Add(s.timeout())); err != nil {
			return region, err
		}
		step, what = "SEND", "its first SEND"
	}
	switch {
	case message == nil:
		return region, fmt.Errorf("%s accepted and then was %w: it did not SEND its memory region in %v, as a DTA "+
			"collector does. The private data of its REP is %s. If that tells the region, read it as with "+
			"Options.RegionFrom rep:%s; else use Options.Peer cm and Options.Region, or for ib_write_bw "+
			"Options.Peer perftest", name, ErrSilent, s.timeout(), showData(trimPadding(qp.reply.Private[:])),
			RegionFromExample)
	case m.greets:
		var ok bool
		if region, ok = dta.ParseGreeting(message); !ok {
			return region, fmt.Errorf("%s is %w: its first SEND has %d bytes, not the %d of DTA's greeting: %s. "+
				"If that tells the region, read it as with Options.RegionFrom send:%s; else check Options.Port",
				name, ErrUnsuitable, len(message), dta.GreetingLen, showData(message), RegionFromExample)
		}
	default:
		if region, err = m.terms.From.read(message, m.terms.Region); err != nil {
			return region, fmt.Errorf("%s is %w: Options.RegionFrom does not fit %s, which is %s: %w",
				name, ErrUnsuitable, what, showData(trimPadding(message)), err)
		}
	}
	if m.greets || m.terms.From != (RegionFrom{}) {
		s.tell("%s its region: address %#x, %d bytes, rkey %#x", step, region.Addr, region.Len, region.RKey)
	}
	return region, nil
}
