package softroce

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

func jumboFrames(t *testing.T, peer *labtest.Peer) {
	labtest.Shell(t, peer.Sender, "ip link set eth1 mtu 9000")
	labtest.Shell(t, peer.Switch, "ip link set host1 mtu 9000")
}

func TestEverySizeAtBothMTUs(t *testing.T) {
	const length = 2 << 20
	peer := labtest.SoftRoCE(t)
	jumboFrames(t, peer)
	for _, mtu := range []int{1024, 4096} {
		sizes := []int{1, 3, mtu - 1, mtu, mtu + 1, 1 << 20}
		regions := ""
		for i := range sizes {
			regions += fmt.Sprintf(" %d:%d", 2000+i, length)
		}
		peer.Collect(regions)
		for i, size := range sizes {
			count := min(50, length/size)
			verified(t, labtest.Run(t, peer.Sender, send,
				fmt.Sprintf("--primitive write --verify --mtu %d -s %d -n %d -p %d", mtu, size, count, 2000+i)).
				Delivered(uint64(count*((size+mtu-1)/mtu))))
			peer.Expect(2000+i, model.Write(length, size, count))
		}
	}
}

func verified(t *testing.T, s labtest.Summary) {
	t.Helper()
	if s.Verified == nil || !*s.Verified {
		t.Errorf("not verified: %+v", s)
	}
}

func TestNetworks(t *testing.T) {
	for name, c := range map[string]struct{ prepare, args string }{
		"IPv6":               {"", "2001:db8::2"},
		"VLAN":               {"", labtest.PeerVLANAddr + " -i eth1 --vlan 100 --pcp 3 --src-ip 198.51.100.1"},
		"foreign source":     {"", "192.0.2.2 --src-ip 192.0.2.9 --src-mac 02:00:00:00:00:09"},
		"no address, IPv4":   {"ip addr flush dev eth1", "192.0.2.2 -i eth1 --src-ip 192.0.2.1"},
		"no address, IPv6":   {"ip addr flush dev eth1", "2001:db8::2 -i eth1 --src-ip 2001:db8::1"},
		"packet, small MTU":  {"", "192.0.2.2 --backend packet --mtu 256"},
		"many queue pairs":   {"", "192.0.2.2 -q 8"},
		"tofino, then READs": {"", "192.0.2.2 --transport tofino"},
	} {
		t.Run(name, func(t *testing.T) {
			peer := labtest.SoftRoCE(t)
			labtest.Shell(t, peer.Sender, c.prepare)
			peer.Collect("1337:262144")
			verified(t, labtest.Run(t, peer.Sender, "send --json --settle 0 --primitive write -s 200 -n 1000 --verify",
				c.args).Delivered(1000))
			peer.Expect(1337, model.Write(262144, 200, 1000))
		})
	}
}

func TestOtherOperations(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Collect("1337:65536 1335:8192")
	labtest.Run(t, peer.Sender, send, "--primitive write --op write-imm -s 1500 -n 3").Delivered(6)
	peer.Await("bytes=1500 immediate=2")
	labtest.Run(t, peer.Sender, send, "--primitive write --op read -s 5000 -n 300").OK()
	// The collector has 64 receives and posts them anew only now and then.
	s := labtest.Run(t, peer.Sender, send, "--primitive write --op send -s 33 -n 150").Delivered(150)
	if s.RNRNAKs == 0 {
		t.Errorf("no RNR NAK: %+v", s)
	}
	labtest.Eventually(t, "every SEND is received once", func() bool {
		return strings.Count(peer.Log(), "bytes=33 ") == 150
	})
	peer.Expect(1337, model.Write(65536, 1500, 3))

	verified(t, labtest.Run(t, peer.Sender, send,
		"--primitive keyincrement -n 2000 --verify --inject drop=2%,duplicate=2%,reply:drop=2%").Delivered(4000))
	peer.Expect(1335, model.KeyIncrement("dta", 1024, 2, 2000))
}

