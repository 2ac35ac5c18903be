package pipeline

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/roce"
)

// shut gives a host the input policy drop, with some rules and with IPv6's neighbour discovery.
func shut(t *testing.T, n *lab.Namespace, rules ...string) {
	t.Helper()
	labtest.NeedProgram(t, "nft")
	labtest.Shell(t, n, "nft -f - <<'END'\nflush ruleset\ntable inet host {\nchain input {\n"+
		"type filter hook input priority 0; policy drop;\nmeta l4proto ipv6-icmp accept\n"+
		strings.Join(rules, "\n")+"\n}\n}\nEND")
}

func refused(t *testing.T, from *lab.Namespace, flags ...string) {
	t.Helper()
	labtest.Run(t, from, "send -n 10 --timeout 300ms", strings.Join(flags, " ")).
		Fails(1, "no answer to the connect request")
}

func admitted(t *testing.T, from *lab.Namespace, flags ...string) {
	t.Helper()
	labtest.Run(t, from, "send --json -n 10 --verify", strings.Join(flags, " ")).Delivered(20)
}

// askOnce sends one connect request with the ICRC 0, as DTA's script does, and waits for the reply.
func askOnce(t *testing.T, from *lab.Namespace) {
	t.Helper()
	request := cm.Message{Type: cm.REQ, LocalID: 1, Request: cm.Request{Service: cm.Service(1337), QPN: 7, MTU: 1024}}
	var mad [cm.MessageLen]byte
	request.Encode(&mad)
	p := roce.Packet{Payload: mad[:]}
	p.Opcode = roce.UD | roce.SendOnly
	p.PKey = roce.DefaultPKey
	p.DestQP = cm.QP
	p.DETH.QKey = cm.QKey
	s := listen(t, from, "192.0.2.1", roce.UDPPort)
	collector := netip.AddrPortFrom(lab.CollectorIPv4, roce.UDPPort)
	_, err := s.WriteToUDPAddrPort(append(p.Append(nil), 0, 0, 0, 0), collector)
	labtest.Check(t, err)
	labtest.Check(t, s.SetReadDeadline(time.Now().Add(20*time.Second)))
	answer := make([]byte, 1000)
	_, err = s.Read(answer)
	labtest.Check(t, err)
	const headers = 12 + 8
	var reply cm.Message
	if err := reply.Decode(answer[headers:]); err != nil || reply.Type != cm.REP {
		t.Errorf("the answer is %v (%v)", reply.Type, err)
	}
}

func TestTheFirewallDecidesWhoConnects(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"xdp", "asavie", "packet"} {
		t.Run(backend, func(t *testing.T) {
			pair := labtest.Pair(t, lab.Wire{Queues: 2})
			shut(t, pair.Collector)
			flags := "--slots 1Ki --ignore-icrc --backend " + backend
			collector := labtest.Collect(t, pair.Collector, flags)
			refused(t, pair.Sender, "192.0.2.2")
			refused(t, pair.Sender, "2001:db8::2 --primitive write --op read")
			s := collector.Stop().OK("admitting what the firewall lets in").Summary()
			if s.Connections+s.Executed > 0 || s.Dropped["not_allowed"] < 2 {
				t.Errorf("%+v", s)
			}

			shut(t, pair.Collector, "udp dport 4791 accept")
			collector = labtest.Collect(t, pair.Collector, flags)
			admitted(t, pair.Sender, "192.0.2.2 --qps 8")
			admitted(t, pair.Sender, "2001:db8::2")
			askOnce(t, pair.Sender)
			if s := collector.Stop().OK().Summary(); s.Dropped["not_allowed"]+s.Dropped["receive_ring_full"] > 0 {
				t.Errorf("%+v", s)
			}
		})
	}
}

