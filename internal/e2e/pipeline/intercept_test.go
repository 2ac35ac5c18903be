package pipeline

import (
	"bytes"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

// routed is a rig whose sender's host is the router between the collector and a switch on eth2.
type routed struct {
	*rig
	reporter *lab.Namespace
}

func newRouted(t *testing.T) routed {
	t.Helper()
	r := routed{rig: newRig(t, "--slots 1Ki --backend packet"), reporter: labtest.Namespace(t)}
	labtest.Check(t, lab.Join(r.Sender, "eth2", r.reporter, "eth1", lab.Wire{Queues: 2}))
	labtest.Shell(t, r.Sender, `ip addr add 198.51.100.1/24 dev eth2; ip addr add 2001:db8:1::1/64 dev eth2 nodad
		echo 1 | tee /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding`)
	labtest.Shell(t, r.reporter, `ip addr add 198.51.100.2/24 dev eth1; ip addr add 2001:db8:1::2/64 dev eth1 nodad
		ip route add default via 198.51.100.1; ip -6 route add default via 2001:db8:1::1`)
	labtest.Shell(t, r.Collector, `ip addr add 192.0.2.9/24 dev eth1
		ip route add default via 192.0.2.1; ip -6 route add default via 2001:db8::1`)
	return r
}

func TestRoutedReportsAreIntercepted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, collector, flags string
		copies                 bool
	}{
		{"AF_XDP", "192.0.2.2", "", false},
		{"IPv6", "2001:db8::2", "", false},
		{"packet backend", "2001:db8::2", "--backend packet", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRouted(t)
			passedOn := listen(t, r.Collector, "", 40040)
			translator := labtest.Start(t, r.Sender, "translate --json --intercept --intercept-iface eth2",
				c.collector, c.flags).Ready()
			labtest.Run(t, r.reporter, "report --primitive keyincrement -n 3000 --retransmit", c.collector).OK()

			// All else goes through: RoCE for the collector, and reports for its neighbour.
			labtest.Run(t, r.reporter, "send --json --backend packet -n 1000", c.collector).OK().Delivered(2000)
			listen(t, r.reporter, "", 0).send("192.0.2.9", "ab cd")
			if !c.copies {
				passedOn.expect("ab cd")
			}

			peerTook(t, translator, 3000)
			if !bytes.Equal(r.memory("keyincrement"), model.KeyIncrement("independent", 1024, 2, 3000)) {
				t.Error("the counters are not the model's")
			}
			if told := strings.Contains(translator.Wait().Stderr, "only copies"); told != c.copies {
				t.Errorf("it told of copies: %v", told)
			}
		})
	}
}

// The translator's host has one interface, and is the reporter's next hop to the collector.
func TestReportsAreInterceptedOnTheCollectorsInterface(t *testing.T) {
	t.Parallel()
	b := labtest.NewBridged(t, lab.Wire{})
	r := &rig{t: t, dir: t.TempDir()}
	labtest.Collect(t, b.Collector, "--slots 1Ki --store", r.dir)
	from := labtest.Plug(t, b.Switch, 3, lab.Wire{})
	labtest.Shell(t, from, "ip route add 192.0.2.2 via 192.0.2.1")
	reporter := listen(t, from, "", 0)

	translator := translate(t, b.Sender)
	reporter.send("192.0.2.2", "01 00 00 02 00000007 00000001")
	translator.Await("as the Tofino does, give --intercept\n")
	peerTook(t, translator, 0)

	for _, flags := range []string{"--intercept", "--intercept --backend packet"} {
		translator = translate(t, b.Sender, flags)
		reporter.send("192.0.2.2", "03 00 02 00000007 0000000000000001")
		reporter.send("192.0.2.1", "03 00 02 00000007 0000000000000010")
		labtest.Run(t, from, "report 192.0.2.2 -n 1 --retransmit").OK() // so the two before it have arrived
		peerTook(t, translator, 3)
	}
	r.await("keyincrement 7", `{"key":7,"found":true,"value":34}`)
}

func TestTheHintNamesTheInterface(t *testing.T) {
	t.Parallel()
	r := newRouted(t)
	translator := translate(t, r.Sender, "--intercept")
	listen(t, r.reporter, "", 0).send("192.0.2.2", "01 00 00 02 00000007 00000001")
	translator.Await("--intercept-iface eth2")
	peerTook(t, translator, 0)
	r.run("translate 192.0.2.2 --intercept-iface eth9").Fails(2, "--intercept-iface", "eth9")
	r.run("translate 192.0.2.2 --intercept-iface lo").Fails(2, "not an Ethernet interface")
	r.run("translate --backend null --intercept").Fails(2, "--backend null")
}
