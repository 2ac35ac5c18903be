// Package softroce tests the binary against Linux Soft-RoCE in a guest.
package softroce

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
)

func TestMain(m *testing.M) { labtest.Main(m) }

const (
	send  = "send 192.0.2.2 --json --settle 0"
	slots = 1 << 20
	store = "1337:8388608"
)

func TestReportsArrive(t *testing.T) {
	const reports = 100_000
	for _, c := range []struct {
		backend, flags string
		frames         uint64
		want           []byte
	}{
		{"xdp", "--primitive write", reports, model.Write(8*slots, 8, reports)},
		{"asavie", "--primitive write", reports, model.Write(8*slots, 8, reports)},
		{"xdp", "--primitive keywrite", 2 * reports, model.KeyWrite("dta", slots, 4, 2, reports)},
		{"xdp", "--kernel portable", 2 * reports, model.KeyWrite("dta", slots, 4, 2, reports)},
		{"asavie", "--hash independent", 2 * reports, model.KeyWrite("independent", slots, 4, 2, reports)},
	} {
		t.Run(c.backend+c.flags, func(t *testing.T) {
			peer := labtest.SoftRoCE(t)
			peer.Collect(store)
			s := labtest.Run(t, peer.Sender, send, "-n 100k --backend", c.backend, c.flags).Delivered(c.frames)
			if s.Backend != c.backend || s.Mode != "copy" || s.Reports != reports {
				t.Errorf("%+v", s)
			}
			peer.Expect(1337, c.want)
			peer.Await("disconnected")
		})
	}
}

// The checks above must be able to fail.
func TestChecksSeeOneMissingFrameAndOneBadICRC(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Collect(store)
	rows := make([]string, 1000)
	for i := range rows {
		rows[i] = fmt.Sprintf("%d,%[1]d\n", i)
	}
	holds := func(rows []string, flags string) bool {
		path := filepath.Join(t.TempDir(), "reports.csv")
		labtest.Check(t, os.WriteFile(path, []byte(strings.Join(rows, "")), 0o666))
		labtest.Run(t, peer.Sender, send, "--redundancy 1 --input", path, flags).Delivered(uint64(len(rows)))
		return peer.Holds(1337, model.KeyWrite("dta", slots, 4, 1, 1000))
	}
	if holds(slices.Concat(rows[:2], rows[3:]), "") || peer.Refused() != 0 {
		t.Errorf("a missing frame went unnoticed, or %d were refused", peer.Refused())
	}
	if !holds(rows, "--inject corrupt@3") || peer.Refused() != 1 {
		t.Errorf("the memory is wrong, or %d frames were refused for one bad ICRC", peer.Refused())
	}
}

func TestDefaultFlagsOutwaitTheStockCollector(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	want := model.KeyWrite("dta", 256, 4, 2, 300)
	peer.CollectStock("1337:2048")
	labtest.Run(t, peer.Sender, "send 192.0.2.2 --json -n 300").Delivered(600)
	peer.Await("cleared")
	peer.Expect(1337, want)

	second := labtest.Run(t, peer.Sender, "send 192.0.2.2 -n 1").Fails(1, "silent", "one connection a port")
	if second.Took > 10*time.Second {
		t.Errorf("silence was reported after %v", second.Took)
	}

	peer.CollectStock("1337:2048")
	labtest.Run(t, peer.Sender, send, "-n 300").Delivered(600)
	peer.Await("cleared")
	if peer.Holds(1337, want) {
		t.Error("the late clearing lost nothing without --settle, so this test shows nothing")
	}
}