func TestEachConnectRequestIsJudged(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 1Ki --fixed qpn=18,psn=70,peer=192.0.2.1,peer-qpn=5,addr=0,rkey=1")
	admitted(t, r.Sender, "192.0.2.2")
	shut(t, r.Collector, "ip saddr 192.0.2.7 udp dport 4791 accept")
	refused(t, r.Sender, "192.0.2.2")
	admitted(t, r.Sender, "192.0.2.2 --src-ip 192.0.2.7")
	r.run(send, "--primitive write -n 2 --remote qpn=18,psn=70,addr=0,len=8Ki,rkey=1").Delivered(2)
	r.collector.Await("did not let in a connect request from 192.0.2.1")
}

func TestTwoCollectorsOnAnInterfaceAreJudgedApart(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Shell(t, pair.Collector, "ip addr add 192.0.2.9/24 dev eth1")
	shut(t, pair.Collector, "ip daddr 192.0.2.9 udp dport 4791 accept")
	labtest.Collect(t, pair.Collector, "--slots 1Ki --src-ip 192.0.2.9 --backend packet").Await("what the firewall")
	labtest.Collect(t, pair.Collector, "--slots 1Ki --src-ip 192.0.2.2").Await("what the firewall")
	refused(t, pair.Sender, "192.0.2.2")
	admitted(t, pair.Sender, "192.0.2.9")
}

func TestAllowTakesTheFirewallsPlace(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	shut(t, pair.Collector, "tcp dport 18515 accept")
	collector := labtest.Collect(t, pair.Collector, "--slots 1Ki --peer perftest --allow 192.0.2.4/30,2001:db8::1")
	refused(t, pair.Sender, "192.0.2.2")
	admitted(t, pair.Sender, "192.0.2.2 --src-ip 192.0.2.7")
	admitted(t, pair.Sender, "2001:db8::2")
	labtest.Run(t, pair.Sender, "send 2001:db8::2 -n 10 --peer perftest").OK()
	var client net.Conn
	labtest.Check(t, pair.Sender.Do(func() (err error) {
		client, err = net.Dial("tcp", "192.0.2.2:18515")
		return err
	}))
	defer client.Close()
	labtest.Check(t, client.SetDeadline(time.Now().Add(5*time.Second))) // a client that is served has longer
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("perftest's port: %v", err)
	}
	result := collector.Stop().OK("admitting 192.0.2.4/30,2001:db8::1/128", "from 192.0.2.1", "--allow")
	if s := result.Summary(); s.Dropped["not_allowed"] < 2 {
		t.Errorf("%+v", s)
	}
	labtest.Collect(t, pair.Collector, "--slots 1Ki --allow any").Await("admitting any source")
	admitted(t, pair.Sender, "192.0.2.2")
	labtest.Run(t, pair.Collector, "collect -i eth1 --allow 192.0.2.0/33").Fails(2, "--allow", "no prefix")
}

func TestOwnSubnetsConnectWhereTheFirewallCannotJudge(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	shut(t, pair.Collector)
	listen(t, pair.Collector, "", roce.UDPPort) // as Soft-RoCE does
	for address, why := range map[string]string{"192.0.2.2": "another stack", "192.0.2.9": "does not own"} {
		collector := labtest.Collect(t, pair.Collector, "--slots 1Ki --src-ip", address)
		admitted(t, pair.Sender, address)
		labtest.Shell(t, pair.Sender, "ip addr add 198.51.100.1/24 dev eth1")
		mac := labtest.Shell(t, pair.Collector, "ip -br link show eth1 | awk '{ print $3 }'")
		refused(t, pair.Sender, address, "--src-ip 198.51.100.1 --dst-mac", mac)
		labtest.Shell(t, pair.Sender, "ip addr del 198.51.100.1/24 dev eth1")
		result := collector.Stop().OK("own subnets (192.0.2.0/24,2001:db8::/64", why, "from 198.51.100.1")
		if s := result.Summary(); s.Connections != 1 {
			t.Errorf("%+v", s)
		}
	}
}

const addOne = "03 00 02 00000007 0000000000000001"

