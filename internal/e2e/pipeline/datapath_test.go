package pipeline

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// Linux checks the IP and UDP checksums of what reaches a socket, and so does tshark.
func TestReportsThroughTheDatapath(t *testing.T) {
	t.Parallel()
	labtest.NeedProgram(t, "tshark")
	input := file(t, "two.csv", "0xdeadbeef,1\n7,4294967295\n")
	for _, flags := range []string{
		"192.0.2.2 --backend xdp", "2001:db8::2 --backend xdp --dscp 8", "192.0.2.2 --backend packet --pcp 3",
		"2001:db8::2 --backend packet --pcp 3", // a priority alone makes a tag that needs no VLAN interface
	} {
		t.Run(flags, func(t *testing.T) {
			pair := labtest.Pair(t, lab.Wire{})
			socket := listen(t, pair.Collector, "", 40040)
			pcap := filepath.Join(t.TempDir(), "sent.pcap")
			labtest.Run(t, pair.Sender, "report", flags,
				"--header short --loop -n 3 --input", input, "--pcap", pcap).OK()
			socket.expect("01 00 02 de ad be ef 00 00 00 01")
			socket.expect("01 00 02 00 00 00 07 ff ff ff ff")
			socket.expect("01 00 02 de ad be ef 00 00 00 01")
			good := labtest.Shell(t, pair.Sender,
				"tshark -o udp.check_checksum:true -o ip.check_checksum:true -r "+pcap+
					" -Y 'udp.checksum.status == 1 && (ipv6 || ip.checksum.status == 1)'"+
					" -T fields -e udp.dstport 2>/dev/null")
			if got := fmt.Sprint(strings.Fields(good)); got != "[40040 40040 40040]" {
				t.Error(got)
			}
		})
	}
}

func TestRetransmissionThroughTheDatapath(t *testing.T) {
	t.Parallel()
	b := labtest.NewBridged(t, lab.Wire{})
	labtest.Collect(t, b.Collector, "--slots 1Ki")
	translator := translate(t, b.Sender)
	reporter := labtest.Plug(t, b.Switch, 3, lab.Wire{})
	labtest.Rule(t, b.Switch, "udp dport 40040 numgen inc mod 97 == 0 drop")
	sent := labtest.Run(t, reporter, report, "--backend xdp --retransmit -n 1000").OK()
	if s := labtest.Decode[struct{ Retransmits int }](sent); s.Retransmits == 0 {
		t.Error("nothing was sent again")
	}
	labtest.Run(t, reporter, report, "--backend xdp --retransmit -n 1 --src-ip 192.0.2.77").Fails(2, "does not own")
	if s := finish(translator); s.Reports != 1000 || s.Rejected != 0 {
		t.Errorf("%+v", s)
	}
}

func TestTheLinkFlagsOfReport(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{Queues: 2})
	labtest.Run(t, pair.Sender, "report 192.0.2.2 -n 1 --vlan 5").Fails(2, "--vlan", "--backend xdp")
	labtest.Run(t, pair.Sender, "report 192.0.2.2 -n 1 --backend xdp --queue 0-1").Fails(2, "one queue")
	labtest.Run(t, pair.Sender, "report 192.0.2.2 --loop").Fails(2, "--loop", "--input")
}
