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
	"github.com/rocegen/rocegen/internal/option"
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
		return usage.Errorf("%d lists would share %v; have each told with %v",
			o.Lists, option.Region, option.RegionFrom)
	}
	if m.greets || o.Bare || !o.needsRegion() || cmp.Or(o.RegionLen, m.terms.Region.Len) != 0 ||
		m.terms.From.Len.Width != 0 {
		return nil
	}
	return usage.Errorf("%v cm needs the region's address, length and rkey: give them with %v, "+
		"or say where the peer tells them, as with %v rep:%s",
		option.Peer, option.Region, option.RegionFrom, RegionFromExample)
}

// connect makes the first connection with all patience, and then the others. Many senders
// make theirs side by side.
func (m managed) connect(ctx context.Context, st *Stream) error {
	s := st.sender
	ports := st.ports()
	st.lengthGiven = !m.greets && m.terms.From.Len.Width == 0
	firstSourcePort := rand.Uint32()
	private := m.terms.Private
	if m.greets && len(trimPadding(private[:])) == 0 { // other programs have a meaning of their own for it
		intent := st.options.intent()
		copy(private[:], intent.Encode())
		st.told = &intent.Usage
	}
	var flow roce.Flow
	begin := func(i int, patience time.Duration) *handshake {
		h := &handshake{sender: s, port: ports[i], feed: st.feeds[i%len(st.feeds)], patience: patience}
		h.params = st.params(h.feed, s.sourceFlow(flow, i), len(ports))
		h.params.Flow.SrcPort = s.sourcePort(i, firstSourcePort+uint32(i))
		h.params.Private = private
		h.begin()
		return h
	}

	var firstTook time.Duration
	err := s.persist(ctx, func() (err error) {
		start := s.Now()
		if flow, err = s.flow(ctx); err != nil {
			return err
		}
		patience := s.timeout() - s.Now().Sub(start)
		if len(s.Node.Addresses) > 1 {
			all := crowd{managed: m, stream: st, begin: func(i int) *handshake { return begin(i, patience) }}
			return all.connect(ctx, len(ports))
		}
		err = m.finish(ctx, st, begin(0, patience))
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
	return m.connectRest(ctx, st, len(ports), firstTook, begin)
}

// connectRest makes the connections that a stream still lacks, in growing waves. Only lists
// must all be granted.
func (m managed) connectRest(
	ctx context.Context, st *Stream, count int, firstTook time.Duration, begin func(int, time.Duration) *handshake,
) (err error) {
	const widestWave, morePatience = 32, 1500 * time.Millisecond
	s := st.sender
	lists := st.options.Primitive.Traits().Lists
	patience := s.timeout()
	if !lists {
		patience = min(patience, max(morePatience, 2*firstTook))
	}
	for from := len(st.qps); from < count && err == nil; {
		var wave []*handshake
		for to := min(2*from, from+widestWave, count); from < to; from++ {
			wave = append(wave, begin(from, patience))
		}
		for _, h := range wave {
			err = cmp.Or(err, m.finish(ctx, st, h))
		}
	}
	if !lists && (errors.Is(err, ErrSilent) || errors.Is(err, ErrRejected)) {
		s.notice("the collector granted %d of %d queue pairs, and answers no more requests; going on with those",
			len(st.qps), count)
		return nil
	}
	return err
}

// finish is complete, and has the stream adopt the queue pair.
func (m managed) finish(ctx context.Context, st *Stream, h *handshake) error {
	qp, err := m.complete(ctx, h)
	if err == nil {
		st.adopt(qp)
	}
	return err
}

// complete waits for a connection and for the message that tells its region.
func (m managed) complete(ctx context.Context, h *handshake) (*queuePair, error) {
	qp, err := h.finish(ctx)
	if err != nil {
		return nil, err
	}
	if qp.region, err = m.region(ctx, h.sender, qp); err != nil {
		qp.disconnect()
		return nil, err
	}
	return qp, nil
}

func (m managed) awaitsSend() bool { return m.greets || m.terms.From.InSend }

func (m managed) region(ctx context.Context, s *Sender, qp *queuePair) (region dta.Region, err error) {
	name := s.name(qp.port)
	message := qp.reply.Private[:]
	step, what := "REP ", "the private data of its REP"
	if m.awaitsSend() {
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
			"%v rep:%s; else use %v cm and %v, or for ib_write_bw "+
			"%v perftest", name, ErrSilent, s.timeout(), showData(trimPadding(qp.reply.Private[:])),
			option.RegionFrom, RegionFromExample, option.Peer, option.Region, option.Peer)
	case m.greets:
		var ok bool
		if region, ok = dta.ParseAdvertisement(message); !ok {
			return region, fmt.Errorf("%s is %w: its first SEND has %d bytes, not the %d of DTA's greeting: %s. "+
				"If that tells the region, read it as with %v send:%s; else check %v", name, ErrUnsuitable,
				len(message), dta.AdvertisementLen, showData(message), option.RegionFrom, RegionFromExample,
				option.Port)
		}
	default:
		if region, err = m.terms.From.read(message, m.terms.Region); err != nil {
			return region, fmt.Errorf("%s is %w: %v does not fit %s, which is %s: %w",
				name, ErrUnsuitable, option.RegionFrom, what, showData(trimPadding(message)), err)
		}
	}
	if m.greets || m.terms.From != (RegionFrom{}) {
		s.tell("%s its region: address %#x, %d bytes, rkey %#x", step, region.Addr, region.Len, region.RKey)
	}
	return region, nil
}
