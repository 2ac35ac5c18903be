package nic

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// XDPSupport is what a driver tells the kernel that it can do.
type XDPSupport struct {
	// Reported is false before Linux 6.3, and then the rest says nothing.
	Reported bool
	// Basic says that the driver itself runs programs, and Native that they can redirect.
	Basic, Native bool
	ZeroCopy      bool
	// Chains says that a zero-copy frame may span buffers.
	Chains bool
	// Fragments says that the driver takes frames of several buffers.
	Fragments bool
}

// Survey is all that decides how AF_XDP would run on an interface.
type Survey struct {
	*Interface
	XDPSupport
	Linux Version
	// Module says that the driver is a module, and not built into the kernel.
	Module bool
	// RxRing is the number of descriptors in each of the NIC's receive rings, or 0.
	RxRing int
	// Merging lists the offloads that are on and merge received packets, as
	// `ethtool -K` names them.
	Merging []string
	// PrivateFlags are those of `ethtool --show-priv-flags`.
	PrivateFlags map[string]bool
	// MostQueues is how many queues the NIC can have, or 0.
	MostQueues int
	// CPUs is how many the host can have, or 0.
	CPUs int
	// VFs is the number of virtual functions.
	VFs int
	// Members lists the members of a bond.
	Members []string
}

// Survey asks the kernel. What it does not tell stays zero.
func (i *Interface) Survey() *Survey {
	s := &Survey{Interface: i, XDPSupport: i.xdpSupport(), Linux: runningVersion()}
	_, err := os.Stat(filepath.Join("/sys/module", i.Driver, "initstate"))
	s.Module = err == nil
	s.CPUs, _ = ebpf.PossibleCPU()
	s.VFs, _ = strconv.Atoi(i.DeviceFile("sriov_numvfs"))
	for _, member := range i.members() {
		s.Members = append(s.Members, member.Name)
	}
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return s
	}
	defer tool.Close()
	if ring, err := tool.GetRing(i.Name); err == nil {
		s.RxRing = int(ring.RxPending)
	}
	if channels, err := tool.GetChannels(i.Name); err == nil {
		s.MostQueues = int(channels.MaxCombined)
	}
	s.PrivateFlags, _ = tool.PrivFlags(i.Name)
	if i.Quirks().RefusesMerging {
		features, _ := tool.Features(i.Name)
		for _, name := range []string{"rx-lro", "rx-gro-hw"} {
			if features[name] {
				s.Merging = append(s.Merging, name)
			}
		}
	}
	return s
}

// members returns those of a bond.
func (i *Interface) members() (members []*Interface) {
	if i.Kind != "bond" {
		return nil
	}
	links, _ := netlink.LinkList()
	for _, link := range links {
		if link.Attrs().MasterIndex == i.Index {
			members = append(members, Describe(link))
		}
	}
	return members
}

// xdpSupport asks the netdev family of generic netlink.
func (i *Interface) xdpSupport() (support XDPSupport) {
	const (
		commandGet        = 1
		familyVersion     = 1
		attributeIndex    = 1
		attributeFeatures = 3
		attributeSegments = 4
		basic             = 1 << 0
		redirect          = 1 << 1
		zeroCopy          = 1 << 3
		fragments         = 1 << 5
	)
	family, err := netlink.GenlFamilyGet("netdev")
	if err != nil {
		return support
	}
	request := nl.NewNetlinkRequest(int(family.ID), 0)
	index := nl.NewRtAttr(attributeIndex, nl.Uint32Attr(uint32(i.Index)))
	request.AddRawData(append([]byte{commandGet, familyVersion, 0, 0}, index.Serialize()...))
	answers, err := request.Execute(unix.NETLINK_GENERIC, 0)
	if err != nil || len(answers) == 0 || len(answers[0]) < nl.SizeofGenlmsg {
		return support
	}
	message := answers[0][nl.SizeofGenlmsg:]
	if value := attribute(message, attributeFeatures); len(value) == 8 {
		features := nl.NativeEndian().Uint64(value)
		support = XDPSupport{
			Reported: true, Basic: features&basic != 0, Native: features&redirect != 0,
			ZeroCopy: features&zeroCopy != 0, Fragments: features&fragments != 0,
		}
	}
	if value := attribute(message, attributeSegments); len(value) == 4 {
		support.Chains = nl.NativeEndian().Uint32(value) > 1
	}
	return support
}

// attributes returns those of a netlink message, or none if it is malformed. The library
// panics if the last one lacks its padding, so that is added.
func attributes(message []byte) []syscall.NetlinkRouteAttr {
	padding := make([]byte, -len(message)&(unix.NLA_ALIGNTO-1))
	all, _ := nl.ParseRouteAttr(slices.Concat(message, padding))
	return all
}

// attribute returns the value of a netlink message's first attribute of that type, or nil.
func attribute(message []byte, kind uint16) []byte {
	for _, a := range attributes(message) {
		if a.Attr.Type&nl.NLA_TYPE_MASK == kind {
			return a.Value
		}
	}
	return nil
}
