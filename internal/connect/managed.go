package connect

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
	from RegionFrom
	// advertises says that the peer is DTA's collector, whose first SEND tells the region.
	advertises bool
}

func (m managed) check(r *Request) error {
	switch {
	case m.advertises:
	case m.from == (RegionFrom{}) && r.Traits().Lists && r.Lists > 1:
		return usage.Errorf("%d lists would share %v; have each told with %v",
			r.Lists, option.Region, option.RegionFrom)
	case r.needsRegion() && cmp.Or(r.RegionLength, givenRegion(&r.Options).Len) == 0 && m.from.Len.Width == 0:
		return usage.Errorf("%v cm needs the region's address, length and rkey: give them with %v, or say where "+
			"the peer tells them, as with %v rep:%s", option.Peer, option.Region, option.RegionFrom, RegionFromExample)
	}
	return nil
}

// connect makes the first connection with all patience, and then the others. Many senders
// make theirs side by side.
func (m managed) connect(ctx context.Context, g *Group) error {
	d := g.dialer
	ports := g.ports()
	if !m.advertises && m.from.Len.Width == 0 {
		g.Length = FromUser
	}
	firstSourcePort := rand.Uint32()
	private := g.request.PrivateData
	if m.advertises && len(trimPadding(private)) == 0 { // other programs have a meaning of their own for it
		intent := g.request.intent()
		private = intent.Encode()
		g.told = &intent.Usage
	}
	var flow roce.Flow
	begin := func(i int, patience time.Duration) *handshake {
		h := &handshake{group: g, index: i, port: ports[i], params: g.params(i, len(ports), flow), patience: patience}
		h.params.Flow.SrcPort = d.sourcePort(i, firstSourcePort+uint32(i))
		copy(h.params.Private[:], private)
		h.begin()
		return h
	}

	var firstTook time.Duration
	err := d.persist(ctx, func() (err error) {
		start := d.Now()
		if flow, err = d.flow(ctx); err != nil {
			return err
		}
		patience := d.Timeout() - d.Now().Sub(start)
		if len(d.Node.Addresses) > 1 {
			all := sources{managed: m, group: g, begin: func(i int) *handshake { return begin(i, patience) }}
			return all.connect(ctx, len(ports))
		}
		err = m.finish(ctx, g, begin(0, patience))
		firstTook = d.Now().Sub(start)
		return err
	})
	if err != nil {
		return err
	}
	first := g.QueuePairs[0]
	if first.Mark == nil && m.advertises {
		g.Settle = StockSettle
		g.beforeClose = g.keepUnused
	}
	unread := m.from == RegionFrom{} || m.from.InSend
	if private := trimPadding(first.Reply.Private[:]); len(private) > 0 && first.Mark == nil && !m.advertises &&
		unread {
		d.Notice("the REP's private data is %s", showData(private))
	}
	return m.connectRest(ctx, g, len(ports), firstTook, begin)
}

// connectRest makes the connections that a group still lacks, in growing waves. Only lists
// must all be granted.
func (m managed) connectRest(
	ctx context.Context, g *Group, count int, firstTook time.Duration, begin func(int, time.Duration) *handshake,
) (err error) {
	const widestWave, morePatience = 32, 1500 * time.Millisecond
	d := g.dialer
	lists := g.request.Traits().Lists
	patience := d.Timeout()
	if !lists {
		patience = min(patience, max(morePatience, 2*firstTook))
	}
	for from := len(g.QueuePairs); from < count && err == nil; {
		var wave []*handshake
		for to := min(2*from, from+widestWave, count); from < to; from++ {
			wave = append(wave, begin(from, patience))
		}
		for _, h := range wave {
			err = cmp.Or(err, m.finish(ctx, g, h))
		}
	}
	if !lists && (errors.Is(err, ErrSilent) || errors.Is(err, ErrRejected)) {
		d.Notice("the collector granted %d of %d queue pairs, and answers no more requests; going on with those",
			len(g.QueuePairs), count)
		return nil
	}
	return err
}

// finish is complete, and has the group adopt the queue pair.
func (m managed) finish(ctx context.Context, g *Group, h *handshake) error {
	qp, err := m.complete(ctx, h)
	if err == nil {
		g.adopt(qp)
	}
	return err
}

// complete waits for a connection and for the message that tells its region.
func (m managed) complete(ctx context.Context, h *handshake) (*QueuePair, error) {
	qp, err := h.finish(ctx)
	if err != nil {
		return nil, err
	}
	if qp.Region, err = m.region(ctx, h.group.dialer, qp); err != nil {
		qp.disconnect()
		return nil, err
	}
	return qp, nil
}

func (m managed) awaitsSend() bool { return m.advertises || m.from.InSend }

func (m managed) region(ctx context.Context, d *Dialer, qp *QueuePair) (region dta.Region, err error) {
	name := qp.Name()
	message := qp.Reply.Private[:]
	step, what := "REP ", "the private data of its REP"
	if m.awaitsSend() {
		var heard clock.Time
		qp.Worker.Call(func(clock.Time) { heard = qp.Conn.Heard })
		if message, err = qp.receive(ctx, heard.Add(d.Timeout())); err != nil {
			return region, err
		}
		step, what = "SEND", "its first SEND"
	}
	switch {
	case message == nil:
		return region, fmt.Errorf("%s accepted and then was %w: it did not SEND its memory region in %v, as a DTA "+
			"collector does. The private data of its REP is %s. If that tells the region, read it as with "+
			"%v rep:%s; else use %v cm and %v, or for ib_write_bw "+
			"%v perftest", name, ErrSilent, d.Timeout(), showData(trimPadding(qp.Reply.Private[:])),
			option.RegionFrom, RegionFromExample, option.Peer, option.Region, option.Peer)
	case m.advertises:
		var ok bool
		if region, ok = dta.ParseAdvertisement(message); !ok {
			return region,
				fmt.Errorf("%s is %w: its first SEND has %d bytes, not the %d of DTA's region advertisement: %s. "+
					"If that tells the region, read it as with %v send:%s; else check %v", name, ErrUnsuitable,
					len(message), dta.AdvertisementLen, showData(message), option.RegionFrom, RegionFromExample,
					option.Port)
		}
	default:
		if region, err = m.from.read(message, givenRegion(&d.Options)); err != nil {
			return region, fmt.Errorf("%s is %w: %v does not fit %s, which is %s: %w",
				name, ErrUnsuitable, option.RegionFrom, what, showData(trimPadding(message)), err)
		}
	}
	if m.advertises || m.from != (RegionFrom{}) {
		d.Tell("%s its region: address %#x, %d bytes, rkey %#x", step, region.Addr, region.Len, region.RKey)
	}
	return region, nil
}
