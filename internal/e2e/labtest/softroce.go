package labtest

import (
	"crypto/md5"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/lab/guest"
)

// The Soft-RoCE peer has the addresses lab.Host(2), and this one on a VLAN.
const (
	PeerVLAN     = 100
	PeerVLANAddr = "198.51.100.2"
	// PeerMTU is that of the peer's interface and of its port on the bridge.
	PeerMTU = 9000
)

// Peer is one test's use of the Soft-RoCE guest, which the tests of a package
// share, one after the other.
type Peer struct {
	// Switch has the bridge br0, with the guest on its port tap2.
	Switch *lab.Namespace
	// Sender is new for each test, with lab.Host(1) and an MTU of 1500.
	Sender *lab.Namespace

	t       testing.TB
	guest   *guest.Guest
	refused int
}

var shared struct {
	sw    *lab.Namespace
	guest *guest.Guest
}

// BootGuest starts a guest on the port tapN of a switch's br0, with the addresses
// lab.Host(host) and programs in its /bin. The caller closes it.
func BootGuest(
	t testing.TB, sw *lab.Namespace, kernel guest.Kernel, host uint8, mtu int, programs ...string,
) *guest.Guest {
	t.Helper()
	return Boot(t, sw, guest.Config{Kernel: kernel, Host: host, Programs: programs}, mtu)
}

// Boot is BootGuest for any guest. It fills in the namespace and the tap, and adds the programs of tools.sh.
func Boot(t testing.TB, sw *lab.Namespace, c guest.Config, mtu int) *guest.Guest {
	t.Helper()
	NeedPlainBinary(t)
	NeedProgram(t, "qemu-system-x86_64")
	c.Namespace = sw
	tap := fmt.Sprint("tap", c.Host)
	c.Tap = tap
	c.Archives = append(c.Archives, guestTools(t))
	addresses := lab.Host(c.Host)
	// The long queue takes an unpaced burst.
	Shell(t, sw, fmt.Sprintf("ip tuntap add %s mode tap; ip link set %[1]s master br0 mtu %d txqueuelen 10000 up",
		tap, mtu))
	g, err := guest.Boot(t.Context(), c)
	Check(t, err)
	_, err = g.Run(fmt.Sprintf("real-ip link set eth0 mtu %d up && real-ip addr add %v dev eth0 && "+
		"real-ip addr add %v dev eth0 nodad", mtu, addresses[0], addresses[1]))
	if err != nil {
		g.Close()
		t.Fatal(err)
	}
	awaitForwarding(t, sw, tap)
	return g
}

// SoftRoCE returns the peer, with rxe0 on its eth0 and no collector running.
// Programs go into its /bin; they count only for the first test of a package.
func SoftRoCE(t testing.TB, programs ...string) *Peer {
	t.Helper()
	NeedRoot(t)
	NeedPlainBinary(t)
	if shared.guest == nil {
		sw, err := lab.NewNamespace()
		Check(t, err)
		atExit = append(atExit, sw.Close)
		Shell(t, sw, makeBridge)
		g := BootGuest(t, sw, guest.Stable, 2, PeerMTU, programs...)
		atExit = append(atExit, g.Close)
		_, err = g.Run(fmt.Sprintf("real-ip link add link eth0 name eth0.%d up type vlan id %[1]d && "+
			"real-ip addr add %s/24 dev eth0.%[1]d && rdma link add rxe0 type rxe netdev eth0",
			PeerVLAN, PeerVLANAddr))
		Check(t, err)
		shared.sw = sw
		shared.guest = g
	}
	p := &Peer{Switch: shared.sw, Sender: Plug(t, shared.sw, 1, lab.Wire{}), t: t, guest: shared.guest}
	p.Run("real-ip neigh flush all") // the sender's MAC address is new
	t.Cleanup(p.Stop)
	return p
}

// Run runs one line of shell in the guest, which must succeed.
func (p *Peer) Run(command string) string {
	p.t.Helper()
	out, err := p.guest.Run(command)
	Check(p.t, err)
	return out
}

// Start starts a program in the guest's background, in place of the last one.
// What it prints goes to Log, followed by "exit N" when it ends.
func (p *Peer) Start(command string) {
	p.t.Helper()
	p.Stop()
	p.refused = p.countRefused()
	p.Run(fmt.Sprintf("rm -f /tmp/*; (%s & echo $! >/tmp/pid; wait $!; echo exit $?) >/tmp/log 2>&1 & "+
		"until [ -s /tmp/pid ]; do usleep 10000; done", command))
}

// Stop ends the program that Start started, by its ID.
func (p *Peer) Stop() {
	p.t.Helper()
	p.Run("[ ! -s /tmp/pid ] || grep -q ^exit /tmp/log || " +
		"{ kill $(cat /tmp/pid); until grep -q ^exit /tmp/log; do usleep 10000; done; }; rm -f /tmp/pid")
}

// Collect starts the example collector with zeroed regions, given as in
// "1337:4096 1338:1024", and waits until it is ready.
func (p *Peer) Collect(regions string) {
	p.t.Helper()
	p.Start("collector /tmp " + regions)
	p.Await("ready")
}

// CollectStock is Collect with the quirks of DTA's own collector.
func (p *Peer) CollectStock(regions string) {
	p.t.Helper()
	p.Start("collector --stock /tmp " + regions)
	p.Await("ready")
}

// Log returns what the program has printed.
func (p *Peer) Log() string {
	p.t.Helper()
	return p.Run("cat /tmp/log")
}

// Await waits until the log holds the text, and returns the log.
func (p *Peer) Await(text string) (log string) {
	p.t.Helper()
	Eventually(p.t, "the guest's log holds "+text, func() bool {
		log = p.Log()
		return strings.Contains(log, text)
	})
	return log
}

// Holds reports whether the guest's own checksum of a port's region is that of want.
func (p *Peer) Holds(port int, want []byte) bool {
	p.t.Helper()
	return strings.HasPrefix(p.Run(fmt.Sprintf("md5sum /tmp/%d.region", port)), fmt.Sprintf("%x", md5.Sum(want)))
}

// Expect requires that the region holds want, and that Soft-RoCE has refused no
// frame since the program started.
func (p *Peer) Expect(port int, want []byte) {
	p.t.Helper()
	if !p.Holds(port, want) {
		p.t.Errorf("the guest's memory on port %d is not the model's", port)
	}
	if n := p.Refused(); n != 0 {
		p.t.Errorf("Soft-RoCE refused %d frames", n)
	}
}

// Refused returns how many frames Soft-RoCE has refused since the program
// started. It neither counts nor logs a bad ICRC, so this is the datagrams that
// it was given less those that it took. Traffic must have stopped.
func (p *Peer) Refused() int {
	p.t.Helper()
	return p.countRefused() - p.refused
}

// UDPDatagrams is a sum, for the shell's $(( )), of the UDP datagrams that a host has received over IPv4 and IPv6.
const UDPDatagrams = `$(awk '/^Udp: [0-9]/ { print $2 }' /proc/net/snmp) + ` +
	`$(awk '/^Udp6InDatagrams/ { print $2 }' /proc/net/snmp6)`

func (p *Peer) countRefused() int {
	p.t.Helper()
	const taken = `$(cd /sys/class/infiniband/rxe0/ports/1/hw_counters; echo 0 >lifespan; usleep 20000; cat rcvd_pkts)`
	n, err := strconv.Atoi(p.Run("echo $(( " + UDPDatagrams + " - " + taken + " ))"))
	Check(p.t, err)
	return n
}
