// Package veth tests the binary against its own collector, on veth pairs.
package veth

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestMain(m *testing.M) { labtest.Main(m) }

const send = "send 192.0.2.2 --json"

func verified(t *testing.T, s labtest.Summary) labtest.Summary {
	t.Helper()
	if s.Verified == nil || !*s.Verified {
		t.Errorf("not verified: %+v", s)
	}
	return s
}

func TestTwoDemosAtOnce(t *testing.T) {
	labtest.NeedPlainBinary(t)
	t.Parallel()
	labtest.NeedRoot(t)
	first := labtest.Start(t, nil, "demo --json")
	second := labtest.Start(t, nil, "demo --json -n 100k")
	for demo, frames := range map[*labtest.Process]uint64{first: 2_000_000, second: 200_000} {
		if s := verified(t, demo.Wait().Delivered(frames)); s.Backend != "xdp" || s.Mode != "copy" {
			t.Errorf("%+v", s)
		}
	}
}

func TestInterruptedDemoEndsWell(t *testing.T) {
	t.Parallel()
	labtest.NeedRoot(t)
	demo := labtest.Start(t, nil, "demo -D 1m").Await("SEND its region")
	time.Sleep(100 * time.Millisecond)
	r := demo.Stop().OK()
	if !strings.Contains(r.Stdout, " 0 lost, 0 unconfirmed") || strings.ContainsAny(r.Stderr, "\r\x1b") {
		t.Errorf("%q\n%q", r.Stdout, r.Stderr)
	}
}

func TestDemosInMemoryEndWell(t *testing.T) {
	t.Parallel()
	labtest.NeedPlainBinary(t)
	for range 20 {
		for _, transport := range []string{"reliable", "blind"} {
			verified(t, labtest.Run(t, nil, "demo --backend memory --json -n 10 --transport", transport).OK().Summary())
		}
	}
	labtest.Run(t, nil, "demo --backend memory -n 10 --primitive write --size 0 --json").Delivered(10)
	for _, command := range []string{"demo --backend memory", "demo", "send --backend null"} {
		labtest.Run(t, nil, command, "-n 10 --queue 0-999").Fails(2, "--queue names 1000 queues")
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector, "--slots 1Ki --backend packet")
	for _, c := range []struct {
		args   string
		status int
		cause  string
	}{
		{"send 192.0.2.2 --port 9", 1, "REJ 8"},
		{"send 192.0.2.77 --timeout 400ms", 1, "did not answer ARP"},
		{"send 192.0.2.77 --timeout 400ms --dst-mac 02:00:00:00:00:77", 1, "no answer to the connect request"},
		{"send 198.51.100.1", 1, "no route"},
		{"send 192.0.2.1", 2, "address of this host"},
		{"send 192.0.2.2:1337", 2, "--port 1337"},
		{"send", 2, "name the collector"},
		{"send 192.0.2.2 -i eth9", 2, `no interface "eth9"`},
		{"send 192.0.2.2 --queue 3", 2, "has no queue 3"},
		{"send 192.0.2.2 --primitive write --size 9000", 1, "too small for one"},
		{"send 192.0.2.2 --region-len 24", 2, "store of 8192 bytes, not 24"},
		{"send --backend null --region-len 4", 2, "too small for one"},
		{"send --backend null --region-len 24", 2, "no power of two"},
		{"send 192.0.2.2 --hash dta", 2, "uses --hash independent"},
		{"send 192.0.2.2 --size 12", 2, "keeps 4 bytes"},
		{"send 192.0.2.2 --size 5", 2, "a multiple of 4 up to 60"},
		{"send 192.0.2.2 --primitive append --port 1337", 2, "has the keywrite store"},
		{"send 192.0.2.2 --count many", 2, "--count"},
		{"send 192.0.2.2 --rate 0", 2, "--rate"},
		{"send 192.0.2.2 --mtu 1000", 2, "path MTU"},
		{"send 192.0.2.2 --mtu 4096", 2, "needs a link MTU of 4160"},
		{"send 192.0.2.2 --zerocopy require", 1, "its driver, veth"},
		{"send 192.0.2.2 --zerocopy require --backend asavie", 1, "its driver, veth"},
		{"send 192.0.2.2 --remote qpn=2", 2, "rkey="},
		{"send 192.0.2.2 --inject drop=2", 2, "share"},
		{"send 192.0.2.2 --src-ip 2001:db8::1", 2, "address families"},
		{"send 192.0.2.2 --json --pcap -", 2, "standard output"},
		{"send 192.0.2.2 --pcap /nowhere/run.pcap", 2, "/nowhere"},
		{"send 192.0.2.2 -n 10 --pcap /dev/full", 1, "recording is incomplete"},
		{"sned", 2, "unknown command"},
		{"collect", 2, "--iface"},
		{"collect -i eth1 --slots 1000", 2, "no power of two"},
		{"collect -i eth1 --slots 128Mi", 2, "4 GiB"},
	} {
		t.Run(c.args, func(t *testing.T) {
			r := labtest.Run(t, pair.Sender, c.args).Fails(c.status, c.cause)
			if lines := strings.Count(r.Stderr, "\n"); lines != 1 {
				t.Errorf("%d lines:\n%s", lines, r.Stderr)
			}
		})
	}
	if s := labtest.Run(t, pair.Sender, send, "--port 9").Fails(1).Summary(); !strings.Contains(s.Error, "REJ 8") {
		t.Errorf("%+v", s)
	}

	nobody := exec.Command(labtest.Binary(t), "send", "192.0.2.2")
	nobody.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	labtest.Launch(t, pair.Sender, nobody).Wait().Fails(1, "CAP_NET_RAW")

	fromEnvironment := exec.Command(labtest.Binary(t), "send", "--json", "--redundancy=3")
	fromEnvironment.Env = []string{"ROCEGEN_COLLECTOR=192.0.2.2", "ROCEGEN_COUNT=0x10", "ROCEGEN_REDUNDANCY=1"}
	labtest.Launch(t, pair.Sender, fromEnvironment).Wait().Delivered(48)
}

func TestHostKeepsItsTrafficAndItsHook(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	collector := labtest.Collect(t, pair.Collector, "--slots 1Ki")
	hooked := func() bool { return strings.Contains(labtest.Shell(t, pair.Collector, "ip link show eth1"), "xdp") }
	if !hooked() {
		t.Fatal("no program is attached")
	}
	labtest.Shell(t, pair.Sender, "busybox ping -c 1 -W 5 192.0.2.2; busybox ping -c 1 -W 5 2001:db8::2")
	collector.Signal(syscall.SIGKILL).Wait()
	labtest.Eventually(t, "the program is gone", func() bool { return !hooked() })
}
