package nic

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
)

// fakeFiles points sysfs and procfs at a directory with these files.
func fakeFiles(t *testing.T, files map[string]string) {
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	devices := PCIDevices
	interrupts := Interrupts
	PCIDevices = root
	Interrupts = root
	t.Cleanup(func() {
		PCIDevices = devices
		Interrupts = interrupts
	})
}

func TestInterruptsAreFoundByEachDriversName(t *testing.T) {
	files := map[string]string{}
	for number, interrupt := range map[string][2]string{
		"30": {"eth1", "0"}, "31": {"ice-eth1-TxRx-12", "4"}, "32": {"mlx5_comp3@pci:0000:3b:00.0", "5"},
		"33": {"virtio0-input.1", "6"}, "34": {"virtio0-output.2", "7"}, "35": {"eth1-TxRx-0", "0-7"},
	} {
		files["bus/msi_irqs/"+number] = "msix"
		files[number+"/"+interrupt[0]] = ""
		files[number+"/effective_affinity_list"] = interrupt[1]
	}
	fakeFiles(t, files)
	if got := (&Interface{Bus: "bus"}).InterruptCPUs(); !maps.Equal(got, map[int]int{12: 4, 3: 5, 1: 6}) {
		t.Error(got)
	}
}

func TestEachDriverHasItsOwnWayToTurnRoCEOff(t *testing.T) {
	const types = "/infiniband/rdma0/ports/1/gid_attrs/types/"
	fakeFiles(t, map[string]string{
		"on" + types + "0": "IB/RoCE v1", "on" + types + "1": "RoCE v2",
		"off" + types + "0": "IB/RoCE v1", // what a port for raw Ethernet or iWARP says
	})
	const set = "devlink dev param set pci/on name enable_roce value "
	for driver, want := range map[string]RoCEEngine{
		"mlx5_core": {Certain: true, Off: "modprobe -r mlx5_ib", On: "modprobe mlx5_ib"},
		"ice":       {Off: set + "false cmode runtime", On: set + "true cmode runtime"},
		"bnxt_en":   {Off: "modprobe -r bnxt_re", On: "modprobe bnxt_re"},
	} {
		want.Interface, want.Device = "eth1", "rdma0"
		got := (&Interface{Name: "eth1", Driver: driver, Bus: "on"}).RoCEEngine()
		if got == nil || *got != want || !strings.Contains(got.String(), want.On) {
			t.Errorf("%s: %+v", driver, got)
		}
		if got := (&Interface{Driver: driver, Bus: "off"}).RoCEEngine(); got != nil {
			t.Errorf("%s with RoCE off: %v", driver, got)
		}
	}
}

func TestEachDriversDiscardsAreCounted(t *testing.T) {
	for _, c := range []struct {
		driver          string
		minor           int
		dropped, missed uint64
	}{
		{"ice", 12, 7, 0}, {"ena", 12, 7, 0}, {"ixgbe", 1, 3, 7},
		{"mlx5_core", 1, 7, 0}, {"mlx5_core", 1, 0, 7}, {"mlx5_core", 12, 3, 7},
		{"i40e", 1, 7, 0}, {"i40e", 1, 0, 7}, {"i40e", 12, 3, 7},
	} {
		quirks := (&Interface{Driver: c.driver}).Quirks()
		statistics := netlink.LinkStatistics{RxDropped: c.dropped, RxMissedErrors: c.missed}
		if got := quirks.dropsOn(Version{6, c.minor}, &statistics); got != 7 {
			t.Errorf("%+v: %d", c, got)
		}
	}
}

func TestSteering(t *testing.T) {
	for _, c := range []struct {
		driver string
		queues []int
		want   string
	}{
		{"ice", []int{1, 0}, "ethtool -X eth1 equal 2"},
		{"ice", []int{1, 3}, "ethtool -X eth1 weight 0 1 0 1"},
		{"ixgbe", []int{0}, "ethtool -X eth1 equal 1"},
		{"ixgbe", []int{0, 1}, "ethtool -X eth1 equal 2 && ethtool -N eth1 rx-flow-hash udp4 sdfn && " +
			"ethtool -N eth1 rx-flow-hash udp6 sdfn"},
	} {
		if got := (&Interface{Name: "eth1", Driver: c.driver}).SteerTo(c.queues); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestDropsSurviveAResetOfTheCounters(t *testing.T) {
	d := Drops{reading: 100}
	for _, total := range []uint64{100, 107, 2, 5} {
		d.note(total)
	}
	if d.Count() != 12 {
		t.Error(d.Count())
	}
}

// ieee is a driver's answer with PFC on priority 3, and DSCP 26 mapped to it.
func ieee() []byte {
	table := nl.NewRtAttr(dcbApplications, nil)
	table.AddRtAttr(1, append([]byte{dcbSelectorDSCP, 3}, nl.Uint16Attr(26)...))
	table.AddRtAttr(1, append([]byte{3, 5}, nl.Uint16Attr(4791)...)) // by UDP port
	settings := nl.NewRtAttr(dcbPFC, append([]byte{8, 1 << 3}, make([]byte, 134)...))
	return append(settings.Serialize(), table.Serialize()...)
}

func TestPFC(t *testing.T) {
	p := parsePFC(ieee())
	if !slices.Equal(p.Lossless, []uint8{3}) || len(p.ByDSCP) != 1 || p.Priority(26, 0) != 3 || p.Priority(0, 3) != 0 {
		t.Errorf("%+v", p)
	}
	if got := (PFC{}).Priority(26, 4); got != 4 {
		t.Errorf("by the tag: %d", got)
	}
}

func FuzzPFC(f *testing.F) {
	f.Add(ieee())
	f.Add([]byte{7, 0, dcbPFC, 0, 8, 8, 0}) // an attribute without its padding
	f.Fuzz(func(t *testing.T, message []byte) {
		if p := parsePFC(message); len(p.Lossless) > 8 {
			t.Errorf("%+v", p)
		}
	})
}
