package route

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// HostAddress is an address on one of the host's interfaces.
type HostAddress struct {
	Addr  netip.Addr
	link  int
	local bool // it means something only on its own link
}

// HostAddresses lists them all.
func HostAddresses() ([]HostAddress, error) {
	list, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	all := make([]HostAddress, len(list))
	for i, a := range list {
		all[i] = HostAddress{fromIP(a.IP), a.LinkIndex, a.Scope >= unix.RT_SCOPE_LINK}
	}
	return all, nil
}

// Answered returns those of the host's addresses for which the kernel takes a frame on the path's
// interface. It leaves out those of other VLANs and macvlans on the wire, whose frames are not ours to answer.
func (p *Path) Answered(all []HostAddress) (answered []netip.Addr, err error) {
	links, err := netlink.LinkList()
	shared := map[int]bool{}
	for _, link := range links {
		a := link.Attrs()
		vrf := 0
		if _, member := a.Slave.(*netlink.VrfSlave); member {
			vrf = a.MasterIndex
		} else if link.Type() == "vrf" {
			vrf = a.Index
		}
		shared[a.Index] = vrf == p.Routed.VRF && a.Index != p.Wire.Index && !p.carries(link)
	}
	for _, a := range all {
		if (a.link == p.Routed.Index || shared[a.link] && !a.local) && !slices.Contains(answered, a.Addr) {
			answered = append(answered, a.Addr)
		}
	}
	return answered, err
}

// carries reports whether a link is stacked on the path's wire.
func (p *Path) carries(link netlink.Link) bool {
	a := link.Attrs()
	return a.ParentIndex == p.Wire.Index && a.NetNsID < 0 && link.Type() != "veth"
}
