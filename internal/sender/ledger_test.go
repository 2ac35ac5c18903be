package sender_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/e2e/simulation"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// site is a simulated sender and rocegen's own collector.
type site struct {
	*simulation.World
	t         *testing.T
	roundTrip time.Duration
	collector *collector.Collector
	host      *simulation.Host // the last sender's
	dialer    *connect.Dialer  // likewise
}

func onSite(t *testing.T, roundTrip time.Duration, o scenario.CollectorOptions, script func(s *site)) {
	t.Helper()
	onQuirkySite(t, roundTrip, o, rc.Quirks{}, script)
}

func onQuirkySite(
	t *testing.T, roundTrip time.Duration, o scenario.CollectorOptions, quirks rc.Quirks, script func(s *site),
) {
	t.Helper()
	s := &site{World: simulation.NewWorld(1), t: t, roundTrip: roundTrip}
	o.Link = s.NewHost(&simulation.Wire{Delay: roundTrip / 2}).Link(lab.CollectorIPv4, 1)
	o.Slots = 1 << 18
	var err error
	s.collector, err = collector.Start(t.Context(), o, quirks)
	labtest.Check(t, err)
	defer s.collector.Stores.Close()
	labtest.Check(t, s.Run(func() error {
		script(s)
		return nil
	}))
}

// link returns that of a new host.
func (s *site) link() scenario.Link {
	s.host = s.NewHost(&simulation.Wire{Delay: s.roundTrip / 2})
	return s.host.Link(lab.SenderIPv4, 1)
}

func (s *site) connect(o scenario.Options) (*sender.Stream, error) {
	o.Link = s.link()
	s.dialer = open(s.t, o)
	return deliver(s.t, s.dialer)
}

// run returns the summary of one load on a new stream, and how long it took.
func (s *site) run(ctx context.Context, o scenario.Options, load sender.Load) (scenario.Summary, time.Duration) {
	s.t.Helper()
	st, err := s.connect(o)
	labtest.Check(s.t, err)
	began := s.Now()
	labtest.Check(s.t, st.Run(ctx, load))
	took := s.Now().Sub(began)
	if o.Verify {
		labtest.Check(s.t, st.Verify(ctx))
	}
	return st.Summary(), took
}

// cancelledAfter returns a context that ends by the world's clock.
func (s *site) cancelledAfter(d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(s.t.Context())
	s.Go(func() error {
		s.Sleep(d)
		cancel()
		return nil
	})
	return ctx
}

func plain(op scenario.Operation, size int) scenario.Options {
	return scenario.Options{Primitive: scenario.Plain, Operation: op, Size: size}
}

func near(got, want, tolerance float64) bool { return math.Abs(got/want-1) <= tolerance }

func TestAnInterruptedRunCountsWhatItAbandons(t *testing.T) {
	for name, c := range map[string]struct {
		options scenario.Options
		frames  float64 // of a report
	}{
		"keywrite": {scenario.Options{}, 2},
		"append":   {scenario.Options{Primitive: scenario.Append}, 0.25},
		"postcard": {scenario.Options{Primitive: scenario.Postcard}, 0.2},
		"long":     {plain(scenario.OpWrite, 1<<20), 4096},
	} {
		onSite(t, 20*time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
			c.options.Window = 1
			got, _ := s.run(s.cancelledAfter(time.Second), c.options, count(0))
			whole := uint64(float64(s.collector.Summary().FramesExecuted)/c.frames + 1e-9)
			if got.ReportsAbandoned == 0 || got.Reports-got.ReportsAbandoned != whole {
				t.Errorf("%s: the collector has %d whole reports: %+v", name, whole, got)
			}
		})
	}
}

func TestSendsHeedACollectorThatRunsOutOfReceives(t *testing.T) {
	onSite(t, time.Millisecond, scenario.CollectorOptions{ReceiveRate: 100}, func(s *site) {
		load := count(0)
		load.Duration = time.Second
		got, took := s.run(t.Context(), plain(scenario.OpSend, 8), load)
		taken := s.collector.Summary().Sends
		if took > 3*time.Second || taken < 190 || got.Reports-got.ReportsAbandoned != taken ||
			got.Retransmits > 20*taken {
			t.Errorf("%d SENDs were taken in %v: %+v", taken, took, got)
		}
	})
}

