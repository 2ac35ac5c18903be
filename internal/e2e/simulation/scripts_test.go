package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// scripts are the stories that the simulation tells, each from any seed.
var scripts = []struct {
	name string
	play func(*site) error
}{
	{"primitives", primitives},
	{"operations", operations},
	{"tofino", tofino},
	{"interruption", interruption},
	{"duration", duration},
	{"stale PSN", stalePSN},
	{"eviction", eviction},
	{"resume", resume},
	{"reconnection", reconnection},
	{"contested list", contestedList},
}

// connected starts a collector and a sender of random build, and connects them.
func (s *site) connected(c collector.Options, o sender.Options, stream sender.StreamOptions) (*sender.Stream, error) {
	c.Link.Queues = make([]int, s.pick(1, 2))
	o.Link.Queues = make([]int, s.pick(1, 2))
	o.Window = s.pick(0, 1, 3, 16)
	o.Outstanding = s.pick(0, 1, 8)
	if err := s.startCollector(c); err != nil {
		return nil, err
	}
	from, _, err := s.open(1, o)
	if err != nil {
		return nil, err
	}
	return from.Connect(s.ctx, stream)
}

// primitives requires the model's memory, with partial batches and paths at the end.
func primitives(s *site) error {
	reports := 1 + s.Random.IntN(s.pick(120, 120, 120, 500)) // the most overfill a send queue
	o := sender.StreamOptions{QPs: 1, Lists: 2}
	o.Primitive = dta.Primitive(s.Random.IntN(int(dta.Write)))
	want := [...]func() []byte{
		dta.KeyWrite:     func() []byte { return model.KeyWrite("independent", slots, 4, 2, reports) },
		dta.Append:       func() []byte { return model.Append(slots, 2, 0, reports) },
		dta.KeyIncrement: func() []byte { return model.KeyIncrement("independent", slots, 2, reports) },
		dta.Postcard:     func() []byte { return model.Postcard(slots, reports) },
	}[o.Primitive]()
	if o.Primitive == dta.KeyIncrement { // only sums need no order
		o.QPs = s.pick(1, 2, 5)
	}
	st, err := s.connected(collector.Options{}, sender.Options{}, o)
	if err != nil {
		return err
	}
	load := count(reports)
	load.Workload.(*workload.Generated).Lists = o.Lists
	load.Schedule.Rate.Value = float64(s.pick(0, 0, 30, 10_000))
	if err := st.Run(s.ctx, load); err != nil {
		return err
	}
	done := st.Progress()
	return cmp.Or(
		require(bytes.Equal(s.collector.Stores.ByPort[o.Primitive.Port()].Mem, want), "the store is not the model's"),
		require(done.Reports == uint64(reports) && done.Acked == s.collector.Summary().FramesExecuted, "%+v", done),
		st.Close())
}

// operations sends messages of several frames, some of which meet RNR NAKs, and
// READs back what they wrote.
func operations(s *site) error {
	o := sender.StreamOptions{QPs: 1, Shape: sender.Shape{Primitive: dta.Write}}
	o.Operation = dta.Operation(s.Random.IntN(len(dta.OperationNames)))
	effect := o.Operation.Effect()
	o.Size = cmp.Or(effect.Size, 1+s.Random.IntN(5*int(roce.MinMTU)))
	o.Verify = effect.Changes
	st, err := s.connected(collector.Options{ReceiveRate: float64(s.pick(0, 100))}, sender.Options{}, o)
	if err != nil {
		return err
	}
	messages := 1 + s.Random.IntN(20)
	before := s.collector.Summary().FramesExecuted
	if err := st.Run(s.ctx, count(messages)); err != nil {
		return err
	}
	executed := s.collector.Summary().FramesExecuted - before
	frames := uint64(messages * roce.MinMTU.Frames(o.Size))
	if o.Operation == dta.OpRead {
		frames = uint64(messages)
	}
	if err := require(executed == frames, "%d frames of %v were executed, not %d",
		executed, o.Operation, frames); err != nil {
		return err
	}
	if o.Verify {
		err = st.Verify(s.ctx, nil)
	}
	return errors.Join(err, st.Close())
}

