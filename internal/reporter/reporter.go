// Package reporter owns what a reporter switch does: it sends DTA reports over UDP,
// at a pace, and sends retransmittable ones again when the translator tells of a
// gap.
package reporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
	"github.com/rocegen/rocegen/scenario"
)

const (
	// batchLen is the most reports that are handed to the wire at once.
	batchLen = 256
	// mostUnconfirmed must stay within half of the 256 sequence numbers.
	mostUnconfirmed = 128
)

// Datagram is a report's UDP payload. Zeros follow it, up to a whole number of words.
type Datagram struct {
	bytes  [(dta.MaxDatagramLen + 7) &^ 7]byte
	length int
	// origin is the number of the reporter that sends it: see origins.
	origin int
}

// DatagramOf returns the datagram of a report.
func DatagramOf(r *dta.Report) (d Datagram) {
	d.length = len(r.Append(d.bytes[:0]))
	return d
}

// Bytes returns the UDP payload.
func (d *Datagram) Bytes() []byte { return d.bytes[:d.length] }

// wire is the way by which datagrams leave: a socket, or the datapath.
type wire interface {
	// run calls send, from which alone write and drain are called.
	run(send func())
	// write returns how many datagrams it took, which is all unless it fails.
	write(ctx context.Context, batch []Datagram) (int, error)
	// drain waits until what was written has left.
	drain(ctx context.Context) error
	// bounced returns the first ICMP error that datagrams have brought, or 0.
	bounced() syscall.Errno
	// dropped returns how many datagrams this host is known to have dropped.
	dropped() uint64
	origins() origins
	// headerLen is what a frame has before its datagram.
	headerLen() int
	// speed is that of the link in bits a second, or 0 if that is not known.
	speed() float64
	Close() error
}

// Options describes a reporter.
type Options struct {
	// From has the addresses to send from, each of which is a reporter. The default is the route's.
	From []netip.Addr
	// ByKey shares the keys out among the addresses even where the reports name their reporter.
	ByKey bool
	// Link, if set, sends through the datapath in place of a UDP socket.
	Link     *node.Options
	Schedule workload.Schedule
	// Copies is the redundancy of reports that have none of their own, or 0 for the default.
	Redundancy int
	// Mix and Sizes describe reports of several primitives, for a Schedule in bits.
	Mix   workload.Mix
	Sizes dta.Sizes
	// Short chooses the header without a sequence number.
	Short     bool
	Immediate bool
	// Retransmit numbers the reports, and sends each until it is confirmed.
	Retransmit bool
	// Timeout is how long the link may be down, or a translator may confirm nothing.
	Timeout time.Duration
	Notice  func(text string)
}

// Reporter sends to one translator. Only Summary is for other goroutines.
type Reporter struct {
	options Options
	to      netip.AddrPort
	wire    wire
	group   *group   // with Retransmit
	sentBy  []uint64 // by address, if there are several

	pacer             *workload.Pacer
	taken, due        uint64
	batch             []Datagram
	pending           int // of the batch
	undrained, failed bool

	sent           atomic.Uint64
	tally          tally
	delivery       atomic.Pointer[Delivery] // with Retransmit
	noListener     atomic.Bool
	started, ended atomic.Int64
}

// Dial opens the way to a translator.
func Dial(ctx context.Context, to netip.AddrPort, o Options) (r *Reporter, err error) {
	if o.Short && o.Retransmit {
		return nil, usage.Errorf("--retransmit needs the sequence number of the long header; drop --header short")
	}
	r = &Reporter{options: o, to: to, batch: make([]Datagram, batchLen)}
	if o.Link == nil {
		r.wire, err = dialSocket(to, &o)
	} else {
		r.wire, err = dialFrames(ctx, to, *o.Link)
	}
	if err != nil {
		return nil, err
	}
	if len(o.From) > 1 {
		r.sentBy = make([]uint64, len(o.From))
	}
	if o.Retransmit {
		r.batch = r.batch[:mostUnconfirmed]
		r.delivery.Store(&Delivery{})
		if r.group, err = newGroup(r.wire.origins(), o.Timeout); err != nil {
			return nil, errors.Join(err, r.wire.Close())
		}
	}
	return r, nil
}

// Close closes the sockets and the link.
func (r *Reporter) Close() error {
	if r.group != nil {
		return errors.Join(r.group.close(), r.wire.Close())
	}
	return r.wire.Close()
}

