package rocegen

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
)

// Options describes a Sender. Every field may be left zero.
type Options struct {
	Link Link
	// Primitive is KeyWrite by default.
	Primitive Primitive
	// Port is the RDMA-CM port, by default that of the primitive.
	Port uint16
	// Size is the length of Key-Write data: 4, 12 or 28. By default it and Hash
	// are what the collector tells, or else 4 and HashDTA.
	Size int
	Hash Hash
	// Redundancy is the number of copies: 2 by default, and 1 for Postcard.
	Redundancy int
	// Lists and Batch are for Append: 1 list and 4 values a WRITE by default.
	Lists, Batch int
	// Transport is Reliable by default.
	Transport Transport
	// QueuePairs is one for each queue by default.
	QueuePairs int
	// Settle is the wait before the first WRITE. By default it is 2.2 seconds,
	// after which DTA's collector has cleared its memory, and nothing for
	// rocegen's own collector. A negative Settle is no wait.
	Settle time.Duration
}

// Report is one piece of telemetry.
type Report struct {
	// Key is for Append the list.
	Key uint32
	// Value is the value, or for KeyIncrement the amount, which alone may exceed 32
	// bits. KeyWrite stores it big-endian.
	Value uint64
	// Data takes the place of Value for KeyWrite, and has the store's Size.
	Data []byte
	// Hop is for Postcard, from 1 to 5.
	Hop uint8
}

// Counters tell what a Sender has done. FramesSent is the sum of the next three.
type Counters struct {
	Reports           uint64
	FramesSent        uint64
	FramesAcked       uint64 // known to be executed
	FramesLost        uint64 // known not to be executed
	FramesUnconfirmed uint64
	Retransmits       uint64
	NAKs              uint64
	CNPs              uint64
}

// Sender is a connection to one store of a collector. Counters may be called from
// any goroutine, and its other methods from one at a time.
type Sender struct {
	link   *sender.Sender
	stream *sender.Stream
	lists  int
	run    *run // nil between a Flush and the next Report
	err    error
	data   [28]byte
}

// run is the stream sending what a queue is given, until the queue is closed.
type run struct {
	workload.Gatherer
	closed bool
	ended  context.Context // its cause is why, or context.Canceled
}

var errClosed = usage.Errorf("the sender is closed")

// Dial connects to the collector at an address or host name. ctx bounds only the
// dialling.
func Dial(ctx context.Context, collector string, o Options) (*Sender, error) {
	if to, err := netip.ParseAddr(collector); err == nil && to.Unmap().Is4() && o.Link.Network != nil && !o.Link.Address.IsValid() {
		host := o.Link.Network.newAddress().As16()
		o.Link.Address = netip.AddrFrom4([4]byte{203, 0, 113, host[15]})
	}
	link, linkErr := o.Link.options()
	transport, transportErr := named[rc.Transport](rc.TransportNames, o.Transport)
	primitive, primitiveErr := named[dta.Primitive](dta.PrimitiveNames, o.Primitive)
	hash, hashErr := o.Hash.scheme()
	if err := cmp.Or(linkErr, transportErr, primitiveErr, hashErr, ctx.Err()); err != nil {
		return nil, err
	}
	stream := sender.StreamOptions{
		Shape: sender.Shape{Primitive: primitive, Size: o.Size, Copies: o.Redundancy, Batch: o.Batch, Hash: hash},
		Port:  o.Port, Lists: o.Lists, QPs: o.QueuePairs,
	}
	if primitive == dta.Write {
		stream.Size = 1
	}
	if settle := max(0, o.Settle); o.Settle != 0 {
		stream.Settle = &settle
	}
	s, err := &Sender{lists: max(1, o.Lists)}, error(nil)
	if s.link, err = sender.Open(ctx, collector, sender.Options{Link: link, Transport: transport, DCQCN: transport == rc.Reliable}); err != nil {
		return nil, err
	}
	if s.stream, err = s.link.Connect(ctx, stream); err != nil {
		return nil, errors.Join(err, s.link.Close())
	}
	return s, nil
}

// Report queues reports, and waits only while the collector is behind. If one is
// invalid, none is queued. Reports for one key, or one list, keep their order.
// Only Flush tells that they have arrived.
func (s *Sender) Report(ctx context.Context, reports ...Report) error {
	layout := s.stream.Layout()
	for i := range reports {
		if _, err := s.encode(&layout, &reports[i]); err != nil {
			return err
		}
	}
	const atOnce = 4096
	for len(reports) > 0 {
		if err := s.ready(ctx); err != nil {
			return err
		}
		n := min(len(reports), atOnce)
		for i := range reports[:n] {
			report, _ := s.encode(&layout, &reports[i])
			s.run.Add(&report)
		}
		s.run.Flush()
		reports = reports[n:]
	}
	return s.err
}

