package collector

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/record"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// consumer is the program behind a region of a user's records. It takes each record as soon as it is
// shown: by the tail, by a SEND, or in a ring with no tail by its WRITE. With a rate, a task on the first
// worker takes them instead.
type consumer struct {
	format *record.Format
	mem    []byte
	first  record.Ring // the others follow from it
	rings  []*ring
	rate   float64
	notice func(string)
	worker atomic.Pointer[endpoint.Worker]

	consumed, bad, overrun atomic.Uint64
	toldBad                atomic.Bool

	mutex   sync.Mutex
	waiting []*ring // for the task
	open    []bool  // by ring, for connections that SEND
}

// ring is one ring, and how far it has been shown and taken.
type ring struct {
	record.Ring
	mutex              sync.Mutex
	produced, consumed uint64
	// received says that the records came in SENDs, and were checked as they did.
	received bool
	listed   bool // in consumer.waiting
}

func newConsumer(o *scenario.CollectorOptions, r *dta.Records) (*consumer, error) {
	const mostRings, longestRegion = 1024, 1<<32 - 1 // an advertisement tells no more
	rings := 1
	if r.Ring.Every != 0 {
		rings = int(max(1, min(mostRings, 1<<30/r.Ring.Every)))
	}
	length := r.Ring.RegionLen(rings)
	err := r.Ring.Fit(r.Format.Len, length)
	if err == nil && length > longestRegion {
		err = fmt.Errorf("it needs a region of %d bytes, and one has less than 4 GiB", length)
	}
	if err != nil {
		return nil, usage.Errorf("%v: %w", option.CollectorRing, err)
	}
	c := &consumer{format: r.Format, first: r.Ring, rate: o.ConsumeRate, notice: o.Link.Notice,
		open: make([]bool, rings)}
	for i := range rings {
		c.rings = append(c.rings, &ring{Ring: r.Ring.Nth(i)})
	}
	c.mem, err = unix.Mmap(-1, 0, int(length), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, fmt.Errorf("take %d bytes for the records: %w", length, err)
	}
	return c, nil
}

// close comes when the workers have stopped.
func (c *consumer) close() error {
	if c == nil || c.mem == nil {
		return nil
	}
	mem := c.mem
	c.mem = nil
	return unix.Munmap(mem)
}

// offerRecords advertises the region as a store's is.
func (c *Collector) offerRecords(v *service) *endpoint.Offer {
	p := c.newProducer()
	region := v.region
	region.Write = p.write
	advertised := dta.Region{Addr: region.Addr, Len: uint64(len(region.Mem)), RKey: region.RKey}
	mark := dta.Mark{Primitive: dta.Record, InMemory: true}
	return &endpoint.Offer{
		Region: &region, Receiver: p, Advertisement: advertised.Advertisement(), Private: mark.Encode(),
		OnChange: func(_ clock.Time, conn *endpoint.Conn) {
			if conn.State() == cm.Replying {
				p.join()
			} else if conn.State().Final() {
				p.leave()
			}
		},
	}
}

// producer is one queue pair that brings records. It belongs to that one's worker.
type producer struct {
	*consumer
	counts *receiver
	ring   *ring // that it used last
	// own is the index of the ring whose head counts its SENDs, or -1 if none was free.
	own     int
	partial []byte // of a record that goes on in the next frame of a SEND
}

func (c *Collector) newProducer() *producer {
	return &producer{consumer: c.consumer, counts: &c.receiver, own: -1}
}

// join gives the queue pair the first free ring. A SEND names none, so that goes by the order of connecting.
func (p *producer) join() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for i := 0; i < len(p.open) && p.own < 0; i++ {
		if !p.open[i] {
			p.open[i], p.own = true, i
		}
	}
}

func (p *producer) leave() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.own >= 0 {
		p.open[p.own], p.own = false, -1
	}
}

// use notes the ring that the queue pair fills. Without a head, a new sender starts at the beginning.
func (p *producer) use(r *ring, received bool) {
	if p.ring == r {
		return
	}
	p.ring = r
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.received = received
	if !r.Head.Exists() {
		p.restart(r)
	}
}

