package collector

import (
	"sync"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/endpoint"
)

// privateCopy is what tests write to in place of a store's file. They share it, and what
// they wrote goes with the last of them.
type privateCopy struct {
	*service
	mutex sync.Mutex
	users int
}

// lend has an offer's connection count as a user.
func (p *privateCopy) lend(offer *endpoint.Offer) {
	next := offer.OnChange
	offer.OnChange = func(now clock.Time, c *endpoint.Conn) {
		p.count(c.State())
		if next != nil {
			next(now, c)
		}
	}
}

func (p *privateCopy) count(state cm.State) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch {
	case state == cm.Replying:
		p.users++
	case state.Final():
		if p.users--; p.users == 0 {
			p.store.Revert()
		}
	}
}
