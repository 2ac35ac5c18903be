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
	reserved bool // for a fixed queue pair
	mutex    sync.Mutex
	holder   *holder // nil while the list is free

	// The contest between the holder and a newcomer.
	contested      bool
	contestedSince clock.Time
	askedAt        clock.Time // when a newcomer's REQ last came
	holderAnswered bool
}

// holder is the connection that may write to a list.
type holder struct {
	peer  endpoint.Peer
	conn  *endpoint.Conn // nil until the endpoint has made it
	since clock.Time
}

// request decides on a REQ and, if it grants the list, completes the offer.
func (l *list) request(now clock.Time, from endpoint.Peer, offer *endpoint.Offer) (granted bool, _ *cm.Rejection) {
	if l.reserved {
		return false, rejectWith(dta.ListBusy)
	}
	l.mutex.Lock()
	held := l.holder
	// The same queue pair anew takes over: its old connection cannot write any more,
	// and DTA's script would not ask twice.
	if held == nil || held.peer == from || held.conn == nil && now.Sub(held.since) > answerWithin {
		defer l.mutex.Unlock()
		l.grant(&holder{peer: from, since: now}, offer)
		return true, nil
	}
	conn := held.conn
	alive := conn != nil && l.contest(now)
	since := l.contestedSince
	l.mutex.Unlock()
	if alive {
		return false, rejectWith(dta.ListBusy)
	}
	if conn != nil { // it may be another worker's
		conn.Post(func(now clock.Time) { l.examine(now, since, conn) })
	}
	return false, nil
}

// grant makes h the holder. The caller holds the mutex.
func (l *list) grant(h *holder, offer *endpoint.Offer) {
	l.holder = h
	l.contested = false
	region := *offer.Region
	region.Watcher = l.List
	offer.Region = &region
	offer.OnChange = func(_ clock.Time, c *endpoint.Conn) {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		h.conn = c
		if l.holder == h && c.State() > cm.Established {
			l.holder = nil
		}
	}
}

// contest notes a newcomer's REQ, and reports whether the holder has shown that
// it is alive, which ends the contest. The caller holds the mutex.
func (l *list) contest(now clock.Time) bool {
	if !l.contested || now.Sub(l.askedAt) > 2*answerWithin {
		l.contestedSince = now
		l.holderAnswered = false
	}
	l.askedAt = now
	l.contested = !l.holderAnswered
	return l.holderAnswered
}

// examine looks at a holder whose list has been contested since the given time.
// It runs on the holder's worker.
func (l *list) examine(now, since clock.Time, c *endpoint.Conn) {
	switch {
	case c.Heard > since && !c.Dead():
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.holderAnswered = true
	case now.Sub(since) >= answerWithin:
		c.Disconnect(now)
	case c.State() == cm.Established:
		c.Ping()
	}
}
