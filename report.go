package rocegen

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
)

// Report is one piece of telemetry.
type Report struct {
	// Key is for Append the list.
	Key uint32
	// Value is the value, or for KeyIncrement the amount. It may exceed 32 bits where
	// the store's data is longer. KeyWrite and long Append entries store it big-endian.
	Value uint64
	// Data takes the place of Value for KeyWrite and Append, and has the store's Size
	// or EntrySize.
	Data []byte
	// Hop is for Postcard, from 1 to 5.
	Hop uint8
}

// queuedRun is a run that sends what its queue is given, until that is closed.
type queuedRun struct {
	workload.Gatherer
	run *sender.Run
	// end is what the stream's count of reports will be when it has taken all that was added.
	end    uint64
	closed bool
}

// Report queues reports, and waits only while the collector is behind. With an error,
// none is queued. Reports for one key, or one list, keep their order.
// Only Flush tells that they have arrived.
func (s *Sender) Report(ctx context.Context, reports ...Report) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if err := s.usable(); err != nil || len(reports) == 0 {
		return err
	}
	layout := s.stream.Layout()
	for i := range reports {
		if err := s.check(&layout, &reports[i]); err != nil {
			return err
		}
	}
	// The wait comes before the first report, so that an error never leaves some of them queued.
	if err := s.awaitRoom(ctx); err != nil {
		return err
	}
	const atOnce = 4096
	for some := range slices.Chunk(reports, atOnce) {
		for i := range some {
			report := s.encode(&layout, &some[i])
			s.queued.Add(&report)
		}
		s.queued.Flush()
		s.queued.end += uint64(len(some))
	}
	return nil
}

func (s *Sender) check(l *dta.Layout, r *Report) error {
	traits := l.Primitive.Traits()
	width := l.Width()
	lists := max(1, s.dialer.Options.Lists)
	switch {
	case traits.Records:
		return usage.Errorf("a sender of records takes no reports; call Send, with Options.Fill for values of your own")
	case traits.Plain:
		return usage.Errorf("a Plain sender takes no reports; call Write, or dial with another Primitive")
	case r.Data != nil && (!l.Primitive.Sized() || len(r.Data) != width):
		return usage.Errorf("the report for key %d has %d bytes of Data, which a %v store with values of %d bytes "+
			"does not take", r.Key, len(r.Data), l.Primitive, width)
	case width == 4 && r.Value > math.MaxUint32:
		return usage.Errorf("the value %d for key %d does not fit the store's 32 bits", r.Value, r.Key)
	case traits.Lists && uint64(r.Key) >= uint64(lists):
		return usage.Errorf("there is no list %d; %v is %d", r.Key, option.Lists, lists)
	case traits.Paths && (r.Hop < 1 || r.Hop > dta.Hops):
		return usage.Errorf("the postcard for key %d has hop %d; hops are from 1 to %d", r.Key, r.Hop, dta.Hops)
	case traits.Paths:
		return option.CheckHopValue(uint32(r.Value), dta.HighestValue(&s.dialer.Options))
	}
	return nil
}

// encode returns a report that is valid until the next call.
func (s *Sender) encode(l *dta.Layout, r *Report) dta.Report {
	report := dta.Report{Primitive: l.Primitive, Key: r.Key, Hop: r.Hop, Data: r.Data}
	if r.Data == nil {
		binary.BigEndian.PutUint64(s.data[len(s.data)-8:], r.Value)
		report.Data = s.data[len(s.data)-l.Width():]
	}
	return report
}

// awaitRoom returns when there is a run that takes reports, with room in its queue.
func (s *Sender) awaitRoom(ctx context.Context) error {
	for {
		if q := s.queued; q != nil && (q.closed || q.run.Stopping().Err() != nil) {
			if err := s.finishQueued(ctx); err != nil {
				return err
			}
		}
		if err := cmp.Or(s.usable(), ctx.Err(), s.startQueued()); err != nil {
			return err
		}
		if s.queued.Queue.Room() > 0 {
			return nil
		}
		waiting, stop := context.WithCancel(ctx)
		forget := context.AfterFunc(s.queued.run.Stopping(), stop)
		_ = s.queued.Queue.Await(waiting) // the next round finds out why it ended
		forget()
		stop()
	}
}

// startQueued starts a run, unless there is one or the sender is of no more use.
func (s *Sender) startQueued() error {
	if err := s.usable(); err != nil || s.queued != nil {
		return err
	}
	const backlog = 1 << 16
	queue := workload.NewQueue(len(s.dialer.Node.Workers), backlog)
	before := s.stream.Progress().Reports
	run, err := s.stream.Start(context.Background(), sender.Load{Workload: queue})
	if err == nil {
		s.queued = &queuedRun{Gatherer: workload.Gatherer{Queue: queue}, run: run, end: before}
	}
	return err
}

// finishQueued closes the queue and waits for its run.
func (s *Sender) finishQueued(ctx context.Context) error {
	s.queued.closed = true
	s.queued.Queue.Close()
	if err := s.queued.run.Await(ctx); err != nil {
		return err
	}
	s.failed = s.queued.run.Wait()
	if s.failed != nil {
		s.stranded.Add(s.queued.end - s.stream.Progress().Reports)
	}
	s.queued = nil
	return s.failed
}

// Write queues one RDMA WRITE of a copy of data, at an offset in the collector's
// region. WRITEs keep their order among themselves; call Flush to order them with
// reports. With an error it is not queued.
func (s *Sender) Write(ctx context.Context, offset uint64, data []byte) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if err := s.usable(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.stream.Write(ctx, offset, data)
}

// Flush sends all that is queued, with partial batches and paths, and waits until
// the fate of every frame is known. If ctx ends first, the sending goes on. Any
// other error is final. Postcards that come later add to their flow's path.
func (s *Sender) Flush(ctx context.Context) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	return s.flush(ctx)
}

func (s *Sender) flush(ctx context.Context) error {
	// The run of a Flush that gave up may be past the WRITEs that came after it, so
	// those need a run of their own.
	if s.queued != nil && s.queued.closed {
		if err := s.finishQueued(ctx); err != nil {
			return err
		}
	}
	if err := s.startQueued(); err != nil {
		return err
	}
	return s.finishQueued(ctx)
}