// restart is for a ring that is about to be overwritten from its first slot.
func (c *consumer) restart(r *ring) {
	c.overrun.Add(r.produced - r.consumed)
	r.produced, r.consumed = 0, 0
}

// write implements rc.Region.Write.
func (p *producer) write(offset int, b []byte) {
	copy(p.mem[offset:], b)
	from, to := uint64(offset), uint64(offset+len(b))
	r := p.ring
	if r == nil || p.first.Every != 0 && (from < r.Offset || from >= r.At(r.Slots)) {
		if r = p.ringAt(from); r == nil {
			return
		}
		p.use(r, false)
	}
	switch {
	case r.Table:
	case !r.Tail.Exists():
		p.showWritten(r, from, to)
	case from < r.Tail.End() && r.Tail.Offset < to:
		p.showTail(r)
	}
}

// ringAt returns the ring in whose part of the region an offset lies, or nil.
func (c *consumer) ringAt(offset uint64) *ring {
	if c.first.Every == 0 {
		return c.rings[0]
	}
	start := c.first.Offset
	for _, p := range [...]*record.Pointer{&c.first.Tail, &c.first.Head} {
		if p.Exists() {
			start = min(start, p.Offset)
		}
	}
	if i := (offset - start) / c.first.Every; offset >= start && i < uint64(len(c.rings)) {
		return c.rings[i]
	}
	return nil
}

func (c *consumer) showTail(r *ring) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	value := r.Tail.Get(c.mem[r.Tail.Offset:])
	moved, ok := r.Advance(&r.Tail, r.produced, value)
	if moved > r.Slots && value < r.Value(&r.Tail, r.produced) && !r.Head.Exists() && r.Tail.Len >= 4 {
		c.restart(r) // a new run on the same queue pair
		moved, ok = r.Advance(&r.Tail, 0, value)
	}
	if !ok || moved > r.Capacity() && r.Head.Exists() {
		c.noteBad("the tail at offset %d went from %d to %d", r.Tail.Offset, r.Value(&r.Tail, r.produced), value)
		return
	}
	c.show(r, moved)
}

