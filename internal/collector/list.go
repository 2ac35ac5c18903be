package collector

import (
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/dta/store"
	"github.com/rocegen/rocegen/internal/endpoint"
)

// answerWithin is how long the writer of a list has to show that it is alive.
const answerWithin = 400 * time.Millisecond

// list lets one connection at a time write to an Append store, since the head is
// the writer's to move.
//
// A sender that was killed sends no DREQ. So when another asks for the list, the
// holder is pinged while the newcomer's REQs go unanswered. A holder that answers
// keeps the list, and one that does not is disconnected.
type list struct {
	*store.List

	mutex      sync.Mutex
	tenure     *tenure
	contested  bool
	askedAt    clock.Time // when the contest began
	lastAsk    clock.Time
	holderLive bool
}

// tenure is one connection's hold on a list.
type tenure struct {
	peer endpoint.Peer
	conn *endpoint.Conn // nil until the endpoint has made it
	from clock.Time
}

// request decides on a REQ and, if it grants the list, completes the offer.
func (l *list) request(now clock.Time, from endpoint.Peer, offer *endpoint.Offer) (granted bool, _ *cm.Rejection) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch held := l.tenure; {
	case held == nil, held.conn == nil && now-held.from > answerWithin:
	case held.peer == from:
		// The same queue pair anew: its old connection cannot write any more, and
		// DTA's script would not ask twice.
	case held.conn == nil:
		return false, nil
	default:
		return false, l.contest(now, held.conn)
	}
	mine, region := &tenure{peer: from, from: now}, *offer.Region
	l.tenure, l.contested, region.Watcher = mine, false, l.List
	offer.Region = &region
	offer.OnChange = func(_ clock.Time, c *endpoint.Conn) {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		if mine.conn = c; l.tenure == mine && c.State() > cm.Established {
			l.tenure = nil
		}
	}
	return true, nil
}

func (l *list) contest(now clock.Time, holder *endpoint.Conn) *cm.Rejection {
	if !l.contested || now-l.lastAsk > 2*answerWithin {
		l.contested, l.askedAt, l.holderLive = true, now, false
	}
	if l.lastAsk = now; l.holderLive {
		l.contested = false
		rejection := &cm.Rejection{Reason: cm.ConsumerReject}
		copy(rejection.Private[:], dta.ListBusy)
		return rejection
	}
	since := l.askedAt
	// The holder may be another worker's. Posting from a goroutine keeps this
	// worker from waiting on that one while it holds the mutex.
	go holder.Endpoint().Post(func(now clock.Time) {
		switch {
		case holder.Heard > since && !holder.Dead():
			l.mutex.Lock()
			defer l.mutex.Unlock()
			l.holderLive = true
		case now-since >= answerWithin:
			holder.Disconnect(now)
		case holder.State() == cm.Established:
			holder.Ping()
		}
	})
	return nil
}
