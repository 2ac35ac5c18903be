// Package reporter owns what a reporter switch does: it sends DTA reports over UDP,
// at a pace, and sends retransmittable ones again when the translator tells of a
// gap.
package reporter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload/pace"
	"github.com/rocegen/rocegen/roce"
)

// batchLen is the most reports in a system call, and the most that are not
// confirmed. That must stay within half of the 256 sequence numbers.
const batchLen = 128

// Options describes a reporter.
type Options struct {
	// From, if valid, is the address to send from.
	From     netip.Addr
	Schedule pace.Schedule
	// Short chooses the header without a sequence number.
	Short     bool
	Immediate bool
	// Retransmit numbers the reports, and sends each until it is confirmed.
	Retransmit bool
	// Timeout is how long a translator may confirm nothing.
	Timeout time.Duration
	Notice  func(text string)
}

// Reporter sends to one translator. Only Summary is for other goroutines.
type Reporter struct {
	options Options
	to      netip.AddrPort
	conn    *net.UDPConn
	batched *ipv4.PacketConn // its batches work for IPv6 too
	answers *net.UDPConn     // with Retransmit

	pacer      *pace.Pacer
	taken, due uint64
	messages   [batchLen]ipv4.Message
	pending    int
	refused    bool

	sent, confirmed, resent atomic.Uint64
	started, ended          atomic.Int64
}

// Dial opens the sockets.
func Dial(to netip.AddrPort, o Options) (r *Reporter, err error) {
	if o.Short && o.Retransmit {
		return nil, usage.Errorf("--retransmit needs the sequence number of the long header; drop --header short")
	}
	r = &Reporter{options: o, to: to}
	r.conn, err = net.DialUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(o.From, 0)),
		net.UDPAddrFromAddrPort(to))
	if err != nil {
		return nil, fmt.Errorf("cannot send to %v: %w; check the address, --src-ip and `ip route`", to, err)
	}
	if o.Retransmit {
		own := *r.conn.LocalAddr().(*net.UDPAddr)
		own.Port = dta.GapPort
		if r.answers, err = net.ListenUDP("udp", &own); err != nil {
			return nil, errors.Join(fmt.Errorf("%w; the translator's answers go to that port, "+
				"so each reporter with --retransmit needs its own --src-ip", err), r.conn.Close())
		}
	}
	r.batched = ipv4.NewPacketConn(r.conn)
	for i := range r.messages {
		r.messages[i].Buffers = [][]byte{make([]byte, 0, dta.MaxReportLen)}
	}
	return r, nil
}

// Close closes the sockets. It does not flush.
func (r *Reporter) Close() error {
	if r.answers != nil {
		return errors.Join(r.answers.Close(), r.conn.Close())
	}
	return r.conn.Close()
}

// Send waits until the report is due, and adds it to the batch. It sets the
// report's header.
func (r *Reporter) Send(ctx context.Context, report *dta.Report) error {
	o := &r.options
	report.Long = !o.Short
	report.Retransmittable = o.Retransmit
	report.Sequence = 0
	report.Immediate = report.Immediate || o.Immediate
	if o.Retransmit {
		report.Sequence = uint8(r.taken + 1)
	}
	if r.pacer == nil {
		rate, err := r.reportRate(len(report.Append(nil)))
		if err != nil {
			return err
		}
		r.started.Store(int64(clock.Now()))
		r.pacer = pace.New(o.Schedule, rate, clock.Now())
	}
	for r.taken >= r.due {
		r.due = r.pacer.Due(clock.Now(), r.taken)
		if r.taken < r.due {
			break
		}
		if err := r.Flush(ctx); err != nil {
			return err
		}
		now := clock.Now()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(r.pacer.Wake(now, r.taken).Sub(now)):
		}
	}
	buffer := &r.messages[r.pending].Buffers[0]
	*buffer = report.Append((*buffer)[:0])
	r.taken++
	r.pending++
	if r.pending < batchLen {
		return nil
	}
	if err := r.Flush(ctx); err != nil {
		return err
	}
	return ctx.Err()
}

// reportRate returns the rate in reports a second, for reports of that length.
func (r *Reporter) reportRate(length int) (float64, error) {
	const ethernet, udp, shortest = 14, 8, 60
	ip := 20
	rate := r.options.Schedule.Rate
	if r.to.Addr().Is6() {
		ip = 40
	}
	bits := float64(8 * (max(shortest, ethernet+ip+udp+length) + roce.WireOverhead))
	switch rate.Unit {
	case pace.Bits:
		return rate.Value / bits, nil
	case pace.LinkShare:
		path, err := route.Find(route.Request{Dst: r.to.Addr()})
		if err != nil || path.Wire.Speed == 0 {
			return 0, usage.Errorf("the link to %v does not tell its speed, so --rate cannot be a share of it; "+
				"give a bit rate such as 1Gbps", r.to.Addr())
		}
		return rate.Value * float64(path.Wire.Speed) / bits, nil
	}
	return rate.Value, nil
}

// Flush sends the batch and, with Retransmit, waits until all of it is confirmed.
// The end of ctx shortens that wait.
func (r *Reporter) Flush(ctx context.Context) error {
	batch := r.messages[:r.pending]
	r.pending = 0
	if len(batch) == 0 {
		return nil
	}
	n, err := r.write(batch)
	r.sent.Add(uint64(n))
	if err == nil && r.options.Retransmit {
		err = r.confirm(ctx, batch)
	}
	r.ended.Store(int64(clock.Now()))
	return err
}

func (r *Reporter) write(batch []ipv4.Message) (sent int, _ error) {
	for sent < len(batch) {
		n, err := r.batched.WriteBatch(batch[sent:], 0)
		sent += max(0, n)
		switch {
		case errors.Is(err, unix.ECONNREFUSED): // of an earlier datagram
			if !r.refused {
				r.options.Notice(fmt.Sprintf(
					"nothing listens on UDP %v, so reports are being lost; start `rocegen translate` there", r.to))
			}
			r.refused = true
		case err != nil:
			return sent, fmt.Errorf("send reports to %v: %w; check the address and `ip route`", r.to, err)
		}
	}
	return sent, nil
}

// Summary is what a reporter has done, as --json prints it.
type Summary struct {
	Reports uint64 `json:"reports"`
	// Confirmed is there with Retransmit. UDP tells nothing else of delivery.
	Confirmed        *uint64 `json:"reports_confirmed,omitempty"`
	Retransmits      uint64  `json:"retransmits"`
	Seconds          float64 `json:"seconds"`
	ReportsPerSecond float64 `json:"reports_per_second"`
	Error            string  `json:"error,omitempty"`
}

// Summary may be called from any goroutine.
func (r *Reporter) Summary() Summary {
	s := Summary{Reports: r.sent.Load(), Retransmits: r.resent.Load()}
	confirmed := r.confirmed.Load()
	if r.options.Retransmit {
		s.Confirmed = &confirmed
	}
	if s.Reports > 0 {
		s.Seconds = max(time.Duration(r.ended.Load()-r.started.Load()), time.Microsecond).Seconds()
		s.ReportsPerSecond = float64(s.Reports) / s.Seconds
	}
	return s
}
