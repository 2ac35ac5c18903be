package collector

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// mostResources is how many atomics a queue pair with no REQ remembers.
const mostResources = 128

// Fixed is a queue pair that takes frames with no handshake.
type Fixed struct {
	QPN  roce.QPN
	PSN  roce.PSN
	Peer endpoint.Peer
	// Port names its store, which the peer knows by Addr and RKey.
	Port uint16
	Addr uint64
	RKey roce.RKey
	// Service is roce.RC or roce.UC.
	Service roce.Opcode
}

func (f *Fixed) port() uint16 { return cmp.Or(f.Port, dta.KeyWrite.Port()) }

// checkFixed refuses what can be told without the stores and the link.
func checkFixed(all []Fixed) error {
	for i, f := range all {
		switch {
		case slices.ContainsFunc(all[:i], func(other Fixed) bool { return other.QPN == f.QPN }):
			return usage.Errorf("%v names queue pair %d twice", option.Fixed, f.QPN)
		case f.Addr%8 != 0:
			return usage.Errorf("the address %#x of %v is no multiple of 8", f.Addr, option.Fixed)
		}
	}
	return nil
}

// reserve returns the region of a fixed queue pair. A list is then kept for it alone.
func (c *Collector) reserve(f *Fixed) (*rc.Region, error) {
	v := c.services[f.port()]
	switch {
	case v == nil:
		return nil, usage.Errorf("%v names port %d, which has no store", option.Fixed, f.port())
	case f.Addr+uint64(len(v.region.Mem))-1 < f.Addr:
		return nil, usage.Errorf("from the address %#x of %v, the store would end beyond 64 bits", f.Addr, option.Fixed)
	case v.list != nil && v.list.reserved:
		return nil, usage.Errorf("a list has one writer, and %v names port %d twice", option.Fixed, f.port())
	}
	if v.store != nil {
		v.store.Note(dta.Usage{Untold: true})
	}
	region := v.region
	region.Addr = f.Addr
	region.RKey = f.RKey
	if v.list != nil {
		v.list.reserved = true
		region.Watcher = v.list.List
	}
	return &region, nil
}

// expect gives the workers the fixed queue pairs in turn.
func (c *Collector) expect(all []Fixed, regions []*rc.Region) (err error) {
	for i, f := range all {
		sameFamily := func(ours netip.Addr) bool { return ours.Is4() == f.Peer.Addr.Is4() }
		if !slices.ContainsFunc(c.Node.Addresses, sameFamily) {
			return usage.Errorf("the peer %v of %v is of another family than the collector's %v",
				f.Peer.Addr, option.Fixed, c.Node.Addresses)
		}
		fixed := endpoint.Fixed{QPN: f.QPN, Peer: f.Peer, Responder: rc.ResponderConfig{
			PSN: f.PSN, Service: f.Service, Region: regions[i], Resources: mostResources,
			Receiver: c.services[f.port()].receiver(),
		}}
		worker := c.Node.Workers[i%len(c.Node.Workers)]
		worker.Call(func(now clock.Time) { _, err = worker.Endpoint.Expect(now, fixed) })
		if err != nil {
			return fmt.Errorf("%v: %w", option.Fixed, err)
		}
	}
	return nil
}
