// Package zerocopy runs the binary in a guest whose NIC driver has zero-copy
// AF_XDP, against a second guest with Soft-RoCE.
package zerocopy

import (
	"encoding/json"
	"testing"

	"github.com/rocegen/rocegen/internal/lab/guest"
	"github.com/rocegen/rocegen/internal/lab/labtest"
	"github.com/rocegen/rocegen/internal/lab/model"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func TestZeroCopyIsGrantedAndDelivers(t *testing.T) {
	const slots, reports = 1 << 20, 100_000
	peer := labtest.SoftRoCE(t)
	sender := labtest.BootGuest(t, peer.Switch, guest.ZeroCopy, 3, 1500, labtest.Binary(t))
	defer sender.Close()
	for _, c := range []struct {
		flags, mode string
		reports     int
	}{
		{"--backend xdp --zerocopy require -n 100k", "zerocopy", reports},
		{"--backend asavie --zerocopy require -n 100k", "zerocopy", reports},
		{"-n 1001 --busy-poll", "zerocopy", 1001},
		{"-n 1001 --zerocopy off", "copy", 1001},
	} {
		peer.Collect("1337:8388608")
		out, err := sender.Run("TERM=dumb rocegen send 192.0.2.2 --json --settle 0 --timeout 1m " + c.flags)
		labtest.Check(t, err)
		var s labtest.Summary
		if err := json.Unmarshal([]byte(out), &s); err != nil || s.Mode != c.mode || s.Acked != 2*uint64(c.reports) {
			t.Fatalf("%s: %s", c.flags, out)
		}
		t.Log(out)
		peer.Expect(1337, model.KeyWrite("dta", slots, 4, 2, c.reports))
	}
}
