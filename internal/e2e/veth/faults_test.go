package veth

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/dta/store"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

// keyWriteStore returns the memory of a directory's Key-Write store.
func keyWriteStore(t *testing.T, dir string) []byte {
	t.Helper()
	b, err := os.ReadFile(filepath.Join(dir, "keywrite.store"))
	labtest.Check(t, err)
	return b[store.HeaderLen:]
}

func expectStore(t *testing.T, dir string, want []byte) {
	t.Helper()
	if !bytes.Equal(keyWriteStore(t, dir), want) {
		t.Error("the store is not the model's")
	}
}

// busy starts a collector and a sender, and returns once reports are arriving.
func busy(t *testing.T, sendFlags string) (pair *lab.Pair, collector, sender *labtest.Process) {
	t.Helper()
	pair = labtest.Pair(t, lab.Wire{})
	dir := t.TempDir()
	collector = labtest.Collect(t, pair.Collector, "--slots 1Ki --store", dir)
	sender = labtest.Start(t, pair.Sender, send, sendFlags)
	labtest.Eventually(t, "reports arrive", func() bool { return bytes.Count(keyWriteStore(t, dir), []byte{0}) < 8000 })
	return pair, collector, sender
}

func TestRepliesOnAnotherQueueAndTwoSendersAtOnce(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{Queues: 4})
	// A veth delivers to the queue with the sender's number, so replies come on 2.
	collector := labtest.Collect(t, pair.Collector, "--queue 2")
	first := labtest.Start(t, pair.Sender, send, "--primitive write --verify -n 40k --rate 20k -v").
		Await("SEND its region")
	second := labtest.Run(t, pair.Sender, send, "--queue 1 --primitive keyincrement --verify -n 10k").
		OK("falling back", `program "rocegen"`)
	if s := verified(t, second.Delivered(20_000)); s.Backend != "packet" {
		t.Errorf("%+v", s)
	}
	if s := verified(t, first.Wait().Delivered(40_000)); s.Backend != "xdp" || len(s.Dropped) != 0 {
		t.Errorf("%+v", s)
	}
	if s := collector.Stop().OK().Summary(); s.Connections != 2 {
		t.Errorf("%+v", s)
	}
}

func TestManyQueuesAndQueuePairs(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{Queues: 4})
	dir := t.TempDir()
	labtest.Collect(t, pair.Collector, "--queue 0-1 --slots 4Ki --store", dir)
	// Each slot is written 25 times, and only the order of one key decides what stays.
	for _, flags := range []string{"--queue 0-2 -q 1024", "--queue 1,3", "--queue 0-1 -q 7 --backend packet"} {
		verified(t, labtest.Run(t, pair.Sender, send, "--primitive write --overwrite -n 100k --verify", flags).
			Delivered(100_000))
		expectStore(t, dir, model.Write(8*4096, 8, 100_000))
		labtest.Run(t, pair.Sender, send, "--primitive write --overwrite -s 32Ki -n 1").OK() // clears the store
	}
	labtest.Run(t, pair.Sender, send, "--queue 0-1 -q 1 -n 10").OK("1 of the 2 queues will send")
}

func TestInjectedFaultsAreRepeatableAndMended(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	dir := t.TempDir()
	collector := labtest.Collect(t, pair.Collector, "--slots 64Ki --store", dir, "--inject corrupt@7,reply:drop=1%")
	s := labtest.Run(t, pair.Sender, send, "-n 10k --inject drop=1%,corrupt@5").Delivered(20_000)
	expectStore(t, dir, model.KeyWrite("independent", 1<<16, 4, 2, 10_000))
	c := collector.Stop().OK().Summary()
	if s.Injected["drop"] == 0 || s.NAKs == 0 || c.Executed != 20_000 || c.Dropped["bad_icrc"] != 2 ||
		c.Injected["corrupt"] != 1 {
		t.Errorf("sender %+v\ncollector %+v", s, c)
	}
	drops := func(seed string) uint64 {
		return labtest.Run(t, nil, "send --backend null --json -n 100k --inject drop=10% --seed",
			seed).OK().Summary().Injected["drop"]
	}
	a := drops("1")
	again := drops("1")
	b := drops("2")
	if a != again || a == b || a < 19_000 || a > 21_000 {
		t.Errorf("%d, %d and %d drops", a, again, b)
	}
}

