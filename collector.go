package rocegen

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/dta/store"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/host/admission"
	"github.com/rocegen/rocegen/roce"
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
	// Size is the length of Key-Write data, a multiple of 4 up to 60, and EntrySize that
	// of an Append entry, a multiple of 4 up to 32. Both are 4 by default.
	Size, EntrySize int
	// Hash is HashIndependent by default.
	Hash Hash
	// IgnoreICRC accepts DTA's original script and a real Tofino, and makes HashDTA
	// the default.
	IgnoreICRC bool
	// Allow, unless empty, has exactly the sources that may connect; 0.0.0.0/0 and ::/0 are all.
	// By default the host's firewall judges each connect request, as a datagram for UDP port 4791.
	// It cannot for a Link.Address that the host does not own, or while another stack holds that
	// port, and then the interface's own subnets may connect. The peers of Fixed are always admitted.
	Allow []netip.Prefix

	// MaxConnections is where, on each queue, a new connection pushes out the one
	// that has been idle longest: 4,096 by default.
	MaxConnections int
	// MaxRate, if not 0, drops the frames above so many a second, to stand in for a
	// slower collector.
	MaxRate float64
	// ReceiveRate, if not 0, posts only so many receives a second for SENDs and
	// immediate data; the others get RNR NAKs. Below 0 it posts none.
	ReceiveRate float64
	// FirstPSN, if set, is the first PSN of every sender, in place of a random one.
	FirstPSN *roce.PSN
	// CNPDSCP, if set, is the code point of CNPs, which is else that of their connection.
	CNPDSCP *uint8

	// Fixed are queue pairs that need no handshake.
	Fixed []FixedPair
	// Buffers are served beside the stores.
	Buffers []Buffer
	// Peer is PeerDTA by default. PeerPerftest also serves the clients of perftest, from
	// memory that is no store, and opens their TCP port 18515.
	Peer Peer

	collectorHook //nolint:unused // package hook reaches it
}

type collectorHook = hook.Carrier[hook.Collector] //nolint:unused // it is embedded

