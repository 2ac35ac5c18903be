package main

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/scenario"
)

// The measurements in this file run the product inside this process, to time one
// part of it alone.

func init() {
	for name, p := range map[string]dta.Primitive{"keywrite": dta.KeyWrite, "keyincrement": dta.KeyIncrement} {
		baselines["sender-alone-"+name] = func() (float64, error) { return takeTurns(p, senderSide) }
		baselines["collector-alone-"+name] = func() (float64, error) { return takeTurns(p, collectorSide) }
	}
}

const senderSide, collectorSide = 0, 1

// duet is a sender and a collector that take turns on one thread, and hand each other
// their frames without a copy. So each has an ideal peer, and its own time is known.
type duet struct{ sides [2]*duetSide }

// duetSide is the link, the port and the scheduler of one of them.
type duetSide struct {
	datapath.Port // the methods that are never called
	duet          *duet
	peer          *duetSide
	arena         *memory.Arena
	frames        [][]byte
	worker        *endpoint.Worker
	busy          time.Duration
}

func (s *duetSide) Ports() []datapath.Port             { return []datapath.Port{s} }
func (*duetSide) Info() datapath.Info                  { return datapath.Info{} }
func (*duetSide) Close() error                         { return nil }
func (s *duetSide) Reserve(n, size int) datapath.Slots { return s.arena.Reserve(n, size) }
func (s *duetSide) Commit(n int)                       { s.arena.Commit(n) }
func (*duetSide) Flush() (int, error)                  { return 0, nil }
func (s *duetSide) Receive() [][]byte                  { return s.frames }
func (*duetSide) Claim(datapath.Claim) error           { return nil }
func (*duetSide) Claimed(datapath.Claim) bool          { return false }
func (*duetSide) Release(datapath.Claim)               {}
func (*duetSide) Counters() datapath.Counters          { return datapath.Counters{} }
func (*duetSide) Status() error                        { return nil }
func (*duetSide) Wake()                                {}
func (*duetSide) Now() clock.Time                      { return clock.Now() }
func (*duetSide) Seed() uint64                         { return rand.Uint64() }
func (s *duetSide) Start(w *endpoint.Worker)           { s.worker = w }

func (s *duetSide) Await(_ context.Context, done <-chan struct{}) error {
	for {
		select {
		case <-done:
			return nil
		default:
		}
		for _, side := range s.duet.sides {
			side.turn()
		}
	}
}

func (s *duetSide) turn() {
	if s.worker == nil {
		return
	}
	s.frames = s.peer.arena.Take(s.frames[:0])
	start := clock.Now()
	s.worker.Poll(start)
	s.busy += clock.Now().Sub(start)
}

// takeTurns sends random keys reliably, and returns the frames for each second that
// one side was busy.
func takeTurns(p dta.Primitive, timed int) (float64, error) {
	const reports = 4_000_000
	ctx := context.Background()
	d := new(duet)
	for i := range d.sides {
		d.sides[i] = &duetSide{duet: d, arena: memory.NewArena()}
	}
	d.sides[0].peer = d.sides[1]
	d.sides[1].peer = d.sides[0]
	linkOf := func(side int, address netip.Addr) scenario.Link {
		return scenario.Link{Datapath: d.sides[side], Address: address}
	}
	c,
		err := collector.Start(ctx, scenario.CollectorOptions{Link: linkOf(collectorSide, lab.CollectorIPv4)},
		rc.Quirks{})
	if err != nil {
		return 0, err
	}
	c.Stores.ByPort[p.Port()].Prefault()
	s, err := rocegen.Dial(ctx, lab.CollectorIPv4.String(), scenario.Options{
		Link: linkOf(senderSide, lab.SenderIPv4), Primitive: scenario.Primitive(p.String()),
	})
	if err != nil {
		return 0, err
	}
	d.sides[timed].busy = 0
	err = s.Send(ctx, scenario.Load{Keys: scenario.Uniform, Count: reports})
	return float64(c.Summary().FramesExecuted) / d.sides[timed].busy.Seconds(), err
}
