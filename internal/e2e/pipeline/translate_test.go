package pipeline

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

// udpDatagrams returns how many datagrams the sockets of a namespace have read.
func udpDatagrams(t *testing.T, n *lab.Namespace) string {
	return strings.TrimSpace(labtest.Shell(t, n, "echo $(( "+labtest.UDPDatagrams+" ))"))
}

func TestReportsBuiltByHand(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, flags, to string
		overWire        bool
		throughSocket   bool
	}{
		{"loopback", "--listen 127.0.0.1:40040", "127.0.0.1", false, true},
		{"AF_XDP", "", "192.0.2.1", true, false},
		{"asavie", "--backend asavie", "192.0.2.1", true, false},
		{"another address of the interface", "", "2001:db8::1", true, true},
		{"packet backend", "--backend packet", "192.0.2.1", true, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, "--slots 256 --hash dta")
			translator := translate(t, r.Sender, c.flags)
			from := r.Sender
			if c.overWire {
				from = r.Collector
			}
			reporter := listen(t, from, "", 0)
			reporter.send(c.to, "", "01", "09 00 02 00000001 00000001", "01 00 00 00000001 00000001",
				"04 00 00000001 00 00000001",
				"01 00 02 00000001"+strings.Repeat("ab", 1000), "01 00 02 00000001 000000010000000100000001",
				"02 00 00000004 00000001")
			reporter.send(c.to, "01 00 00 02 deadbeef 01020304", "01 80 01 0a000065 00000009",
				"03 00 02 00000007 0000000100000000", "03 00 00 02 00000007 0000000000000005",
				"04 00 00000001 02 0000002a", "02 00 00000003 00000000", "02 00 00 00000003 0000000b")
			r.await("keywrite 0xdeadbeef 10.0.0.101 1", `{"key":3735928559,"found":true,"value":16909060}`,
				`{"key":167772261,"found":true,"value":9}`, `{"key":1,"found":false}`)
			r.await("keyincrement 7", `{"key":7,"found":true,"value":4294967301}`)
			r.await("append --list 3", `{"list":3,"value":0}`, `{"list":3,"value":11}`) // on the timer

			s := finish(translator)
			if s.Reports != 7 || s.Dropped != 0 ||
				fmt.Sprint(s.Rejected, s.RejectedBy) != "8 map[malformed:6 no_store:1 wrong_size:1]" {
				t.Errorf("%+v", s)
			}
			r.await("postcard 1 2", `{"key":1,"found":true,"hops":[null,42,null,null,null]}`,
				`{"key":2,"found":false,"hops":[null,null,null,null,null]}`)
			// A reporter's first come that way in any case, for the firewall to judge.
			if got := udpDatagrams(t, r.Sender); (got == "15") != c.throughSocket {
				t.Errorf("%s of 15 datagrams came through the socket", got)
			}
			memory := r.memory("keywrite")
			if got := fmt.Sprintf("%x %x",
				memory[192:200], memory[1136:1144]); got != "1f605a1a01020304 1f605a1a01020304" {
				t.Error(got)
			}
			collected := labtest.Decode[struct{ Immediates int }](r.collector.Stop().OK())
			if collected.Immediates != 1 {
				t.Errorf("%+v", collected)
			}
		})
	}
}

// memory returns a store without its header.
func (r *rig) memory(name string) []byte {
	r.t.Helper()
	b, err := os.ReadFile(filepath.Join(r.dir, name+".store"))
	labtest.Check(r.t, err)
	return b[4096:]
}

func TestGapsAreAnsweredForEachReporter(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	translator := translate(t, r.Sender)
	first := listen(t, r.Sender, "127.0.0.2", 40044)
	second := listen(t, r.Collector, "192.0.2.2", 40044)
	value := func(sequence, value int) string { return fmt.Sprintf("02 %02x 40 00000000 %08x", sequence, value) }
	first.send("127.0.0.1", value(1, 1), value(2, 2), value(4, 99))
	first.expect("02 80")
	second.send("192.0.2.1", value(3, 99))
	second.expect("00 80")
	second.send("192.0.2.1", value(1, 3), value(1, 99))
	second.expect("01 80")
	first.send("127.0.0.1", value(3, 4))
	if s := finishLossy(translator); s.Reports != 4 || s.Dropped != 2 { // two never came again
		t.Errorf("%+v", s)
	}
	if got := r.query("--csv append"); got != "list,value\n0,1\n0,2\n0,3\n0,4\n" {
		t.Error(got)
	}
}