// tofino requires exact counts without resending, and no loss on a path that has none.
func tofino(s *site) error {
	// No count can be final while an old frame may still arrive, so the way out
	// keeps its order.
	s.out.Reorder = 0
	lossless := s.Random.IntN(4) == 0
	if lossless {
		*s.out = Wire{Delay: s.out.Delay}
		*s.back = Wire{Delay: s.back.Delay}
	}
	o := sender.StreamOptions{QPs: s.pick(1, 3)}
	st, err := s.connected(collector.Options{}, sender.Options{Transport: rc.Tofino}, o)
	for runs := s.pick(1, 3); runs > 0 && err == nil; runs-- {
		load := count(1 + s.Random.IntN(60))
		load.Schedule.Rate.Value = float64(s.pick(0, 30, 10_000))
		err = st.Run(s.ctx, load)
	}
	if err != nil {
		return err
	}
	done := st.Progress()
	s.quiesce()
	executed := s.collector.Summary().BytesExecuted / 8 // probes have no bytes
	return cmp.Or(
		require(done.Acked <= executed && executed <= done.Sent-done.Lost, "%d were executed: %+v", executed, done),
		// Only a responder that echoes can leave a doubt, and only if a NAK is lost.
		require(done.Unconfirmed() == 0 || s.quirks.EchoDuplicates && !lossless, "%+v", done),
		require(!lossless || done.Lost == 0, "a path without loss lost frames: %+v", done))
}

// interruption stops a load that has no end, and requires a drain of two seconds
// at most that claims no more than was executed.
func interruption(s *site) error {
	o := increments
	o.QPs = s.pick(1, 3)
	st, err := s.connected(collector.Options{}, sender.Options{}, o)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	run, err := st.Start(ctx, count(0))
	if err != nil {
		return err
	}
	s.Sleep(s.Below(3 * s.roundTrip))
	cancel()
	stopped := s.Now()
	err = run.Wait()
	took := s.Now().Sub(stopped)
	done := st.Progress()
	executed := sum(s.collector)
	if errors.Is(err, sender.ErrUnconfirmed) && took >= 2*time.Second {
		err = nil
	}
	return cmp.Or(err,
		require(took <= 2100*time.Millisecond, "the drain took %v", took),
		balanced(done, executed))
}

// duration sends to a collector that is far too slow, and requires an end within two
// seconds and a few round trips, with every report accounted for.
func duration(s *site) error {
	o := increments
	o.QPs = s.pick(1, 3)
	st, err := s.connected(collector.Options{MaxRate: 50}, sender.Options{}, o)
	if err != nil {
		return err
	}
	load := count(0)
	load.Duration = 1 + s.Below(300*time.Millisecond)
	began := s.Now()
	err = st.Run(s.ctx, load)
	late := s.Now().Sub(began) - load.Duration
	done := st.Progress()
	if errors.Is(err, sender.ErrUnconfirmed) && late >= 2*time.Second {
		err = nil
	}
	s.quiesce()
	// A handshake that lost messages makes the round trip look up to 1.5 s long.
	return cmp.Or(err, balanced(done, sum(s.collector)),
		require(late < 2*time.Second+3*(3*time.Second+s.roundTrip), "it ended %v late", late))
}