// CollectorSummary is all that is known of a Collector's work. Its JSON is that
// of `rocegen collect`.
type CollectorSummary struct {
	Backend string        `json:"backend"`
	Mode    datapath.Mode `json:"mode,omitempty"`
	// Connections counts all that were ever established. Of those, Open still are,
	// Left were ended by the sender, and Evicted made room for others.
	Connections    uint64 `json:"connections"`
	Open           uint64 `json:"connections_open"`
	Left           uint64 `json:"connections_closed_by_peer"`
	Rejected       uint64 `json:"connections_rejected"`
	Evicted        uint64 `json:"connections_evicted"`
	FramesExecuted uint64 `json:"frames_executed"`
	BytesExecuted  uint64 `json:"bytes_executed"`
	Sends          uint64 `json:"sends"`
	Immediates     uint64 `json:"immediates"`
	NAKs           uint64 `json:"naks"`
	CNPs           uint64 `json:"cnps"`
	// FramesMissed counts the PSNs that UC queue pairs never got, and MessagesBroken the
	// messages that they got only in part.
	FramesMissed   uint64 `json:"uc_frames_missed"`
	MessagesBroken uint64 `json:"uc_messages_broken"`
	// Dropped counts the frames that arrived and were not executed, by reason.
	Dropped map[string]uint64 `json:"dropped"`
	// Injected counts the faults of Link.Inject.
	Injected map[string]uint64 `json:"injected,omitempty"`
	Seconds  float64           `json:"seconds"`
	// ViaOtherQueues counts frames that came in through NIC queues with no worker, in
	// copy mode. If there were any, Steering is the shell command that prevents that.
	ViaOtherQueues uint64 `json:"frames_via_other_queues"`
	Steering       string `json:"steering_command,omitempty"`
	// DroppedInNIC counts frames that the NIC had no room for, the host's own included.
	DroppedInNIC uint64 `json:"frames_dropped_in_nic"`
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
// A query takes the Redundancy that the sender used, or 0 for what the store has recorded.
type Collector struct{ running *collector.Collector }

// StartCollector returns a collector that accepts traffic. ctx bounds only the start.
func StartCollector(ctx context.Context, o CollectorOptions) (*Collector, error) {
	var c checker
	extras := hook.Of(&o)
	options := collector.Options{
		Link: linkOptions(o.Link, &c),
		Stores: store.Options{
			Dir: o.Dir, Slots: o.Slots, Lists: o.Lists, Size: o.Size, EntrySize: o.EntrySize,
			Hash: o.Hash.scheme(&c, "CollectorOptions.Hash"),
		},
		IgnoreICRC:     o.IgnoreICRC,
		MaxConnections: within(&c, "CollectorOptions.MaxConnections", o.MaxConnections, collector.MaxConnections),
		MaxRate:        within(&c, "CollectorOptions.MaxRate", o.MaxRate, math.MaxFloat64),
		ReceiveRate:    o.ReceiveRate,
		FirstPSN:       o.FirstPSN,
		CNPDSCP:        o.CNPDSCP,
		Fixed:          o.fixedPairs(&c),
		Own:            o.buffers(&c),
		Perftest:       o.Peer == PeerPerftest,
	}
	options.Link.Allow = admission.Sources(nil).With(o.Allow...)
	if slices.ContainsFunc(o.Allow, func(p netip.Prefix) bool { return !p.IsValid() }) {
		c.fault("CollectorOptions.Allow has a prefix that is not valid")
	}
	options.Quirks = extras.Quirks
	within(&c, "CollectorOptions.ReceiveRate", math.Abs(o.ReceiveRate), math.MaxFloat64)
	within(&c, "CollectorOptions.FirstPSN", *cmp.Or(o.FirstPSN, new(roce.PSN)), roce.Mask24)
	within(&c, "CollectorOptions.CNPDSCP", *cmp.Or(o.CNPDSCP, new(uint8)), 63)
	choose[uint8](&c, "CollectorOptions.Peer", []string{string(PeerDTA), string(PeerPerftest)}, o.Peer)
	if err := cmp.Or(c.err, ctx.Err()); err != nil {
		return nil, err
	}
	running, err := collector.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	if s := running.Stores.ByPort[extras.Prefault]; s != nil {
		s.Prefault()
	}
	if extras.Serving != nil {
		s := running.Node
		extras.Serving(s.Path.Routed.Name, s.Addresses, int(s.MTU), s.Admission.String())
	}
	return &Collector{running}, nil
}

// Wait returns nil when ctx ends, or earlier why the collector can serve no more.
func (c *Collector) Wait(ctx context.Context) error { return c.running.Wait(ctx) }

// Address returns the first of the addresses that the collector serves.
func (c *Collector) Address() netip.Addr { return c.running.Node.Addresses[0] }

// look asks a primitive's store for a key.
func (c *Collector) look(p dta.Primitive, key uint32, redundancy int, maxValue uint32) (a dta.Answer) {
	if s := c.running.Stores.ByPort[p.Port()]; s != nil {
		look := func() {
			usage := s.Usage()
			q := usage.Query(p)
			if redundancy > 0 && !usage.Lacks(p, redundancy) {
				q.Redundancy, q.MostRedundancy = min(redundancy, dta.MaxRedundancy), 0
			}
			q.MaxValue = cmp.Or(maxValue, q.MaxValue)
			q.Seqlocks = s.Seqlocks
			s.Layout.Look(s.Mem, &q, key, &a)
		}
		if s.Touch(look) != nil { // Wait and Close tell why
			return dta.Answer{Key: key}
		}
	}
	return a
}

// Query returns what the store of any primitive with keys holds for one of them.
func (c *Collector) Query(p Primitive, key uint32, redundancy int) Answer {
	var check checker
	primitive := choose[dta.Primitive](&check, "the primitive", dta.PrimitiveNames, p)
	if check.err != nil || primitive.Traits().Redundancy == 0 {
		return Answer{Key: key}
	}
	return Answer(c.look(primitive, key, redundancy, 0))
}

// KeyWrite returns the data that was last reported for a key.
func (c *Collector) KeyWrite(key uint32, redundancy int) (data []byte, found bool) {
	a := c.look(dta.KeyWrite, key, redundancy, 0)
	return a.Data, a.Found
}

// KeyIncrement returns the most that a key's sum can be. That is more than the sum if the key
// shares all its slots with others, even for a key that was never reported.
func (c *Collector) KeyIncrement(key uint32, redundancy int) (sum uint64) {
	return c.look(dta.KeyIncrement, key, redundancy, 0).Value
}

// Path returns a flow's postcards by hop, or none if a value is above maxValue,
// which is how another flow's slot is told apart. 0 stands for the highest Options.MaxValue of the senders.
func (c *Collector) Path(key uint32, redundancy int, maxValue uint32) map[uint8]uint32 {
	a := c.look(dta.Postcard, key, redundancy, maxValue)
	hops := map[uint8]uint32{}
	for i, present := range a.HasHop {
		if present {
			hops[uint8(i+1)] = a.Hops[i]
		}
	}
	return hops
}

// List returns the values that an Append list still holds, oldest first. Of an entry
// that is longer, the value is the first four bytes, big-endian.
func (c *Collector) List(list int) (values []uint32) {
	c.eachEntry(list, func(entry *dta.Answer) {
		if entry.Data != nil {
			entry.Value = uint64(binary.BigEndian.Uint32(entry.Data))
		}
		values = append(values, uint32(entry.Value))
	})
	return values
}

// Entries returns the entries that an Append list still holds, oldest first.
func (c *Collector) Entries(list int) (entries []Answer) {
	c.eachEntry(list, func(entry *dta.Answer) { entries = append(entries, Answer(*entry)) })
	return entries
}

func (c *Collector) eachEntry(list int, visit func(*dta.Answer)) {
	s := c.running.Stores.ByPort[dta.Append.Port()+uint16(list)]
	if s == nil || list < 0 || list >= dta.MaxLists {
		return
	}
	var slots []byte
	_ = s.Touch(func() { slots, _, _ = s.List().Read(nil, 0, int(s.Layout.Slots)) }) // as in look
	var entry dta.Answer
	for slot := range slices.Chunk(slots, s.Layout.SlotLen()) {
		s.Layout.Entry(slot, uint32(list), &entry)
		visit(&entry)
	}
}

// Memory returns a copy of the region on an RDMA-CM port, or nil. A Plain sender
// writes to that of port 1337 by default, or with CollectorOptions.Dir to a private copy of it.
func (c *Collector) Memory(port uint16) []byte {
	var memory []byte
	if s := c.running.Stores.ByPort[port]; s != nil {
		c.running.Quiesce()
		_ = s.Touch(func() { memory = bytes.Clone(s.Mem) }) // as in look
	}
	return memory
}

// Counters returns the counts so far. It works after Close too.
func (c *Collector) Counters() CollectorCounters {
	s := c.running.Summary()
	return CollectorCounters{s.Connections, s.FramesExecuted, s.NAKs, s.Dropped}
}

// Summary returns the figures so far. It works after Close too.
func (c *Collector) Summary() CollectorSummary { return CollectorSummary(c.running.Summary()) }

// Close disconnects the senders, frees the interface and closes the stores. A
// second Close does nothing.
func (c *Collector) Close() error {
	if c.running.Stores.ByPort == nil {
		return nil
	}
	return c.running.Close()
}
