package rocegen

import (
	"bytes"
	"cmp"
	"context"
	"net/netip"

	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/dta/store"
)

// CollectorOptions describes a Collector. A dimension that is left zero is that
// of the stores in Dir, or else the default.
type CollectorOptions struct {
	Link Link
	// Dir holds the stores, which `rocegen query` can read. Without it they are in
	// memory.
	Dir string
	// Slots is a power of two, 2^20 by default.
	Slots uint64
	// Lists is the number of Append lists, 4 by default.
	Lists int
	// Size is the length of Key-Write data: 4 (the default), 12 or 28.
	Size int
	// Hash is HashIndependent by default.
	Hash Hash
	// IgnoreICRC accepts DTA's original script and a real Tofino, and makes HashDTA
	// the default.
	IgnoreICRC bool
}

// CollectorCounters tell what a Collector has done.
type CollectorCounters struct {
	Connections    uint64
	FramesExecuted uint64
	NAKs           uint64
	// Dropped counts the frames that arrived and were not executed, by reason.
	Dropped map[string]uint64
}

// Collector serves a store for each primitive. Its queries see all that a Sender
// has flushed, and find nothing after Close. Any goroutine may query, but not
// during Close.
//
// A query takes the Redundancy that the sender used, or 0 for the default.
type Collector struct{ running *collector.Collector }

// StartCollector returns a collector that accepts traffic. ctx bounds only the start.
func StartCollector(ctx context.Context, o CollectorOptions) (*Collector, error) {
	link, linkErr := o.Link.options()
	hash, hashErr := o.Hash.scheme()
	if err := cmp.Or(linkErr, hashErr, ctx.Err()); err != nil {
		return nil, err
	}
	running, err := collector.Start(ctx, collector.Options{
		Link: link, IgnoreICRC: o.IgnoreICRC, Stores: store.Options{Dir: o.Dir, Slots: o.Slots, Lists: o.Lists, Size: o.Size, Hash: hash},
	})
	if err != nil {
		return nil, err
	}
	return &Collector{running}, nil
}

// Address returns the first of the addresses that the collector serves.
func (c *Collector) Address() netip.Addr { return c.running.Station.Addresses[0] }

// store returns a primitive's store, or nil, and the number of copies to look at.
func (c *Collector) store(p dta.Primitive, redundancy int) (*store.Store, int) {
	return c.running.Stores.ByPort[p.Port()], min(cmp.Or(max(0, redundancy), p.DefaultCopies()), dta.MaxCopies)
}

// KeyWrite returns the data that was last reported for a key.
func (c *Collector) KeyWrite(key uint32, redundancy int) (data []byte, found bool) {
	if s, copies := c.store(dta.KeyWrite, redundancy); s != nil {
		data, found = dta.QueryKeyWrite(s.Mem, &s.Layout, key, copies)
	}
	return bytes.Clone(data), found
}

// KeyIncrement returns the sum for a key. Keys that share all their slots with
// others read too high.
func (c *Collector) KeyIncrement(key uint32, redundancy int) (sum uint64) {
	if s, copies := c.store(dta.KeyIncrement, redundancy); s != nil {
		sum, _ = dta.QueryKeyIncrement(s.Mem, &s.Layout, key, copies)
	}
	return sum
}

// Path returns a flow's postcards by hop, or none if a value is above maxValue,
// which is how another flow's slot is told apart. 0 stands for 2^18.
func (c *Collector) Path(key uint32, redundancy int, maxValue uint32) map[uint8]uint32 {
	hops := map[uint8]uint32{}
	if s, copies := c.store(dta.Postcard, redundancy); s != nil {
		path, _ := dta.QueryPostcard(s.Mem, &s.Layout, key, copies, cmp.Or(maxValue, dta.DefaultMaxValue))
		for i, present := range path.Present {
			if present {
				hops[uint8(i+1)] = path.Values[i]
			}
		}
	}
	return hops
}

// List returns the values that an Append list still holds, oldest first.
func (c *Collector) List(list int) (values []uint32) {
	if s := c.running.Stores.ByPort[dta.Append.Port()+uint16(list)]; s != nil && list >= 0 && list < dta.MaxLists {
		values, _, _ = s.List().Read(nil, 0, int(s.Layout.Slots))
	}
	return values
}

// Memory returns a copy of the region on an RDMA-CM port, or nil. A Plain sender
// writes to that of port 1337 by default.
func (c *Collector) Memory(port uint16) []byte {
	if s := c.running.Stores.ByPort[port]; s != nil {
		return bytes.Clone(s.Mem)
	}
	return nil
}

// Counters returns the counts so far. It works after Close too.
func (c *Collector) Counters() CollectorCounters {
	s := c.running.Summary()
	return CollectorCounters{s.Connections, s.FramesExecuted, s.NAKs, s.Dropped}
}

// Close disconnects the senders, frees the interface and closes the stores. A
// second Close does nothing.
func (c *Collector) Close() error {
	if c.running.Stores.ByPort == nil {
		return nil
	}
	return c.running.Close()
}
