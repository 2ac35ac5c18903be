// Package debug tests the commands that show what happens: dump, devices, resolve,
// doctor, --trace and --profile.
package debug

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

var update = flag.Bool("update", false, "record the captures in testdata again")

func TestMain(m *testing.M) { labtest.Main(m) }

func softRoCE(t *testing.T) *labtest.Peer {
	labtest.NeedRoot(t)
	return labtest.SoftRoCE(t, labtest.Binary(t))
}

// lines reads JSON lines.
func lines[T any](t testing.TB, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		values = append(values, value)
	}
	return values
}

func write(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	labtest.Check(t, os.WriteFile(path, content, 0o644))
	return path
}

func read(t testing.TB, path string) []byte {
	content, err := os.ReadFile(path)
	labtest.Check(t, err)
	return content
}

func holds(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.4000s", part, text)
		}
	}
}

func TestSummaryOfSoftRoCE(t *testing.T) {
	for _, c := range []struct {
		name, args string
		status     int
		want       []string
	}{
		{"write", "192.0.2.2 --primitive write -s 2501 -n 3 --verify", 0, []string{
			"192.0.2.1 to 192.0.2.2 port 1337, path MTU 1024, disconnected", "8192 bytes",
			"3 RC_RDMA_WRITE_MIDDLE", "READ_REQUEST",
		}},
		{"atomic", "2001:db8::2 --primitive keyincrement -p 1337 -n 3", 0,
			[]string{"2001:db8::1 to 2001:db8::2", "RC_FETCH_ADD"}},
		{"vlan", "198.51.100.2 -i eth1 --vlan 100 --src-ip 198.51.100.1 -n 3", 0,
			[]string{"198.51.100.1 to 198.51.100.2", "RC_RDMA_WRITE_ONLY"}},
		{"gap", "192.0.2.2 -n 4 --inject drop@3", 0, []string{
			"1 gap in the PSNs", "NAK 0x60 (PSN sequence error)", "resent",
		}},
		{"nak", "192.0.2.2 --primitive write -s 1024 -n 9 --region-len 16Ki", 1,
			[]string{"NAK 0x62 (remote access error)", "outside the region"}},
		{"rej", "192.0.2.2 -p 1336 -n 1", 1, []string{"port 1336: REJ 8 (invalid service ID); nothing listens"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			peer := softRoCE(t)
			pcap := write(t, nil)
			if *update {
				pcap = capturetest.Recorded(c.name)
			}
			peer.Collect("1337:8192")
			labtest.Run(t, peer.Sender, "send --settle 0 --pcap", pcap, c.args).Fails(c.status)
			holds(t, labtest.Run(t, nil, "dump --summary", pcap).OK().Stdout, c.want...)
		})
	}
}

func TestDevicesInTheGuest(t *testing.T) {
	peer := softRoCE(t)
	type device struct {
		Name, Kind, State, Iface, Driver string
		Port                             int
		RDMA                             string `json:"rdma_device"`
	}
	got := lines[device](t, peer.Run("rocegen devices --json")+"\n")
	for _, want := range []device{
		{"rxe0", "rdma", "active", "eth0", "rxe", 1, "rxe0"}, {"eth0", "interface", "up", "", "virtio_net", 0, "rxe0"},
	} {
		if !slices.Contains(got, want) {
			t.Errorf("%+v is not in %+v", want, got)
		}
	}
	holds(t, peer.Run("rocegen devices"), "RDMA port 1 of rxe0 on eth0")
	holds(t, peer.Run("rocegen dump -i rxe0:1; echo status $?"), "install tcpdump", "status 1")
	// The host's kernel has no 802.1Q interfaces.
	holds(t, peer.Run("rocegen resolve 198.51.100.1 --dst-mac 02:00:00:00:00:01"), "eth0.100, VLAN 100 on eth0")
}

func TestDoctorLeavesTheStockCollectorItsConnection(t *testing.T) {
	peer := softRoCE(t)
	peer.CollectStock("1337:2048")
	for _, host := range []string{"192.0.2.2", "2001:db8::2"} {
		holds(t, labtest.Run(t, peer.Sender, "doctor --timeout 20s", host).OK().Stdout, "REJ 8", "passes unfragmented")
	}
	labtest.Run(t, peer.Sender, "send 192.0.2.2 --json --settle 0 -n 1").Delivered(2)
}

func TestAProfileShapesTheREQ(t *testing.T) {
	labtest.NeedProgram(t, "tshark")
	peer := softRoCE(t)
	first := write(t, nil)
	second := write(t, nil)
	learnt := write(t, nil)
	peer.Collect("1337:2048")
	edited := write(t, []byte("\ufeff{\"version\": 1,\r\n\"ack_timeout\": 19, \"remote_cm_timeout\": 22, "+
		"\"retry_count\": 3, \"initiator_depth\": 2}\r\n"))
	labtest.Run(t, peer.Sender, "connect 192.0.2.2 --settle 0 --dir", t.TempDir(), "--profile", edited,
		"--pcap", first).OK()
	labtest.Run(t, nil, "dump", first, "--profile", learnt).OK("the REQ from 192.0.2.1 in frame 1")
	labtest.Run(t, peer.Sender, "send 192.0.2.2 --json --settle 0 -n 1 --profile", learnt, "--pcap",
		second).Delivered(2)
	const req = " -e infiniband.cm.req."
	got := labtest.Shell(t, nil, "tshark -c 1 -T fields -r "+second+req+"prim_localacktout"+req+"remoteresptout"+req+
		"retrcount"+req+"initdepth")
	if got != "0x13\t0x16\t0x03\t0x02\n" {
		t.Errorf("tshark reads %q", got)
	}
	if printed := labtest.Run(t, nil, "dump --profile", first).OK().Stdout; printed != string(read(t, learnt)) {
		t.Errorf("with the capture as its only file, dump printed %q", printed)
	}
}
