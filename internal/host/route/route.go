// Package route owns the way from an address to an interface and a next hop: the
// kernel's routing and neighbour tables, and ARP and neighbour discovery of our
// own for what the kernel cannot do.
//
// Every function works in the network namespace of the calling thread.
package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink"

	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

// ErrUnreachable is matched when there is no route, or the next hop is silent.
var ErrUnreachable = errors.New("unreachable")

// Request is a destination and what the caller wants to decide itself.
type Request struct {
	Dst       netip.Addr
	Interface string
	Src       netip.Addr
	SrcMAC    net.HardwareAddr
	DstMAC    net.HardwareAddr
	VLAN      uint16 // 0 for the interface's own, if any
}

// Path is how frames reach a destination. Its addresses have no zone.
type Path struct {
	// Routed is the interface that the routing table or the caller named, or the bond
	// of which the caller named a member.
	Routed *nic.Interface
	// Wire carries the frames: Routed, its parent if it is a VLAN interface, or that member.
	Wire              *nic.Interface
	Src, Dst, NextHop netip.Addr
	SrcMAC            [6]byte
	// DstMAC is zero until it is resolved.
	DstMAC [6]byte
	VLAN   uint16
	// MTU is that of the interface, or of the route if lower.
	MTU int
	// Local says that the destination is this host.
	Local bool
	// Foreign says that the kernel will not speak for Src on this wire: it does not
	// own the address, or the VLAN or the MAC address is not the interface's.
	Foreign bool
}

// On starts a path on an interface that the caller has named. A member of a bond carries
// the frames, and the bond has the addresses, the routes and the neighbours.
func On(named *nic.Interface) (*Path, error) {
	if named == nil || named.Bond == 0 {
		return &Path{Routed: named}, nil
	}
	bond, err := nic.ByIndex(named.Bond)
	return &Path{Routed: bond, Wire: named}, err
}

// Lookup turns an address or a host name into an address. With src valid, a name
// gives an address of the same family.
func Lookup(ctx context.Context, host string, src netip.Addr) (netip.Addr, error) {
	if n := len(host); n > 2 && host[0] == '[' && host[n-1] == ']' {
		host = host[1 : n-1]
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap(), nil
	}
	if name, port, err := net.SplitHostPort(host); err == nil {
		return netip.Addr{}, usage.Errorf("%q is not an address or a host name; "+
			"write %s alone, and %v %s where a port is wanted", host, name, option.Port, port)
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%q is %w: it is no address, "+
			"and looking it up as a name failed (%w); check the spelling", host, ErrUnreachable, err)
	}
	i := slices.IndexFunc(addrs, func(a netip.Addr) bool { return a.Unmap().Is4() == src.Is4() })
	if i >= 0 && src.IsValid() {
		return addrs[i].Unmap(), nil
	}
	return addrs[0].Unmap(), nil
}

// Find consults the routing table. It sends nothing.
func Find(r Request) (*Path, error) {
	named, err := r.namedInterface()
	if err != nil {
		return nil, err
	}
	p, err := On(named)
	if err != nil {
		return nil, err
	}
	p.Src = r.Src.Unmap().WithZone("")
	p.Dst = r.Dst.WithZone("")
	if err := p.route(); err != nil {
		return nil, err
	}
	if !p.Src.IsValid() {
		return nil, usage.Errorf("%s has no address from which to reach %v; "+
			"give it one, or choose one with %v", p.Routed.Name, p.Dst, option.SrcIP)
	}
	if err := p.Attach(r.SrcMAC, r.VLAN); err != nil {
		return nil, err
	}
	copy(p.DstMAC[:], r.DstMAC)
	return p, nil
}

// namedInterface checks the request and returns the interface that it names.
func (r *Request) namedInterface() (*nic.Interface, error) {
	name := r.Interface
	zone := r.Dst.Zone()
	if index, err := strconv.Atoi(zone); err == nil {
		if iface, err := nic.ByIndex(index); err == nil {
			zone = iface.Name
		}
	}
	switch {
	case r.Src.IsValid() && r.Src.Unmap().Is4() != r.Dst.Is4():
		return nil, usage.Errorf("the source %v and the destination %v are of different address families; "+
			"give two IPv4 or two IPv6 addresses", r.Src, r.Dst)
	case r.Dst.IsMulticast() || r.Dst.IsUnspecified() || r.Src.IsMulticast() || r.Src.IsUnspecified():
		return nil, usage.Errorf("a connection joins two hosts; multicast and unspecified addresses name none")
	case zone != "" && name != "" && zone != name:
		return nil, usage.Errorf("the zone of %v and %v %s disagree; give one of them", r.Dst, option.Interface, name)
	case zone != "":
		name = zone
	case name == "" && r.Dst.Is6() && r.Dst.IsLinkLocalUnicast():
		return nil, usage.Errorf("%v is link-local and needs an interface; "+
			"write %[1]v%%IFACE or give %v", r.Dst, option.Interface)
	case name == "":
		return nil, nil
	}
	return nic.ByName(name)
}

