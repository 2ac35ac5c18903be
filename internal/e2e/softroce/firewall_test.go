package softroce

import (
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/lab/guest"
)

// The guest has VLAN interfaces, an older verifier, and the real Soft-RoCE to hold UDP port 4791.
func TestAdmissionOnAVLANOfDebiansKernel(t *testing.T) {
	b := labtest.NewBridged(t, lab.Wire{})
	g := labtest.BootGuest(t, b.Switch, guest.Stable, 4, 1500, labtest.Binary(t))
	defer g.Close()
	run := func(command string, want ...string) {
		t.Helper()
		out, err := g.Run(command)
		labtest.Check(t, err)
		for _, text := range want {
			if !strings.Contains(out, text) {
				t.Fatalf("%s lacks %q:\n%s", command, text, out)
			}
		}
	}
	start := func(command string, want ...string) {
		t.Helper()
		run("rm -f /tmp/log; rocegen "+command+" --json -D 2m >/tmp/log 2>&1 & echo $! >/tmp/pid; "+
			"while kill -0 $! && ! grep -q ^ready /tmp/log; do sleep 0.1; done; cat /tmp/log", want...)
	}
	const stop = "kill -INT $(cat /tmp/pid); until grep -q '^{' /tmp/log; do sleep 0.1; done; cat /tmp/log"
	const tagged = "-i eth1 --vlan 7 --src-ip 198.51.100.1"
	run("real-ip link add link eth0 name tagged up type vlan id 7 && real-ip addr add 198.51.100.4/24 dev tagged")

	start("collect -i tagged --slots 1Ki", "(xdp", "own subnets (198.51.100.0/24", "another stack")
	labtest.Run(t, b.Sender, "send 198.51.100.4 --json -n 100 --verify", tagged).Delivered(200)
	run(stop)

	run("rmmod rdma_rxe")
	start("collect -i tagged --slots 1Ki", "(xdp", "what the firewall lets in")
	labtest.Run(t, b.Sender, "send 198.51.100.4 --json -n 100 --verify", tagged).Delivered(200)
	run(stop)

	labtest.Collect(t, b.Collector, "--slots 1Ki --vlan 7 --src-ip 198.51.100.2 --allow any")
	start("translate 198.51.100.2 --primitives keywrite", "lo and tagged (AF_XDP")
	labtest.Run(t, b.Sender, "report 198.51.100.4 --backend packet -n 1000 --rate 2k", tagged).OK()
	run(stop, `"reports":1000,`, `"reports_rejected":0,`)
}
