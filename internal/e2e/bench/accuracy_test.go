package bench

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// search runs a default search, and holds it to its time and to who set the limit.
func search(b *testing.B, n *lab.Namespace, limitedBy, flags string) result {
	ended := labtest.Run(b, n, bench, flags).OK()
	r := labtest.Decode[result](ended)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(r.Rate, "frames/s")
	b.ReportMetric(ended.Took.Seconds(), "s")
	if r.LimitedBy != limitedBy || ended.Took > 30*time.Second || !r.Confirmed && limitedBy == "collector" {
		b.Errorf("%.0f frames/s in %v, confirmed %t, limited by %s: %s",
			r.Rate, ended.Took, r.Confirmed, r.LimitedBy, r.Evidence)
	}
	b.Cleanup(func() {
		if b.Failed() {
			for _, t := range r.Trials {
				b.Logf("%+v", t)
			}
		}
	})
	return r
}

func within(b *testing.B, got, want, share float64) {
	b.ReportMetric(100*(got/want-1), "%off")
	if math.Abs(got/want-1) > share {
		b.Errorf("got %.0f, want %.0f within %g%%", got, want, 100*share)
	}
}

// BenchmarkAccuracy holds the search to limits that are known. Run it as root on
// a quiet machine:
//
//	go test ./internal/e2e/bench -run '^$' -bench Accuracy -benchtime 1x
func BenchmarkAccuracy(b *testing.B) {
	for _, rate := range []int{20_000, 50_000, 100_000} {
		b.Run(fmt.Sprint("max-rate=", rate), func(b *testing.B) {
			pair := labtest.Pair(b, lab.Wire{})
			labtest.Collect(b, pair.Collector, fmt.Sprint("--max-rate ", rate))
			within(b, search(b, pair.Sender, "collector", "").Rate, float64(rate), 0.05)
		})
		b.Run(fmt.Sprint("nftables=", rate), func(b *testing.B) {
			net := labtest.NewBridged(b, lab.Wire{})
			labtest.Collect(b, net.Collector)
			limitRate(b, net.Switch, rate)
			within(b, search(b, net.Sender, "collector", "").Rate, float64(rate), 0.05)
		})
	}
	b.Run("slow-sender", func(b *testing.B) {
		pair := labtest.Pair(b, lab.Wire{})
		labtest.Collect(b, pair.Collector)
		search(b, pair.Sender, "sender", "--backend packet")
	})
	b.Run("delay=5ms", func(b *testing.B) {
		p50 := func(delay time.Duration) float64 {
			net := labtest.NewBridged(b, lab.Wire{})
			labtest.Collect(b, net.Collector)
			delayReplies(b, net.Switch, delay)
			return run(b, net.Sender, "--rate 2kpps").Trials[0].Latency.P50
		}
		without := p50(0)
		with := p50(5 * time.Millisecond)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(without, "p50-µs-before")
		b.ReportMetric(with, "p50-µs")
		within(b, with-without, 5000, 0.1)
	})
	for _, mode := range []string{"plain", "stock"} {
		b.Run("soft-roce="+mode, func(b *testing.B) {
			peer := labtest.SoftRoCE(b)
			if mode == "stock" {
				peer.CollectStock("1337:8388608")
			} else {
				peer.Collect("1337:8388608")
			}
			r := search(b, peer.Sender, "collector", "")
			failedAbove := func(t trial) bool {
				return t.Offered > r.Rate && t.Achieved > r.Rate && t.Verdict != "pass"
			}
			if !slices.ContainsFunc(r.Trials, failedAbove) || r.Rate == 0 {
				b.Error("no trial shows a knee")
			}
		})
	}
}