func TestSendsStayWithinTheirCredits(t *testing.T) {
	const sixReceives = 5
	credits := rc.Quirks{Credits: func() roce.Syndrome { return sixReceives }}
	onQuirkySite(t, time.Millisecond, scenario.CollectorOptions{}, credits, func(s *site) {
		if _, took := s.run(t.Context(), plain(scenario.OpSend, 8), count(616)); !near(took.Seconds(), 0.101, 0.05) {
			t.Errorf("16 SENDs and then 6 a round trip took %v", took)
		}
		if _, took := s.run(t.Context(), plain(scenario.OpWrite, 8), count(616)); took > 5*time.Millisecond {
			t.Errorf("WRITEs need no credits, and took %v", took)
		}
	})
}

func TestThePaceHoldsInsideALongMessage(t *testing.T) {
	onSite(t, time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
		load := count(0)
		load.Schedule.Rate = scenario.Rate{Value: 1e6, Unit: scenario.BitsPerSecond}
		load.Duration = time.Second
		got, took := s.run(t.Context(), plain(scenario.OpWrite, 1<<20), load)
		if took > 3*time.Second || !near(got.WireGbps, 1e-3, 0.03) || got.Reports != 1 || got.ReportsAbandoned != 1 {
			t.Errorf("after %v: %+v", took, got)
		}
	})
}

func TestRatesAreTrue(t *testing.T) {
	onSite(t, time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
		bursts := count(500)
		bursts.Schedule = workload.Schedule{Rate: scenario.Rate{Value: 500}, Pattern: scenario.Bursts, Burst: 100}
		got, _ := s.run(t.Context(), scenario.Options{}, bursts)
		if !near(got.ReportsPerSecond, 500, 0.001) || got.OfferedReportsPerSecond != 500 {
			t.Errorf("bursts: %+v", got)
		}
		for _, o := range []scenario.Options{plain(scenario.OpRead, 1024), plain(scenario.OpWrite, 1024)} {
			o.Verify = o.Operation == scenario.OpWrite
			load := count(100)
			load.Schedule.Rate.Value = 200
			got, _ := s.run(t.Context(), o, load)
			const payload = 200 * 1024 * 8 / 1e9
			if got.FramesAcked != 400 || !near(got.FramesPerSecond, 800, 0.01) ||
				!near(got.PayloadGbps, payload, 0.01) ||
				!near(got.WireGbps, payload*(256+82)/256, 0.03) {
				t.Errorf("%v: %+v", o.Operation, got)
			}
		}
	})
}

func TestLostDataOfAVerificationIsNotTheCollectorsGap(t *testing.T) {
	onSite(t, time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
		st, err := s.connect(scenario.Options{Verify: true})
		labtest.Check(t, errors.Join(err, st.Run(t.Context(), count(100))))
		before := st.Summary()
		frames := 0
		s.host.Tap = func([]byte) bool {
			frames++
			return frames%500 != 0
		}
		labtest.Check(t, st.Verify(t.Context()))
		after := st.Summary()
		after.Verified, after.VerifiedBytes, after.VerifyReads, after.VerifySeconds = nil, 0, 0, 0
		if frames < 1000 || !reflect.DeepEqual(before, after) {
			t.Errorf("%d frames of READs made\n%+v of\n%+v", frames, after, before)
		}
	})
}

func TestALongRoundTripCostsNoResend(t *testing.T) {
	for _, roundTrip := range []time.Duration{80 * time.Millisecond, 120 * time.Millisecond, 2 * time.Second} {
		for _, transport := range []scenario.Transport{scenario.Reliable, scenario.Tofino} {
			onSite(t, roundTrip, scenario.CollectorOptions{}, func(s *site) {
				load := count(10_000)
				if transport == scenario.Tofino {
					load.Schedule.Rate.Value = 2000
				}
				got, took := s.run(t.Context(), scenario.Options{Transport: transport}, load)
				if got.FramesAcked != 20_000 || got.Retransmits > 0 || transport == scenario.Reliable &&
					took > 10*roundTrip {
					t.Errorf("%v at %v took %v: %+v", transport, roundTrip, took, got)
				}
			})
		}
	}
}

func TestManyQueuePairsShareASlowCollector(t *testing.T) {
	onSite(t, 100*time.Microsecond, scenario.CollectorOptions{MaxRate: 2000}, func(s *site) {
		got, took := s.run(t.Context(), scenario.Options{QueuePairs: 256}, count(20_000))
		if got.FramesAcked != 40_000 || took > 40*time.Second {
			t.Errorf("what the collector takes in 20 s took %v: %+v", took, got)
		}
	})
}