// stalePSN gives a sender a fixed queue pair that another has used since. No report
// may be acknowledged that is not executed.
func stalePSN(s *site) error {
	return s.withoutFaults(func() error {
		if err := s.startCollector(collector.Options{}); err != nil {
			return err
		}
		first, _, err := s.open(1, sender.Options{})
		if err != nil {
			return err
		}
		st, err := first.Connect(s.ctx, increments)
		if err != nil {
			return err
		}
		c, err := st.Describe()
		used := s.pick(0, 1, 2, 50)
		if used > 0 {
			err = errors.Join(err, st.Run(s.ctx, count(used)))
		}
		s.quiesce()
		st.LeaveOpen()
		if err := errors.Join(err, st.Close(), first.Close()); err != nil {
			return err
		}
		second, _, err := s.open(1, sender.Options{})
		if err != nil {
			return err
		}
		o := increments
		o.Connector = sender.Fixed(sender.Remote{
			QPN: c.QPN, PSN: c.PSN, Region: dta.Region{Addr: c.Addr, Len: c.Len, RKey: c.RKey},
		})
		st, err = second.Connect(s.ctx, o)
		if used > 0 && errors.Is(err, sender.ErrUnsuitable) {
			return nil
		}
		if err == nil {
			err = st.Run(s.ctx, count(100))
		}
		return cmp.Or(err, require(sum(s.collector) == uint64(used+100), "%d of %d were executed",
			sum(s.collector), used+100))
	})
}