// Source visits reports until they or ctx end.
type Source func(ctx context.Context, v input.Batches) error

// Run sends the reports of a source, each when it is due. It returns the source's
// error, and that of sending what the source gave last.
func (r *Reporter) Run(ctx context.Context, each Source) (sourceErr, flushErr error) {
	r.wire.run(func() {
		sourceErr = each(ctx, input.Batches{
			Batch: func(p dta.Primitive, batch *dta.Reports) error { return r.send(ctx, p, batch) },
			Pause: func() error { return r.flush(ctx) },
		})
		flushErr = r.flush(ctx)
		if r.options.Retransmit && !r.failed {
			flushErr = r.finish(ctx)
		}
	})
	if !r.options.Retransmit {
		return sourceErr, errors.Join(flushErr, r.losses())
	}
	if !r.failed {
		flushErr = errors.Join(flushErr, r.group.err())
	}
	if rejected := r.delivery.Load().Rejected; rejected > 0 {
		flushErr = errors.Join(flushErr, fmt.Errorf("the translator at %v rejected %d of the reports; "+
			"it has no store or list for them, or its store has another size of data", r.to, rejected))
	}
	return sourceErr, flushErr
}

// finish waits until the collector has acknowledged all that the translator took.
func (r *Reporter) finish(ctx context.Context) error {
	r.group.finish(clock.Now())
	err := r.confirm(ctx, r.group.settled, clock.Never)
	r.failed = err != nil
	r.ended.Store(int64(clock.Now()))
	return err
}

// losses returns what is known to be lost of reports that nothing confirms.
func (r *Reporter) losses() error {
	if why := r.wire.bounced(); why != 0 {
		r.noListener.Store(true)
		return fmt.Errorf("nothing listened on UDP %v (%w), so some or all of the reports were %w; "+
			"check the address, and start `rocegen translate` there", r.to, why, dta.ErrLost)
	}
	if dropped := r.wire.dropped(); dropped > 0 {
		return fmt.Errorf("%s reports were %w, as the interface dropped their frames; lower %v, "+
			"or give --retransmit", units.Grouped(dropped), dta.ErrLost, option.Rate)
	}
	return nil
}

func (r *Reporter) send(ctx context.Context, p dta.Primitive, reports *dta.Reports) error {
	if reports.Len() == 0 {
		return ctx.Err()
	}
	o := &r.options
	form := dta.FormOf(&dta.Report{
		Primitive: p, Long: !o.Short, Retransmittable: o.Retransmit, Immediate: reports.Immediate || o.Immediate,
		Redundancy: uint8(cmp.Or(reports.Redundancy, o.Redundancy, p.DefaultRedundancy())),
		Data:       reports.Data[:reports.Width],
	})
	if r.pacer == nil {
		schedule, err := o.Schedule.InReports(func(rate scenario.Rate) (float64, error) {
			return r.reportRate(rate, form.Len())
		})
		if err != nil {
			return err
		}
		r.started.Store(int64(clock.Now()))
		r.pacer = workload.NewPacer(schedule, schedule.Rate.Value, clock.Now())
	}
	for at := 0; at < reports.Len(); {
		if r.taken >= r.due {
			if err := r.awaitDue(ctx); err != nil {
				return err
			}
		}
		n := int(min(uint64(min(reports.Len()-at, len(r.batch)-r.pending)), r.due-r.taken))
		datagrams := r.batch[r.pending:][:n]
		fill(datagrams, &form, reports, at)
		o.assign(datagrams, p, reports, at)
		at += n
		r.taken += uint64(n)
		r.pending += n
		if r.pending == len(r.batch) {
			if err := cmp.Or(r.handOver(ctx), ctx.Err()); err != nil {
				return err
			}
		}
	}
	return nil
}

// fill makes datagrams of the reports from the index at on. A confirmer numbers them.
func fill(datagrams []Datagram, form *dta.Form, reports *dta.Reports, at int) {
	length := form.Len()
	lastWord := (length - 1) &^ 7 // Put fills all others
	for i := range datagrams {
		d := &datagrams[i]
		d.length = length
		d.origin = 0
		*(*[8]byte)(d.bytes[lastWord:]) = [8]byte{}
		form.Put(d.bytes[:], reports, at+i, 0)
	}
}