func TestCongestionMarksSlowTheSenderDown(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	collector := labtest.Collect(t, pair.Collector, "--slots 1Ki --inject ecn=100%")
	on := labtest.Run(t, pair.Sender, send, "-D 500ms").OK().Summary()
	off := labtest.Run(t, pair.Sender, send, "-D 500ms --cc off").OK().Summary()
	c := collector.Stop().OK().Summary()
	if on.CNPs == 0 || off.CNPs == 0 || c.CNPs < on.CNPs+off.CNPs || on.Sent >= off.Sent {
		t.Errorf("on %+v\noff %+v\ncollector %+v", on, off, c)
	}
}

func TestReceiverNotReady(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	collector := labtest.Collect(t, pair.Collector, "--slots 1Ki --receive-rate 2k")
	s := labtest.Run(t, pair.Sender, send, "--primitive write --op send -s 2000 -n 300").Delivered(600)
	if s.RNRNAKs == 0 {
		t.Errorf("%+v", s)
	}
	if r := collector.Stop().OK(); !strings.Contains(r.Stdout, `"sends":300,`) {
		t.Error(r.Stdout)
	}
	labtest.Collect(t, pair.Collector, "--slots 1Ki --receive-rate 0")
	labtest.Run(t, pair.Sender, send, "--primitive write --op write-imm -n 1 --timeout 300ms").
		Fails(1, "no receive posted")
}

func TestCollectorGoesSilent(t *testing.T) {
	t.Parallel()
	_, collector, sender := busy(t, "-D 1m")
	collector.Signal(syscall.SIGSTOP)
	silentAt := time.Now()
	s := sender.Wait().Fails(1, "went silent").Summary()
	took := time.Since(silentAt)
	c := collector.Signal(syscall.SIGCONT).Stop().OK().Summary()
	if took > 10*time.Second || s.Acked == 0 || s.Unconfirmed == 0 || c.Executed < s.Acked || c.Executed > s.Sent {
		t.Errorf("after %v: sender %+v\ncollector %+v", took, s, c)
	}
}

func TestCollectorStopsOrRestarts(t *testing.T) {
	t.Parallel()
	_, collector, sender := busy(t, "-D 1m")
	collector.Stop().OK()
	sender.Wait().Fails(1, "disconnected (DREQ)").Summary()

	pair, collector, sender := busy(t, "-D 1m --timeout 2s")
	collector.Signal(syscall.SIGKILL).Wait()
	again := labtest.Collect(t, pair.Collector, "--slots 1Ki --backend xdp")
	sender.Wait().Fails(1, "may have died or restarted")
	if c := again.Stop().OK().Summary(); c.Executed != 0 || c.Dropped["unknown_queue_pair"] == 0 {
		t.Errorf("%+v", c)
	}
}

func TestLinkGoesDownOrAway(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"xdp", "asavie", "packet"} {
		t.Run(backend, func(t *testing.T) {
			pair, _, sender := busy(t, "-n 20k --rate 20k --verify --backend "+backend)
			labtest.Shell(t, pair.Sender, "ip link set eth1 down; sleep 0.5; ip link set eth1 up")
			verified(t, sender.Wait().Delivered(40_000))

			pair, collector, sender := busy(t, "-D 1m --backend "+backend)
			labtest.Shell(t, pair.Sender, "ip link del eth1")
			sender.Wait().Fails(1, "interface was removed").Summary()
			collector.Wait().Fails(1, "interface was removed")
		})
	}
	pair, _, sender := busy(t, "-D 1m --transport blind --timeout 500ms")
	labtest.Shell(t, pair.Collector, "ip link set eth1 down")
	if s := sender.Wait().Fails(1, "the link is down").Summary(); s.Lost == 0 {
		t.Errorf("%+v", s)
	}
}