func TestAnEndlessPoissonRateEndsOnTime(t *testing.T) {
	onSite(t, time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
		load := count(0)
		load.Schedule = workload.Schedule{Rate: scenario.Rate{Value: 1e12}, Pattern: scenario.Poisson}
		load.Duration = 3 * time.Millisecond
		got, took := s.run(t.Context(), scenario.Options{}, load)
		if got.Reports == 0 || took > 10*time.Millisecond {
			t.Errorf("after %v: %+v", took, got)
		}
	})
}

func TestEvictedPathsAreCounted(t *testing.T) {
	const flows = 5000
	onSite(t, time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
		byHop := new(workload.Loop)
		byHop.Count = flows * dta.Hops
		rows := map[int]uint32{}
		var want uint64
		for hop := range uint8(dta.Hops) {
			for flow := range uint32(flows) {
				key := flow * flow * 2654435761
				byHop.Push(dta.Postcard,
					&dta.Reports{Keys: []uint32{key}, Hops: []uint8{hop + 1}, Data: make([]byte, 4), Width: 4})
				row := model.PathSlot(key, 1<<15)
				if held, used := rows[row]; used && held != key {
					want++
				}
				rows[row] = key
			}
		}
		o := scenario.Options{Primitive: scenario.Postcard}
		if got, _ := s.run(t.Context(), o, sender.Load{Workload: byHop}); want == 0 || got.PathsEvicted != want {
			t.Errorf("%d paths were evicted: %+v", want, got)
		}
	})
}

func TestResumingInsideAMessageIsRefused(t *testing.T) {
	onSite(t, time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
		o := plain(scenario.OpWrite, 64<<10)
		o.Resume, _ = handOver(t, s.link())
		st, err := s.connect(o)
		labtest.Check(t, err)
		labtest.Check(t, errors.Join(st.Run(t.Context(), count(3)), st.Close(), s.dialer.Close()))

		st, err = s.connect(o)
		labtest.Check(t, err)
		_, err = st.Start(t.Context(), count(0))
		labtest.Check(t, err)
		s.Sleep(2500 * time.Microsecond)
		s.host.Kill()
		labtest.Check(t, s.dialer.Close())
		_, err = s.connect(o)
		labtest.Check(t, s.dialer.Close())
		requireError(t, err, connect.ErrUnsuitable, "inside a message")
		if dropped := s.collector.Summary().Dropped; dropped["invalid_request"] > 0 {
			t.Errorf("the connection was harmed: %v", dropped)
		}
	})
}

func TestTwoSendersOnCopiesOfOneConnection(t *testing.T) {
	onSite(t, time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
		dir, _ := handOver(t, s.link())
		copied := t.TempDir()
		labtest.Check(t, os.CopyFS(copied, os.DirFS(dir)))
		first, err := connect.OpenDirectory(dir)
		labtest.Check(t, err)
		if _, err := connect.OpenDirectory(copied); err == nil || !strings.Contains(err.Error(), "a copy") {
			t.Errorf("on one host: %v", err)
		}
		labtest.Check(t, first.Close())

		// On two hosts with one address, both hear every ACK.
		var runs []*sender.Run
		var streams []*sender.Stream
		for _, dir := range []string{dir, copied} {
			d, err := connect.New("", scenario.Options{Link: s.link(), Resume: dir})
			labtest.Check(t, err)
			labtest.Check(t,
				d.Close()) // there is no link yet, so this only drops the locks, which two hosts would not share
			labtest.Check(t, d.Open(t.Context(), node.Options{}))
			st, err := deliver(t, d)
			labtest.Check(t, err)
			streams = append(streams, st)
		}
		for _, st := range streams {
			run, err := st.Start(t.Context(), count(2000))
			labtest.Check(t, err)
			runs = append(runs, run)
			s.Sleep(300 * time.Microsecond)
		}
		requireError(t, errors.Join(runs[0].Wait(), runs[1].Wait()), connect.ErrUnconfirmed, "another sender")
	})
}

func TestAWrongLocalQPNIsNamed(t *testing.T) {
	onSite(t, time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
		dir, remote := handOver(t, s.link())
		c, err := connect.ReadConnection(dir)
		labtest.Check(t, err)
		_, err = s.connect(scenario.Options{Remote: []scenario.Remote{remote}, LocalQPN: c.LocalQPN + 1})
		requireError(t, err, connect.ErrUnsuitable, fmt.Sprintf("ACKs arrive for queue pair %d,", c.LocalQPN))
	})
}
