package released

import (
	"context"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

const null = "send --backend null -n 10 "

// offline are command lines that need no privilege and send nothing.
var offline = []string{
	"version --json",
	null + "--json",
	null + "--json --shard 0/2",
	null + "--json --profile files/profile.json",
	"send --backend null --rate 1k -D 500ms --interval 50ms --json",
	"ROCEGEN_JSON=true ROCEGEN_BACKEND=null ROCEGEN_COUNT=10 send",
	"ROCEGEN_COUNT=x " + null, // the flag wins
	"ROCEGEN_COUNT=x send --backend null",
	"ROCEGEN_INPUT=missing.csv " + null,
	"ROCEGEN_PROFILE=missing.json " + null,
	"ROCEGEN_STORE=format-1/stores query --json keywrite 3",
	"query --store format-1/stores --json keywrite 3 4",
	"query --store format-1/stores --json keyincrement 0",
	"query --store format-1/stores --json postcard 0 1",
	"query --store format-1/stores --json append",
	"dump --json -v -x files/handshake.pcap",
	"dump --json -v captures/atomic.pcap",
	"dump --json -v captures/rej.pcap",
	"dump --json -v captures/vlan.pcap",
	"dump --json -v captures/nak.pcap",
	"dump --json --reports files/reports.pcap",
	"dump --json --summary files/handshake.pcap",
	"dump --json --summary captures/gap.pcap",
	"dump --json --summary captures/rej.pcap",
	"dump files/handshake.pcap --profile -",
	"bench compare --json files/bench.json files/bench.json",
	"bench merge --json files/shard.0.json files/shard.1.json",
	"bench merge --json files/send-ranks.json",

	"nonsense", "help nonsense", "version extra", "send", "connect", "collect", "translate", "bench", "report",
	"resolve", "dump", "query", "demo extra", "demo --primitive nonsense", "collect -i eth1 --slots 3",
	null + "--nonsense",
	null + "--count x",
	null + "--kernel nonsense",
	null + "--size 5",
	null + "--redundancy 9",
	null + "--mtu 1000",
	null + "--qps 1025",
	null + "--vlan 5000",
	null + "--rate fast",
	null + "--op read",
	null + "--verify",
	null + "--primitive append --batch 3",
	null + "--primitive append --lists 257",
	null + "--primitive write --size 2Gi",
	null + "--shard 2/2",
	null + "--inject nonsense",
	null + "--remote qpn=1",
	null + "--resume missing",
	null + "--json --input missing.csv",
	null + "--json --input files/wrong.csv",
	null + "--json --profile files/wrong.csv",
	null + "--json --pcap missing/run.pcap",
	null + "--json --trace missing/run.trace",
	"query --store missing keywrite 1",
	"query --store format-1/stores keywrite x",
	"query --store format-1/stores nonsense 1",
	"query --store format-1/stores append --list 9",
	"query --store format-1/stores --json --csv append",
	"dump missing.pcap",
	"dump files/wrong.csv",
	"dump --json files/cut.pcap",
	"bench compare files/bench.json missing.json",
	"bench compare files/bench.json files/wrong.csv",
	"bench compare --json files/bench.json files/bench.json --min-rate 1G",
	"bench merge files/shard.0.json",
}

func TestRunsWithNoNetwork(t *testing.T) {
	holdTo(t, "offline.txt", func(t *testing.T, p program) (facts []string) {
		dir := fixtures(t)
		for _, line := range offline {
			facts = append(facts, outcome(line, p.run(t, nil, dir, line))...)
		}
		return facts
	})
}

const (
	send  = "send 192.0.2.2 --json "
	bench = "bench 192.0.2.2 --json --trial 100ms --rate 2kpps "
)

// online are command lines for the sender's side of a pair with a collector.
var online = []string{
	"demo --json -n 100",
	"devices --json",
	"resolve 192.0.2.2 --json",
	"connect 192.0.2.2 --json --dir saved --port 1338",
	"send --resume saved --json -n 10 --primitive append",
	send + "-n 100 --verify --inject corrupt@5 --trace run.trace",
	bench + "--label one --csv trials.csv",
	bench + "--sweep batch=1,4",
	bench + "--primitive write --keys uniform --keyspace 10 --seed 1",
	"report 192.0.2.2 --json -n 10",

	send + "-n 1 --port 9",
	send + "-n 1 --iface missing0",
	send + "-n 1 --zerocopy require",
	send + "-n 1 --hash dta",
	send + "-n 1 --size 12",
	send + "-n 1 --primitive append --lists 9",
	send + "-n 100 --timeout 1s --inject drop=100%",
	send + "-n 100 --primitive write --size 1Ki --region-len 1Gi --keys uniform",
	"send 192.0.2.1 --json -n 1",
	"send 192.0.2.9 --json -n 1 --timeout 300ms",
	"connect 192.0.2.2 --json --dir refused --port 9",
	"bench 192.0.2.2 --json --port 9",
	"resolve 192.0.2.9 --json --timeout 300ms",
	"doctor 192.0.2.9 --json --timeout 300ms",
	"report 192.0.2.2 --json -n 10 --retransmit --timeout 300ms",
	"collect --json -i missing0",
	"translate 192.0.2.9 --json --timeout 300ms",
}

func TestRunsOnANetwork(t *testing.T) {
	labtest.NeedRoot(t)
	holdTo(t, "online.txt", func(t *testing.T, p program) (facts []string) {
		pair := labtest.Pair(t, lab.Wire{})
		dir := t.TempDir()
		collector := p.start(t, pair.Collector, dir, "collect --json -i eth1 --slots 1Ki").Ready()
		for _, line := range online {
			facts = append(facts, outcome(line, p.run(t, pair.Sender, dir, line))...)
		}
		for _, file := range []string{"connection.json", "progress.json"} {
			facts = append(facts, about(file, fields(read(t, dir, "saved", file))...)...)
		}
		facts = append(facts, about("--trace", fields(read(t, dir, "run.trace"))...)...)
		header, _, _ := strings.Cut(read(t, dir, "trials.csv"), "\n")
		facts = append(facts, about("column of bench --csv", strings.Split(strings.TrimSpace(header), ",")...)...)

		labtest.Shell(t, pair.Sender, "ip link set lo up")
		translator := p.start(t, pair.Sender, dir, "translate 192.0.2.2 --json --primitives keywrite").Ready()
		p.run(t, pair.Sender, dir, "report 192.0.2.1 -n 10 --primitive append").OK()
		const confirmed = "report 192.0.2.1 --json -n 10 --retransmit"
		facts = append(facts, outcome(confirmed, p.run(t, pair.Sender, dir, confirmed))...)
		facts = append(facts, outcome("translate", translator.Stop())...)
		return append(facts, outcome("collect", collector.Stop())...)
	})
}

func TestMetricsAndIntervals(t *testing.T) {
	labtest.NeedRoot(t)
	holdTo(t, "metrics.txt", func(t *testing.T, p program) (facts []string) {
		const watched = " --metrics 127.0.0.1:9464 --interval 50ms"
		pair := labtest.Pair(t, lab.Wire{})
		dir := t.TempDir()
		labtest.Shell(t, pair.Sender, "ip link set lo up")
		labtest.Shell(t, pair.Collector, "ip link set lo up")
		collector := p.start(t, pair.Collector, dir, "collect -i eth1 --slots 1Ki"+watched).Ready()
		p.run(t, pair.Sender, dir, send+"-n 10 --inject corrupt@5").OK()
		facts = watch(t, "collect", collector, pair.Collector)
		for _, command := range []string{"send --rate 1k -D 1m", "bench --rate 1kpps --trial 20s", "translate"} {
			process := p.start(t, pair.Sender, dir, command+" 192.0.2.2"+watched)
			facts = append(facts, watch(t, command, process, pair.Sender)...)
			process.Stop()
		}
		return facts
	})
}

var metricType = regexp.MustCompile(`(?m)^# TYPE (rocegen_.*)$`)

// watch lists the fields of a running command's first interval, and its metrics with their types.
func watch(t *testing.T, command string, process *labtest.Process, n *lab.Namespace) []string {
	labtest.Eventually(t, command+" prints an interval with frames", func() bool {
		return strings.Contains(process.Stdout(), `"frames_`) && strings.HasSuffix(process.Stdout(), "\n")
	})
	facts := fields(process.Stdout())
	dial := func(_ context.Context, network, address string) (conn net.Conn, err error) {
		err = n.Do(func() (err error) {
			conn, err = net.Dial(network, address)
			return err
		})
		return conn, err
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Get("http://127.0.0.1:9464/metrics")
	labtest.Check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	labtest.Check(t, err)
	for _, match := range metricType.FindAllStringSubmatch(string(page), -1) {
		// A sender has this one only once it has dropped a frame.
		if command == "collect" || !strings.HasPrefix(match[1], "rocegen_dropped_total") {
			facts = append(facts, "metric "+match[1])
		}
	}
	return about(command, facts...)
}