func TestQuickRestartAfterKill(t *testing.T) {
	t.Parallel()
	pair, _, sender := busy(t, "-D 1m --backend xdp")
	sender.Signal(syscall.SIGKILL)
	labtest.Run(t, pair.Sender, send, "-n 1000 --backend xdp").Delivered(2000)
}

func TestWaitForTheCollector(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	sender := labtest.Start(t, pair.Sender, send, "-n 10 --wait 1m --timeout 300ms").Await("waiting up to")
	labtest.Collect(t, pair.Collector, "--slots 1Ki")
	sender.Wait().Delivered(20)
}

func TestInterruptAtFullRateWithAStalledRecording(t *testing.T) {
	t.Parallel()
	fifo := filepath.Join(t.TempDir(), "pipe")
	labtest.Check(t, unix.Mkfifo(fifo, 0o600))
	reader, err := os.OpenFile(fifo, os.O_RDWR, 0) // and never reads
	labtest.Check(t, err)
	defer reader.Close()
	for _, flags := range []string{"", "--pcap " + fifo, "--primitive write --overwrite --size 8Ki --queue 0 -q 64"} {
		_, collector, sender := busy(t, "-D 1m "+flags)
		time.Sleep(500 * time.Millisecond)
		r := sender.Stop().OK()
		s := r.Summary()
		if s.Acked == 0 || s.Acked != s.Sent ||
			strings.Contains(flags, "pcap") != strings.Contains(r.Stderr, "recording is incomplete") {
			t.Errorf("%s: %+v", flags, r)
		}
		if r := collector.Stop().OK(); !strings.Contains(r.Stdout,
			`"connections_closed_by_peer":`+fmt.Sprint(r.Summary().Connections)) {
			t.Errorf("%s: %s", flags, r.Stdout)
		}
	}
}

func TestLargestMessage(t *testing.T) {
	labtest.NeedPlainBinary(t)
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{MTU: 9000})
	labtest.Collect(t, pair.Collector, "--slots 32Mi --size 28 --lists 1")
	labtest.Run(t, pair.Sender, send, "--primitive write -s 1Gi -n 1").Delivered(1 << 18)
	verified(t, labtest.Run(t, pair.Sender, send, "--primitive write -s 1048577 -n 5 --verify").Delivered(5*257))
	labtest.Run(t, pair.Sender, send, "--primitive write -s 1073741825").Fails(2, "--size")
}

func TestHostNameVLANAndIPv6(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	hosts := filepath.Join(t.TempDir(), "hosts")
	collector := labtest.Collect(t, pair.Collector, "--slots 1Ki")
	labtest.Check(t, os.WriteFile(hosts, []byte("2001:db8::2 collector.test\n"), 0o600))
	labtest.Launch(t, pair.Sender, exec.Command("unshare", "-m", "sh", "-ec",
		`mount --bind "$1" /etc/hosts; exec "$2" send collector.test --json -n 10`,
		"sh", hosts, labtest.Binary(t))).Wait().Delivered(20)
	labtest.Run(t, pair.Sender, "send no-such-host.test").Fails(1, "looking it up as a name failed")
	collector.Stop().OK()

	labtest.Collect(t, pair.Collector, "--slots 1Ki --vlan 7 --src-ip 2001:db8:7::2 --allow 2001:db8:7::/64")
	verified(t, labtest.Run(t, pair.Sender,
		"send 2001:db8:7::2 --json -i eth1 --vlan 7 --src-ip 2001:db8:7::1 -n 100 --verify").Delivered(200))
}