func TestRetransmittedReportsCountOnce(t *testing.T) {
	t.Parallel()
	b := labtest.NewBridged(t, lab.Wire{})
	dir := t.TempDir()
	labtest.Collect(t, b.Collector, "--slots 1Ki --store", dir)
	translator := translate(t, b.Sender)
	reporter := labtest.Plug(t, b.Switch, 3, lab.Wire{})
	labtest.Rule(t, b.Switch, "udp dport { 40040, 40044 } numgen random mod 100 < 3 drop")
	s := labtest.Run(t, reporter, report, "--primitive keyincrement -n 3000 --retransmit").OK().Summary()
	peerTook(t, translator, 3000)
	if s.Retransmits == 0 {
		t.Errorf("nothing was lost: %+v", s)
	}
	if !bytes.Equal((&rig{t: t, dir: dir}).memory("keyincrement"), model.KeyIncrement("independent", 1024, 2, 3000)) {
		t.Error("the counters are not the model's")
	}
	labtest.Run(t, reporter, report, "-n 1 --retransmit --timeout 200ms").Fails(1, "confirmed no report")
}

func TestEveryDropIsCounted(t *testing.T) {
	t.Parallel()
	const count = 150_000 // more than the socket or the ring holds
	for _, overWire := range []bool{false, true} {
		t.Run(fmt.Sprint("over the wire: ", overWire), func(t *testing.T) {
			r := newRig(t, "--slots 1Ki --max-rate 20k")
			translator := translate(t, r.Sender, "--backlog 1000")
			from := r.Sender
			if overWire {
				from = r.Collector
				labtest.Shell(t, from, "busybox ping -c 1 -W 5 192.0.2.1") // else ARP's queue drops some
			}
			translator.Signal(syscall.SIGSTOP)
			labtest.Run(t, from, report, "--rate 300k -n", fmt.Sprint(count)).OK()
			translator.Signal(syscall.SIGCONT)
			s := finishLossy(translator)
			// A veth drops in the sender's name when its own ring is full.
			var frames, lost, slack uint64
			_, err := fmt.Sscan(labtest.Shell(t, from, `awk '/eth1/ { print $11, $13 }' /proc/net/dev`), &frames, &lost)
			labtest.Check(t, err)
			if overWire { // a full ring also counts the ACKs that it loses
				slack = frames + lost - count
			}
			sum := s.Reports + s.Dropped + lost
			if sum < count || sum > count+slack || s.DroppedBy["kernel"] == 0 || s.DroppedBy["queue_full"] == 0 ||
				s.Reports == 0 {
				t.Errorf("%d lost on the way; %+v", lost, s)
			}
		})
	}
}

func TestTranslatorOutlivesItsCollector(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 1Ki")
	translator := translate(t, r.Sender, "--primitives keyincrement,append --lists 1 --timeout 1s")
	reporter := listen(t, r.Sender, "", 0)
	add := func(amount int) { reporter.send("127.0.0.1", fmt.Sprintf("03 00 02 00000007 %016x", amount)) }
	sum := func(want int) { r.await("keyincrement 7", fmt.Sprintf(`{"key":7,"found":true,"value":%d}`, want)) }
	add(1)
	reporter.send("127.0.0.1", "02 00 00000000 00000001")
	r.await("append", `{"list":0,"value":1}`)
	sum(1)

	r.collector.Stop().OK()
	translator.Await("lost the keyincrement store").Await("lost the append list 0")
	add(10) // these wait
	reporter.send("127.0.0.1", "02 00 00000000 00000002")
	r.collect()
	sum(11)
	r.await("append", `{"list":0,"value":1}`, `{"list":0,"value":2}`)

	r.collector.Signal(syscall.SIGKILL).Wait()
	add(100) // nobody can tell whether this was executed
	translator.Await("silent")
	r.collect()
	add(1000)
	sum(1011)
	result := translator.Stop().Fails(1, "2 frames were unconfirmed")
	if s := labtest.Decode[translated](result); s.Reports != 6 || s.Unconfirmed != 2 || s.Reconnects != 3 {
		t.Errorf("%+v", s)
	}
}

