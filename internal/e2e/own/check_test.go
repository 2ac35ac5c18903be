package own

import (
	"encoding/xml"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

var repeat = flag.Int("repeat", 1, "how often to check each correct responder, with and without loss")

// verdicts has the public JSON fields of check.
type verdicts struct {
	Checks []struct{ Name, Verdict, Sent, Expected, Observed string }
	Quirks []struct{ Name, Observed string } `json:"habits"`
	Error  string
	Kind   string `json:"error_kind"`
}

func (v *verdicts) of(name string) string {
	for _, c := range v.Checks {
		if c.Name == name {
			return c.Verdict + ": " + c.Observed
		}
	}
	return "absent"
}

// passes runs check, which must pass at least so many rules, fail none, and have the given
// beginnings of "verdict: observed" for some.
func passes(t *testing.T, from *lab.Namespace, flags string, least int, some map[string]string) {
	t.Helper()
	r := labtest.Run(t, from, "check --json --settle 0", flags).OK("overwrites")
	v := labtest.Decode[verdicts](r)
	passed := strings.Count(r.Stdout, `"verdict":"pass"`)
	t.Logf("%s: %d of %d passed in %v", flags, passed, len(v.Checks), r.Took)
	if passed < least || len(v.Quirks) == 0 {
		t.Errorf("%s", r.Stdout)
	}
	for name, want := range some {
		if got := v.of(name); !strings.HasPrefix(got, want) {
			t.Errorf("%s is %q, not %q", name, got, want)
		}
	}
}

// passesAlsoWithLoss loses frames on the switch, where check cannot know of it.
func passesAlsoWithLoss(t *testing.T, from, sw *lab.Namespace, least int, some map[string]string) {
	t.Helper()
	for range *repeat {
		passes(t, from, "192.0.2.2", least, some)
	}
	passes(t, from, "2001:db8::2 --backend packet --mtu 256", least, some)
	labtest.Rule(t, sw, "udp dport 4791 numgen random mod 100 0 drop")
	for range *repeat {
		passes(t, from, "192.0.2.2", least, some)
	}
}

func TestSoftRoCEPassesTheCheck(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	for _, command := range []string{"doctor 192.0.2.2 --port 1337", "send 192.0.2.2 -n 1 --verify"} {
		peer.CollectStock("1337:2048")
		r := labtest.Run(t, peer.Sender, command)
		_, dir, kept := strings.Cut(r.Stdout+r.Stderr, "use it with --resume ")
		if !kept {
			t.Fatalf("%s used up the only connection: %s%s", command, r.Stdout, r.Stderr)
		}
		dir = strings.Fields(dir)[0]
		labtest.Run(t, peer.Sender, "send --json -n 10 --resume", dir).Delivered(20)
		labtest.Run(t, peer.Sender, "check --only write_ack,gap_nak --resume", dir).OK()
		labtest.Check(t, os.RemoveAll(dir))
	}
	peer.CollectStock("1337:2048")
	passes(t, peer.Sender, "192.0.2.2 --timeout 3s", 18, map[string]string{
		"rnr": "pass", "wrong_rkey": "pass", "read": "skip: the peer's REP grants no READ",
		"range_end": "skip: it needs a new connection", "write_frames": "skip: it needs a region of 2056 bytes",
	})
	peer.Start("ib_write_bw -R")
	peer.Run("until rdma resource show cm_id | grep -q LISTEN; do usleep 100000; done")
	passes(t, peer.Sender, "192.0.2.2 --timeout 3s --peer perftest --without read,atomic", 18,
		map[string]string{"wrong_rkey": "pass", "read": "skip: left out"})
	peer.Start("ib_write_bw -R -q 2")
	peer.Run("until rdma resource show cm_id | grep -q LISTEN; do usleep 100000; done")
	passes(t, peer.Sender, "192.0.2.2 --timeout 3s --peer perftest --qps 2 --without read,atomic", 19,
		map[string]string{"range_start": "skip: perftest advertises", "dma_length": "pass"})

	peer.Collect("1337:65536")
	passesAlsoWithLoss(t, peer.Sender, peer.Switch, 49,
		map[string]string{"wrong_icrc": "pass: silence; nothing written"})
}

func TestCollectPassesTheCheck(t *testing.T) {
	net := labtest.NewBridged(t, lab.Wire{})
	labtest.Collect(t, net.Collector, "--slots 4Ki --first-psn 0xffff00")
	passesAlsoWithLoss(t, net.Sender, net.Switch, 50, map[string]string{"psn_wrap": "pass", "cm_stale_qpn": "pass"})
}

func TestCheckOnFixedQueuePairs(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	var fixed, remotes string
	for qpn := 17; qpn < 20; qpn++ {
		fixed += fmt.Sprintf(" --fixed qpn=%d,psn=5,peer=192.0.2.1,peer-qpn=1%[1]d,addr=0x1000,rkey=7", qpn)
		remotes += fmt.Sprintf(" --remote qpn=%d,psn=5,addr=0x1000,len=32Ki,rkey=7", qpn)
	}
	labtest.Collect(t, pair.Collector, "--slots 4Ki", fixed)
	passes(t, pair.Sender, "192.0.2.2"+remotes, 31, map[string]string{
		"range_start": "pass", "read_rkey": "skip: it needs one more queue pair than the 3 given",
		"cm_disconnect": "skip: the queue pairs were set up without",
	})
}

func TestAFailedCheckHasItsEvidence(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	dir := t.TempDir()
	junit := filepath.Join(dir, "check.xml")
	pcap := filepath.Join(dir, "check.pcap")
	collector := labtest.Collect(t, pair.Collector, "--slots 4Ki --ignore-icrc")
	r := labtest.Run(t, pair.Sender, "check 192.0.2.2 --only wrong_i*,gap_nak --junit", junit, "--pcap", pcap).
		Fails(1, "1 of 2 rules failed: wrong_icrc")
	for _, want := range []string{"FAIL  wrong_icrc", "expected: silence", "AckReq, a wrong ICRC", "< ACK with PSN"} {
		if !strings.Contains(r.Stdout, want) {
			t.Errorf("no %q in\n%s", want, r.Stdout)
		}
	}
	var suite struct {
		Tests    int `xml:"tests,attr"`
		Failures []struct {
			Message string `xml:"message,attr"`
		} `xml:"testcase>failure"`
	}
	text, err := os.ReadFile(junit)
	if err != nil || xml.Unmarshal(text, &suite) != nil || suite.Tests != 2 || len(suite.Failures) != 1 {
		t.Errorf("%v:\n%s", err, text)
	}
	if dump := labtest.Run(t, nil, "dump --json", pcap).Stdout; strings.Count(dump, `"bad"`) < 8 {
		t.Errorf("the capture lacks the frames with a wrong ICRC:\n%.2000s", dump)
	}

	collector.Stop()
	collector = labtest.Collect(t, pair.Collector, "--slots 4Ki --inject reply:corrupt=100%",
		"--fixed qpn=17,psn=0,peer=192.0.2.1,peer-qpn=5,addr=0,rkey=1")
	labtest.Run(t, pair.Sender, "check 192.0.2.2 --only ack_icrc,gap_nak,read,fetch_add,wrong_rkey --timeout 2s",
		"--remote qpn=17,psn=0,addr=0,len=32Ki,rkey=1").
		Fails(1, "5 of 5 rules failed")

	collector.Stop()
	r = labtest.Run(t, pair.Sender, "check 192.0.2.2 --json --timeout 1s").Fails(1, "silent")
	if v := labtest.Decode[verdicts](r); v.Kind != "silent" || len(v.Checks) != 0 {
		t.Errorf("%+v", v)
	}
	labtest.Run(t, pair.Sender, "check 192.0.2.2 --only icrc").Fails(2, "--rules")
	labtest.Run(t, pair.Sender, "check 192.0.2.2 --junit", dir+"/absent/check.xml").Fails(2, "absent")
}
