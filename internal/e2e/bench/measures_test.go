package bench

import (
	"math"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// The bucket gains a frame in every 2 ms for which a busy machine holds a burst up.
func TestTheBurstSearchFindsABucket(t *testing.T) {
	t.Parallel()
	b := labtest.NewBridged(t, lab.Wire{})
	labtest.Collect(t, b.Collector)
	labtest.Rule(t, b.Switch, "ip daddr 192.0.2.2 udp dport 4791 limit rate over 500/second burst 100 packets drop")
	dir := t.TempDir()
	r := run(t, b.Sender, "--search burst --trial 250ms --output", dir+"/a.json", "--report", dir+"/a.html")
	if r.Burst < 95 || r.Burst > 105 || r.LimitedBy != "collector" || r.Measure != "burst" || r.Rate != 0 {
		t.Errorf("%+v", r)
	}
	if !strings.Contains(read(t, dir+"/a.html"), "The longest burst") {
		t.Error("the report does not speak of a burst")
	}
	labtest.Run(t, nil, "bench compare --max-regression 1%", dir+"/a.json", dir+"/a.json").OK()
}

// The silence before a burst must not count as time for which its frames were kept waiting.
func TestTheBurstSearchFindsTheCollectorsOwnBucket(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector, "--max-rate 1k")
	if r := run(t, pair.Sender, "--search burst --trial 100ms --primitive write"); r.Burst < 20 || r.Burst > 23 {
		t.Errorf("%+v", r)
	}
}

func TestEveryOperationIsMeasured(t *testing.T) {
	t.Parallel()
	b := labtest.NewBridged(t, lab.Wire{})
	collector := labtest.Collect(t, b.Collector)
	// Each is a switch of transport on the one connection, with frames lost under both.
	labtest.Rule(t, b.Switch, "ip daddr 192.0.2.2 udp dport 4791 numgen inc mod 500 == 499 drop")
	r := run(t, b.Sender, "--trial 10ms --rate 2kpps --loss 90% --sweep op=send,read,compare-swap --sweep size=16Ki,0")
	var executed uint64
	for i, p := range r.Sweep {
		goodput := p.Workload.Operation == "read" || p.Workload.Size > 1024
		if (p.Measure == "goodput") != goodput || p.Rate == 0 || !p.Confirmed {
			t.Errorf("workload %d: %+v", i, p)
		}
		if last := p.Trials[len(p.Trials)-1]; goodput && (last.Acked != last.Sent || last.Lost != 0) {
			t.Errorf("workload %d did not deliver all: %+v", i, last)
		}
		if p.Workload.Size > 1024 && math.Abs(p.Payload/(8*1024*p.Rate/1e9)-1) > 1e-6 {
			t.Errorf("workload %d has %v Gb/s at %v frames/s", i, p.Payload, p.Rate)
		}
		if p.Workload.Operation != "read" {
			executed += p.acked()
		}
	}
	if s := collector.Stop().OK().Summary(); len(r.Sweep) != 5 || s.Executed < executed || s.Connections != 1 {
		t.Errorf("%d workloads with %d frames: %+v", len(r.Sweep), executed, s)
	}
}

func TestSoftRoCEServesBothTransportsOnOneConnection(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Collect("1337:65536")
	r := run(t, peer.Sender, "--settle 0 --trial 10ms --rate 1kpps --loss 50% --sweep op=write-imm,read,compare-swap",
		"--sweep size=4Ki")
	for _, p := range r.Sweep {
		if p.acked() == 0 || (p.Measure == "goodput") != (p.Workload.Size == 4096) {
			t.Errorf("%+v", p)
		}
	}
	if len(r.Sweep) != 3 || peer.Refused() != 0 || strings.Count(peer.Log(), "\nconnected") != 1 {
		t.Errorf("%+v\n%s", r, peer.Log())
	}
}

func TestThePapersExperimentsAreOneCommandEach(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector, "--slots 4Ki")
	const brief = "--trial 50ms --rate 10kpps --loss 50%"
	perFrame := func(p point) float64 { return math.Round(100*p.Reports/p.Rate) / 100 }

	copies := run(t, pair.Sender, brief, "--sweep size=4,20 --sweep redundancy=4").Sweep
	if len(copies) != 2 || copies[1].Workload.Size != 20 || perFrame(copies[1]) != 0.25 {
		t.Errorf("Key-Write: %+v", copies)
	}
	lists := run(t, pair.Sender, brief, "--sweep batch=16 --sweep region-len=1Ki,16Ki").Sweep
	if len(lists) != 2 || lists[0].Workload.RegionLen != 1024 || perFrame(lists[0]) != 16 {
		t.Errorf("Append: %+v", lists)
	}
	for _, p := range run(t, pair.Sender, brief, "--keys uniform --sweep interleave=100 --sweep cache=256,4Ki").Sweep {
		want := math.Pow(1-1/float64(p.Workload.Cache), 2*99)
		last := p.Trials[len(p.Trials)-1]
		// The frames that evictions cost are part of the rate that is offered.
		if math.Abs(p.Whole-want) > 0.01 || math.Abs(p.Paths/(p.Reports/5)-want) > 0.01 ||
			last.Whole+last.Evicted != last.Sent || last.Achieved > 1.1*last.Offered {
			t.Errorf("paths: want a share of %.3f: %+v", want, p)
		}
	}
}

func TestAStoredFailureHasItsKind(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	collector := labtest.Collect(t, pair.Collector)
	path := filepath.Join(t.TempDir(), "result.json")
	search := labtest.Start(t, pair.Sender, "bench 192.0.2.2 --trial 100ms --output", path)
	labtest.Eventually(t, "a trial has ended", func() bool { return strings.Contains(search.Stdout(), "verdict") })
	collector.Signal(syscall.SIGTERM).Wait()
	search.Wait().Fails(1)
	if text := read(t, path); !strings.Contains(text, `"error_kind":"disconnected"`) {
		t.Error(text)
	}
}

func TestEachStepHasItsCountsAndLatency(t *testing.T) {
	type steps struct {
		Reports uint64
		Steps   []struct {
			Seconds float64
			Offered float64 `json:"offered_reports_per_second"`
			Reports uint64
			trial
		}
	}
	pair := labtest.Pair(t, lab.Wire{Queues: 2})
	labtest.Collect(t, pair.Collector)
	sent := labtest.Decode[steps](labtest.Run(t, pair.Sender,
		"send 192.0.2.2 --json --queue 0-1 --keys uniform --steps 2k:300ms,0:200ms --steps 16kpps:300ms").OK())
	var reports uint64
	for i, offered := range []float64{2000, 0, 8000} {
		s := sent.Steps[i]
		reports += s.Reports
		// A busy machine costs a step some of its reports, and never gives it more.
		due := offered * s.Seconds
		if s.Offered != offered || float64(s.Reports) > 1.05*due || float64(s.Reports) < due/4 ||
			(s.Latency.Samples > 0) != (offered > 0) {
			t.Errorf("step %d: %+v", i+1, s)
		}
	}
	if reports != sent.Reports || len(sent.Steps) != 3 {
		t.Errorf("%+v", sent)
	}
}
