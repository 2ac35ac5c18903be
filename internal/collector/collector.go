// Package collector owns the software collector: it offers the stores on their
// RDMA-CM ports and decides who may connect. The frames themselves are handled
// by the same endpoint that a sender uses.
package collector

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/dta/store"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/host/admission"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/perftest"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// Collector is a running collector.
type Collector struct {
	Node *node.Node
	// Stores are valid until Close.
	Stores *store.Set

	services map[uint16]*service
	perftest *perftestService // or nil
	receiver receiver
	consumer *consumer     // of a user's records, or nil
	notes    atomic.Uint64 // REQs for dta.ToNote
	started  clock.Time
	stopOnce sync.Once
	stopErr  error

	corruptionMutex sync.Mutex
	corruption      error // the first that befell a store
	corruptionTold  bool
}

// service is a store on its port.
type service struct {
	store   *store.Store // nil for a program's own memory
	region  rc.Region
	private *privateCopy     // nil unless it is a store's file
	list    *list            // nil unless it is an Append store
	own     *scenario.Buffer // nil for a store
	records bool             // it is the region of the consumer
	// receiver returns that of a new connection.
	receiver func() rc.Receiver
}

// Start opens the stores and the interface. The collector accepts traffic when it returns.
// quirks make it answer as other responders do.
func Start(ctx context.Context, o scenario.CollectorOptions, quirks rc.Quirks) (*Collector, error) {
	settings := option.Settings{Command: option.InCollect, Collector: o}
	if err := cmp.Or(settings.Resolve(), checkBuffers(o.Buffers), ctx.Err()); err != nil {
		return nil, err
	}
	o = settings.Collector
	c := &Collector{services: map[uint16]*service{}, receiver: receiver{bucket: newBucket(o.ReceiveRate)}}
	config := endpoint.Config{
		Lenient: o.IgnoreICRC, Fault: c.fault,
		Listen: &endpoint.Listen{
			Listener: c, FirstPSN: o.FirstPSN, MostConnections: o.MaxConnections, Quirks: quirks, CNPDSCP: o.CNPDSCP,
			RNRTimer: o.RNRTimer,
		},
	}
	if o.MaxRate > 0 {
		config.Admit = newBucket(o.MaxRate).take
	}
	// A wrong interface should leave no stores behind, so it is looked at first.
	if err := node.CheckServe(node.Options{Link: o.Link}); err != nil {
		return nil, err
	}
	records, err := option.CollectorRecords(&o)
	if records != nil {
		c.consumer, err = newConsumer(&o, records)
	}
	if err != nil {
		return nil, err
	}
	if c.Stores, err = store.Create(&o); err != nil {
		return nil, errors.Join(err, c.consumer.close())
	}
	if s := c.Stores.ByPort[o.Prefault]; s != nil {
		s.Prefault()
	}
	for _, path := range c.Stores.Restored {
		o.Link.Notice(path + " was missing, and starts empty")
	}
	for port, s := range c.Stores.ByPort {
		private, err := s.Private()
		if err != nil {
			return nil, errors.Join(err, c.Free())
		}
		v := c.newService(s)
		c.services[port] = v
		if private != nil {
			v.private = &privateCopy{service: c.newService(private)}
			v.private.region.Addr, v.private.region.RKey = v.region.Addr, v.region.RKey
		}
	}
	if c.consumer != nil {
		c.services[dta.Record.Port()] = &service{records: true, region: newRegion(c.consumer.mem)}
	}
	for i := range o.Buffers {
		c.services[o.Buffers[i].Port] = c.newOwnService(&o.Buffers[i])
	}
	if err := c.serve(ctx, &o, config); err != nil {
		if c.Node != nil {
			err = errors.Join(err, c.Stop())
		}
		return nil, errors.Join(err, c.Free())
	}
	return c, nil
}

// serve opens the link, and what else takes frames on it.
func (c *Collector) serve(ctx context.Context, o *scenario.CollectorOptions, config endpoint.Config) (err error) {
	regions := make([]*rc.Region, len(o.Fixed))
	for i := range o.Fixed {
		if regions[i], err = c.reserve(&o.Fixed[i]); err != nil {
			return err
		}
	}
	if o.Peer == scenario.PeerPerftest {
		c.perftest = newPerftestService(c, o.Link.Timeout, o.Link.Notice)
	}
	link := node.Options{Link: o.Link, Allow: admission.Sources(nil).With(o.Allow...)}
	if c.Node, err = node.Serve(ctx, link, config); err != nil {
		return err
	}
	c.started = c.Node.Workers[0].Now()
	c.consumer.start(c.Node.Workers[0])
	if err := c.expect(o.Fixed, regions); err != nil || c.perftest == nil {
		return err
	}
	return c.perftest.listen()
}

// newRegion makes up an address and a key: a sender that guesses, or that kept them
// from before a restart, gets a NAK.
func newRegion(mem []byte) rc.Region {
	const pageBits, addressBits = 12, 46
	return rc.Region{
		Addr: 1<<addressBits | rand.Uint64N(1<<addressBits)>>pageBits<<pageBits, RKey: roce.RKey(rand.Uint32()),
		Access: rc.RemoteWrite | rc.RemoteRead | rc.RemoteAtomic, Mem: mem,
	}
}