func (s *Sender) encode(l *dta.Layout, r *Report) (dta.Report, error) {
	report, width := dta.Report{Primitive: l.Primitive, Key: r.Key, Hop: r.Hop, Data: r.Data}, l.Width()
	switch {
	case l.Primitive == dta.Write:
		return report, usage.Errorf("a Plain sender takes no reports; call Write, or dial with another Primitive")
	case r.Data != nil && (l.Primitive != dta.KeyWrite || len(r.Data) != width):
		return report, usage.Errorf("the report for key %d has %d bytes of Data, which a %v store with values of %d bytes does not take", r.Key, len(r.Data), l.Primitive, width)
	case width == 4 && r.Value > math.MaxUint32:
		return report, usage.Errorf("the value %d for key %d does not fit the store's 32 bits", r.Value, r.Key)
	case l.Primitive == dta.Append && uint64(r.Key) >= uint64(s.lists):
		return report, usage.Errorf("there is no list %d; Options.Lists is %d", r.Key, s.lists)
	case l.Primitive == dta.Postcard && (r.Hop < 1 || r.Hop > dta.Hops):
		return report, usage.Errorf("the postcard for key %d has hop %d; hops are from 1 to %d", r.Key, r.Hop, dta.Hops)
	case r.Data == nil:
		binary.BigEndian.PutUint64(s.data[len(s.data)-8:], r.Value)
		report.Data = s.data[len(s.data)-width:]
	}
	return report, nil
}

// ready returns when there is a run with room in its queue.
func (s *Sender) ready(ctx context.Context) error {
	if s.run != nil && (s.run.closed || s.run.ended.Err() != nil) {
		if err := s.Flush(ctx); err != nil {
			return err
		}
	}
	if err := cmp.Or(s.err, ctx.Err()); err != nil {
		return err
	}
	if s.run == nil {
		s.start()
	}
	if s.run.Queue.Room() > 0 {
		return nil
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.run.ended, stop)()
	_ = s.run.Queue.Await(waiting) // the next round finds out why it ended
	return s.ready(ctx)
}

func (s *Sender) start() {
	const backlog = 1 << 16
	queue := workload.NewQueue(len(s.link.Station.Workers), backlog)
	ended, end := context.WithCancelCause(context.Background())
	s.run = &run{Gatherer: workload.Gatherer{Queue: queue}, ended: ended}
	go func() { end(s.stream.Run(context.Background(), sender.Load{Workload: queue})) }()
}

// Write queues one RDMA WRITE of a copy of data, at an offset in the collector's
// region. WRITEs keep their order among themselves; call Flush to order them with
// reports.
func (s *Sender) Write(ctx context.Context, offset uint64, data []byte) error {
	if err := cmp.Or(s.err, ctx.Err()); err != nil {
		return err
	}
	return s.stream.Write(ctx, offset, data)
}

// Flush sends all that is queued, with partial batches and paths, and waits until
// the fate of every frame is known. If ctx ends first, the sending goes on. Any
// other error is final.
func (s *Sender) Flush(ctx context.Context) error {
	if s.err != nil {
		return s.err
	}
	if s.run == nil {
		s.start()
	}
	if !s.run.closed {
		s.run.closed = true
		s.run.Queue.Close()
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-s.run.ended.Done():
	}
	if cause := context.Cause(s.run.ended); !errors.Is(cause, context.Canceled) {
		s.err = cause
	}
	s.run = nil
	return s.err
}

// Counters returns the counts so far. It works after Close too.
func (s *Sender) Counters() Counters {
	c := s.stream.Summary()
	return Counters{c.Reports, c.FramesSent, c.FramesAcked, c.FramesLost, c.FramesUnconfirmed, c.Retransmits, c.NAKs, c.CNPs}
}

// Close flushes, disconnects and frees the interface. A second Close does nothing.
func (s *Sender) Close() error {
	if errors.Is(s.err, errClosed) {
		return nil
	}
	err := errors.Join(s.Flush(context.Background()), s.stream.Close(), s.link.Close())
	s.err = errClosed
	return err
}
