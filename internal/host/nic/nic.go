// Package nic owns what the kernel says about a network interface: its driver,
// queues and state. It asks through netlink and ethtool, which unlike sysfs
// answer for the network namespace of the calling thread.
package nic

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/usage"
)

// Interface describes one interface at one moment.
type Interface struct {
	Name     string
	Index    int
	MAC      [6]byte
	MTU      int
	Up       bool
	Carrier  bool
	Ethernet bool
	Kind     string // as `ip link add` names it, such as bond or vrf; device for hardware
	Driver   string
	Bus      string // such as a PCI address; empty for a virtual interface
	Queues   int
	Speed    uint64 // bits a second, or 0 if unknown
	// Parent is the index of the interface that carries this 802.1Q interface,
	// or 0.
	Parent int
	VLAN   uint16
	// Bond and VRF are the index of the bond or the VRF that it is a member of, or 0.
	Bond, VRF int
	// Program is the ID of the attached XDP program, or 0.
	Program uint32
}

// ByName describes the interface with that name.
func ByName(name string) (*Interface, error) {
	link, err := netlink.LinkByName(name)
	if errors.As(err, &netlink.LinkNotFoundError{}) || errors.Is(err, unix.ERANGE) || errors.Is(err, unix.EINVAL) {
		return nil, usage.Errorf("there is no interface %q; this host has %s", name, strings.Join(names(), ", "))
	}
	if err != nil {
		return nil, fmt.Errorf("look up interface %q: %w", name, err)
	}
	return Describe(link), nil
}

// ByIndex describes the interface with that index.
func ByIndex(index int) (*Interface, error) {
	link, err := netlink.LinkByIndex(index)
	if err != nil {
		return nil, fmt.Errorf("look up interface %d: %w", index, err)
	}
	return Describe(link), nil
}

func names() (names []string) {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		names = append(names, i.Name)
	}
	return names
}

// Describe adds the driver's answers to what netlink gave.
func Describe(link netlink.Link) *Interface {
	a := link.Attrs()
	i := &Interface{
		Name:     a.Name,
		Index:    a.Index,
		MTU:      a.MTU,
		Up:       a.Flags&net.FlagUp != 0,
		Carrier:  a.RawFlags&unix.IFF_LOWER_UP != 0,
		Ethernet: a.EncapType == "ether",
		Kind:     link.Type(),
		Driver:   link.Type(),
		Queues:   max(1, a.NumRxQueues),
	}
	copy(i.MAC[:], a.HardwareAddr)
	if vlan, ok := link.(*netlink.Vlan); ok && a.NetNsID < 0 {
		i.Parent = a.ParentIndex
		i.VLAN = uint16(vlan.VlanId)
	}
	switch a.Slave.(type) {
	case *netlink.BondSlave:
		i.Bond = a.MasterIndex
	case *netlink.VrfSlave:
		i.VRF = a.MasterIndex
	}
	if a.Xdp != nil {
		i.Program = a.Xdp.ProgId
	}
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return i
	}
	defer tool.Close()
	if info, err := tool.DriverInfo(i.Name); err == nil {
		i.Driver = info.Driver
		i.Bus = info.BusInfo
	}
	if c, err := tool.GetChannels(i.Name); err == nil && c.CombinedCount+c.RxCount > 0 {
		i.Queues = int(c.CombinedCount + c.RxCount)
	}
	const unknownSpeed = 0xffff
	megabits, err := tool.CmdGet(new(ethtool.EthtoolCmd), i.Name)
	if err == nil && int32(megabits) > 0 && megabits != unknownSpeed {
		i.Speed = uint64(megabits) * 1e6
	}
	return i
}

// Addresses returns the interface's addresses, each with its prefix length.
func (i *Interface) Addresses() ([]netip.Prefix, error) {
	list, err := netlink.AddrList(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: i.Index}}, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list the addresses of %s: %w", i.Name, err)
	}
	prefixes := make([]netip.Prefix, len(list))
	for n, a := range list {
		addr, _ := netip.AddrFromSlice(a.IP)
		length, _ := a.Mask.Size()
		prefixes[n] = netip.PrefixFrom(addr.Unmap(), length)
	}
	return prefixes, nil
}

// DeviceFile returns the trimmed content of a file in the sysfs directory of the
// interface's PCI device, such as numa_node, or "" if there is none.
func (i *Interface) DeviceFile(name string) string {
	b, _ := os.ReadFile(i.devicePath(name))
	return strings.TrimSpace(string(b))
}

// RDMADevice returns the name of the RDMA device on the same PCI function, or "".
func (i *Interface) RDMADevice() string {
	entries, _ := os.ReadDir(i.devicePath("infiniband"))
	if len(entries) == 0 {
		return ""
	}
	return entries[0].Name()
}

// PCIDevices is where sysfs lists PCI devices.
var PCIDevices = "/sys/bus/pci/devices"

func (i *Interface) devicePath(name string) string { return filepath.Join(PCIDevices, i.Bus, name) }
