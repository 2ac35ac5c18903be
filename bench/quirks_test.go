package bench_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/rc"
)

var quirks = map[string]rc.Quirks{
	"cnp-with-nak": {CNPWithNAK: true},
	"echo":         {EchoDuplicates: true},
	"both":         {EchoDuplicates: true, CNPWithNAK: true, AckEvery: 32},
}

// searchWith returns the answer over the limit, for a collector with these quirks. Some
// loss is allowed, so that a trial may have NAKs and pass.
func searchWith(t testing.TB, h rc.Quirks, trial time.Duration) float64 {
	const limit = 3000
	link := rocegen.Link{Network: new(rocegen.Network)}
	c, err := collector.Start(t.Context(), rocegen.CollectorOptions{Link: link, MaxRate: limit}, h)
	check(err)
	defer c.Close()
	r, err := bench.Run(t.Context(), c.Node.Addresses[0].String(), rocegen.Options{Link: link},
		rocegen.Load{}, bench.Search{Trial: trial, Loss: 0.01})
	check(err)
	var trials strings.Builder
	check(r.WriteCSV(&trials))
	share := r.Answers()[0].FramesPerSecond / limit
	if share > 1.05 || strings.Contains(trials.String(), "pushback") || !strings.Contains(trials.String(), ",loss,") {
		t.Errorf("%+v\n%s", r.Answers(), &trials)
	}
	t.Logf("the answer is %.3f of the limit", share)
	return share
}

func TestARespondersQuirksAreNoPushBack(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs whole searches")
	}
	for name, h := range quirks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			searchWith(t, h, 200*time.Millisecond)
		})
	}
}

// BenchmarkAccuracy has the lower bound too, and wants a quiet machine.
func BenchmarkAccuracy(b *testing.B) {
	for name, h := range quirks {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if searchWith(b, h, time.Second) < 0.95 {
					b.Error("the answer is more than 5% too low")
				}
			}
		})
	}
}
