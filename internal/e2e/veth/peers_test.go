package veth

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestTsharkReadsTheFieldsThatFabricsActOn(t *testing.T) {
	t.Parallel()
	labtest.NeedProgram(t, "tshark")
	pair := labtest.Pair(t, lab.Wire{})
	pcap := filepath.Join(t.TempDir(), "run.pcap")
	collector := labtest.Collect(t, pair.Collector, "--slots 1Ki --pkey 0x8005 --cnp-dscp 48 --pcap", pcap,
		"--fixed qpn=17,peer=192.0.2.1,addr=4096,rkey=1,service=uc",
		"--fixed qpn=18,psn=70,peer=192.0.2.1,peer-qpn=5,addr=4096,rkey=2")
	const flags = "--primitive write --dscp 26 --region addr=4096,len=8Ki,rkey=2"
	labtest.Run(t, pair.Sender, send, flags, "-n 2 --remote qpn=18,psn=70 --timeout 300ms").Fails(1, "silent")
	labtest.Run(t, pair.Sender, send, flags, "-n 2 --pkey 0x8005 --src-port 777 --service uc",
		"--remote qpn=17,addr=4096,len=8Ki,rkey=1").OK()
	labtest.Run(t, pair.Sender, send, flags, "-n 2 --pkey 0x8005 --src-port 778 --op compare-swap",
		"--remote qpn=18,psn=70 --inject ecn=100%").Delivered(2)
	if s := collector.Stop().OK().Summary(); s.Executed != 4 || s.Dropped["wrong_partition"] == 0 {
		t.Errorf("%+v", s)
	}
	for filter, want := range map[string]string{
		"infiniband.bth.opcode == 42":  "26 32773 777 0x0000000000001000  \n26 32773 777 0x0000000000001008  \n",
		"infiniband.bth.opcode == 19":  "26 32773 778 0x0000000000001000 1 0\n26 32773 778 0x0000000000001008 2 0\n",
		"infiniband.bth.opcode == 129": "48 32773 ",
	} {
		const names = "ip.dsfield.dscp infiniband.bth.p_key udp.srcport infiniband.reth.va " +
			"infiniband.atomiceth.swapdt infiniband.atomiceth.cmpdt"
		got := labtest.Shell(t, nil, fmt.Sprintf("tshark -r %s -Y '%s' -T fields -E separator=/s -e %s",
			pcap, filter, strings.ReplaceAll(names, " ", " -e ")))
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", filter, got, want)
		}
	}
}

func TestDumpFindsNoFaultInHealthyRunsWithOtherPeers(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector, "--slots 1Ki --peer perftest",
		"--fixed qpn=17,peer=192.0.2.1,addr=0,rkey=1,service=uc",
		"--fixed qpn=18,psn=70,peer=192.0.2.1,peer-qpn=5,addr=0,rkey=1")
	const region = ",addr=0,len=8Ki,rkey=1"
	for _, flags := range []string{
		"--service uc --size 2500 --remote qpn=17" + region, "--op compare-swap --remote qpn=18,psn=70" + region,
		"--size 0", "--size 0 --op send", "--peer perftest --qps 2",
	} {
		pcap := filepath.Join(t.TempDir(), "run.pcap")
		labtest.Run(t, pair.Sender, send, "--primitive write -n 20 --rate 100 --pcap", pcap, flags).OK()
		summary := labtest.Decode[struct{ Findings []struct{ Kind, Text string } }](
			labtest.Run(t, nil, "dump --summary --json", pcap))
		if len(summary.Findings) > 0 {
			t.Errorf("%s: %+v", flags, summary.Findings)
		}
	}
}

func TestPerftestsPortIsOpenOnlyWhenAskedAndBearsStrangers(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	dial := func() (conn net.Conn, err error) {
		err = pair.Sender.Do(func() error {
			conn, err = net.DialTimeout("tcp", "192.0.2.2:18515", 10*time.Second)
			return err
		})
		return conn, err
	}
	collector := labtest.Collect(t, pair.Collector, "--slots 1Ki")
	if _, err := dial(); err == nil {
		t.Error("the port is open")
	}
	collector.Stop().OK()

	collector = labtest.Collect(t, pair.Collector, "--slots 1Ki --peer perftest --timeout 2s")
	for _, text := range []string{"", "GET / \x1b[2J HTTP/1.1\r\n" + strings.Repeat("x", 1<<20)} {
		conn, err := dial()
		labtest.Check(t, err)
		labtest.Check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, _ = io.WriteString(conn, text) // it may be cut off
		if answer, _ := io.ReadAll(conn); len(answer) > 16 {
			t.Errorf("the answer is %q", answer)
		}
		labtest.Check(t, conn.Close())
	}
	labtest.Run(t, pair.Sender, send, "-n 1000 --qps 2 --peer perftest").Delivered(2000)
	result := collector.Stop().OK("i/o timeout", "does not match", "reports 2000 messages of 8 bytes")
	if strings.Contains(result.Stderr, "\x1b") {
		t.Errorf("%q", result.Stderr)
	}
}

func TestPeerFlagsThatMakeNoSense(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"send --remote qpn=2 --remote qpn=2 --op send --primitive write":  "of an earlier one",
		"send --remote qpn=2,addr=0":                                      "len=… is missing",
		"send --remote qpn=2,colour=red":                                  "local-qpn",
		"send --region len=8Mi --region-from rep:addr=be64@0":             "no rkey",
		"send --region-from rep:addr=be64@195,rkey=be32@0":                "at most 196",
		"send --private-data abc":                                         "two hexadecimal digits",
		"bench --service uc --remote qpn=2,addr=0,len=64,rkey=1":          "has none",
		"translate --remote qpn=2,addr=0,len=64,rkey=1":                   "7 stores",
		"send --primitive append --lists 2 --region addr=0,len=64,rkey=1": "would share",
		"translate --peer perftest":                                       "has no stores",
		"translate --remote qpn=2,addr=0,len=64,rkey=1,port=1337":         "no --remote is for",
	} {
		labtest.Run(t, labtest.Namespace(t), flags, "192.0.2.2").Fails(2, want)
	}
}