func TestReportSendsTheDocumentedBytes(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	translator := listen(t, pair.Collector, "", 40040)
	for flags, want := range map[string][]string{
		"192.0.2.2 -n 2": {"01 00 00 02 00 00 00 00 00 00 00 00", "01 00 00 02 00 00 00 01 00 00 00 01"},
		"192.0.2.2:40040 -n 1 --primitive append --header short --immediate": {"02 80 00 00 00 00 00 00 00 01"},
		"[2001:db8::2]:40040 -n 1 --primitive keyincrement --redundancy 3": {
			"03 00 00 03 00 00 00 00 00 00 00 00 00 00 00 01",
		},
		"2001:db8::2 -n 2 --primitive postcard --header short --rate 1Mbps": {"04 00 00 00 00 00 01 00 00 00 01",
			"04 00 00 00 00 00 02 00 00 00 02"},
		"192.0.2.2 --input " + file(t, "one.csv", "0xdeadbeef,1.2.3.4"): {"01 00 00 02 de ad be ef 01 02 03 04"},
	} {
		labtest.Run(t, pair.Sender, "report", flags).OK()
		for _, datagram := range want {
			translator.expect(datagram)
		}
	}
}

func TestManyReportersOnSeveralQueues(t *testing.T) {
	t.Parallel()
	const reporters, each = 4, 5000
	r := &rig{t: t, Pair: labtest.Pair(t, lab.Wire{Queues: 3}), dir: t.TempDir()}
	translator := labtest.Start(t, r.Sender, "translate 192.0.2.2 --json --queue 0-1 --wait 1m --timeout 2s").
		Await("waiting up to")
	r.collect("--slots 1Ki --lists 2")
	translator.Ready()
	var all []*labtest.Process
	for i := range reporters {
		from := fmt.Sprint("192.0.2.", 10+i)
		labtest.Shell(t, r.Collector, "ip addr add "+from+"/24 dev eth1")
		all = append(all, labtest.Start(t, r.Collector, report, "--primitive keyincrement --retransmit --src-ip", from,
			"-n", fmt.Sprint(each)))
	}
	for _, p := range all {
		p.Wait().OK()
	}
	peerTook(t, translator, reporters*each)
	want := model.KeyIncrement("independent", 1024, 2, each)
	for at := 0; at < len(want); at += 8 {
		want[at] *= reporters // no counter is near 64
	}
	if !bytes.Equal(r.memory("keyincrement"), want) {
		t.Error("the counters are not the model's")
	}
}

func TestTranslatorEndsWithItsInterface(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	translator := translate(t, r.Sender, "--timeout 1s")
	r.run("translate 192.0.2.2").Fails(1, "UDP port 40040 is in use")
	labtest.Shell(t, r.Sender, "ip link del eth1")
	translator.Wait().Fails(1, "the interface was removed")
}

func TestWhatALostCollectorNeverGotIsCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	translator := translate(t, r.Sender, "--primitives postcard --path-timeout 1h")
	r.run(report, "--primitive postcard -n 7").OK() // two hops stay in the cache
	r.await("postcard 0", `{"key":0,"found":true,"hops":[1,2,3,4,5]}`)
	r.collector.Stop().OK()
	translator.Await("lost the postcard store")
	r.run(report, "--primitive postcard -n 3").OK()
	if s := finishLossy(translator); s.Reports != 7 || s.Abandoned != 1 || s.DroppedBy["not_written"] != 3 {
		t.Errorf("%+v", s)
	}
}

func TestWhatWasNotTakenIsNotConfirmed(t *testing.T) {
	t.Parallel()
	type reported struct {
		Confirmed  uint64 `json:"reports_confirmed"`
		Rejected   uint64 `json:"reports_rejected"`
		NoListener bool   `json:"no_listener"`
	}
	r := newRig(t, "--slots 256")
	if s := labtest.Decode[reported](r.run(report, "-n 1").Fails(1)); s != (reported{NoListener: true}) {
		t.Errorf("%+v", s)
	}
	translator := translate(t, r.Sender, "--primitives append --lists 1")
	result := r.run(report, "--primitive append --lists 2 -n 300 --retransmit").Fails(1, "rejected 150")
	if s := labtest.Decode[reported](result); s != (reported{Confirmed: 150, Rejected: 150}) {
		t.Errorf("%+v", s)
	}
	peerTook(t, translator, 150)
}
