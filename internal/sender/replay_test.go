package sender_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// unrepeatable hides that a workload is generated, so that the model is shown each frame as it leaves.
type unrepeatable struct{ workload.Workload }

func TestAReplayedRunIsVerifiedAsAWatchedOneIs(t *testing.T) {
	workloads := []scenario.Options{
		{}, {Redundancy: 3}, {Primitive: scenario.KeyIncrement}, {Primitive: scenario.Postcard},
		plain(scenario.OpWrite, 100), plain(scenario.OpWriteImmediate, 700), plain(scenario.OpFetchAdd, 8),
	}
	for seed := range uint64(42) {
		random := rand.New(rand.NewPCG(seed, 0))
		o := workloads[seed%uint64(len(workloads))]
		o.Verify, o.QueuePairs, o.Window = true, 1+random.IntN(5), 3*(1+random.IntN(3))
		generated := workload.Generated{Keys: workload.Distribution(random.IntN(3)), Modulus: 5000, Seed: seed}
		if o.Size < 256 && random.IntN(2) == 0 { // it ends in time, and abandons frames that are posted
			o.Window = 1
		} else {
			generated.Count = 1 + random.Uint64N(999)
		}
		var compared [2]uint64
		for i, reports := range []workload.Workload{&generated, unrepeatable{&generated}} {
			onSite(t, 20*time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
				st, err := s.connect(o)
				labtest.Check(t, err)
				load := sender.Load{Workload: reports}
				if generated.Count == 0 {
					load.Duration = time.Second
				}
				labtest.Check(t, errors.Join(st.Run(t.Context(), load), st.Run(t.Context(), load)))
				ended, end := context.WithCancel(t.Context())
				if end(); i == 0 && !errors.Is(st.Verify(ended), context.Canceled) {
					t.Errorf("seed %d: a replay goes on after the end of its context", seed)
				}
				labtest.Check(t, st.Verify(t.Context()))
				compared[i] = st.Summary().VerifiedBytes

				memory := s.collector.Stores.ByPort[dta.PrimitiveOf(o.Primitive).Port()].Mem
				memory[len(memory)-len(bytes.TrimLeft(memory, "\x00"))]++
				if err := st.Verify(t.Context()); !errors.Is(err, sender.ErrDifferent) {
					t.Errorf("seed %d: a changed byte gave %v", seed, err)
				}
			})
		}
		if compared[0] != compared[1] || compared[0] == 0 {
			t.Errorf("seed %d: %d bytes were compared after a replay, and %d without", seed, compared[0], compared[1])
		}
	}
}

// The program writes three times what the ring of payloads holds, and the link loses frames that are then resent.
func TestAProgramsPayloadsStayUntilTheyAreAcknowledged(t *testing.T) {
	onSite(t, time.Millisecond, scenario.CollectorOptions{}, func(s *site) {
		o := plain(scenario.OpWrite, 0)
		o.Link.MTU = 4096
		st, err := s.connect(o)
		labtest.Check(t, err)
		s.host.Out.Loss = 0.002
		memory := s.collector.Stores.ByPort[dta.Write.Port()].Mem
		want := make([]byte, len(memory))
		source := rand.NewChaCha8([32]byte{})
		random := rand.New(source)
		for written := 0; written < 24<<20; {
			data := make([]byte, random.IntN(1+len(memory)*3/4>>random.IntN(16)))
			_, _ = source.Read(data) // it never fails
			offset := random.IntN(len(memory) - len(data))
			labtest.Check(t, st.Write(t.Context(), uint64(offset), data))
			written += copy(want[offset:], data)
		}
		labtest.Check(t, st.Do(t.Context(), 0, &rc.Message{})) // it waits for the WRITEs
		if !bytes.Equal(memory, want) || st.Summary().Retransmits == 0 {
			t.Errorf("the memory differs, or nothing was resent: %+v", st.Summary())
		}
	})
}