// showWritten shows the records that end in a range. Slots that were passed over are holes.
func (c *consumer) showWritten(r *ring, from, to uint64) {
	firstEnd := r.Offset + uint64(c.format.Len)
	if to < firstEnd {
		return
	}
	first := (max(from+1, firstEnd) - firstEnd + r.Stride - 1) / r.Stride
	end := min((to-firstEnd)/r.Stride+1, r.Slots)
	if first >= end {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	c.show(r, (first+r.Slots-r.produced%r.Slots)%r.Slots+end-first)
}

// Ready implements rc.Receiver. No receive is posted while a ring's worth of SENDs is waiting.
func (p *producer) Ready(now clock.Time) bool {
	if r := p.ring; r != nil && p.rate > 0 {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if r.received && r.produced-r.consumed >= r.Slots {
			return false
		}
	}
	return p.counts.Ready(now)
}

// Receive implements rc.Receiver.
func (p *producer) Receive(packet *roce.Packet) {
	p.counts.Receive(packet)
	if !packet.Opcode.Is(roce.IsSend) {
		return
	}
	switch {
	case p.ring != nil && p.ring.received:
	case p.first.Head.Exists() && p.own >= 0:
		p.use(p.rings[p.own], true)
	default:
		p.use(&ring{Ring: record.Ring{Slots: p.first.Slots}}, true)
	}
	r := p.ring
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if packet.Opcode.Is(roce.StartsMessage) {
		p.partial = p.partial[:0]
	}
	p.partial = append(p.partial, packet.Payload...)
	size := p.format.Len
	n := len(p.partial) / size
	for i := range n {
		p.check(p.partial[i*size:], r, r.produced+uint64(i))
	}
	if n > 0 {
		p.partial = p.partial[:copy(p.partial, p.partial[n*size:])]
		p.show(r, uint64(n))
	}
	if packet.Opcode.Is(roce.EndsMessage) && len(p.partial) > 0 {
		p.noteBad("a SEND ends %d bytes into a record of %d", len(p.partial), size)
	}
}

// show adds records to a ring, whose mutex the caller holds.
func (c *consumer) show(r *ring, records uint64) {
	r.produced += records
	if waiting := r.produced - r.consumed; waiting > r.Slots && !r.received {
		c.overrun.Add(waiting - r.Slots)
		r.consumed = r.produced - r.Slots
	}
	if c.rate == 0 {
		c.take(r, r.produced-r.consumed)
	} else if !r.listed {
		r.listed = true
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.waiting = append(c.waiting, r)
		if worker := c.worker.Load(); worker != nil {
			worker.Wake()
		}
	}
}

// take consumes records of a ring, whose mutex the caller holds.
func (c *consumer) take(r *ring, records uint64) {
	for seq, end := r.consumed, r.consumed+records; seq < end && !r.received; {
		slot := seq % r.Slots
		n := min(end-seq, r.Slots-slot)
		if !c.format.CheckAll(c.mem[r.At(slot):], int(r.Stride), int(n), seq, r.Slots) {
			for i := range n {
				c.check(c.mem[r.At(slot+i):], r, seq+i)
			}
		}
		seq += n
	}
	r.consumed += records
	c.consumed.Add(records)
	if r.Head.Exists() {
		r.Head.Put(c.mem[r.Head.Offset:], r.Value(&r.Head, r.consumed))
	}
}

func (c *consumer) check(b []byte, r *ring, seq uint64) {
	if field := c.format.Check(b, seq, r.Slots); field != nil && c.toldBad.Load() {
		c.bad.Add(1)
	} else if field != nil {
		c.noteBad("record %d has %x in its field %s, at byte %d", seq, b[field.Offset:][:min(field.Len, 16)],
			field.Name, field.Offset)
	}
}

func (c *consumer) noteBad(format string, args ...any) {
	c.bad.Add(1)
	if !c.toldBad.Swap(true) {
		c.notice("the first bad record: " + fmt.Sprintf(format, args...))
	}
}

// start has a worker consume at the rate, if there is one.
func (c *consumer) start(worker *endpoint.Worker) {
	if c == nil || c.rate == 0 {
		return
	}
	const tick = 100 * time.Microsecond
	c.worker.Store(worker)
	var paidTo clock.Time
	idle := true
	worker.Go(context.Background(), func(now clock.Time) (clock.Time, bool) {
		if idle { // time with nothing to do is not saved up
			paidTo = max(paidTo, now.Add(-tick))
		}
		var taken uint64
		taken, idle = c.takeWaiting(uint64(min(1<<40, max(0, now.Sub(paidTo).Seconds()*c.rate))))
		paidTo = paidTo.Add(time.Duration(float64(taken) / c.rate * 1e9))
		if idle {
			return clock.Never, false
		}
		return max(now.Add(tick), paidTo.Add(time.Duration(min(1e15, 1e9/c.rate)))), false
	})
}

// takeWaiting consumes up to so many records, of the rings in turn. idle says that none is left.
func (c *consumer) takeWaiting(most uint64) (taken uint64, idle bool) {
	for {
		c.mutex.Lock()
		rings := uint64(len(c.waiting))
		if rings == 0 || taken == most {
			c.mutex.Unlock()
			return taken, rings == 0
		}
		r := c.waiting[0]
		c.waiting = c.waiting[:copy(c.waiting, c.waiting[1:])]
		c.mutex.Unlock()

		r.mutex.Lock()
		n := min(r.produced-r.consumed, cmp.Or((most-taken)/rings, 1))
		c.take(r, n)
		taken += n
		if r.listed = r.consumed < r.produced; r.listed {
			c.mutex.Lock()
			c.waiting = append(c.waiting, r)
			c.mutex.Unlock()
		}
		r.mutex.Unlock()
	}
}

// summarize adds the counts of a collector that has a ring.
func (c *consumer) summarize(s *scenario.CollectorSummary) {
	if c != nil && !c.first.Table {
		s.RecordCounts = &scenario.RecordCounts{
			ReportsConsumed: c.consumed.Load(), RecordsBad: c.bad.Load(), RecordsOverrun: c.overrun.Load(),
		}
	}
}

// RecordMemory returns the region of a user's records on a port, or nil. It is valid until Close.
func (c *Collector) RecordMemory(port uint16) []byte {
	if v := c.services[port]; v != nil && v.records {
		return c.consumer.mem
	}
	return nil
}
