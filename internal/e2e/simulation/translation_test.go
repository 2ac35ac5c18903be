package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/reporter"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/translator"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

func TestRandomFaultSchedulesOfTranslation(t *testing.T) {
	n := *schedules / 10
	if testing.Short() {
		n /= 10
	}
	for seed := *firstSeed; seed < *firstSeed+n; seed++ {
		s := newSite(seed)
		if err := s.play(translation); err != nil {
			t.Fatalf("seed %d, translation, round trip %v: %v", seed, s.roundTrip, err)
		}
	}
}

// pipeline is reporters, one after the other on one address and port, and translators,
// one after the other, in front of a site's collector.
type pipeline struct {
	*site
	// Reports and answers travel in worlds of their own, which have wires and no hosts.
	reports, answers       World
	reportWire, answerWire *Wire

	translator  *translatorLife
	feeding     int             // translators that have not ended
	written     sender.Progress // by all translators
	misdirected bool            // a translator took a report that was for another
	confirmed   uint64          // to all reporters
	taken       []int           // by key, which is unique: how often a translator took the report
}

// translatorLife is one translator from its start to its end.
type translatorLife struct {
	id            uint32
	demultiplexer *translator.Demultiplexer
	inlet         *translator.Inlet
	host          *Host
	stop          context.CancelFunc
}

// translation holds the ledger from reporter to store, while any party is restarted or
// interrupted. No report is taken twice, and a confirmed one was taken and
// executed. A translator that
// is left to finish hands the sender all that it took.
func translation(s *site) error {
	s.out.Loss = min(s.out.Loss, 0.1) // or so many reports take long
	p := &pipeline{site: s, reportWire: s.FaultyWire(s.roundTrip), answerWire: s.FaultyWire(s.roundTrip)}
	p.reports.Random = s.Random
	p.answers.Random = s.Random
	if err := s.startCollector(scenario.CollectorOptions{}); err != nil {
		return err
	}
	if err := p.startTranslator(); err != nil {
		return err
	}
	restarted := false
	for range s.pick(1, 2, 3) {
		var err error
		if restarted, err = p.report(restarted); err != nil {
			return err
		}
	}
	for len(p.reports.flying) > 0 {
		p.carry(nil, clock.Never)
	}
	p.translator.demultiplexer.Close()
	s.Until(func() bool { return p.feeding == 0 })
	s.quiesce()
	return cmp.Or(require(slices.Max(p.taken) <= 1, "a report was taken twice: %v", p.taken),
		require(!p.misdirected, "a translator took a report that its forerunner may have taken"),
		balanced(p.written, p.executed()))
}

func (p *pipeline) executed() (reports uint64) {
	for _, c := range p.collectors {
		reports += sum(c)
	}
	return reports
}

func (p *pipeline) startTranslator() error {
	workers := p.pick(1, 2)
	o := increments
	o.Window = p.pick(0, 3)
	o.Link.Queues = make([]int, workers)
	from, host, err := p.open(1, o)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(p.ctx)
	t := &translatorLife{host: host, stop: stop, id: p.Random.Uint32()}
	t.demultiplexer = translator.NewDemultiplexer(t.id, func(_ netip.Addr, a dta.Reply) {
		p.answers.send(p.answerWire, a.Append(nil))
	})
	t.inlet = t.demultiplexer.Serve(dta.KeyIncrement, 8, translator.NewRetryQueue(workers, p.pick(20, 2000)))
	p.translator = t
	p.feeding++
	p.Go(func() error {
		defer func() { p.feeding-- }()
		return errors.Join(p.feed(ctx, t, from), from.Close())
	})
	return nil
}

// feed writes a translator's backlog, over as many connections as that takes.
func (p *pipeline) feed(ctx context.Context, t *translatorLife, from *connect.Dialer) error {
	r := from.Request(connect.Relay)
	r.QueuePairs = p.pick(1, 2, 3)
	var handed uint64
	for ctx.Err() == nil {
		st, err := sender.Connect(ctx, from, r, workload.Mix{})
		if err != nil {
			continue // the collector went away, or the translator did
		}
		runErr := t.inlet.Feed(ctx, st)
		if err := st.Close(); err != nil {
			return err
		}
		done := st.Progress()
		p.written.Add(&done)
		handed += done.Reports
		if runErr == nil && ctx.Err() == nil {
			return require(handed == t.demultiplexer.Accepted(), "%d reports were queued, and %d written",
				t.demultiplexer.Accepted(), handed)
		}
	}
	return require(handed <= t.demultiplexer.Accepted(), "%d reports were queued, and %d written",
		t.demultiplexer.Accepted(), handed)
}

