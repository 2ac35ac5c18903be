package connect

import (
	"cmp"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/perftest"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// Purpose is what a group of queue pairs is for.
type Purpose uint8

// The purposes.
const (
	// Deliver is for a load whose reports are there as fast as they are taken.
	Deliver Purpose = iota
	// Relay is for reports that come when they please, as from a program, a pipe or a reporter.
	Relay
	// Test is for frames that are no telemetry: a benchmark's trials, or a check's.
	Test
	// Inspect sends nothing.
	Inspect
	// HandOver sends nothing, and leaves the connection open for senders that may tell nothing of their reports.
	HandOver
)

// Request asks for the queue pairs to one store, or to a row of lists.
type Request struct {
	// Options are the dialer's, with the primitive and the layout of this store.
	scenario.Options
	Purpose Purpose
	// Vet, if set, may refuse a saved connection before a probe has changed anything at the collector.
	Vet func(*QueuePair) error
}

// Request returns the request for the store that the dialer's options name.
func (d *Dialer) Request(p Purpose) Request { return Request{Options: d.Options, Purpose: p} }

// Target returns how the request's reports are written where no collector tells otherwise.
func (r *Request) Target() dta.Target {
	t := dta.NewTarget(&r.Options)
	t.Caching.Live = r.Purpose == Relay && t.Primitive.Traits().Paths
	return t
}

// Traits returns those of the request's primitive.
func (r *Request) Traits() *dta.Traits { return dta.PrimitiveOf(r.Primitive).Traits() }

// FirstPort returns the RDMA-CM port of the store, or of the first list.
func (r *Request) FirstPort() uint16 {
	if r.Peer == scenario.PeerPerftest {
		return cmp.Or(r.Port, perftest.Port)
	}
	return cmp.Or(r.Port, r.Traits().Port)
}

// NamesOneStore reports whether the options name a port, a queue pair or a region, without saying
// which of several stores it would be for.
func (r *Request) NamesOneStore() bool {
	portless := slices.ContainsFunc(r.Remote, func(r scenario.Remote) bool { return r.Port == 0 })
	oneRegion := r.Region != nil && r.RegionFrom == ""
	return portless || oneRegion || r.Port != 0 || r.LocalQPN != 0 || r.Resume != "" || r.Peer == scenario.PeerPerftest
}

// Tests reports whether the frames are no telemetry.
func (r *Request) Tests() bool { return r.Purpose == Test || !dta.PrimitiveOf(r.Primitive).Stored() }

// IsolatesSources reports whether a sender that stalls or fails must not stop those at the link's
// other addresses. A trial passes only if all of them do.
func (r *Request) IsolatesSources() bool { return len(r.Link.Sources) > 1 && r.Purpose != Test }

// count returns this shard's number of queue pairs, or 0 for one on each worker.
func (r *Request) count() int {
	if n := len(r.Link.Sources); n > 1 && r.QueuePairs == 0 && !r.Traits().Lists {
		return n
	}
	return r.Shard.Share(r.QueuePairs)
}

func (r *Request) needsRegion() bool {
	t := r.Target()
	return r.Purpose != Inspect && r.Purpose != HandOver && t.NeedsRegion()
}

func (r *Request) service() roce.Opcode { return ServiceOf(r.Service) }

// ServiceOf returns the bits of the opcodes of a service.
func ServiceOf(s scenario.Service) roce.Opcode {
	if s == scenario.ServiceUC {
		return roce.UC
	}
	return roce.RC
}

// Check says what is wrong with a request, as far as that is known without the collector.
func (d *Dialer) Check(r *Request) error {
	lists := r.Traits().Lists
	t := r.Target()
	_, handshake := d.connector.(managed)
	switch err := cmp.Or(option.CheckLayout(&r.Options), r.checkSources()); {
	case err != nil:
		return err
	case int(r.Port)+r.Lists > 1<<16:
		return usage.Errorf("%d lists from port %d go past port 65535; lower %v or %v",
			r.Lists, r.Port, option.Port, option.Lists)
	case lists && max(1, r.Lists) <= r.Shard.Index:
		return usage.Errorf("a list has one writer, so %d lists leave none for shard %d; raise %v",
			max(1, r.Lists), r.Shard.Index, option.Lists)
	case r.Service == scenario.ServiceUC && (r.Verify || t.Effect().NeedsResources):
		return usage.Errorf("the UC service has only WRITEs and SENDs, so it goes with no READ, no atomic, "+
			"no keyincrement and no %v", option.Verify)
	case r.LocalQPN != 0 && r.checkOneQueuePair() != nil:
		return r.checkOneQueuePair()
	case r.LocalQPN != 0 && handshake && len(r.Link.Queues) > 1 && r.QueuePairs == 0 && !lists:
		return usage.Errorf("%v names one queue pair, and each of %v would have its own; drop one of them",
			option.LocalQPN, option.Queues)
	}
	return d.connector.check(r)
}

// checkOneQueuePair is for the options that name a single queue pair.
func (r *Request) checkOneQueuePair() error {
	if r.count() > 1 || r.Traits().Lists && r.Lists > 1 {
		return usage.Errorf("%v, %v and %v each name one queue pair; drop %v and %v",
			option.Remote, option.Resume, option.LocalQPN, option.QueuePairs, option.Lists)
	}
	return nil
}

// checkSources says why not every sender can have a queue pair.
func (r *Request) checkSources() error {
	senders := len(r.Link.Sources)
	lists := r.Shard.Share(max(1, r.Lists))
	switch hasLists := r.Traits().Lists; {
	case senders < 2:
	case r.LocalQPN != 0:
		return r.checkOneSender(option.LocalQPN.String())
	case hasLists && lists < senders:
		return usage.Errorf("a list has one writer, so %d senders need as many lists, and have %d; "+
			"raise %v, which is at most %d, or give %v fewer addresses",
			senders, lists, option.Lists, dta.MaxLists, option.Sources)
	case !hasLists && r.count() < senders:
		return usage.Errorf("each of the %d senders of %v needs a queue pair; raise or drop %v",
			senders, option.Sources, option.QueuePairs)
	}
	return nil
}

func (r *Request) checkOneSender(what string) error {
	if senders := len(r.Link.Sources); senders > 1 {
		return usage.Errorf("%s is for one sender; drop it, or give %v one address in place of %d",
			what, option.Sources, senders)
	}
	return nil
}
