package nics

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/lab/guest"
)

// igbLab is a guest with an igb NIC at 192.0.2.3, on a bridge with a sender and a
// collector of the host's. The guest's default huge page has 1 GiB, and one is free.
type igbLab struct {
	*testing.T
	net   *labtest.Bridged
	guest *guest.Guest
}

const (
	wireMTU = 9000
	// The emulated link takes seconds to return after each attach.
	patient = " --timeout 1m "
)

func (l igbLab) run(command string) string {
	l.Helper()
	out, err := l.guest.Run(command)
	labtest.Check(l, err)
	return out
}

func (l igbLab) fails(command string, causes ...string) {
	l.Helper()
	holds(l.T, l.run("! "+command), causes...)
}

// verify sends from the guest, reads it all back, and returns what the run printed.
func (l igbLab) verify(args, mode string) string {
	l.Helper()
	out := l.run("TERM=dumb rocegen " + send + patient + "--verify -n 500 " + args)
	if s := labtest.LastSummary(l, out); s.Mode != mode || s.Verified == nil || !*s.Verified {
		l.Errorf("%s: %s", args, out)
	}
	return out
}

// collect starts a collector in the guest, whose process ID is in /tmp/pid.
func (l igbLab) collect(args string) (stop func() labtest.Summary) {
	l.Helper()
	l.run(": >/tmp/log; (TERM=dumb rocegen collect --json --slots 64Ki" + patient + args +
		" & echo $! >/tmp/pid; wait $!; echo $? >/tmp/status) >/tmp/log 2>&1 & " +
		"until grep -q ^ready /tmp/log || [ -s /tmp/status ]; do usleep 100000; done; " +
		"cat /tmp/log; [ ! -s /tmp/status ]")
	return func() labtest.Summary {
		l.Helper()
		return labtest.LastSummary(l, l.run("kill $(cat /tmp/pid); until [ -s /tmp/status ]; do usleep 100000; done; "+
			"cat /tmp/log; status=$(cat /tmp/status); rm /tmp/status; exit $status"))
	}
}

// ping pings the guest ten times a second, once it answers. stop requires that each was answered, up to
// one that was sent after it was called.
func (l igbLab) ping(size int) (stop func()) {
	// A bond takes a member back only some time after the member's carrier has returned.
	labtest.Shell(l, l.net.Sender, "for try in $(seq 30); do busybox ping -c 1 -W 1 192.0.2.3 && exit; done; exit 1")
	command := exec.Command("busybox", "ping", "-i", "0.1", "-s", fmt.Sprint(size), "192.0.2.3")
	pinger := labtest.Launch(l, l.net.Sender, command)
	started := time.Now()
	return func() {
		l.Helper()
		for number := range int(time.Since(started)/(100*time.Millisecond)) + 2 {
			answer := fmt.Sprintf(" seq=%d ", number)
			labtest.Eventually(l, "ping shows"+answer, func() bool { return strings.Contains(pinger.Stdout(), answer) })
		}
		pinger.Stop()
	}
}

// serve collects 1,024-byte WRITEs in the guest, and pings it all the while.
func (l igbLab) serve(args, mode string, pingSize int) {
	l.Helper()
	stop := l.collect(args)
	stopPinging := l.ping(pingSize)
	labtest.Run(l, l.net.Sender, "send 192.0.2.3 --json --settle 0 --mtu 1024 --primitive write --size 1024 -n 200",
		"--qps 4", patient).Delivered(200)
	stopPinging()
	if s := stop(); s.Mode != mode || s.Executed != 200 {
		l.Errorf("%s: %+v", args, s)
	}
}

func (l igbLab) setMTU(mtu int) { l.run(fmt.Sprint("real-ip link set eth0 mtu ", mtu)) }

// moveAddress gives the guest's IPv4 address to another interface.
func (l igbLab) moveAddress(from, to string) {
	l.run(fmt.Sprintf("real-ip addr flush dev %s && real-ip addr add 192.0.2.3/24 dev %s && real-ip link set %[2]s up",
		from, to))
	labtest.Shell(l, l.net.Sender, "ip neigh flush all")
}

func TestAnIntelNIC(t *testing.T) {
	net := labtest.NewBridged(t, lab.Wire{MTU: wireMTU})
	labtest.Shell(t, net.Switch, "ip link set br0 mtu 9000")
	g := labtest.Boot(t, net.Switch, guest.Config{
		Kernel: guest.ZeroCopy, IGB: true, Host: 3, Programs: []string{labtest.Binary(t)},
	}, 1500)
	defer g.Close()
	labtest.Shell(t, net.Switch, "ip link set tap3 mtu 9000")
	for _, step := range []struct {
		name string
		run  func(igbLab)
	}{
		{"zero-copy", zeroCopy}, {"steering", steering}, {"overflow", overflow}, {"doctor", doctor},
		{"link MTU 2000", mediumMTU}, {"jumbo", jumbo}, {"macvlan", macvlan}, {"VRF", vrf}, {"bond", bond},
	} {
		passed := t.Run(step.name, func(t *testing.T) {
			labtest.Collect(t, net.Collector, "--slots 64Ki")
			step.run(igbLab{t, net, g})
		})
		if !passed {
			return // the next would start from an unknown state
		}
	}
}