// upset restarts a party, or interrupts the reporter. It reports whether the reporter lives.
func (p *pipeline) upset(c *reporter.Confirmer) (alive bool, err error) {
	switch p.Random.IntN(5) {
	case 0:
		return false, nil
	case 1:
		c.Hurry(time.Second)
		return true, nil
	case 2:
		if p.Random.IntN(2) == 0 {
			p.translator.host.Kill()
		}
		p.translator.stop()
		return true, p.startTranslator()
	case 3:
		p.collectorHost.Kill()
	}
	return true, errors.Join(p.collector.Stop(), p.startCollector(scenario.CollectorOptions{}))
}

// report is one run of a reporter. It may fail only if something was upset, in this run
// or an earlier one, and it returns whether that is so.
func (p *pipeline) report(wasUpset bool) (bool, error) {
	first := len(p.taken)
	var batch []reporter.Datagram
	for range 1 + p.Random.IntN(p.pick(5, 5, 5, 30, 30, 30, 30, 30, 300, 1200)) {
		r := dta.Report{
			Primitive: dta.KeyIncrement, Long: true, Retransmittable: true, Redundancy: 1, Key: uint32(len(p.taken)),
			Data: []byte{7: 1},
		}
		if p.Random.IntN(20) == 0 {
			r.Primitive = dta.Append // the translator has no list
			r.Data = r.Data[4:]
		}
		batch = append(batch, reporter.DatagramOf(&r))
		p.taken = append(p.taken, 0)
	}
	c := reporter.NewConfirmer(p.Random.Uint64(), 10*time.Minute+1000*p.roundTrip)
	c.Offer(p.Now(), batch)
	upsetAt := clock.Never
	if p.Random.IntN(2) == 0 {
		upsetAt = p.Now().Add(p.Below(8 * p.roundTrip))
	}
	for !c.Idle() {
		if p.Now() >= upsetAt {
			upsetAt = clock.Never
			wasUpset = true
			if alive, err := p.upset(c); !alive || err != nil {
				return true, cmp.Or(err, p.audit(&c.Delivery, first))
			}
		}
		due, err := c.Poll(p.Now())
		if err != nil {
			return wasUpset, cmp.Or(require(wasUpset, "the translator %w", err), p.audit(&c.Delivery, first))
		}
		p.reports.now = p.Now()
		for i := range due {
			p.reports.send(p.reportWire, slices.Clone(due[i].Bytes()))
		}
		p.carry(c, min(c.Wake(), upsetAt))
		if c.Idle() {
			c.Finish(p.Now())
		}
	}
	return wasUpset, cmp.Or(require(c.Unconfirmed() == 0, "%+v", c.Delivery), p.audit(&c.Delivery, first))
}

// audit holds the ledger of a run, which began at a key, against what was taken.
func (p *pipeline) audit(l *reporter.Delivery, first int) error {
	var once uint64
	for _, times := range p.taken[first:][:l.Taken+l.Rejected] {
		if times == 1 {
			once++
		}
	}
	if once != l.Taken || l.Unproven {
		return fmt.Errorf("the ledger is %+v, and reports were taken %v times", *l, p.taken[first:])
	}
	p.confirmed += l.Confirmed
	return require(p.executed() >= p.confirmed, "%d reports are confirmed, and %d executed", p.confirmed, p.executed())
}

// carry waits for the next datagram or until a time, and delivers what has arrived.
func (p *pipeline) carry(c *reporter.Confirmer, until clock.Time) {
	for _, way := range []*World{&p.reports, &p.answers} {
		if len(way.flying) > 0 {
			until = min(until, way.flying[0].at)
		}
	}
	p.Sleep(max(0, until.Sub(p.Now())))
	p.answers.now = p.Now()
	demultiplexer := p.translator.demultiplexer
	for _, payload := range arrived(&p.reports, p.Now()) {
		before := demultiplexer.Accepted()
		demultiplexer.Take([]datapath.Datagram{{From: netip.AddrPortFrom(lab.Host(9)[0].Addr(), 50000),
			Payload: payload}})
		var r dta.Report
		if dta.ParseReport(payload, &r) == nil {
			p.taken[r.Key] += int(demultiplexer.Accepted() - before)
			p.misdirected = p.misdirected || demultiplexer.Accepted() > before && r.Tag.Translator != p.translator.id
		}
	}
	for _, payload := range arrived(&p.answers, p.Now()) {
		if c != nil {
			c.Hear(p.Now(), payload)
		}
	}
}

func arrived(way *World, now clock.Time) (payloads [][]byte) {
	for len(way.flying) > 0 && way.flying[0].at <= now {
		payloads = append(payloads, way.flying[0].frame)
		way.flying = way.flying[1:]
	}
	return payloads
}
