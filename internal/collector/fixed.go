package collector

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// mostResources is how many atomics a queue pair with no REQ remembers.
const mostResources = 128

func portOf(f *scenario.FixedPair) uint16 { return cmp.Or(f.Port, dta.KeyWrite.Port()) }

// reserve returns the region of a fixed queue pair. A list is then kept for it alone.
func (c *Collector) reserve(f *scenario.FixedPair) (*rc.Region, error) {
	v := c.services[portOf(f)]
	switch {
	case v == nil:
		return nil, usage.Errorf("%v names port %d, which has no store", option.Fixed, portOf(f))
	case f.Address+uint64(len(v.region.Mem))-1 < f.Address:
		return nil, usage.Errorf("from the address %#x of %v, the store would end beyond 64 bits",
			f.Address, option.Fixed)
	case v.list != nil && v.list.reserved:
		return nil, usage.Errorf("a list has one writer, and %v names port %d twice", option.Fixed, portOf(f))
	}
	if v.store != nil {
		v.store.Note(dta.Usage{Untold: true})
	}
	region := v.region
	region.Addr = f.Address
	region.RKey = f.RKey
	if v.list != nil {
		v.list.reserved = true
		region.Watcher = v.list.List
	}
	return &region, nil
}

// expect gives the workers the fixed queue pairs in turn.
func (c *Collector) expect(all []scenario.FixedPair, regions []*rc.Region) (err error) {
	for i, f := range all {
		peer := endpoint.Peer{Addr: f.Peer.Unmap().WithZone(""), QPN: f.PeerQPN}
		sameFamily := func(ours netip.Addr) bool { return ours.Is4() == peer.Addr.Is4() }
		if !slices.ContainsFunc(c.Node.Addresses, sameFamily) {
			return usage.Errorf("the peer %v of %v is of another family than the collector's %v",
				peer.Addr, option.Fixed, c.Node.Addresses)
		}
		fixed := endpoint.Fixed{QPN: f.QPN, Peer: peer, Responder: rc.ResponderConfig{
			PSN: f.PSN, Service: connect.ServiceOf(f.Service), Region: regions[i], Resources: mostResources,
		}}
		if v := c.services[portOf(&f)]; v.records {
			p := c.newProducer()
			p.join()
			regions[i].Write, fixed.Responder.Receiver = p.write, p
		} else {
			fixed.Responder.Receiver = v.receiver()
		}
		worker := c.Node.Workers[i%len(c.Node.Workers)]
		worker.Call(func(now clock.Time) { _, err = worker.Endpoint.Expect(now, fixed) })
		if err != nil {
			return fmt.Errorf("%v: %w", option.Fixed, err)
		}
	}
	return nil
}