func TestLockedMemoryIsNamed(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	limited := exec.Command("prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock,-sys_resource",
		labtest.Binary(t), "send", "192.0.2.2", "--backend", "xdp")
	labtest.Launch(t, pair.Sender, limited).Wait().Fails(1, "4194304 bytes of locked memory",
		"RLIMIT_MEMLOCK is 65536", "CAP_IPC_LOCK")
}

func TestBlindSendsToConsecutiveQueuePairs(t *testing.T) {
	t.Parallel()
	const remote = "-n 100 --qps 2 --dst-mac 02:00:00:00:00:02 --remote qpn=17,psn=0,addr=0x1000,len=1Mi,rkey=5"
	pair := labtest.Pair(t, lab.Wire{})
	pcap := filepath.Join(t.TempDir(), "run.pcap")
	labtest.Run(t, pair.Sender, send, remote).Fails(2, "one queue pair")
	labtest.Run(t, pair.Sender, send, remote, "--transport blind --pcap", pcap).OK()
	frames := labtest.Run(t, nil, "dump --json", pcap).OK().Stdout
	first := strings.Count(frames, `"qp":17,`)
	second := strings.Count(frames, `"qp":18,`)
	if first == 0 || second == 0 || first+second != 200 {
		t.Errorf("%d and %d frames", first, second)
	}
}

func TestMaxRateCountsWhenFramesArrived(t *testing.T) {
	labtest.NeedPlainBinary(t)
	pair := labtest.Pair(t, lab.Wire{})
	collector := labtest.Collect(t, pair.Collector, "--max-rate 4k")
	sender := labtest.Start(t, pair.Sender, send, "-v --transport blind --rate 1kpps -n 750").Await("SEND its region")
	// 500 frames queue up, where the bucket holds 80.
	time.Sleep(200 * time.Millisecond)
	collector.Signal(syscall.SIGSTOP)
	time.Sleep(500 * time.Millisecond)
	collector.Signal(syscall.SIGCONT)
	if s := sender.Wait().OK().Summary(); s.NAKs != 0 {
		t.Errorf("a quarter of the rate lost frames: %+v", s)
	}
	if s := labtest.Run(t, pair.Sender, send, "--transport tofino --rate 20kpps -n 3k").OK().Summary(); s.Lost == 0 {
		t.Errorf("five times the rate lost nothing: %+v", s)
	}
}

func TestFirstPSNMakesASenderWrap(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	pcap := filepath.Join(t.TempDir(), "run.pcap")
	labtest.Collect(t, pair.Collector, "--first-psn 0xfffffe")
	labtest.Run(t, pair.Sender, send, "-n 2 --pcap", pcap).Delivered(4)
	frames := labtest.Run(t, nil, "dump --json", pcap).OK().Stdout
	if !regexp.MustCompile(`"opcode":10,.*"psn":16777215,.*\n.*"opcode":10,.*"psn":0,`).MatchString(frames) {
		t.Error(frames)
	}
}

func TestNullBuildsTheFramesThatXDPSends(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	dir := t.TempDir()
	labtest.NeedProgram(t, "tcpdump")
	var frames []string
	for _, backend := range []string{"null", "xdp"} {
		pcap := filepath.Join(dir, backend)
		labtest.Run(t, pair.Sender, send, "-n 3000 --transport blind --dst-mac 02:00:00:00:00:02 --remote "+
			"qpn=17,psn=0xfffff0,addr=0x1000,len=1Mi,rkey=5 --backend", backend, "--pcap", pcap).OK()
		frames = append(frames, labtest.Shell(t, nil, "tcpdump -Z root -ntxx -r "+pcap))
	}
	if frames[0] != frames[1] || strings.Count(frames[0], ".4791:") != 6000 {
		t.Errorf("null:\n%.600s\nxdp:\n%.600s", frames[0], frames[1])
	}
}
