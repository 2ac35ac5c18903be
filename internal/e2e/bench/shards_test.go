package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// mpirun runs rocegen as two ranks, each in its own namespace on the switch, and
// returns a file with what they printed.
func mpirun(t *testing.T, net *labtest.Bridged, args string) string {
	labtest.NeedProgram(t, "mpirun")
	var holders []string
	for _, n := range []*lab.Namespace{net.Sender, labtest.Plug(t, net.Switch, 3, lab.Wire{})} {
		holders = append(holders, fmt.Sprint(labtest.Launch(t, n, exec.Command("sleep", "100")).Cmd.Process.Pid))
	}
	// Each rank picks its own namespace, as Open MPI 5.0.7 crashes on a command for each.
	rank := fmt.Sprintf(`set -- %s; shift $OMPI_COMM_WORLD_RANK; exec nsenter --net=/proc/$1/ns/net %s %s`,
		strings.Join(holders, " "), labtest.Binary(t), args)
	// mpirun insists on a remote shell, though it starts nothing remotely here.
	cmd := exec.Command("mpirun", "--mca", "plm_rsh_agent", "false", "--allow-run-as-root", "--oversubscribe",
		"--bind-to", "none", "-np", "2", "sh", "-c", rank)
	out := labtest.Launch(t, labtest.Namespace(t), cmd).Wait().OK("shard 0/2", "shard 1/2").Stdout
	path := filepath.Join(t.TempDir(), "ranks.json")
	labtest.Check(t, os.WriteFile(path, []byte(out), 0o666))
	return path
}

func TestTwoRanksFillAStoreAsOneSenderDoes(t *testing.T) {
	// Keys that share a slot would make the store depend on their order. These do not.
	const reports, send = 1000, "send 192.0.2.2 --json -n 1000 --qps 3"
	net := labtest.NewBridged(t, lab.Wire{})
	fill := func(senders func()) (stores string) {
		dir := t.TempDir()
		collector := labtest.Collect(t, net.Collector, "--slots 4Mi --lists 1 --hash dta --store", dir)
		senders()
		if s := collector.Stop().OK().Summary(); s.Executed != 2*reports || s.Connections != 3 {
			t.Errorf("%+v", s)
		}
		files, _ := filepath.Glob(filepath.Join(dir, "keywrite*"))
		for _, file := range files {
			stores += read(t, file)
		}
		return stores
	}
	var ranks string
	one := fill(func() { labtest.Run(t, net.Sender, send).Delivered(2 * reports) })
	two := fill(func() { ranks = mpirun(t, net, send) })
	if written := len(one) - strings.Count(one, "\x00"); one != two || written < 8*reports {
		t.Errorf("the stores differ, or hold too little: %d bytes are set", written)
	}
	if s := labtest.Run(t, nil, "bench merge --json", ranks).Delivered(2 * reports); s.Reports != reports ||
		s.QPs != 3 {
		t.Errorf("%+v", s)
	}
	labtest.Run(t, nil, "bench merge", ranks, ranks).Fails(2, "give each shard once")
}

func TestTwoRanksBenchmarkTogether(t *testing.T) {
	net := labtest.NewBridged(t, lab.Wire{})
	dir := t.TempDir()
	collector := labtest.Collect(t, net.Collector, "--max-rate 20k")
	start := time.Now().Add(2 * time.Second)
	mpirun(t, net, fmt.Sprintf("bench 192.0.2.2 --trial 200ms --rate 40kpps --start-at %s -o %s/r.json",
		start.Format(time.RFC3339Nano), dir))
	if took := time.Since(start); took < 9*600*time.Millisecond {
		t.Errorf("ten steps ended %v after --start-at", took)
	}
	r := labtest.Decode[result](labtest.Run(t, nil, "bench merge --json", dir+"/r.0.json", dir+"/r.1.json").OK())
	s := collector.Stop().OK().Summary()
	if len(r.Trials) != 10 || r.Trials[9].Offered != 40_000 || r.Rate > 24_000 || r.acked() != s.Executed ||
		r.Trials[0].Latency.Samples == 0 {
		t.Errorf("the collector executed %d; %+v", s.Executed, r)
	}
	t.Logf("%.0f frames/s, limited by %s: %s", r.Rate, r.LimitedBy, r.Evidence)
	labtest.Run(t, nil, "bench merge", dir+"/r.0.json").Fails(2, "shard 1/2 is missing")
}

func TestAShardClaimsNoMoreThanItSent(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector)
	// The only key is the other shard's.
	r := labtest.Decode[result](labtest.Run(t, pair.Sender, bench,
		"--shard 1/2 --keyspace 1 --trial 20ms --rate 20kpps --min-rate 100").Fails(1))
	if r.Rate != 0 || len(r.Trials) == 0 {
		t.Errorf("%+v", r)
	}
}