func zeroCopy(l igbLab) {
	holds(l.T, strings.Join(strings.Fields(l.run("grep Huge /proc/meminfo")), " "),
		"HugePages_Free: 1 ", "Hugepagesize: 1048576 kB")
	l.verify("--zerocopy require --queue all", "zerocopy")
	l.serve("-i eth0 --zerocopy require --queue 0-1", "zerocopy", 1400)
}

// A stopped collector refills nothing, so the NIC runs out of buffers. QEMU does not count
// what it then drops.
func overflow(l igbLab) {
	l.run("ethtool -X eth0 equal 1")
	stop := l.collect("-i eth0 --zerocopy require")
	l.run("kill -STOP $(cat /tmp/pid)")
	labtest.Run(l, l.net.Sender, "send 192.0.2.3 --settle 0 --mtu 1024 -n 5000 --rate 2k --transport blind",
		"--remote qpn=17,psn=0,addr=0,len=8Mi,rkey=1").OK()
	l.run("kill -CONT $(cat /tmp/pid)")
	labtest.Run(l, l.net.Sender, "send 192.0.2.3 --json --settle 0 --mtu 1024 -n 100", patient).Delivered(200)
	if s := stop(); s.Executed != 200 || s.ViaOthers != 0 {
		l.Errorf("%+v", s)
	}
	l.run("ethtool -X eth0 default")
}

func steering(l igbLab) {
	// With every frame on the other queue, all of them are copied.
	l.run("ethtool -X eth0 weight 0 1")
	s := labtest.LastSummary(l, l.verify("--zerocopy require", "zerocopy"))
	if s.ViaOthers == 0 || s.Steering != "ethtool -X eth0 equal 1" {
		l.Errorf("%+v", s)
	}
	l.run(s.Steering)
	if s := labtest.LastSummary(l, l.verify("--zerocopy require", "zerocopy")); s.ViaOthers != 0 {
		l.Errorf("after the advice: %+v", s)
	}
	l.run("ethtool -X eth0 default")
}

// awaitCarrier outwaits the reset of the link that follows when a program is detached.
func (l igbLab) awaitCarrier() {
	l.run("sleep 1; until grep -qx up /sys/class/net/eth0/operstate; do usleep 100000; done")
}

func doctor(l igbLab) {
	l.awaitCarrier()
	holds(l.T, l.run("rocegen doctor 192.0.2.2 --attach --timeout 20s"), "would get zerocopy mode",
		"opened on eth0, in zerocopy mode", "a sender locks 8192 KiB", "no worker on eth0 would share",
		"passes both ways")
	l.awaitCarrier()
	// One of the two CPUs has the interrupt.
	holds(l.T, l.run("rocegen doctor -i eth0 --cpus 0; rocegen doctor -i eth0 --cpus 1"), "with that queue's interrupt")
}

func mediumMTU(l igbLab) {
	l.setMTU(2000)
	l.verify("--zerocopy require", "zerocopy")
	l.serve("-i eth0 --zerocopy require --queue 0-1", "zerocopy", 2000-28)
}

func jumbo(l igbLab) {
	const cure = "ip link set eth0 mtu 3046"
	l.setMTU(4200)
	holds(l.T, l.verify("", "packet"), "igb takes no XDP program at a link MTU of 4200", cure)
	l.fails("rocegen send 192.0.2.2 --zerocopy require", cure)
	holds(l.T, l.run("rocegen doctor -i eth0"), "slower packet mode", cure)
	holds(l.T, l.run("rocegen devices"), "runs in packet mode", cure)
	l.run("real-" + cure)
	l.serve("-i eth0 --zerocopy require --queue 0-1", "zerocopy", 3046-28)
	l.setMTU(1500)
}

func macvlan(l igbLab) {
	l.run("real-ip link add link eth0 name mv0 type macvlan")
	l.moveAddress("eth0", "mv0")
	l.verify("", "copy")
	l.moveAddress("mv0", "eth0")
	l.run("real-ip link del mv0")
}

func vrf(l igbLab) {
	l.run("real-ip link add red up type vrf table 9 && real-ip link set eth0 master red")
	for _, way := range []string{"-i red", "-i eth0", "--src-ip 192.0.2.3"} {
		holds(l.T, l.run("rocegen resolve 192.0.2.2 --json"+patient+way), `"iface":"eth0"`)
	}
	l.verify("-i red", "zerocopy")
	l.fails("rocegen collect -i red --src-ip 192.0.2.3", "is a VRF")
	l.run("real-ip link del red")
}

func bond(l igbLab) {
	l.run("real-ip link add bond1 type bond mode active-backup miimon 100 && real-ip link set eth0 down && " +
		"real-ip link set eth0 master bond1")
	l.moveAddress("eth0", "bond1")
	const advice = "give --iface the member on which the replies arrive (eth0)"
	holds(l.T, l.verify("", "packet"), advice)
	l.fails("rocegen send 192.0.2.2 --zerocopy require", advice)
	holds(l.T, l.run("rocegen doctor 192.0.2.2 --attach"), advice, "in packet mode", "passes both ways")
	l.serve("-i bond1", "packet", 1400)
	l.verify("-i eth0 --zerocopy require", "zerocopy")
	l.serve("-i eth0 --zerocopy require --queue 0-1", "zerocopy", 1400)
}
