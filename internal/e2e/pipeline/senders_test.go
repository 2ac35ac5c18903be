package pipeline

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

// peakMiB watches a process until it ends. The kernel's own count at the end includes what its parent had.
func peakMiB(p *labtest.Process) (peak int) {
	for ; p.Running(); time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kiB int
		if _, err := fmt.Sscan(rest, &kiB); err == nil {
			peak = kiB >> 10
		}
	}
	return peak
}

func TestAThousandSendersSendWhatOneDoes(t *testing.T) {
	labtest.NeedPlainBinary(t)
	t.Parallel()
	const count, thousand = 100_000, "--src-ip 2001:db8::1000-2001:db8::13e7"
	b := labtest.NewBridged(t, lab.Wire{Queues: 2})
	r := &rig{t: t, dir: t.TempDir()}
	collector := labtest.Collect(t, b.Collector, "--slots 64Ki --store", r.dir)
	// Sums do not depend on the order, and show any report that is missing or came twice.
	labtest.Rule(t, b.Switch, "udp dport 4791 numgen random mod 1000 < 2 drop")
	sender := labtest.Start(t, b.Sender, "send 2001:db8::2 --json --primitive keyincrement --queue 0-1", thousand,
		"-n", fmt.Sprint(count))
	peak := peakMiB(sender)
	s := labtest.Decode[crowd](sender.Wait().OK())
	if !bytes.Equal(r.memory("keyincrement"), model.KeyIncrement("independent", 1<<16, 2, count)) {
		t.Error("the counters are not the model's")
	}
	var reports uint64
	for _, source := range s.Sources {
		reports += source.Reports
		if source.Reports == 0 || source.Acked != 2*source.Reports {
			t.Fatalf("%+v", source)
		}
	}
	if len(s.Sources) != 1000 || reports != count || s.Spread.Min <= 0 || s.Spread.Max < s.Spread.Median {
		t.Errorf("%d senders took %d reports: %+v", len(s.Sources), reports, s.Spread)
	}
	if peak == 0 || peak >= 128 {
		t.Errorf("they took %d MiB", peak)
	}
	if c := collector.Stop().OK().Summary(); c.Connections != 1000 {
		t.Errorf("%+v", c)
	}
}

func TestASenderThatStallsOrFailsStopsNoOther(t *testing.T) {
	labtest.NeedPlainBinary(t)
	const flags = "--src-ip 192.0.2.16-192.0.2.55 --keys uniform"
	// Data frames are shorter than those of the connection manager. So many stalled senders
	// hold more unsent frames than a worker's queue pairs may have together.
	const stalled, stall = 20, "ip saddr 192.0.2.16-192.0.2.35 udp dport 4791 ip length < 100 drop"
	b := labtest.NewBridged(t, lab.Wire{})
	labtest.Collect(t, b.Collector)
	run := func(t *testing.T, failed int, more string) crowd {
		s := labtest.Decode[crowd](labtest.Run(t, b.Sender, send, flags, more).
			Fails(1, fmt.Sprintf("%d of the 40 senders failed", failed), "192.0.2.16"))
		for i, source := range s.Sources {
			delivered := source.Reports > 0 && source.Acked == 2*source.Reports && source.Error == ""
			if delivered != (i >= failed) || s.Failed != failed {
				t.Fatalf("%+v", source)
			}
		}
		return s
	}
	t.Run("with no connection", func(t *testing.T) {
		labtest.Rule(t, b.Switch, "ip saddr 192.0.2.16 udp dport 4791 drop")
		s := run(t, 1, "-n 40k --timeout 1s")
		if s.Reports != 40_000 || s.Abandoned != s.Sources[0].Reports || s.Kind != "silent" {
			t.Errorf("%+v", s)
		}
	})
	t.Run("in a workload with an end", func(t *testing.T) {
		labtest.Rule(t, b.Switch, stall)
		s := run(t, stalled, "-n 100k --timeout 3s")
		if s.Reports != 100_000 || s.Sources[stalled].Seconds >= 3 {
			t.Errorf("%+v", s)
		}
	})
	t.Run("in a workload with none", func(t *testing.T) {
		labtest.Rule(t, b.Switch, stall)
		s := run(t, stalled, "--duration 1500ms --timeout 1m")
		if first := s.Sources[0]; s.Sources[stalled].Reports < 2*first.Reports || first.Skipped == 0 ||
			s.Kind != "unconfirmed" {
			t.Errorf("%+v", s)
		}
	})
}

func TestAShortRunReachesEverySender(t *testing.T) {
	t.Parallel()
	s := labtest.Decode[crowd](labtest.Run(t, nil, "send --json --backend null --src-ip 192.0.2.16-192.0.2.115",
		"--rate 5k --duration 500ms").OK())
	if s.Spread.Min == 0 || s.Spread.Max > 2*s.Spread.Min {
		t.Errorf("%+v", s.Spread)
	}
}

func TestTheLastSenderToFailEndsTheRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 1Ki")
	sender := labtest.Start(t, r.Sender, send, "--src-ip 192.0.2.16,192.0.2.17 --rate 1k --duration 10m")
	r.await("keywrite 1", `{"key":1,"found":true,"value":1}`)
	r.collector.Signal(syscall.SIGTERM)
	if s := labtest.Decode[crowd](sender.Wait().Fails(1)); s.Failed != 2 || s.Kind != "disconnected" {
		t.Errorf("%+v", s)
	}
}

func TestSoftRoCEAcceptsAHundredSenders(t *testing.T) {
	const count = 5000
	peer := labtest.SoftRoCE(t)
	peer.Collect("1335:65536 1338:4096 1339:4096")
	s := labtest.Decode[crowd](labtest.Run(t, peer.Sender, send, "--src-ip 192.0.2.16-192.0.2.115",
		"--primitive keyincrement --settle 0 --timeout 30s -n", fmt.Sprint(count)).OK())
	if len(s.Sources) != 100 || s.Spread.Min == 0 {
		t.Errorf("%+v", s)
	}
	peer.Expect(1335, model.KeyIncrement("dta", 8192, 2, count))
	labtest.Run(t, peer.Sender, send, "--src-ip 192.0.2.1 --src-ip 192.0.2.16 --primitive append --lists 2",
		"--settle 0 -n 1000").OK()
	peer.Expect(1339, model.Append(1024, 2, 1, 1000))
}

func TestSendersThatMakeNoSenseAreRefused(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	for flags, want := range map[string]string{
		"192.0.2.20-192.0.2.16":                           "backwards",
		"192.0.2.1-192.0.2.9":                             "includes 192.0.2.2",
		"192.0.2.16,2001:db8::9":                          "item 2",
		"2001:db8::8-2001:db8::9":                         "different address families",
		"192.0.2.16-192.0.2.18 --primitive append":        "raise --lists",
		"192.0.2.16-192.0.2.18 --mix keywrite=1,append=1": "raise --lists",
		"192.0.2.16-192.0.2.18 --qps 2":                   "--qps",
		"192.0.2.16-192.0.2.18 --peer perftest":           "for one sender",
		"192.0.2.16-192.0.2.18 --local-qpn 9":             "for one sender",
	} {
		labtest.Run(t, pair.Sender, send, "--src-ip", flags).Fails(2, want)
	}
}
