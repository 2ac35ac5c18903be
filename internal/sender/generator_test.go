package sender_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

func TestEveryUnitOfRateSpacesReportsEvenly(t *testing.T) {
	const gap, frameBits = 10 * time.Millisecond, 8 * (82 + 24)
	for unit, value := range map[scenario.RateUnit]float64{scenario.ReportsPerSecond: 100, scenario.FramesPerSecond: 200,
		scenario.BitsPerSecond: 200 * frameBits} {
		play(t, func(s *scene) {
			st := s.stream(scenario.Options{})
			var arrivals []clock.Time
			s.collector.Tap = func(frame []byte) bool {
				var f roce.Frame
				if roce.Parse(frame, &f) == roce.Accepted && len(f.Payload) > 0 {
					arrivals = append(arrivals, s.Now())
				}
				return true
			}
			load := count(0)
			load.Schedule.Rate = scenario.Rate{Value: value, Unit: unit}
			load.Duration = 995 * time.Millisecond
			labtest.Check(t, st.Run(t.Context(), load))
			if len(arrivals) != 200 {
				t.Errorf("unit %v: %d frames", unit, len(arrivals))
			}
			for i, at := range arrivals {
				if late := at.Sub(arrivals[0]) - time.Duration(i/2)*gap; late.Abs() > gap/20 {
					t.Errorf("unit %v: frame %d is %v late", unit, i, late)
					return
				}
			}
		})
	}
}

func TestReshapeKeepsTheConnectionAndTheHeadOfAList(t *testing.T) {
	play(t, func(s *scene) {
		st := s.stream(scenario.Options{Primitive: scenario.Append})
		s.send(st, 16)
		requireError(t, st.Reshape(scenario.Options{Primitive: scenario.Append, Batch: 3}, workload.Mix{}), usage.Err,
			"Options.Batch")
		labtest.Check(t, st.Reshape(scenario.Options{Primitive: scenario.Append, Batch: 16}, workload.Mix{}))
		s.send(st, 16)
		if !bytes.HasPrefix(s.region.Mem, bytes.Repeat(model.Append(16, 1, 0, 16), 2)) {
			t.Errorf("%x", s.region.Mem[:128])
		}
		if sent := st.Progress().Sent; sent != 4+1 || len(s.requestAt) != 1 {
			t.Errorf("%d frames after %d requests", sent, len(s.requestAt))
		}
	})
}

func TestQueuePairsDrainSideBySide(t *testing.T) {
	play(t, func(s *scene) {
		st := s.stream(scenario.Options{QueuePairs: 32})
		s.took(roundTrip, 4*roundTrip, func() { s.send(st, 64) })
		s.collector.Kill()
		s.took(timeout, timeout+time.Second, func() {
			requireError(t, st.Run(t.Context(), count(64)), connect.ErrSilent, "no acknowledgement")
		})
	})
}

func TestAnInterruptionBoundsTheDrain(t *testing.T) {
	play(t, func(s *scene) {
		st := s.stream(scenario.Options{QueuePairs: 4})
		s.collector.Kill()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		run, err := st.Start(ctx, count(0))
		labtest.Check(t, err)
		s.Sleep(roundTrip)
		cancel()
		s.took(2*time.Second, 2100*time.Millisecond, func() {
			requireError(t, run.Wait(), connect.ErrUnconfirmed, "may or may not")
		})
	})
}

func TestARunDoesNotAnswerForLaterWrites(t *testing.T) {
	play(t, func(s *scene) {
		st := s.stream(scenario.Options{})
		run, err := st.Start(t.Context(), count(1))
		labtest.Check(t, err)
		labtest.Check(t, run.Await(t.Context()))
		labtest.Check(t, st.Write(t.Context(), 0, []byte("late")))
		labtest.Check(t, run.Wait())
		if p := st.Progress(); p.Sent != 3 || p.Acked != 2 {
			t.Errorf("the WRITE should be in flight: %+v", p)
		}
	})
}