// awaitDue waits until the next report is due.
func (r *Reporter) awaitDue(ctx context.Context) error {
	for {
		r.due = r.pacer.Due(clock.Now(), r.taken)
		if r.taken < r.due {
			return nil
		}
		wake := r.pacer.Wake(clock.Now(), r.taken)
		if err := r.flushUntil(ctx, wake); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wake.Sub(clock.Now())):
		}
	}
}

// reportRate returns a rate in reports a second, for reports of that length.
func (r *Reporter) reportRate(rate scenario.Rate, length int) (float64, error) {
	bits := r.options.bitsPerReport(r.wire.headerLen(), length)
	switch rate.Unit {
	case scenario.BitsPerSecond:
		return rate.Value / bits, nil
	case scenario.LinkShare:
		speed := r.wire.speed()
		if speed == 0 {
			return 0, usage.Errorf("the link to %v does not tell its speed, so --rate cannot be a share of it; "+
				"give a bit rate such as 1Gbps", r.to.Addr())
		}
		return rate.Value * speed / bits, nil
	}
	return rate.Value, nil
}

// handOver writes the batch. With Retransmit it waits until a reporter has nothing left to
// confirm, and the end of ctx shortens that wait.
func (r *Reporter) handOver(ctx context.Context) error {
	batch := r.batch[:r.pending]
	r.pending = 0
	if len(batch) == 0 {
		return nil
	}
	var err error
	if r.options.Retransmit {
		r.tally.add(batch)
		r.group.add(batch)
		err = r.confirm(ctx, r.group.wantsMore, clock.Never)
	} else {
		var n int
		n, err = r.wire.write(ctx, batch)
		r.sent.Add(uint64(n))
		r.tally.add(batch[:n])
		for i := 0; r.sentBy != nil && i < n; i++ {
			r.sentBy[batch[i].origin%len(r.sentBy)]++
		}
	}
	r.ended.Store(int64(clock.Now()))
	r.failed = err != nil
	r.undrained = true
	return err
}

// flush is handOver, and waits until all has left and, with Retransmit, is confirmed.
func (r *Reporter) flush(ctx context.Context) error { return r.flushUntil(ctx, clock.Never) }

// flushUntil is flush, but waits for no confirmation beyond a deadline.
func (r *Reporter) flushUntil(ctx context.Context, deadline clock.Time) error {
	if err := r.handOver(ctx); err != nil || r.failed || !r.undrained {
		return err
	}
	var err error
	if r.options.Retransmit {
		err = r.confirm(ctx, r.group.settled, deadline)
		r.undrained = !r.group.settled()
		r.failed = err != nil
	} else {
		err = r.wire.drain(ctx)
		r.undrained = false
	}
	r.ended.Store(int64(clock.Now()))
	return err
}

// Summary is what a reporter has done, as --json prints it.
type Summary struct {
	Reports     uint64            `json:"reports"`
	ByPrimitive map[string]uint64 `json:"reports_by_primitive,omitempty"`
	// Confirmed is there with Retransmit. UDP tells nothing else of delivery. With Rejected
	// and Unconfirmed it adds up to Reports.
	Confirmed   *uint64 `json:"reports_confirmed,omitempty"`
	Rejected    uint64  `json:"reports_rejected,omitempty"`
	Unconfirmed uint64  `json:"reports_unconfirmed,omitempty"`
	// Taken and Unproven are those of Delivery.
	Taken    uint64 `json:"reports_taken,omitempty"`
	Unproven bool   `json:"unproven,omitempty"`
	// NoListener says that, without Retransmit, the destination refused reports.
	NoListener bool `json:"no_listener,omitempty"`

	Retransmits      uint64  `json:"retransmits"`
	Seconds          float64 `json:"seconds"`
	ReportsPerSecond float64 `json:"reports_per_second"`
}

// Summary may be called from any goroutine.
func (r *Reporter) Summary() Summary {
	s := Summary{Reports: r.sent.Load(), NoListener: r.noListener.Load()}
	if l := r.delivery.Load(); l != nil {
		s = Summary{
			Reports: l.Reports, Confirmed: &l.Confirmed, Rejected: l.Rejected, Unconfirmed: l.Unconfirmed(),
			Taken: l.Taken, Unproven: l.Unproven, Retransmits: l.Resent,
		}
	}
	counts := r.tally.counts()
	s.ByPrimitive = counts.ByName()
	if s.Reports > 0 {
		s.Seconds = max(time.Duration(r.ended.Load()-r.started.Load()), time.Microsecond).Seconds()
		s.ReportsPerSecond = float64(s.Reports) / s.Seconds
	}
	return s
}