func TestStockCollectorIsSparedWhatWouldKillIt(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.CollectStock("1337:2048 1335:2048 1338:2048")
	for args, cause := range map[string]string{
		"--verify": "grants no READ", "--primitive keyincrement": "grants no READ or atomic",
	} {
		if s := labtest.Run(t, peer.Sender, send, args).Fails(1, cause).Summary(); s.Sent != 0 {
			t.Errorf("%+v", s)
		}
	}
	if s := labtest.Run(t, peer.Sender, send, "-p 1338 --primitive write -n 10 -q 4").
		OK("granted 1 of 4").Summary(); s.QPs != 1 || s.Acked != 10 {
		t.Errorf("%+v", s)
	}
}

func TestFatalNAKIsNamed(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Collect("1337:4096")
	s := labtest.Run(t, peer.Sender, send, "--primitive write -n 600 --region-len 8Ki").
		Fails(1, "NAK 0x62 (remote access error) at PSN", "outside the region").Summary()
	if s.Acked != 512 || s.Unconfirmed != 0 || !peer.Holds(1337, model.Write(4096, 8, 512)) {
		t.Errorf("%+v", s)
	}
}

func TestResume(t *testing.T) {
	for _, stock := range []bool{false, true} {
		t.Run(fmt.Sprint("stock ", stock), func(t *testing.T) {
			const length = 1 << 16
			peer := labtest.SoftRoCE(t)
			dir := t.TempDir()
			if stock {
				peer.CollectStock("1337:65536")
				labtest.Run(t, peer.Sender, "connect 192.0.2.2 --dir", dir).OK()
				peer.Await("cleared")
			} else {
				peer.Collect("1337:65536")
				labtest.Run(t, peer.Sender, "connect 192.0.2.2 --settle 0 --dir", dir).OK()
			}
			resume := "send --json --primitive write --resume " + dir
			for _, size := range []int{8, 16} { // the second run covers the first
				labtest.Run(t, peer.Sender, resume, "-n 1000 -s", strconv.Itoa(size)).Delivered(1000)
				peer.Expect(1337, model.Write(length, size, 1000))
			}

			before := peer.Run("md5sum /tmp/1337.region")
			killed := labtest.Start(t, peer.Sender, resume, "-s 4 -D 1m --rate 5k")
			labtest.Eventually(t, "it writes", func() bool { return peer.Run("md5sum /tmp/1337.region") != before })
			labtest.Run(t, peer.Sender, resume).Fails(1, "in use")
			killed.Signal(syscall.SIGKILL).Wait()
			labtest.Run(t, peer.Sender, resume, "-n 1024 -s 64").Delivered(1024)
			peer.Expect(1337, model.Write(length, 64, 1024))

			if !stock { // Soft-RoCE's ACK of an old PSN knows nothing of READs
				verified(t, labtest.Run(t, peer.Sender, resume, "-n 512 -s 128 --verify").Delivered(512))
			}
			labtest.Run(t, peer.Sender, resume, "-n 256 -s 256").Delivered(256)
			labtest.Run(t, peer.Sender, resume, "-s 1Mi").Fails(1, "too small")
			// This run spends the peer's one NAK.
			labtest.Run(t, peer.Sender, resume, "--primitive keywrite --input /dev/null").OK()
			labtest.Run(t, peer.Sender, resume, "-n 128 -s 512").Delivered(128)
			peer.Expect(1337, model.Write(length, 512, 128))

			peer.Stop()
			labtest.Run(t, peer.Sender, resume, "--timeout 500ms").Fails(1, "nothing was sent")
		})
	}
}

func TestRemoteChecksItsPSN(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	dir := t.TempDir()
	peer.Collect("1337:4096")
	labtest.Run(t, peer.Sender, "connect 192.0.2.2 --settle 0 --dir", dir).OK()
	var values []string
	for _, names := range [][2]string{
		{"qpn", "qpnum"}, {"psn", "psn"}, {"addr", "memaddr"}, {"len", "memlen"}, {"rkey", "rkey"},
	} {
		text, err := os.ReadFile(filepath.Join(dir, "tmp_"+names[1]))
		labtest.Check(t, err)
		values = append(values, names[0]+"="+string(text))
	}
	remote := "--primitive write --remote " + strings.Join(values, ",")
	labtest.Run(t, peer.Sender, send, remote, "-n 1").Delivered(1)
	// Now the PSN is behind by one, and the first WRITE would be acknowledged and discarded.
	labtest.Run(t, peer.Sender, send, remote, "-n 100").Fails(1, "expects PSN")
}

