package translator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// usualLists is the number of lists in DTA's collector.
const usualLists = 4

// plan makes an egress for each store that the collector may have.
func (t *Translator) plan() error {
	o := &t.options
	request := t.dialer.Request(connect.Relay)
	request.Lists = 0 // each has a stream of its own
	// Only a handshake tells whether a list is there.
	learns := o.Sender.Lists == 0 && !request.NamesOneStore() && len(o.Sender.Remote) == 0 &&
		t.dialer.Options.Link.Backend != scenario.Null
	lists := cmp.Or(o.Sender.Lists, usualLists)
	if learns {
		lists = dta.MaxLists
	}
	for p := range dta.NumStored {
		if !slices.Contains(o.Primitives, p) {
			continue
		}
		stores := 1
		if p.Traits().Lists {
			stores = lists
		}
		for i := range stores {
			out := &egress{translator: t, name: p.String() + " store", options: request, inlet: t.demultiplexer.add(p)}
			out.options.Primitive = p.Name()
			out.options.Port = p.Port() + uint16(i)
			if p.Traits().Lists {
				out.name = fmt.Sprintf("%v list %d", p, i)
				out.options.QueuePairs = 0
			}
			if learns && i > 0 {
				out.inlet.optional = true
				t.egresses[len(t.egresses)-1].next = out
			}
			if err := t.dialer.Check(&out.options); err != nil {
				return err
			}
			t.egresses = append(t.egresses, out)
		}
	}
	if request.NamesOneStore() && len(t.egresses) > 1 {
		return usage.Errorf("there are %d stores to write to, and %v or an %v with no port "+
			"names one; give each store a remote with its port, or translate one primitive",
			len(t.egresses), option.Region, option.Remote)
	}
	return nil
}

// attempt is an egress, and why it did not connect.
type attempt struct {
	*egress
	err error
}

func (a attempt) connected() bool { return a.err == nil }
func (a attempt) final() bool {
	return errors.Is(a.err, usage.Err) || errors.Is(a.err, context.Canceled)
}

// answered reports whether the collector has the store, even if it does not grant it.
func (a attempt) answered() bool {
	return a.err == nil || errors.Is(a.err, connect.ErrUnsuitable) ||
		errors.Is(a.err, connect.ErrRejected) && !connect.NotListening(a.err)
}

// connect tries all stores, until one answers or the wait is over.
func (t *Translator) connect(ctx context.Context) error {
	giveUp := time.Now().Add(t.options.Sender.Wait)
	for told := false; ; told = true {
		attempts := t.connectOnce(ctx)
		if i := slices.IndexFunc(attempts, attempt.final); i >= 0 {
			return attempts[i].err
		}
		if slices.ContainsFunc(attempts, attempt.connected) {
			for _, a := range attempts {
				if a.err != nil && (!a.inlet.optional || a.answered()) {
					a.refuse(a.err)
				}
			}
			return nil
		}
		if ctx.Err() != nil || time.Now().After(giveUp) {
			return cmp.Or(ctx.Err(), attempts[0].err)
		}
		if !told {
			t.notice(fmt.Sprintf("waiting up to %v for the collector: %v", t.options.Sender.Wait, attempts[0].err))
		}
		time.Sleep(retryLost)
	}
}

// connectOnce tries the stores side by side. Optional lists are tried in growing waves, until
// the last of a wave is not there.
func (t *Translator) connectOnce(ctx context.Context) (attempts []attempt) {
	var wave, optional []*egress
	for _, out := range t.egresses {
		if out.inlet.optional {
			optional = append(optional, out)
		} else {
			wave = append(wave, out)
		}
	}
	for more := usualLists; ; more *= 2 {
		more = min(more, len(optional))
		wave = append(wave, optional[:more]...)
		optional = optional[more:]
		tried := make([]attempt, len(wave))
		var all sync.WaitGroup
		for i, out := range wave {
			all.Go(func() { tried[i] = attempt{out, out.connect(ctx)} })
		}
		all.Wait()
		attempts = append(attempts, tried...)
		if len(optional) == 0 || !tried[len(tried)-1].answered() {
			return attempts
		}
		wave = nil
	}
}
