package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/model"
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
	{"ring", ring},
}

// connected starts a collector and a sender of random build, and connects them.
func (s *site) connected(c scenario.CollectorOptions, o scenario.Options) (*sender.Stream, error) {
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
	return s.connect(from)
}

// primitives requires the model's memory, with partial batches and paths at the end.
func primitives(s *site) error {
	reports := 1 + s.Random.IntN(s.pick(120, 120, 120, 500)) // the most overfill a send queue
	primitive := dta.Primitive(s.Random.IntN(int(dta.Write)))
	o := scenario.Options{Primitive: primitive.Name(), QueuePairs: 1, Lists: 2}
	want := [...]func() []byte{
		dta.KeyWrite:     func() []byte { return model.KeyWrite("independent", slots, 4, 2, reports) },
		dta.Append:       func() []byte { return model.Append(slots, 2, 0, reports) },
		dta.KeyIncrement: func() []byte { return model.KeyIncrement("independent", slots, 2, reports) },
		dta.Postcard:     func() []byte { return model.Postcard(slots, reports) },
	}[primitive]()
	if primitive == dta.KeyIncrement { // only sums need no order
		o.QueuePairs = s.pick(1, 2, 5)
	}
	st, err := s.connected(scenario.CollectorOptions{}, o)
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
		require(bytes.Equal(s.collector.Stores.ByPort[primitive.Port()].Mem, want), "the store is not the model's"),
		require(done.Reports == uint64(reports) && done.Acked == s.collector.Summary().FramesExecuted, "%+v", done),
		st.Close())
}

// operations sends messages of several frames, some of which meet RNR NAKs, and
// READs back what they wrote.
func operations(s *site) error {
	operation := dta.Operation(s.Random.IntN(len(dta.OperationNames)))
	o := scenario.Options{Primitive: scenario.Plain, Operation: scenario.Operation(operation.String()), QueuePairs: 1}
	effect := operation.Effect()
	o.Size = cmp.Or(effect.Size, 1+s.Random.IntN(5*int(roce.MinMTU)))
	o.Verify = effect.Changes
	st, err := s.connected(scenario.CollectorOptions{ReceiveRate: float64(s.pick(0, 100))}, o)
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
	if operation == dta.OpRead {
		frames = uint64(messages)
	}
	if err := require(executed == frames, "%d frames of %v were executed, not %d",
		executed, o.Operation, frames); err != nil {
		return err
	}
	if o.Verify {
		err = st.Verify(s.ctx)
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
	o := scenario.Options{QueuePairs: s.pick(1, 3), Transport: scenario.Tofino}
	st, err := s.connected(scenario.CollectorOptions{}, o)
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
	o.QueuePairs = s.pick(1, 3)
	st, err := s.connected(scenario.CollectorOptions{}, o)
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
	if errors.Is(err, connect.ErrUnconfirmed) && took >= 2*time.Second {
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
	o.QueuePairs = s.pick(1, 3)
	st, err := s.connected(scenario.CollectorOptions{MaxRate: 50}, o)
	if err != nil {
		return err
	}
	load := count(0)
	load.Duration = 1 + s.Below(300*time.Millisecond)
	began := s.Now()
	err = st.Run(s.ctx, load)
	late := s.Now().Sub(began) - load.Duration
	done := st.Progress()
	if errors.Is(err, connect.ErrUnconfirmed) && late >= 2*time.Second {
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
		if err := s.startCollector(scenario.CollectorOptions{}); err != nil {
			return err
		}
		remote, err := s.handOver()
		if err != nil {
			return err
		}
		o := increments
		o.Remote = []scenario.Remote{remote}
		used := s.pick(0, 1, 2, 50)
		if used > 0 {
			if err := s.sendOnce(o, used); err != nil {
				return err
			}
		}
		s.quiesce()
		second, _, err := s.open(1, o)
		if err != nil {
			return err
		}
		st, err := s.connect(second)
		if used > 0 && errors.Is(err, connect.ErrUnsuitable) {
			return nil
		}
		if err == nil {
			err = st.Run(s.ctx, count(100))
		}
		return cmp.Or(err, require(sum(s.collector) == uint64(used+100), "%d of %d were executed",
			sum(s.collector), used+100))
	})
}

// sendOnce is the whole life of a sender.
func (s *site) sendOnce(o scenario.Options, reports int) error {
	d, _, err := s.open(1, o)
	if err != nil {
		return err
	}
	st, err := s.connect(d)
	if err == nil {
		err = errors.Join(st.Run(s.ctx, count(reports)), st.Close())
	}
	return errors.Join(err, d.Close())
}

// eviction has a third sender push out the one that has been idle longest, which
// then connects again.
func eviction(s *site) error {
	if err := s.startCollector(scenario.CollectorOptions{MaxConnections: 2}); err != nil {
		return err
	}
	var senders [3]*connect.Dialer
	var streams [3]*sender.Stream
	var total uint64
	// A handshake that fails half way would leave a connection of its own to push out.
	join := func(i int) error {
		defer s.quiesce()
		return s.withoutFaults(func() (err error) {
			if senders[i] == nil {
				senders[i], _, err = s.open(uint8(10+i), increments)
			}
			if err == nil {
				streams[i], err = s.connect(senders[i])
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
			return require(errors.Is(streams[idle].Err(), connect.ErrDisconnected), "the idlest was not told to go")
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
	if err := s.startCollector(scenario.CollectorOptions{}); err != nil {
		return err
	}
	if _, err := s.handOver(); err != nil {
		return err
	}
	o := increments
	o.Resume = s.dir
	for range 3 {
		s.quiesce()
		before := sum(s.collector)
		o.Window = s.pick(0, 3)
		next, host, err := s.open(1, o)
		if err != nil {
			return err
		}
		st, err := s.connect(next)
		if errors.Is(err, connect.ErrSilent) && s.quirks.EchoDuplicates {
			// Such a responder cannot be found once its NAK is spent. Then nothing may be sent.
			return cmp.Or(require(sum(s.collector) == before, "a resume that failed has sent reports"), next.Close())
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
	if err := s.startCollector(scenario.CollectorOptions{}); err != nil {
		return err
	}
	from, _, err := s.open(1, increments)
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
		if st, err = s.connect(from); err != nil {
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
			if err := errors.Join(serving.Stop(), s.startCollector(scenario.CollectorOptions{})); err != nil {
				return err
			}
		}
		err = run.Wait()
		if round == 0 && (errors.Is(err, connect.ErrSilent) || errors.Is(err, connect.ErrDisconnected)) {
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
	if err := s.startCollector(scenario.CollectorOptions{Link: scenario.Link{Queues: []int{0, 1}}}); err != nil {
		return err
	}
	list := scenario.Options{Primitive: scenario.Append}
	first, host, err := s.open(3, list)
	if err != nil {
		return err
	}
	holder, err := s.connect(first)
	if err != nil {
		return err
	}
	second, _, err := s.open(uint8(s.pick(4, 5)), list)
	if err := cmp.Or(err, holder.Run(s.ctx, count(7))); err != nil {
		return err
	}
	diesAt := s.Now().Add(s.Below(3 * time.Second))
	s.Go(func() error {
		s.Sleep(diesAt.Sub(s.Now()))
		defer host.Kill()
		return holder.Err()
	})
	heir, err := s.connect(second)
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
