package bench_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

const consumerRate = 30_000

// searchConsumer searches the rate of a consumer behind a ring, by its head or else by its count.
func searchConsumer(t testing.TB, head bool, trial time.Duration) bench.Answer {
	link := rocegen.Link{Network: new(rocegen.Network)}
	o := rocegen.Options{Link: link, Record: "seq:le64=seq,sum:le32=crc32", Ring: "offset=16,tail=le64@0", Batch: 4}
	if head {
		o.Ring += ",head=le64@8"
	}
	c, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{
		Link: link, Record: o.Record, Ring: o.Ring, ConsumeRate: consumerRate,
	})
	labtest.Check(t, err)
	defer c.Close()
	search := bench.Search{Trial: trial}
	if !head {
		search.Count = func() (uint64, error) { return c.Summary().ReportsConsumed, nil }
	}
	r, err := bench.Run(t.Context(), c.Address().String(), o, rocegen.Load{Rate: 4 * consumerRate}, search)
	labtest.Check(t, err)
	return r.Answers()[0]
}

// A busy machine can only lower the answer, so BenchmarkAccuracyOfConsumers holds the lower bound.
func TestASearchNeverPassesTheConsumersRate(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes some seconds")
	}
	for _, head := range []bool{true, false} {
		t.Run(map[bool]string{true: "head", false: "count"}[head], func(t *testing.T) {
			t.Parallel()
			a := searchConsumer(t, head, 100*time.Millisecond)
			if a.ReportsPerSecond > 1.05*consumerRate || a.ReportsPerSecond == 0 || !a.Consumed ||
				head != (a.ConsumedLatency != nil) {
				t.Errorf("%+v", a)
			}
		})
	}
}

func BenchmarkAccuracyOfConsumers(b *testing.B) {
	for _, head := range []bool{true, false} {
		a := searchConsumer(b, head, 500*time.Millisecond)
		b.Logf("%.0f reports/s: %s", a.ReportsPerSecond, a.Evidence)
		if math.Abs(a.ReportsPerSecond/consumerRate-1) > 0.05 || a.LimitedBy != bench.LimitApplication {
			b.Errorf("%+v", a)
		}
	}
}

func TestACommandTellsWhatWasConsumed(t *testing.T) {
	link := rocegen.Link{Network: new(rocegen.Network)}
	c, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{Link: link})
	labtest.Check(t, err)
	defer c.Close()
	run := func(command string) (*bench.Result, error) {
		return bench.Run(t.Context(), c.Address().String(), rocegen.Options{Link: link}, rocegen.Load{Rate: 100},
			bench.Search{Trial: 10 * time.Millisecond, Consumed: command})
	}
	r, err := run("echo 7")
	labtest.Check(t, err)
	if a := r.Answers()[0]; a.ReportsPerSecond != 0 || a.LimitedBy != bench.LimitApplication {
		t.Errorf("a program that consumes nothing gives %+v", a)
	}
	for command, want := range map[string]string{
		"echo seven": `printed "seven\n"`, "echo oops >&2; exit 3": `"oops"`,
	} {
		if _, err := run(command); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", command, err)
		}
	}
}
