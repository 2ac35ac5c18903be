package translator

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/datapath"
)

// roundLen is how long the firewall's verdict on a reporter holds.
const roundLen = 2 * time.Second

// rounds has the firewall judge each reporter again and again, and keeps its reports in order
// meanwhile. In each round a reporter's first reports come through the socket, and the rest through
// a ring. So the socket is read before the first of those is taken, and when a round begins, what
// the socket brings is held until the rings have no more of the round before.
type rounds struct {
	kernel datapath.Admission
	ipv4   bool // the family of the reporters that may come through a ring
	// readSocket passes all that waits there to fromSocket.
	readSocket func()
	take       func([]datapath.Datagram)

	taken   [2]atomic.Uint64 // from the rings, by the parity of their round
	round   atomic.Uint32
	holding atomic.Bool // it changes under the mutex
	mutex   sync.Mutex
	held    map[netip.AddrPort][]datapath.Datagram

	passed  uint64 // to the host, when the last round began
	refused atomic.Uint64
}

func (r *rounds) fromSocket(batch []datapath.Datagram) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.holding.Load() {
		batch = slices.DeleteFunc(batch, r.hold)
	}
	r.take(batch)
}

// hold keeps a copy of a datagram, unless its reporter cannot have any in a ring.
func (r *rounds) hold(d datapath.Datagram) bool {
	if from := d.From.Addr(); from.IsLoopback() || from.Is4() != r.ipv4 {
		return false
	}
	d.Payload = slices.Clone(d.Payload)
	reporter := netip.AddrPortFrom(d.From.Addr().WithZone(""), d.From.Port())
	r.held[reporter] = append(r.held[reporter], d)
	return true
}

// fromRing takes datagrams of which some have a Mark.
func (r *rounds) fromRing(batch []datapath.Datagram) {
	// The first of a reporter may have been lost in a full ring, so any other releases what is held too.
	holding := r.holding.Load()
	start := 0
	for i := range batch {
		if d := &batch[i]; d.Mark&datapath.MarkFirst != 0 || holding && d.Mark != 0 && r.holds(d) {
			r.take(batch[start:i])
			start = i
			r.catchUp(d)
		}
	}
	r.take(batch[start:])
}

// holds reports whether datagrams that came before one from a ring are held.
func (r *rounds) holds(d *datapath.Datagram) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return d.Mark.Parity() == r.round.Load()%2 && r.held[d.From] != nil
}

// catchUp takes the reports that came through the socket before one from a ring.
func (r *rounds) catchUp(d *datapath.Datagram) {
	if d.Mark&datapath.MarkFirst != 0 {
		r.readSocket()
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if d.Mark.Parity() == r.round.Load()%2 {
		r.take(r.held[d.From])
		delete(r.held, d.From)
	}
}

// renew ends a round and begins the next.
func (r *rounds) renew() error {
	if err := r.kernel.End(r.round.Load()); err != nil {
		return err
	}
	r.readSocket() // what comes there from now on is followed by nothing of this round in a ring
	r.mutex.Lock()
	r.held = map[netip.AddrPort][]datapath.Datagram{}
	r.holding.Store(true)
	next := r.round.Add(1)
	r.mutex.Unlock()
	defer r.release()

	r.taken[next%2].Store(r.kernel.Diverted(next)) // this forgets what full rings have lost
	if err := r.kernel.Begin(next); err != nil {
		return err
	}
	const patience = 250 // it runs out only if a ring has lost some
	for range patience {
		time.Sleep(time.Millisecond)
		if r.taken[(next-1)%2].Load() >= r.kernel.Diverted(next-1) {
			break
		}
	}
	return nil
}

func (r *rounds) release() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, batch := range r.held {
		r.take(batch)
	}
	r.held = nil
	r.holding.Store(false)
}

// countRefused counts the reports that went to the host before the last call and have not reached the socket.
func (r *rounds) countRefused() {
	passed, heard := r.kernel.Passed()
	if r.passed > heard+r.refused.Load() {
		r.refused.Store(r.passed - heard)
	}
	r.passed = passed
}

// run renews until ctx ends. It calls refusal once, when the host has first dropped reports.
func (r *rounds) run(ctx context.Context, refusal func()) error {
	refusal = sync.OnceFunc(refusal)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			r.countRefused()
			time.Sleep(time.Millisecond) // for those on their way through the host
		case <-time.After(roundLen):
			if err := r.renew(); err != nil {
				r.kernel.Close() // the socket then gets them all, and no verdict outlasts its round
				return err
			}
		}
		if r.countRefused(); r.refused.Load() > 0 {
			refusal()
		}
	}
	return nil
}