func TestTheFirewallDecidesWhoReports(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ backend, collector, translator string }{
		{"xdp", "192.0.2.2", "192.0.2.1"}, {"xdp", "2001:db8::2", "2001:db8::1"},
		{"asavie", "192.0.2.2", "192.0.2.1"}, {"packet", "192.0.2.2", "192.0.2.1"},
	} {
		t.Run(c.backend+" "+c.translator, func(t *testing.T) {
			r := newRig(t, "--slots 1Ki")
			shut(t, r.Sender)
			translator := labtest.Start(t, r.Sender, "translate --json", c.collector, "--backend", c.backend).Ready()
			reporter := listen(t, r.Collector, "", 0)
			reporter.send(c.translator, addOne, addOne, addOne)
			labtest.Run(t, r.Collector, "report -n 1 --retransmit --timeout 200ms", c.translator).Fails(1)
			s := finish(translator)
			if seen := s.RejectedBy["refused_by_host"] > 3; s.Reports != 0 || seen != (c.backend != "packet") {
				t.Errorf("%+v", s)
			}

			shut(t, r.Sender, "udp dport 40040 accept")
			translator = labtest.Start(t, r.Sender, "translate --json", c.collector, "--backend", c.backend).Ready()
			reporter.send(c.translator, addOne)
			labtest.Run(t, r.Collector, "report -n 1000 --retransmit", c.translator).OK()
			if s := finish(translator); s.Reports != 1001 || s.Rejected != 0 {
				t.Errorf("%+v", s)
			}
			r.await("keyincrement 7", `{"key":7,"found":true,"value":1}`)
		})
	}
}

func TestAReporterIsJudgedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 1Ki")
	translator := translate(t, r.Sender)
	reporter := listen(t, r.Collector, "", 0)
	reporter.send("192.0.2.1", addOne)
	r.await("keyincrement 7", `{"key":7,"found":true,"value":1}`)
	shut(t, r.Sender)
	time.Sleep(3 * time.Second) // more than a round
	reporter.send("192.0.2.1", addOne, addOne)
	labtest.Shell(t, r.Sender, "nft flush ruleset")
	reporter.send("192.0.2.1", addOne)
	r.await("keyincrement 7", `{"key":7,"found":true,"value":2}`)
	if s := finish(translator); s.Reports != 2 || s.RejectedBy["refused_by_host"] != 2 {
		t.Errorf("%+v", s)
	}
}

// Two rounds end during the run.
func TestJudgingKeepsEveryReportInOrder(t *testing.T) {
	t.Parallel()
	const count = 100_000
	r := &rig{t: t, Pair: labtest.Pair(t, lab.Wire{Queues: 2}), dir: t.TempDir()}
	r.collect("--slots 128Ki --lists 1")
	translator := translate(t, r.Sender)
	labtest.Shell(t, r.Collector, "busybox ping -c 1 -W 5 192.0.2.1") // else ARP's queue drops some
	labtest.Run(t, r.Collector, report, "--primitive append --lists 1 --rate 22k -n", fmt.Sprint(count)).OK()
	peerTook(t, translator, count)
	entries := r.answers("append")
	if len(entries) != count {
		t.Errorf("%d entries", len(entries))
	}
	for i, entry := range entries {
		if entry.Value != uint64(i+1) {
			t.Fatalf("entry %d is %d", i, entry.Value)
		}
	}
	var throughSocket int
	if _, err := fmt.Sscan(udpDatagrams(t, r.Sender), &throughSocket); err != nil || throughSocket < 3 ||
		throughSocket > count/100 {
		t.Errorf("%d reports came through the socket (%v)", throughSocket, err)
	}
}

