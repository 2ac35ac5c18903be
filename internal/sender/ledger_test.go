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
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/e2e/simulation"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/pace"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// site is a simulated sender and rocegen's own collector.
type site struct {
	*simulation.World
	t         *testing.T
	roundTrip time.Duration
	options   sender.Options
	collector *collector.Collector
	host      *simulation.Host // the last sender's
}

func onSite(t *testing.T, roundTrip time.Duration, o collector.Options, script func(s *site)) {
	t.Helper()
	s := &site{World: simulation.NewWorld(1), t: t, roundTrip: roundTrip}
	o.Link = s.NewHost(&simulation.Wire{Delay: roundTrip / 2}).Link(lab.CollectorIPv4, 1)
	o.Stores.Slots = 1 << 18
	var err error
	s.collector, err = collector.Start(t.Context(), o)
	labtest.Check(t, err)
	defer s.collector.Stores.Close()
	labtest.Check(t, s.Run(func() error {
		script(s)
		return nil
	}))
}

func (s *site) connect(o sender.StreamOptions) (*sender.Stream, error) {
	s.host = s.NewHost(&simulation.Wire{Delay: s.roundTrip / 2})
	s.options.Link = s.host.Link(lab.SenderIPv4, 1)
	opened, err := sender.Open(s.t.Context(), lab.CollectorIPv4.String(), s.options)
	labtest.Check(s.t, err)
	return opened.Connect(s.t.Context(), o)
}

