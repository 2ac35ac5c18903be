package sniff

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// hostRDMAPorts returns the ports of the RDMA devices.
func hostRDMAPorts() []Device { return rdmaPorts("/sys/class/infiniband") }

func rdmaPorts(class string) (ports []Device) {
	directories, _ := filepath.Glob(filepath.Join(class, "*", "ports", "*")) // the pattern is well-formed
	for _, directory := range directories {
		device := filepath.Dir(filepath.Dir(directory))
		read := func(dir, name string) string {
			b, _ := os.ReadFile(filepath.Join(dir, name)) // drivers differ in the files that they have
			return strings.TrimSpace(string(b))
		}
		target := func(name string) string {
			to, _ := os.Readlink(filepath.Join(device, name))
			return to[strings.LastIndex(to, "/")+1:]
		}
		_, state, _ := strings.Cut(read(directory, "state"), ": ")
		d := Device{
			Name:       filepath.Base(device),
			Kind:       "rdma",
			State:      strings.ToLower(state),
			RDMADevice: filepath.Base(device),
			Driver:     cmp.Or(target("device/driver"), read(device, "node_desc")),
			Bus:        target("device"),
			NUMANode:   numaNode(read(device, "device/numa_node")),
			Interface:  cmp.Or(read(directory, "gid_attrs/ndevs/0"), read(device, "parent")),
			LinkLayer:  read(directory, "link_layer"),
			GUID:       read(device, "node_guid"),
		}
		d.Port, _ = strconv.Atoi(filepath.Base(directory))
		if d.Port != 1 {
			d.Name += ":" + filepath.Base(directory)
		}
		rate, _, _ := strings.Cut(read(directory, "rate"), " ")
		d.SpeedGbps, _ = strconv.ParseFloat(rate, 64)
		which := fmt.Sprintf("RDMA port %d of %s on %s", d.Port, d.RDMADevice, cmp.Or(d.Interface, "no interface"))
		parts := slices.Concat([]string{which, d.LinkLayer}, d.hardware(), []string{"GUID " + d.GUID})
		d.Description = strings.Join(parts, ", ")
		ports = append(ports, d)
	}
	return ports
}
