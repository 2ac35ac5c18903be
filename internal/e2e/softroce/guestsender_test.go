package softroce

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab/guest"
)

// These tests run the binary in a second guest, for a NIC driver with zero-copy AF_XDP and for Debian's kernel.

// deliverFromGuest runs send in a guest, and checks its mode and the peer's memory. It returns what send printed.
func deliverFromGuest(t *testing.T, sender *guest.Guest, peer *labtest.Peer, args, mode string, reports int) string {
	t.Helper()
	peer.Collect("1337:8388608")
	out, err := sender.Run(fmt.Sprint("TERM=dumb rocegen send --json --settle 0 --timeout 1m -n ", reports, " ", args))
	labtest.Check(t, err)
	if s := labtest.LastSummary(t, out); s.Mode != mode || s.Acked != 2*uint64(reports) {
		t.Fatalf("%s: %s", args, out)
	}
	peer.Expect(1337, model.KeyWrite("dta", 1<<20, 4, 2, reports))
	return out
}

func TestZeroCopyIsGrantedAndDelivers(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	sender := labtest.BootGuest(t, peer.Switch, guest.ZeroCopy, 3, 1500, labtest.Binary(t))
	defer sender.Close()
	deliverFromGuest(t, sender, peer, "192.0.2.2 --backend xdp --zerocopy require", "zerocopy", 100_000)
	deliverFromGuest(t, sender, peer, "192.0.2.2 --backend asavie --zerocopy require", "zerocopy", 100_000)
	deliverFromGuest(t, sender, peer, "192.0.2.2 --busy-poll --zerocopy require", "zerocopy", 1001)
	if out := deliverFromGuest(t, sender, peer, "192.0.2.2", "copy", 1001); !strings.Contains(out, "the module") {
		t.Errorf("the run does not say why it copies: %s", out)
	}
	deliverFromGuest(t, sender, peer, "192.0.2.2 --zerocopy off", "copy", 1001)
}

func TestDebiansKernelAndAVLANInterface(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	sender := labtest.BootGuest(t, peer.Switch, guest.Stable, 4, 1500, labtest.Binary(t))
	defer sender.Close()
	_, err := sender.Run(fmt.Sprintf("real-ip link add link eth0 name tagged up type vlan id %d && real-ip addr add "+
		"198.51.100.4/24 dev tagged", labtest.PeerVLAN))
	labtest.Check(t, err)
	out, err := sender.Run("rocegen doctor -i eth0") // its verifier is older than the host's
	if err != nil || !strings.Contains(out, "accepts the XDP program") {
		t.Errorf("%v: %s", err, out)
	}
	deliverFromGuest(t, sender, peer, "192.0.2.2 --zerocopy off", "copy", 1001)
	deliverFromGuest(t, sender, peer, labtest.PeerVLANAddr+" --zerocopy off", "copy", 1001)
	deliverFromGuest(t, sender, peer, labtest.PeerVLANAddr+" --backend packet", "packet", 1001)
}