// eviction has a third sender push out the one that has been idle longest, which
// then connects again.
func eviction(s *site) error {
	if err := s.startCollector(collector.Options{MaxConnections: 2}); err != nil {
		return err
	}
	var senders [3]*sender.Sender
	var streams [3]*sender.Stream
	var total uint64
	// A handshake that fails half way would leave a connection of its own to push out.
	join := func(i int) error {
		defer s.quiesce()
		return s.withoutFaults(func() (err error) {
			if senders[i] == nil {
				senders[i], _, err = s.open(uint8(10+i), sender.Options{})
			}
			if err == nil {
				streams[i], err = senders[i].Connect(s.ctx, increments)
			}
			s.quiesce()
			return err
		})
	}
	send := func(i int) error {
		defer s.quiesce()
		reports := 1 + s.Random.IntN(20)
		total += uint64(reports)
		return streams[i].Run(s.ctx, count(reports))
	}
	idle := s.pick(0, 1)
	busy := 1 - idle
	for _, step := range []func() error{
		func() error { return cmp.Or(join(0), join(1)) },
		func() error { return cmp.Or(send(idle), send(busy)) },
		func() error { return join(2) },
		func() error {
			return require(errors.Is(streams[idle].Err(), sender.ErrDisconnected), "the idlest was not told to go")
		},
		func() error { return cmp.Or(send(2), send(busy)) },
		func() error { return cmp.Or(streams[idle].Close(), join(idle)) },
		func() error { return cmp.Or(send(idle), send(busy)) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	c := s.collector.Summary()
	return require(sum(s.collector) == total && c.Evicted == 2 && c.Open == 2, "of %d reports: %+v", total, c)
}

// resume has one sender after another take up a saved connection. Some are killed
// in the middle of their run.
func resume(s *site) error {
	if err := s.startCollector(collector.Options{}); err != nil {
		return err
	}
	first, _, err := s.open(1, sender.Options{})
	if err != nil {
		return err
	}
	st, err := first.Connect(s.ctx, increments)
	if err != nil {
		return err
	}
	connection, err := st.Describe()
	st.LeaveOpen()
	if err := errors.Join(err, st.Close(), first.Close()); err != nil {
		return err
	}
	o := increments
	o.Connector = sender.Resume(&sender.Saved{Connection: *connection})
	for range 3 {
		s.quiesce()
		before := sum(s.collector)
		next, host, err := s.open(1, sender.Options{Window: s.pick(0, 3)})
		if err != nil {
			return err
		}
		st, err = next.Connect(s.ctx, o)
		if errors.Is(err, sender.ErrSilent) && s.quirks.EchoDuplicates {
			// Such a responder cannot be found once its NAK is spent. Then nothing may be sent.
			return require(sum(s.collector) == before, "a resume that failed has sent reports")
		}
		if err != nil {
			return err
		}
		reports := 1 + s.Random.IntN(40)
		run, err := st.Start(s.ctx, count(reports))
		if err != nil {
			return err
		}
		if s.Random.IntN(3) == 0 {
			s.Sleep(s.Below(3 * s.roundTrip))
			host.Kill()
			if err := next.Close(); err != nil {
				return err
			}
			continue
		}
		if err := errors.Join(run.Wait(), st.Close(), next.Close()); err != nil {
			return err
		}
		if got := sum(s.collector) - before; got != uint64(reports) {
			return fmt.Errorf("a resumed run of %d reports added %d", reports, got)
		}
	}
	return nil
}

// reconnection loses the collector in the middle of a queue of reports, as a
// translator may. The rest of the queue goes to its successor, and none goes twice.
func reconnection(s *site) error {
	const reports = 600
	if err := s.startCollector(collector.Options{}); err != nil {
		return err
	}
	from, _, err := s.open(1, sender.Options{})
	if err != nil {
		return err
	}
	queue := workload.NewQueue(1, reports)
	layout := dta.Layout{Primitive: dta.KeyIncrement}
	gathered := workload.Gatherer{Queue: queue}
	err = workload.Each(&workload.Generated{Count: reports}, &layout, func(r *dta.Report) error {
		gathered.Add(r)
		return nil
	})
	gathered.Flush()
	queue.Close()
	s.out.Loss = min(s.out.Loss, 0.01) // or so many reports take long
	s.out.Reorder = min(s.out.Reorder, 0.01)

	var taken uint64
	for round := 0; round < 2 && err == nil; round++ {
		serving := s.collector
		var st *sender.Stream
		var run *sender.Run
		if st, err = from.Connect(s.ctx, increments); err != nil {
			return err
		}
		if run, err = st.Start(s.ctx, sender.Load{Workload: queue}); err != nil {
			return err
		}
		if round == 0 {
			s.Sleep(s.Below(2 * s.roundTrip))
			if s.Random.IntN(2) == 0 {
				s.collectorHost.Kill()
			}
			if err := errors.Join(serving.Stop(), s.startCollector(collector.Options{})); err != nil {
				return err
			}
		}
		err = run.Wait()
		if round == 0 && (errors.Is(err, sender.ErrSilent) || errors.Is(err, sender.ErrDisconnected)) {
			err = nil
		}
		done := st.Progress()
		executed := sum(serving)
		taken += done.Reports
		err = cmp.Or(err,
			balanced(done, executed),
			require(round == 0 || executed == done.Reports, "%d were executed: %+v", executed, done),
			st.Close())
	}
	return cmp.Or(err, require(taken <= reports && queue.Len() == 0, "%d reports were taken of %d", taken, reports))
}

// contestedList has a second sender ask for a list. It gets it only if the first
// is dead, and then goes on at the first one's head.
func contestedList(s *site) error {
	// The holder has 400 ms to answer, and its answer must not be lost.
	s.roundTrip = min(s.roundTrip, 100*time.Millisecond)
	*s.out = Wire{Delay: s.roundTrip / 2}
	*s.back = *s.out
	if err := s.startCollector(collector.Options{Link: node.Options{Link: scenario.Link{Queues: make([]int,
		2)}}}); err != nil {
		return err
	}
	list := sender.StreamOptions{Shape: sender.Shape{Primitive: dta.Append}}
	first, host, err := s.open(3, sender.Options{})
	if err != nil {
		return err
	}
	holder, err := first.Connect(s.ctx, list)
	if err != nil {
		return err
	}
	second, _, err := s.open(uint8(s.pick(4, 5)), sender.Options{})
	if err := cmp.Or(err, holder.Run(s.ctx, count(7))); err != nil {
		return err
	}
	diesAt := s.Now().Add(s.Below(3 * time.Second))
	s.Go(func() error {
		s.Sleep(diesAt.Sub(s.Now()))
		defer host.Kill()
		return holder.Err()
	})
	heir, err := second.Connect(s.ctx, list)
	if err != nil {
		return err
	}
	if err := cmp.Or(require(s.Now() > diesAt, "a live holder lost its list"), heir.Run(s.ctx, count(3))); err != nil {
		return err
	}
	values, _, _ := s.collector.Stores.ByPort[dta.Append.Port()].List().Read(nil, 0, slots)
	return require(slices.Equal(values, append(model.Append(7, 1, 0, 7), model.Append(3, 1, 0, 3)...)),
		"the list holds %v", values)
}
