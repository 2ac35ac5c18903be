package sender_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/workload/input"
	"github.com/rocegen/rocegen/scenario"
)

func TestAFailedHandshakeSaysWhyAndLeavesNothingOpen(t *testing.T) {
	always := func(r *cm.Rejection) func(*scene) {
		return func(s *scene) { s.refuse = func(int) (bool, *cm.Rejection) { return true, r } }
	}
	for text, c := range map[string]struct {
		prepare func(*scene)
		want    error
	}{
		"no answer to the connect request": {always(nil), connect.ErrSilent},
		"rejected the connection":          {always(&cm.Rejection{Reason: cm.InvalidService}), connect.ErrRejected},
		cm.StaleConnection.String():        {always(&cm.Rejection{Reason: cm.StaleConnection}), connect.ErrRejected},
		"did not SEND":                     {func(s *scene) { s.greeting = nil }, connect.ErrSilent},
		"first SEND has 3 bytes":           {func(s *scene) { s.greeting = s.greeting[:3] }, connect.ErrUnsuitable},
		"Options.RegionLength":             {func(s *scene) { clear(s.greeting) }, connect.ErrUnsuitable},
	} {
		play(t, func(s *scene) {
			c.prepare(s)
			s.took(0, timeout+time.Second, func() {
				_, err := s.connect(scenario.Options{})
				requireError(t, err, c.want, text)
			})
			if s.open != 0 {
				t.Errorf("%s: %d connections are left", text, s.open)
			}
		})
	}
}

func TestARejectionIsOutlasted(t *testing.T) {
	for reason, wait := range map[cm.Reason]time.Duration{cm.StaleConnection: 0, cm.InvalidService: time.Second} {
		play(t, func(s *scene) {
			s.refuse = func(n int) (bool, *cm.Rejection) { return n <= 3, &cm.Rejection{Reason: reason} }
			s.send(s.stream(scenario.Options{Wait: wait}), 10)
			if len(s.requestAt) != 4 || s.open != 1 {
				t.Errorf("%v: %d requests, %d connections", reason, len(s.requestAt), s.open)
			}
		})
	}
}

func TestWavesDouble(t *testing.T) {
	play(t, func(s *scene) {
		s.stream(scenario.Options{QueuePairs: 13})
		var waves []int
		var last clock.Time
		for _, at := range s.requestAt {
			if at.Sub(last) > roundTrip/2 {
				waves = append(waves, 0)
			}
			waves[len(waves)-1]++
			last = at
		}
		if !slices.Equal(waves, []int{1, 1, 2, 4, 5}) {
			t.Error(waves)
		}
	})
}

func TestACollectorThatGrantsFewer(t *testing.T) {
	for _, rejection := range []*cm.Rejection{nil, {Reason: cm.NoResources}} {
		threeOnly := func(n int) (bool, *cm.Rejection) { return n > 3, rejection }
		play(t, func(s *scene) {
			s.refuse = threeOnly
			st := s.stream(scenario.Options{QueuePairs: 16})
			s.send(st, 100)
			if p := st.Progress(); p.QPs != 3 || p.Acked != 200 || !strings.Contains(s.notices, "granted 3 of 16") {
				t.Errorf("%+v\n%s", p, s.notices)
			}
		})
		play(t, func(s *scene) {
			s.refuse = threeOnly
			_, err := s.connect(scenario.Options{Primitive: scenario.Append, Lists: 4})
			if err == nil || !strings.Contains(err.Error(), "port 1341") || s.open != 0 {
				t.Errorf("every list is needed: %v, with %d connections left", err, s.open)
			}
		})
	}
}

func TestSettle(t *testing.T) {
	told := time.Second
	mark := dta.Mark{Primitive: dta.KeyWrite, SlotLen: 8}
	for _, c := range []struct {
		private []byte
		settle  time.Duration
		want    time.Duration
	}{{nil, 0, connect.StockSettle}, {mark.Encode(), 0, 0}, {nil, told, told}, {mark.Encode(), told, told},
		{nil, -1, 0}} {
		play(t, func(s *scene) {
			s.private = c.private
			s.took(c.want, c.want+3*roundTrip, func() { s.stream(scenario.Options{Settle: c.settle}) })
		})
	}
}

// leftOpen returns a connection that has carried 20 frames, as it was before them.
func (s *scene) leftOpen() (dir string, remote scenario.Remote) {
	dir, remote = handOver(s.t, s.link())
	st := s.stream(scenario.Options{Remote: []scenario.Remote{remote}})
	s.send(st, 10)
	labtest.Check(s.t, st.Close())
	return dir, remote
}

func TestFixedRefusesAPSNThatIsBehind(t *testing.T) {
	play(t, func(s *scene) {
		_, remote := s.leftOpen()
		_, err := s.connect(scenario.Options{Remote: []scenario.Remote{remote}})
		remote.PSN = remote.PSN.Add(20)
		requireError(t, err, connect.ErrUnsuitable, fmt.Sprintf("psn=%d", remote.PSN))
		st := s.stream(scenario.Options{Remote: []scenario.Remote{remote}})
		s.send(st, 10)
		labtest.Check(t, st.Close())
		if s.open != 1 {
			t.Error("it ended a connection that it did not make")
		}
	})
}

func TestResumeFindsThePSN(t *testing.T) {
	play(t, func(s *scene) {
		dir, _ := s.leftOpen()
		resume := scenario.Options{Resume: dir}
		clear(s.region.Mem)
		st := s.stream(resume)
		s.send(st, 1)
		labtest.Check(t, errors.Join(st.Close(), s.dialer.Close()))
		if slices.Max(s.region.Mem) == 0 || s.open != 1 {
			t.Errorf("the WRITE was thrown away, or %d connections are open", s.open)
		}
		s.collector.Kill()
		_, err := s.connect(resume)
		requireError(t, err, connect.ErrSilent, "saved connection")
		labtest.Check(t, s.dialer.Close())
	})
}

// An overloaded Linux gives up on a connection whose RTU waits too long, and tells nobody.
func TestOneOfManySendersThatIsNeverGreetedAsksAgain(t *testing.T) {
	play(t, func(s *scene) {
		for host := range uint8(8) {
			s.sources = append(s.sources, lab.Host(10 + host)[0].Addr())
		}
		s.sources[0] = lab.Host(1)[0].Addr()
		greeting := s.greeting
		s.refuse = func(n int) (bool, *cm.Rejection) {
			s.greeting = greeting
			if n == 3 || n == 6 {
				s.greeting = nil
			}
			return false, nil
		}
		st := s.stream(scenario.Options{})
		load, err := input.Prepare(t.Context(), &s.dialer.Options, scenario.Load{Count: 1000}, input.OneReporter)
		labtest.Check(t, err)
		if _, err := st.Send(t.Context(), load); err != nil || len(s.requestAt) != 10 || s.open != 8 {
			t.Errorf("%v, after %d requests and with %d connections", err, len(s.requestAt), s.open)
		}
	})
}

func TestPerftestNeedsItsOwnAnswers(t *testing.T) {
	play(t, func(s *scene) {
		s.greeting = []byte("abc")
		_, err := s.connect(scenario.Options{Peer: scenario.PeerPerftest})
		requireError(t, err, connect.ErrUnsuitable, "a SEND of 16 bytes with 3")
		if s.open != 0 {
			t.Error("the control connection is left open")
		}
	})
}
