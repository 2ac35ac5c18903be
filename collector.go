package rocegen

import (
	"bytes"
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/scenario"
)

// Collector serves a store for each primitive. Its queries see all that a Sender
// has flushed, and find nothing after Close. Any goroutine may query, but not
// during Close.
//
// A query takes the Redundancy that the sender used, or 0 for what the store has recorded.
type Collector struct{ running *collector.Collector }

// StartCollector returns a collector that accepts traffic. ctx bounds only the start.
func StartCollector(ctx context.Context, o CollectorOptions) (*Collector, error) {
	running, err := collector.Start(ctx, o, rc.Quirks{})
	if err != nil {
		return nil, err
	}
	return &Collector{running}, nil
}

// Wait returns nil when ctx ends, or earlier why the collector can serve no more.
func (c *Collector) Wait(ctx context.Context) error { return c.running.Wait(ctx) }

// Address returns the first of the addresses that the collector serves.
func (c *Collector) Address() netip.Addr { return c.running.Node.Addresses[0] }

// Serving tells where the collector serves, and whom.
func (c *Collector) Serving() scenario.Serving {
	n := c.running.Node
	return scenario.Serving{
		Interface: n.Path.Routed.Name, Addresses: slices.Clone(n.Addresses), MTU: int(n.MTU),
		Admitted: n.Admission.String(),
	}
}

// Query returns what the store of any primitive with keys holds for one of them. The Value of
// KeyIncrement is the most that the sum can be, as keys share counters.
func (c *Collector) Query(p Primitive, key uint32, redundancy int) Answer {
	primitive := dta.PrimitiveOf(p)
	s := c.running.Stores.ByPort[primitive.Port()]
	if s == nil || cmp.Or(p, KeyWrite) != primitive.Name() || primitive.Traits().Redundancy == 0 {
		return Answer{Key: key}
	}
	var a dta.Answer
	err := s.Touch(func() {
		usage := s.Usage()
		q := usage.Query(primitive)
		if redundancy > 0 && !usage.Lacks(primitive, redundancy) {
			q.Redundancy, q.MostRedundancy = min(redundancy, dta.MaxRedundancy), 0
		}
		q.Seqlocks = s.Seqlocks
		s.Layout.Look(s.Mem, &q, key, &a)
	})
	if err != nil { // Wait and Close tell why
		return Answer{Key: key}
	}
	return Answer(a)
}

// KeyWrite returns the data that was last reported for a key.
func (c *Collector) KeyWrite(key uint32, redundancy int) (data []byte, found bool) {
	a := c.Query(KeyWrite, key, redundancy)
	return a.Data, a.Found
}

// Entries returns the entries that an Append list still holds, oldest first.
func (c *Collector) Entries(list int) (entries []Answer) {
	s := c.running.Stores.ByPort[dta.Append.Port()+uint16(list)]
	if s == nil || list < 0 || list >= dta.MaxLists {
		return nil
	}
	var slots []byte
	_ = s.Touch(func() { slots, _, _ = s.List().Read(nil, 0, int(s.Layout.Slots)) }) // as in Query
	var entry dta.Answer
	for slot := range slices.Chunk(slots, s.Layout.SlotLen()) {
		s.Layout.Entry(slot, uint32(list), &entry)
		entries = append(entries, Answer(entry))
	}
	return entries
}

// Memory returns a copy of the region on an RDMA-CM port, or nil. A Plain sender
// writes to that of port 1337 by default, or with CollectorOptions.Dir to a private copy of it.
func (c *Collector) Memory(port uint16) []byte {
	var memory []byte
	if records := c.running.RecordMemory(port); records != nil {
		c.running.Quiesce()
		return bytes.Clone(records)
	}
	if s := c.running.Stores.ByPort[port]; s != nil {
		c.running.Quiesce()
		_ = s.Touch(func() { memory = bytes.Clone(s.Mem) }) // as in Query
	}
	return memory
}

// Sync returns when all that senders have had acknowledged can be read in the Buffers, and
// in what their functions have changed.
func (c *Collector) Sync() { c.running.Quiesce() }

// Summary returns the figures so far. It works after Close too.
func (c *Collector) Summary() CollectorSummary { return c.running.Summary() }

// Close disconnects the senders, frees the interface and closes the stores. A
// second Close does nothing.
func (c *Collector) Close() error {
	if c.running.Stores.ByPort == nil {
		return nil
	}
	return c.running.Close()
}
