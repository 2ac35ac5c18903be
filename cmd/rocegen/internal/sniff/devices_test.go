package sniff

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func TestThePortsOfOneNICAreToldApart(t *testing.T) {
	sys := t.TempDir()
	for name, content := range map[string]string{
		"0000:3b:00.0/numa_node":              "1",
		"ib/mlx4_0/node_guid":                 "0002:c903:0001:0200",
		"ib/mlx4_0/ports/1/state":             "1: DOWN",
		"ib/mlx4_0/ports/1/rate":              "2.5 Gb/sec (1X SDR)",
		"ib/mlx4_0/ports/1/link_layer":        "InfiniBand",
		"ib/mlx4_0/ports/2/state":             "4: ACTIVE",
		"ib/mlx4_0/ports/2/rate":              "40 Gb/sec (4X QDR)",
		"ib/mlx4_0/ports/2/link_layer":        "Ethernet",
		"ib/mlx4_0/ports/2/gid_attrs/ndevs/0": "eth3",
	} {
		labtest.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(sys, name)), 0o755))
		labtest.Check(t, os.WriteFile(filepath.Join(sys, name), []byte(content+"\n"), 0o644))
	}
	labtest.Check(t, os.Symlink("../../0000:3b:00.0", filepath.Join(sys, "ib/mlx4_0/device")))
	labtest.Check(t, os.Symlink("../drivers/mlx4_core", filepath.Join(sys, "0000:3b:00.0/driver")))
	var got string
	for _, p := range rdmaPorts(filepath.Join(sys, "ib")) {
		got += p.Name + " " + p.State + " " + p.Description + "\n"
	}
	const want = "mlx4_0 down RDMA port 1 of mlx4_0 on no interface, InfiniBand, mlx4_core at 0000:3b:00.0, " +
		"2.5 Gb/s, NUMA node 1, GUID 0002:c903:0001:0200\n" +
		"mlx4_0:2 active RDMA port 2 of mlx4_0 on eth3, Ethernet, mlx4_core at 0000:3b:00.0, 40 Gb/s, NUMA node 1, " +
		"GUID 0002:c903:0001:0200\n"
	if got != want {
		t.Error(got)
	}
}
