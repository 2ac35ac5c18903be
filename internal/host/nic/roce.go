package nic

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// RoCEEngine is a NIC's own RoCE while it is on. It sees the frames of UDP port 4791 before the host does.
type RoCEEngine struct {
	Interface string `json:"iface"`
	Device    string `json:"device"`
	// Certain says that it is known to take frames for queue pairs that are not its own.
	Certain bool `json:"takes_all"`
	// Off is the least harmful command that frees the port, and On undoes it. Both may be unknown.
	Off string `json:"off,omitempty"`
	On  string `json:"on,omitempty"`
}

// RoCEEngine returns nil unless the NIC, or a member of the bond, has RoCE on. An RDMA device stays
// registered for iWARP or raw Ethernet, but then has no address of the type RoCE v2.
func (i *Interface) RoCEEngine() *RoCEEngine {
	for _, member := range i.members() {
		if engine := member.RoCEEngine(); engine != nil {
			return engine
		}
	}
	types, _ := filepath.Glob(i.devicePath("infiniband/*/ports/*/gid_attrs/types/[0-7]")) // the pattern is valid
	if !slices.ContainsFunc(types, func(path string) bool {
		kind, _ := os.ReadFile(path) // an empty entry cannot be read
		return strings.HasPrefix(string(kind), "RoCE v2")
	}) {
		return nil
	}
	quirks := i.Quirks()
	e := &RoCEEngine{Interface: i.Name, Device: i.RDMADevice(), Certain: quirks.TakesAllRoCE}
	switch {
	case quirks.RoCEModule != "":
		e.Off, e.On = "modprobe -r "+quirks.RoCEModule, "modprobe "+quirks.RoCEModule
	case quirks.RoCESwitch:
		const set = "devlink dev param set pci/%s name enable_roce value %t cmode runtime"
		e.Off, e.On = fmt.Sprintf(set, i.Bus, false), fmt.Sprintf(set, i.Bus, true)
	}
	return e
}

func (e *RoCEEngine) String() string {
	takes := "may take"
	if e.Certain {
		takes = "takes"
	}
	text := fmt.Sprintf("the NIC of %s has RoCE on (%s), which %s all that arrives on UDP 4791 before rocegen sees it",
		e.Interface, e.Device, takes)
	if e.Off == "" {
		return text + "; unloading its RDMA driver frees the port"
	}
	return fmt.Sprintf("%s; `%s` frees the port, keeps the interface and ends the host's own RDMA on that driver, "+
		"and `%s` undoes it", text, e.Off, e.On)
}
