// Package nics tests the binary on the interfaces that users have: wide ones, shared
// ones, and in a guest an emulated Intel NIC with a bond, a macvlan and a VRF on it.
package nics

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestMain(m *testing.M) { labtest.Main(m) }

const send = "send 192.0.2.2 --json --settle 0"

func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// lostNothing requires that no ring overflowed and no frame was missed. A time-out on a
// busy machine may still resend frames that had arrived.
func lostNothing(t *testing.T, s labtest.Summary) {
	t.Helper()
	if s.Dropped["receive_ring_full"]+s.Dropped["gap"]+s.NAKs > 0 {
		t.Errorf("frames were lost: %+v", s)
	}
}

// On a veth a frame arrives on the queue with the number of the one that sent it.
func TestWideInterfacesLoseNothing(t *testing.T) {
	for _, queues := range []int{64, 128} {
		t.Run(fmt.Sprint(queues), func(t *testing.T) {
			pair := labtest.Pair(t, lab.Wire{Queues: queues})
			collector := labtest.Collect(t, pair.Collector, "--slots 1Mi")
			sent := labtest.Run(t, pair.Sender, send, "-n 200k --queue", fmt.Sprint(queues-1)).Delivered(400_000)
			lostNothing(t, sent)
			got := collector.Stop().OK().Summary()
			lostNothing(t, got)
			t.Logf("%d resends", sent.Retransmits)
			if got.ViaOthers < 400_000 || sent.ViaOthers == 0 || got.Steering != "ethtool -L eth1 rx 1 tx 1" {
				t.Errorf("the sender's summary is %+v, and the collector's %+v", sent, got)
			}
		})
	}
}

func TestABurstAtAStoppedCollectorLeavesEveryQueueWorking(t *testing.T) {
	const burst = " --transport blind --remote qpn=17,psn=0,addr=0,len=8Mi,rkey=1 --redundancy 1 -n "
	for _, queues := range []int{64, 128} {
		pair := labtest.Pair(t, lab.Wire{Queues: queues})
		collector := labtest.Collect(t, pair.Collector, "--slots 1Mi").Signal(syscall.SIGSTOP)
		probed := []int{0, 1, 33, queues - 1}
		const each = 50_000  // together they overflow the ring
		var neverLeft uint64 // a veth refuses frames while its peer's softirq waits for a busy CPU
		for _, queue := range probed {
			neverLeft += labtest.Run(t, pair.Sender, send, fmt.Sprint("--queue ", queue, burst, each)).
				OK().Summary().DroppedLocally
		}
		collector.Signal(syscall.SIGCONT)
		for _, queue := range probed {
			labtest.Run(t, pair.Sender, send, fmt.Sprint("-n 1000 --queue ", queue)).Delivered(2000)
		}
		dropped := collector.Stop().OK().Summary().Dropped
		full := dropped["receive_ring_full"]
		if full == 0 || neverLeft+full+dropped["unknown_queue_pair"] < each*uint64(len(probed)) {
			t.Errorf("the burst is not accounted for: %v, and %d never left", dropped, neverLeft)
		}
	}
}

func TestKeyIncrementOn16Queues(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{Queues: 16})
	collector := labtest.Collect(t, pair.Collector, "--slots 1Mi")
	s := labtest.Run(t, pair.Sender, send, "--primitive keyincrement -n 100k --qps 8 --queue 9").OK().Summary()
	lostNothing(t, s)
	if s.ViaOthers < s.Acked {
		t.Errorf("the replies did not come through another queue: %+v", s)
	}
	lostNothing(t, collector.Stop().OK().Summary())
}

func TestFramesOfEverySizeComeThroughOtherQueuesWithoutRoot(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{Queues: 4, MTU: 4200})
	labtest.Launch(t, pair.Collector, exec.Command("setpriv", "--bounding-set=-all,+net_raw,+net_admin,+bpf,+ipc_lock",
		labtest.Binary(t), "collect", "-i", lab.Interface, "--slots", "1Mi", "--backend", "xdp")).Ready()
	for _, size := range []int{52, 56, 256, 512, 1024, 2048, 4096} {
		args := fmt.Sprint("--queue 3 --primitive write --verify -n 300 --size ", size)
		if s := labtest.Run(t, pair.Sender, send, args).Delivered(300); s.Verified == nil || !*s.Verified {
			t.Errorf("%d bytes: %+v", size, s)
		}
	}
}

func TestQueueAllTakesAQueueForEachCore(t *testing.T) {
	for _, queues := range []int{1, 64} {
		pair := labtest.Pair(t, lab.Wire{Queues: queues})
		labtest.Collect(t, pair.Collector, "--slots 1Ki --queue all")
		s := labtest.Run(t, pair.Sender, send, "-n 1000 --queue all").Delivered(2000)
		if s.QPs != min(queues, runtime.NumCPU()) {
			t.Errorf("%d queue pairs on %d queues", s.QPs, queues)
		}
	}
}