func (c *Collector) newService(s *store.Store) *service {
	v := &service{store: s, region: newRegion(s.Mem), receiver: func() rc.Receiver { return &c.receiver }}
	if s.Layout.NeedsSeqlock() {
		slotLen := s.Layout.SlotLen()
		v.region.Write = func(offset int, b []byte) { s.Seqlocks.Write(s.Mem, slotLen, offset, b) }
		v.region.WriteRun = func(base uint64, requests []byte, stride, size int) int {
			return s.Seqlocks.WriteRun(s.Mem, slotLen, base, requests, stride, size)
		}
	}
	if s.Layout.Primitive.Traits().Lists {
		v.list = &list{List: s.List()}
	}
	return v
}

// Request implements endpoint.Listener.
func (c *Collector) Request(
	now clock.Time, port uint16, from endpoint.Peer, private []byte,
) (*endpoint.Offer, *cm.Rejection) {
	v := c.services[port]
	switch {
	case v == nil && port == perftest.Port && c.perftest != nil:
		return c.perftest.request(from)
	case v == nil:
		return nil, &cm.Rejection{Reason: cm.InvalidService}
	case v.records:
		return c.offerRecords(v), nil
	case v.own != nil:
		return v.offerBuffer(private)
	}
	intent := dta.ParseIntent(private)
	if intent.Purpose == dta.ToTest && v.private != nil {
		offer, rejection := v.private.offer(now, from, dta.Mark{Private: true})
		if offer != nil {
			v.private.lend(offer)
		}
		return offer, rejection
	}
	if intent.Primitive == v.store.Layout.Primitive || intent.Usage.Untold {
		v.store.Note(intent.Usage)
	}
	if intent.Purpose == dta.ToNote {
		c.notes.Add(1)
		return nil, rejectWith(dta.Noted)
	}
	return v.offer(now, from, dta.Mark{InMemory: v.private == nil})
}

// offer answers a REQ for a store, and completes the mark for its REP.
func (v *service) offer(now clock.Time, from endpoint.Peer, mark dta.Mark) (*endpoint.Offer, *cm.Rejection) {
	l := &v.store.Layout
	region := dta.Region{Addr: v.region.Addr, Len: l.Len(), RKey: v.region.RKey}
	offer := &endpoint.Offer{Region: &v.region, Receiver: v.receiver(), Advertisement: region.Advertisement()}
	mark.Primitive, mark.Hash, mark.SlotLen, mark.Size, mark.Slots = l.Primitive, l.Hash, l.SlotLen(), l.Size, l.Slots
	if v.list != nil {
		if granted, rejection := v.list.request(now, from, offer); !granted {
			return nil, rejection
		}
		mark.Head = v.list.Head()
	}
	offer.Private = mark.Encode()
	return offer, nil
}

func rejectWith(private string) *cm.Rejection {
	rejection := &cm.Rejection{Reason: cm.ConsumerReject}
	copy(rejection.Private[:], private)
	return rejection
}

// Wait returns nil when ctx ends, or an error when the interface or a store is gone.
func (c *Collector) Wait(ctx context.Context) error {
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if err := c.Node.Workers[0].LinkStatus(); errors.Is(err, datapath.ErrLinkGone) {
				return err
			}
			if err := c.checkStores(); err != nil {
				return err
			}
		}
	}
}

// Stop disconnects every sender and gives the interface back. The stores stay open.
func (c *Collector) Stop() error {
	c.stopOnce.Do(func() {
		if c.perftest != nil {
			c.perftest.close()
		}
		var jobs []*endpoint.Job
		for _, worker := range c.Node.Workers {
			jobs = append(jobs, worker.DisconnectAll())
		}
		for _, job := range jobs {
			job.Wait()
		}
		c.stopErr = c.Node.Close()
	})
	return c.stopErr
}

// Close is Stop, and closes the stores. It reports corruption to them that Wait has not.
func (c *Collector) Close() error {
	err := errors.Join(c.Stop(), c.checkStores())
	c.corruptionMutex.Lock()
	defer c.corruptionMutex.Unlock()
	return errors.Join(err, c.Free())
}

// Free closes the stores and the region of records. No worker may be polled afterwards.
func (c *Collector) Free() error { return errors.Join(c.Stores.Close(), c.consumer.close()) }

// receiver counts SENDs and immediate data, and keeps neither.
type receiver struct {
	bucket            *bucket
	sends, immediates atomic.Uint64
}

func (r *receiver) Ready(now clock.Time) bool { return r.bucket.every == 0 || r.bucket.take(now, now) }

func (r *receiver) Receive(p *roce.Packet) {
	if p.Opcode.Is(roce.IsSend) && p.Opcode.Is(roce.EndsMessage) {
		r.sends.Add(1)
	}
	if p.Opcode.Is(roce.HasImmediate) {
		r.immediates.Add(1)
	}
}
