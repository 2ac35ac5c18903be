package bench

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func TestTheStockCollectorsOneConnectionLastsTwoSearches(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.CollectStock("1337:8388608")
	dir := t.TempDir()
	labtest.Run(t, peer.Sender, "connect 192.0.2.2 --settle 0 --dir", dir).OK()
	run(t, peer.Sender, "--trial 100ms --rate 1k --resume", dir)
	r := run(t, peer.Sender, "--trial 200ms --resume", dir)
	overloaded := func(t trial) bool { return slices.Contains([]string{"loss", "backlog", "waiting"}, t.Verdict) }
	if r.Incomplete || !slices.ContainsFunc(r.Trials, overloaded) || peer.Refused() != 0 ||
		strings.Count(peer.Log(), "\nconnected") != 1 {
		t.Errorf("%+v\n%s", r, peer.Log())
	}
	t.Logf("%.0f frames/s, limited by %s: %s", r.Rate, r.LimitedBy, r.Evidence)
}

func TestPerftestIsACollector(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	// The server tells nobody when it listens, so --wait tries until it does.
	const server, flags = "ib_write_bw -R -F", "--peer perftest --wait 20s"
	peer.Start(server)
	labtest.Run(t, peer.Sender, "send 192.0.2.2 --json --primitive write --size 64 -n 5000", flags).Delivered(5000)
	if log := peer.Await("exit"); !strings.Contains(log, "exit 0") ||
		!regexp.MustCompile(`\n\s*64\s+5000\s`).MatchString(log) || peer.Refused() != 0 {
		t.Error(log)
	}

	peer.Start(server)
	r := run(t, peer.Sender, "--trial 100ms --rate 2kpps --sweep size=8,1024", flags)
	if log := peer.Await("exit"); !strings.Contains(log, "exit 0") || len(r.Sweep) != 2 || r.Sweep[1].acked() == 0 {
		t.Errorf("%+v\n%s", r, log)
	}
}

func TestTheKneeOfAFixedQueuePair(t *testing.T) {
	const limit = 2000 // well below what the guest takes
	peer := labtest.SoftRoCE(t)
	peer.Start("device fixed 192.0.2.1 65536")
	remotes := strings.Fields(peer.Await("ready"))
	limitRate(t, peer.Switch, limit)
	r := run(t, peer.Sender, "--trial 300ms --remote", remotes[0], "--remote", remotes[1])
	if r.Incomplete || r.Rate > 1.05*limit || r.Rate < limit/4 || r.Workload.QPs != 2 || peer.Refused() != 0 {
		t.Errorf("%+v", r)
	}
	t.Logf("%.3f of the limit, by %s", r.Rate/limit, r.LimitedBy)
}
