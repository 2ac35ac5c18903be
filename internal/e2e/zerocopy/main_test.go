// Package zerocopy runs the binary in a guest whose NIC driver has zero-copy
// AF_XDP, against a second guest with Soft-RoCE.
package zerocopy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab/guest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// deliver runs send in a guest, and checks its mode and the peer's memory.
func deliver(t *testing.T, sender *guest.Guest, peer *labtest.Peer, args, mode string, reports int) {
	t.Helper()
	peer.Collect("1337:8388608")
	out, err := sender.Run(fmt.Sprint("TERM=dumb rocegen send --json --settle 0 --timeout 1m -n ", reports, " ", args))
	labtest.Check(t, err)
	var s labtest.Summary
	if err := json.Unmarshal([]byte(out), &s); err != nil || s.Mode != mode || s.Acked != 2*uint64(reports) {
		t.Fatalf("%s: %s", args, out)
	}
	peer.Expect(1337, model.KeyWrite("dta", 1<<20, 4, 2, reports))
}

func TestZeroCopyIsGrantedAndDelivers(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	sender := labtest.BootGuest(t, peer.Switch, guest.ZeroCopy, 3, 1500, labtest.Binary(t))
	defer sender.Close()
	deliver(t, sender, peer, "192.0.2.2 --backend xdp --zerocopy require", "zerocopy", 100_000)
	deliver(t, sender, peer, "192.0.2.2 --backend asavie --zerocopy require", "zerocopy", 100_000)
	deliver(t, sender, peer, "192.0.2.2 --busy-poll", "zerocopy", 1001)
	deliver(t, sender, peer, "192.0.2.2 --zerocopy off", "copy", 1001)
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
	deliver(t, sender, peer, "192.0.2.2 --zerocopy off", "copy", 1001)
	deliver(t, sender, peer, labtest.PeerVLANAddr+" --zerocopy off", "copy", 1001)
	deliver(t, sender, peer, labtest.PeerVLANAddr+" --backend packet", "packet", 1001)
}