func TestAllowSaysWhoReports(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 1Ki")
	labtest.Shell(t, r.Collector, "ip addr add 192.0.2.9/24 dev eth1")
	shut(t, r.Sender, "iif lo accept")
	translator := translate(t, r.Sender, "--allow 192.0.2.9")
	listen(t, r.Sender, "", 0).send("127.0.0.1", addOne)
	listen(t, r.Collector, "192.0.2.2", 0).send("192.0.2.1", addOne)
	listen(t, r.Collector, "192.0.2.9", 0).send("192.0.2.1", addOne)
	r.await("keyincrement 7", `{"key":7,"found":true,"value":1}`)
	if s := finish(translator); s.Reports != 1 || s.RejectedBy["not_allowed"] != 2 {
		t.Errorf("%+v", s)
	}
}

func TestOnlyOwnSubnetsAreIntercepted(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"xdp", "packet"} {
		r := newRouted(t)
		labtest.Shell(t, r.reporter, "ip addr add 203.0.113.5/32 dev eth1")
		translator := translate(t, r.Sender, "--intercept-iface eth2 --backend", backend).Await("198.51.100.0/24")
		listen(t, r.reporter, "203.0.113.5", 0).send("192.0.2.2", addOne)
		listen(t, r.reporter, "198.51.100.2", 0).send("192.0.2.2", addOne)
		r.await("keyincrement 7", `{"key":7,"found":true,"value":1}`)
		if s := finish(translator); s.Reports != 1 || s.RejectedBy["not_allowed"] != 1 {
			t.Errorf("%s: %+v", backend, s)
		}
	}
}

func TestTranslateListensOnLoopbackAndTowardsTheCollector(t *testing.T) {
	t.Parallel()
	r := newRouted(t)
	for flags, want := range map[string]uint64{"": 5, "--listen :40040": 7} {
		translator := translate(t, r.Sender, flags)
		listen(t, r.reporter, "", 0).send("198.51.100.1", addOne)
		listen(t, r.reporter, "", 0).send("192.0.2.1", addOne)
		labtest.Shell(t, r.reporter, "busybox ping -c 1 -W 5 192.0.2.1") // so those have arrived
		for _, to := range []string{"127.0.0.1", "::1", "192.0.2.1", "2001:db8::1"} {
			r.run("report -n 1 --retransmit", to).OK()
		}
		labtest.Run(t, r.Collector, "report -n 1 --retransmit 2001:db8::1").OK()
		peerTook(t, translator, want)
	}
}

func TestAFlippedBitIsDroppedAndCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 1Ki")
	translator := translate(t, r.Sender)
	var raw net.Conn
	labtest.Check(t, r.Collector.Do(func() (err error) {
		raw, err = net.Dial("ip4:17", "192.0.2.1")
		return err
	}))
	defer raw.Close()
	udp := &layers.UDP{SrcPort: 5000, DstPort: 40040}
	labtest.Check(t, udp.SetNetworkLayerForChecksum(
		&layers.IPv4{SrcIP: lab.CollectorIPv4.AsSlice(), DstIP: lab.SenderIPv4.AsSlice()}))
	buffer := gopacket.NewSerializeBuffer()
	add42 := binary.BigEndian.AppendUint64([]byte{3, 0, 2, 0, 0, 0, 7}, 42)
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	labtest.Check(t, gopacket.SerializeLayers(buffer, options, udp, gopacket.Payload(add42)))
	good := buffer.Bytes()
	flipped, unchecked := bytes.Clone(good), bytes.Clone(good)
	flipped[len(flipped)-2] ^= 1
	clear(unchecked[6:8])
	write := func(datagram []byte, sum int) {
		_, err := raw.Write(datagram)
		labtest.Check(t, err)
		r.await("keyincrement 7", fmt.Sprintf(`{"key":7,"found":true,"value":%d}`, sum))
	}
	write(good, 42)
	write(flipped, 42)
	write(unchecked, 84)
	write(good, 126)
	// The host drops it if a round has just begun.
	if s := finish(translator); s.Reports != 3 || s.RejectedBy["bad_checksum"]+s.RejectedBy["refused_by_host"] != 1 {
		t.Errorf("%+v", s)
	}
}