func TestSendWorksBesideCollect(t *testing.T) {
	for _, backend := range []string{"xdp", "packet"} {
		pair := labtest.Pair(t, lab.Wire{Queues: 2})
		labtest.Collect(t, pair.Collector, "--slots 1Ki --backend", backend)
		beside := labtest.Collect(t, pair.Sender, "--slots 1Ki --backend", backend)
		labtest.Run(t, pair.Sender, send, "-n 1000").Delivered(2000)
		labtest.Run(t, pair.Sender, "send 2001:db8::2 --json --settle 0 -n 1000 --backend packet").Delivered(2000)
		labtest.Run(t, pair.Collector, "send 192.0.2.1 --json --settle 0 -n 1000").Delivered(2000)
		if s := beside.Stop().OK().Summary(); s.Executed != 2000 {
			t.Errorf("%s: %+v", backend, s)
		}
	}
}

func TestASecondCollectorNeedsAddressesOfItsOwn(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	first := labtest.Collect(t, pair.Collector, "--slots 1Ki")
	const second = "collect -i eth1 --slots 1Ki -D 1s"
	labtest.Run(t, pair.Collector, second).Fails(1, "in use by another collector")
	labtest.Run(t, pair.Collector, second, "--src-ip 2001:db8::2").Fails(1, "2001:db8::2 on eth1 is in use")
	labtest.Collect(t, pair.Collector, "--slots 1Ki --src-ip 192.0.2.9")
	labtest.Run(t, pair.Sender, "send 192.0.2.9 --json --settle 0 -n 100").Delivered(200)
	first.Signal(syscall.SIGKILL).Wait()
	labtest.Collect(t, pair.Collector, "--slots 1Ki --src-ip 192.0.2.2")
}

func TestAbandonedConnectionsLeaveRoomForNewOnes(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{Queues: 6})
	collector := labtest.Collect(t, pair.Collector, "--slots 1Mi --queue 0-5")
	const senders = 17 // of 1,024 queue pairs, with two claims each: over 32,768
	for i := range senders {
		sender := labtest.Start(t, pair.Sender, send, "--qps 1024 --rate 10 -D 1m --interval 10ms",
			fmt.Sprint("--queue ", i%6))
		labtest.Eventually(t, "it sends", func() bool { return sender.Stdout() != "" })
		sender.Signal(syscall.SIGKILL).Wait()
	}
	labtest.Run(t, pair.Sender, send, "-n 100").Delivered(200)
	if s := collector.Stop().OK().Summary(); s.Connections != senders*1024+1 {
		t.Errorf("%+v", s)
	}
}

func TestARuleOnTheSourceGivesTheGateway(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Shell(t, pair.Sender, `ip route del 192.0.2.0/24; ip route del 2001:db8::/64
		ip route add 192.0.2.2 dev eth1 table 7; ip route add default via 192.0.2.2 table 7
		ip rule add from 192.0.2.1 table 7
		ip route add 2001:db8::2 dev eth1; ip -6 route add default via 2001:db8::2 table 7
		ip -6 rule add from 2001:db8::1 table 7`)
	for far, gateway := range map[string]string{"192.0.2.200": "192.0.2.2", "2001:db8:1::9": "2001:db8::2"} {
		holds(t, labtest.Run(t, pair.Sender, "resolve --json -i eth1", far).OK().Stdout, `"next_hop":"`+gateway+`"`)
	}
}

func TestDoctorAttachesOnlyOnRequest(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{Queues: 4})
	collector := labtest.Collect(t, pair.Collector, "--slots 1Ki --backend packet")
	capture := labtest.Start(t, pair.Collector, "dump -i eth1 --json -v").Ready()
	plain := labtest.Run(t, pair.Sender, "doctor 192.0.2.2").OK().Stdout
	holds(t, plain, "would get copy mode", "3 of the 4 queues", "a sender locks 4096 KiB")
	if strings.Contains(plain, "opened") {
		t.Error(plain)
	}
	holds(t, labtest.Run(t, pair.Sender, "doctor 192.0.2.2 --attach --dscp 26").OK().Stdout,
		"the xdp backend opened on eth1, in copy mode", "RoCE passes both ways")
	labtest.Eventually(t, "the probe has the class", func() bool {
		return strings.Contains(capture.Stdout(), `"dscp":26`)
	})
	holds(t, labtest.Run(t, pair.Sender, "doctor -i eth1 --attach").OK().Stdout, "opened on eth1, in copy mode")
	refused := labtest.Run(t, pair.Sender, "doctor 192.0.2.2 --attach --zerocopy require").Fails(1, "mode, attach")
	holds(t, refused.Stdout, "would not start", "its driver, veth")
	if s := collector.Stop().OK().Summary(); s.Connections != 0 {
		t.Errorf("the doctor used up %d connections", s.Connections)
	}
}