func TestEachHandshakeMessageLostOnce(t *testing.T) {
	// On a clean run the CM messages are REQ, REP, RTU, DREQ and DREP, and the first two
	// replies the collector's SEND and our ACK of it.
	faults := []string{"cm:drop@1", "cm:drop@2", "cm:drop@3", "cm:drop@4", "cm:drop@5", "reply:drop@1", "reply:drop@2"}
	peer := labtest.SoftRoCE(t)
	regions := ""
	for i := range faults {
		regions += fmt.Sprintf(" %d:8192", 2000+i)
	}
	peer.Collect(regions)
	for i, fault := range faults {
		s := labtest.Run(t, peer.Sender, send, "--primitive write -n 1000 --rate 2k -p", strconv.Itoa(2000+i),
			"--inject", fault).Delivered(1000)
		if class, _, _ := strings.Cut(fault, "@"); s.Injected[class] != 1 {
			t.Errorf("%s: %+v", fault, s)
		}
		peer.Expect(2000+i, model.Write(8192, 8, 1000))
	}
}

func TestTofinoCountsWhatThePeerDidNotExecute(t *testing.T) {
	const reports = 3000
	peer := labtest.SoftRoCE(t)
	// The third is the last frame alone. In the fourth, the replies are the SEND, our ACK
	// of it, and then an ACK for the first frame and the NAK.
	for _, faults := range []string{
		"drop=1%", "drop=1%,reply:drop=30%", "drop@3000", "drop@2,reply:drop@3,reply:drop@4", "drop@1,reply:drop@3",
	} {
		peer.Collect("1337:8")
		s := labtest.Run(t, peer.Sender, send,
			"--primitive write --op fetch-add --transport tofino -n 3000 --rate 10k --inject", faults).OK().Summary()
		if s.Sent != reports || s.Lost == 0 || s.Unconfirmed != 0 || s.Retransmits != 0 ||
			!peer.Holds(1337, binary.LittleEndian.AppendUint64(nil, reports-s.Lost)) {
			t.Errorf("%s: %+v; the counter is %s", faults, s, peer.Run("od -t u8 /tmp/1337.region"))
		}
	}
	peer.Collect("1337:24000")
	s := labtest.Run(t, peer.Sender, send, "--primitive write --transport tofino -n 3000 --rate 10k --inject "+
		"drop=0.5%,drop@2999,reply:drop=20%").OK().Summary()
	written := peer.Run("od -v -An -w8 -t u8 /tmp/1337.region | grep -vc ' 0$'") // report 0 leaves no trace
	if written != strconv.FormatUint(reports-s.Lost-1, 10) || s.Unconfirmed != 0 {
		t.Errorf("%s slots were written: %+v", written, s)
	}
}

func TestPeerHangsUp(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Collect("1337:4096")
	sender := labtest.Start(t, peer.Sender, send, "--primitive write -D 1m --rate 1k")
	labtest.Eventually(t, "it writes", func() bool { return !peer.Holds(1337, bytes.Repeat([]byte{0}, 4096)) })
	peer.Stop()
	if r := sender.Wait().Fails(1, "disconnected (DREQ)"); r.Summary().Acked == 0 || r.Took > 30*time.Second {
		t.Errorf("%+v", r)
	}
}

func TestBehindARouter(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	far := labtest.Namespace(t)
	labtest.Check(t, lab.Join(far, "eth1", peer.Sender, "eth2", lab.Wire{}))
	labtest.Shell(t, peer.Sender, "ip addr add 203.0.113.1/24 dev eth2; echo 1 >/proc/sys/net/ipv4/ip_forward")
	labtest.Shell(t, far, "ip addr add 203.0.113.2/24 dev eth1; ip route add default via 203.0.113.1")
	peer.Run("real-ip route replace 203.0.113.0/24 via 192.0.2.1")
	peer.Collect("1337:8192")
	labtest.Run(t, far, send, "--primitive write -n 1000").Delivered(1000)
	peer.Expect(1337, model.Write(8192, 8, 1000))
}