// run returns the summary of one load on a new stream, and how long it took.
func (s *site) run(ctx context.Context, o sender.StreamOptions, load sender.Load) (sender.Summary, time.Duration) {
	s.t.Helper()
	st, err := s.connect(o)
	labtest.Check(s.t, err)
	began := s.Now()
	labtest.Check(s.t, st.Run(ctx, load))
	took := s.Now().Sub(began)
	if o.Verify {
		labtest.Check(s.t, st.Verify(ctx, nil))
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

func plain(op dta.Operation, size int) sender.StreamOptions {
	return sender.StreamOptions{Shape: sender.Shape{Primitive: dta.Write, Operation: op, Size: size}}
}

func near(got, want, tolerance float64) bool { return math.Abs(got/want-1) <= tolerance }

func TestAnInterruptedRunCountsWhatItAbandons(t *testing.T) {
	for name, c := range map[string]struct {
		options sender.StreamOptions
		frames  float64 // of a report
	}{
		"keywrite": {sender.StreamOptions{}, 2},
		"append":   {sender.StreamOptions{Shape: sender.Shape{Primitive: dta.Append}}, 0.25},
		"postcard": {sender.StreamOptions{Shape: sender.Shape{Primitive: dta.Postcard}}, 0.2},
		"long":     {plain(dta.OpWrite, 1<<20), 4096},
	} {
		onSite(t, 20*time.Millisecond, collector.Options{}, func(s *site) {
			s.options.Window = 1
			got, _ := s.run(s.cancelledAfter(time.Second), c.options, count(0))
			whole := uint64(float64(s.collector.Summary().FramesExecuted)/c.frames + 1e-9)
			if got.ReportsAbandoned == 0 || got.Reports-got.ReportsAbandoned != whole {
				t.Errorf("%s: the collector has %d whole reports: %+v", name, whole, got)
			}
		})
	}
}

func TestSendsHeedACollectorThatRunsOutOfReceives(t *testing.T) {
	onSite(t, time.Millisecond, collector.Options{ReceiveRate: 100}, func(s *site) {
		load := count(0)
		load.Duration = time.Second
		got, took := s.run(t.Context(), plain(dta.OpSend, 8), load)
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
	onSite(t, time.Millisecond, collector.Options{Quirks: credits}, func(s *site) {
		if _, took := s.run(t.Context(), plain(dta.OpSend, 8), count(616)); !near(took.Seconds(), 0.101, 0.05) {
			t.Errorf("16 SENDs and then 6 a round trip took %v", took)
		}
		if _, took := s.run(t.Context(), plain(dta.OpWrite, 8), count(616)); took > 5*time.Millisecond {
			t.Errorf("WRITEs need no credits, and took %v", took)
		}
	})
}

func TestThePaceHoldsInsideALongMessage(t *testing.T) {
	onSite(t, time.Millisecond, collector.Options{}, func(s *site) {
		load := count(0)
		load.Schedule.Rate = scenario.Rate{Value: 1e6, Unit: scenario.BitsPerSecond}
		load.Duration = time.Second
		got, took := s.run(t.Context(), plain(dta.OpWrite, 1<<20), load)
		if took > 3*time.Second || !near(got.WireGbps, 1e-3, 0.03) || got.Reports != 1 || got.ReportsAbandoned != 1 {
			t.Errorf("after %v: %+v", took, got)
		}
	})
}

func TestRatesAreTrue(t *testing.T) {
	onSite(t, time.Millisecond, collector.Options{}, func(s *site) {
		bursts := count(500)
		bursts.Schedule = pace.Schedule{Rate: scenario.Rate{Value: 500}, Pattern: scenario.Bursts, Burst: 100}
		got, _ := s.run(t.Context(), sender.StreamOptions{}, bursts)
		if !near(got.ReportsPerSecond, 500, 0.001) || got.OfferedReportsPerSecond != 500 {
			t.Errorf("bursts: %+v", got)
		}
		for _, o := range []sender.StreamOptions{plain(dta.OpRead, 1024), plain(dta.OpWrite, 1024)} {
			o.Verify = o.Operation == dta.OpWrite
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
	onSite(t, time.Millisecond, collector.Options{}, func(s *site) {
		st, err := s.connect(sender.StreamOptions{Verify: true})
		labtest.Check(t, errors.Join(err, st.Run(t.Context(), count(100))))
		before := st.Summary()
		frames := 0
		s.host.Tap = func([]byte) bool {
			frames++
			return frames%500 != 0
		}
		labtest.Check(t, st.Verify(t.Context(), nil))
		after := st.Summary()
		after.Verified, after.VerifiedBytes = nil, 0
		if frames < 1000 || !reflect.DeepEqual(before, after) {
			t.Errorf("%d frames of READs made\n%+v of\n%+v", frames, after, before)
		}
	})
}

func TestALongRoundTripCostsNoResend(t *testing.T) {
	for _, roundTrip := range []time.Duration{80 * time.Millisecond, 120 * time.Millisecond, 2 * time.Second} {
		for _, transport := range []rc.Transport{rc.Reliable, rc.Tofino} {
			onSite(t, roundTrip, collector.Options{}, func(s *site) {
				s.options.Transport = transport
				load := count(10_000)
				if transport == rc.Tofino {
					load.Schedule.Rate.Value = 2000
				}
				got, took := s.run(t.Context(), sender.StreamOptions{}, load)
				if got.FramesAcked != 20_000 || got.Retransmits > 0 || transport == rc.Reliable && took > 10*roundTrip {
					t.Errorf("%v at %v took %v: %+v", transport, roundTrip, took, got)
				}
			})
		}
	}
}

func TestManyQueuePairsShareASlowCollector(t *testing.T) {
	onSite(t, 100*time.Microsecond, collector.Options{MaxRate: 2000}, func(s *site) {
		got, took := s.run(t.Context(), sender.StreamOptions{QPs: 256}, count(20_000))
		if got.FramesAcked != 40_000 || took > 40*time.Second {
			t.Errorf("what the collector takes in 20 s took %v: %+v", took, got)
		}
	})
}

func TestAnEndlessPoissonRateEndsOnTime(t *testing.T) {
	onSite(t, time.Millisecond, collector.Options{}, func(s *site) {
		load := count(0)
		load.Schedule = pace.Schedule{Rate: scenario.Rate{Value: 1e12}, Pattern: scenario.Poisson}
		load.Duration = 3 * time.Millisecond
		got, took := s.run(t.Context(), sender.StreamOptions{}, load)
		if got.Reports == 0 || took > 10*time.Millisecond {
			t.Errorf("after %v: %+v", took, got)
		}
	})
}

func TestEvictedPathsAreCounted(t *testing.T) {
	const flows = 5000
	onSite(t, time.Millisecond, collector.Options{}, func(s *site) {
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
		o := sender.StreamOptions{Shape: sender.Shape{Primitive: dta.Postcard}}
		if got, _ := s.run(t.Context(), o, sender.Load{Workload: byHop}); want == 0 || got.PathsEvicted != want {
			t.Errorf("%d paths were evicted: %+v", want, got)
		}
	})
}

// save leaves a connection open, in a directory.
func (s *site) save() (dir string, c *sender.Connection) {
	st, err := s.connect(sender.StreamOptions{})
	labtest.Check(s.t, err)
	s.Sleep(time.Second)
	c, err = st.Describe()
	labtest.Check(s.t, err)
	s.host.Kill()
	dir = s.t.TempDir()
	directory, err := sender.PrepareDirectory(dir)
	labtest.Check(s.t, err)
	labtest.Check(s.t, errors.Join(directory.Write(c), directory.Close()))
	return dir, c
}

func TestResumingInsideAMessageIsRefused(t *testing.T) {
	onSite(t, time.Millisecond, collector.Options{}, func(s *site) {
		dir, _ := s.save()
		directory, err := sender.OpenDirectory(dir)
		labtest.Check(t, err)
		defer directory.Close()
		o := plain(dta.OpWrite, 64<<10)
		o.Connector = sender.Resume(directory)
		st, err := s.connect(o)
		labtest.Check(t, err)
		labtest.Check(t, errors.Join(st.Run(t.Context(), count(3)), st.Close()))

		st, err = s.connect(o)
		labtest.Check(t, err)
		_, err = st.Start(t.Context(), count(0))
		labtest.Check(t, err)
		s.Sleep(2500 * time.Microsecond)
		s.host.Kill()
		_, err = s.connect(o)
		requireError(t, err, sender.ErrUnsuitable, "inside a message")
		if dropped := s.collector.Summary().Dropped; dropped["invalid_request"] > 0 {
			t.Errorf("the connection was harmed: %v", dropped)
		}
	})
}

func TestTwoSendersOnCopiesOfOneConnection(t *testing.T) {
	onSite(t, time.Millisecond, collector.Options{}, func(s *site) {
		dir, c := s.save()
		copied := t.TempDir()
		labtest.Check(t, os.CopyFS(copied, os.DirFS(dir)))
		first, err := sender.OpenDirectory(dir)
		labtest.Check(t, err)
		defer first.Close()
		if _, err := sender.OpenDirectory(copied); err == nil || !strings.Contains(err.Error(), "a copy") {
			t.Errorf("on one host: %v", err)
		}

		// On two hosts with one address, both hear every ACK.
		var runs []*sender.Run
		var streams []*sender.Stream
		for range 2 {
			st, err := s.connect(sender.StreamOptions{Connector: sender.Resume(&sender.Saved{Connection: *c})})
			labtest.Check(t, err)
			streams = append(streams, st)
		}
		for _, st := range streams {
			run, err := st.Start(t.Context(), count(2000))
			labtest.Check(t, err)
			runs = append(runs, run)
			s.Sleep(300 * time.Microsecond)
		}
		requireError(t, errors.Join(runs[0].Wait(), runs[1].Wait()), sender.ErrUnconfirmed, "another sender")
	})
}

func TestAWrongLocalQPNIsNamed(t *testing.T) {
	onSite(t, time.Millisecond, collector.Options{}, func(s *site) {
		_, c := s.save()
		remote := sender.Remote{QPN: c.QPN, PSN: c.PSN, Region: dta.Region{Addr: c.Addr, Len: c.Len, RKey: c.RKey}}
		_, err := s.connect(sender.StreamOptions{Connector: sender.Fixed(remote), LocalQPN: c.LocalQPN + 1})
		requireError(t, err, sender.ErrUnsuitable, fmt.Sprintf("ACKs arrive for queue pair %d,", c.LocalQPN))
	})
}

func TestOneLocalQPNCannotServeTwoQueues(t *testing.T) {
	o := sender.StreamOptions{LocalQPN: 77}
	requireError(t, o.Check(&sender.Options{Link: node.Options{Link: scenario.Link{Queues: []int{0, 1}}}}), usage.Err,
		"Link.Queues")
}