// owner returns the interface that has an address, by preference one in the given VRF,
// or nil.
func owner(addr netip.Addr, vrf int) (found *nic.Interface, err error) {
	all, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	for _, a := range all {
		if fromIP(a.IP) != addr {
			continue
		}
		found, err = nic.ByIndex(a.LinkIndex)
		if err != nil || found.VRF == vrf {
			break
		}
	}
	return found, err
}

// ForeignAmong returns those of some source addresses for which the path would be Foreign.
func (p *Path) ForeignAmong(addresses []netip.Addr) ([]netip.Addr, error) {
	if len(addresses) == 0 || p.differsFromInterface() {
		return addresses, nil
	}
	all, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	owned := map[netip.Addr]bool{}
	for _, a := range all {
		owned[fromIP(a.IP)] = true
	}
	isOwned := func(a netip.Addr) bool { return owned[a] || a.IsLoopback() }
	return slices.DeleteFunc(slices.Clone(addresses), isOwned), nil
}

// differsFromInterface reports whether the frames have another VLAN or MAC address than the interface.
func (p *Path) differsFromInterface() bool {
	return p.VLAN != p.Routed.VLAN || p.SrcMAC != p.Routed.MAC
}

func fromIP(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// route fills in what the caller left open, as the kernel would for a socket.
func (p *Path) route() error {
	// The look-up is confined to a named interface or VRF, or else to the source's VRF.
	var within int
	if p.Routed != nil {
		within = p.Routed.Index
	}
	if p.Src.IsValid() {
		holder, err := owner(p.Src, 0)
		if err != nil {
			return err
		}
		p.Foreign = holder == nil && !p.Src.IsLoopback()
		if holder != nil && within == 0 {
			within = holder.VRF
		}
	}
	if p.Routed != nil && p.Routed.Kind == "vrf" {
		p.Routed = nil
	}
	named := p.Routed
	chosen := p.Src.IsValid()
	if err := p.consultTable(named, within); err != nil {
		return err
	}
	if !chosen && !p.Src.IsValid() {
		p.Src = addressToward(p.Dst, p.Routed)
	}
	if !chosen && p.Src.IsValid() { // a rule may go by the source
		if err := p.consultTable(named, within); err != nil {
			return err
		}
	}
	holder, err := owner(p.Dst, p.Routed.VRF)
	p.Local = p.Dst.IsLoopback() || holder != nil && (holder.VRF == p.Routed.VRF || holder.VRF == p.Routed.Index)
	return err
}

// addressToward returns the interface's first address of dst's family and scope, if it has one.
func addressToward(dst netip.Addr, iface *nic.Interface) netip.Addr {
	prefixes, _ := iface.Addresses()
	for _, prefix := range prefixes {
		if addr := prefix.Addr(); addr.Is4() == dst.Is4() && addr.IsLinkLocalUnicast() == dst.IsLinkLocalUnicast() {
			return addr
		}
	}
	return netip.Addr{}
}

// consultTable looks the destination up once, within the interface of that index unless
// it is 0. An interface that was named needs no route: the destination is then taken to
// be on its link.
func (p *Path) consultTable(named *nic.Interface, within int) (err error) {
	p.NextHop = p.Dst
	options := netlink.RouteGetOptions{OifIndex: within}
	if p.Src.IsValid() && !p.Foreign {
		options.SrcAddr = p.Src.AsSlice()
	}
	routes, err := netlink.RouteGetWithOptions(p.Dst.AsSlice(), &options)
	if err != nil || len(routes) == 0 {
		if named != nil {
			return p.checkUp()
		}
		return fmt.Errorf("%v is %w: this host has no route to it (%w); "+
			"add one, or name the interface with %v", p.Dst, ErrUnreachable, err, option.Interface)
	}
	found := routes[0]
	if named == nil {
		p.Routed, err = nic.ByIndex(found.LinkIndex)
		if err != nil {
			return err
		}
	}
	if via, ok := found.Via.(*netlink.Via); ok {
		p.NextHop = fromIP(via.Addr)
	} else if found.Gw != nil {
		p.NextHop = fromIP(found.Gw)
	}
	if !p.Src.IsValid() {
		p.Src = fromIP(found.Src)
	}
	p.MTU = found.MTU
	return nil
}

func (p *Path) checkUp() error {
	if !p.Routed.Up {
		return fmt.Errorf("%s is down, so its peers are %w; run `ip link set %[1]s up`",
			p.Routed.Name, ErrUnreachable)
	}
	return nil
}

// Attach fills in Wire, VLAN, SrcMAC and MTU from Routed and the overrides.
func (p *Path) Attach(srcMAC net.HardwareAddr, vlan uint16) (err error) {
	if err := p.checkUp(); err != nil {
		return err
	}
	p.Wire = cmp.Or(p.Wire, p.Routed)
	p.VLAN = p.Routed.VLAN
	p.SrcMAC = p.Routed.MAC
	if p.Routed.Parent != 0 {
		p.Wire, err = nic.ByIndex(p.Routed.Parent)
		if err != nil {
			return err
		}
	}
	if vlan != 0 {
		p.VLAN = vlan
	}
	copy(p.SrcMAC[:], srcMAC)
	p.Foreign = p.Foreign || p.differsFromInterface()
	if p.MTU == 0 || p.MTU > p.Routed.MTU {
		p.MTU = p.Routed.MTU
	}
	return nil
}