func TestConnectWritesTheTrueValues(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	dir := t.TempDir()
	peer.Collect("1337:2048")
	t.Log("connect took", labtest.Run(t, peer.Sender, "connect 192.0.2.2 --port 1337 --settle 0 --dir", dir).OK().Took)
	var got []string
	for _, name := range []string{"qpnum", "psn", "memaddr", "memlen", "rkey"} {
		text, err := os.ReadFile(filepath.Join(dir, "tmp_"+name))
		labtest.Check(t, err)
		got = append(got, string(text))
	}
	want := regexp.MustCompile(`qpn=(\d+) psn=(\d+) addr=(\d+) len=(\d+) rkey=(\d+)`).FindStringSubmatch(peer.Await(
		"connected"))[1:]
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) || strings.Contains(peer.Log(), "disconnected") {
		t.Errorf("files hold %q; the guest says:\n%s", got, peer.Log())
	}

	// The same QPN again is stale to the peer, until we answer its DREQ.
	labtest.Run(t, peer.Sender, "connect 192.0.2.2 --settle 0 -v --dir", dir).OK("REJ 10")

	labtest.Run(t, peer.Sender, "connect 192.0.2.2 --port 1336 --dir", dir).
		Fails(1, "REJ 8 (invalid service ID)", "port 1336")
	left, _ := filepath.Glob(filepath.Join(dir, "tmp_*"))
	moved, _ := filepath.Glob(filepath.Join(dir, "previous", "tmp_*"))
	if len(left) != 0 || len(moved) != 5 {
		t.Errorf("after a failure: %v, and %v", left, moved)
	}
}

func TestLossOnTheWire(t *testing.T) {
	peer := labtest.SoftRoCE(t)
	peer.Collect(store)
	labtest.Rule(t, peer.Switch, "udp dport 4791 numgen random mod 100 0 drop")
	if s := labtest.Run(t, peer.Sender, send, "-n 10k").Delivered(20_000); s.Retransmits == 0 || s.NAKs == 0 {
		t.Errorf("nothing was lost: %+v", s)
	}
	peer.Expect(1337, model.KeyWrite("dta", slots, 4, 2, 10_000))
}

func TestTsharkReadsWhatWeMeant(t *testing.T) {
	labtest.NeedProgram(t, "tshark")
	peer := labtest.SoftRoCE(t)
	pcap := filepath.Join(t.TempDir(), "run.pcap")
	peer.Collect("1337:2048")
	labtest.Run(t, peer.Sender, send, "--primitive write -n 3 --local-qpn 0x4242 --dscp 26 --pcap", pcap).Delivered(3)
	var qpn, psn, addr, rkey uint64
	_, err := fmt.Sscanf(strings.TrimPrefix(peer.Log(), "ready\n"),
		"connected port=1337 qpn=%d psn=%d addr=%d len=2048 rkey=%d", &qpn, &psn, &addr, &rkey)
	labtest.Check(t, err)
	fields := func(filter, names string) string {
		return labtest.Shell(t, nil,
			fmt.Sprintf("tshark -r %s -o ip.check_checksum:TRUE -Y '%s' -T fields -E separator=/s -e %s | uniq",
				pcap, filter, strings.ReplaceAll(names, " ", " -e ")))
	}
	var writes string
	for i := range uint64(3) {
		writes += fmt.Sprintf("26 1 0x%06x %d 0x%016x 0x%08x 8\n", qpn, (psn+i)&0xffffff, addr+8*i, rkey)
	}
	for _, c := range [][3]string{
		{
			"infiniband.cm.req", "infiniband.cm.req.serviceid.dport infiniband.cm.req.localqpn " +
				"infiniband.cm.req.pppmtu infiniband.cm.req.prim_localgid_ipv4 infiniband.cm.req.ip_cm.dip4 " +
				"infiniband.deth.q_key",
			"0x0539 0x004242 0x03 192.0.2.1 192.0.2.2 0x0000000080010000\n",
		},
		{
			"infiniband.cm.rtu.localcommid",
			"infiniband.cm.rtu.localcommid infiniband.cm.rtu.remotecommid infiniband.mad.transactionid",
			fields("infiniband.cm.rep",
				"infiniband.cm.rep.remotecommid infiniband.cm.rep infiniband.mad.transactionid"),
		},
		{
			"infiniband.bth.opcode == 10", "ip.dsfield.dscp ip.checksum.status infiniband.bth.destqp " +
				"infiniband.bth.psn infiniband.reth.va infiniband.reth.r_key infiniband.reth.dmalen",
			writes,
		},
	} {
		if got := fields(c[0], c[1]); got == "" || !strings.HasPrefix(got, c[2]) {
			t.Errorf("%s:\n got %q\nwant %q", c[0], got, c[2])
		}
	}
}
