package node

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

// FindPath returns the path to a host as the options shape it. It sends nothing
// but a name look-up, so the next hop's MAC address may still be zero.
func FindPath(ctx context.Context, host string, o *Options) (*route.Path, error) {
	dst, err := route.Lookup(ctx, host, o.Address)
	if err != nil {
		return nil, err
	}
	return route.Find(route.Request{
		Dst: dst, Interface: o.Interface, Src: o.Address, SrcMAC: o.MAC, DstMAC: o.NextHopMAC, VLAN: o.VLAN,
	})
}

// Dial opens the link that leads to a host. Call Resolve before sending.
func Dial(ctx context.Context, host string, o Options) (*Node, error) {
	s, err := newNode(o)
	if err != nil {
		return nil, err
	}
	if err := s.dial(ctx, host); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Node) dial(ctx context.Context, host string) (err error) {
	o := &s.Options
	if to, _ := netip.ParseAddr(host); o.Network != nil && !o.Address.IsValid() {
		o.Address = o.Network.NewAddress(to)
	}
	if o.wired() {
		s.Path, err = FindPath(ctx, host, o)
		if err == nil {
			err = checkWire(s.Path, o)
		}
	} else {
		s.Path, err = offlinePath(ctx, host, o)
	}
	if err != nil {
		return err
	}
	if err := s.fitMTU(s.Path.Dst.Is6()); err != nil {
		return err
	}
	if err := s.takeSources(); err != nil {
		return err
	}
	if err := s.openLink(ctx, o.asSender()); err != nil {
		return err
	}
	if o.wired() {
		if s.neighbours, err = route.OpenNeighbours(s.Path); err != nil {
			return err
		}
		s.closers = append(s.closers, s.neighbours)
		if err := s.speakFor(s.Addresses[1:]); err != nil {
			return err
		}
	}
	var config endpoint.Config
	if o.wired() {
		config.QPNs = s.reserveQPNs()
	}
	if err := s.startWorkers(ctx, config); err != nil || !o.wired() {
		return err
	}
	s.watchStrays()
	if o.NextHopMAC == nil {
		s.followNextHop()
	}
	return nil
}

// takeSources settles the addresses of a node that has its path.
func (s *Node) takeSources() error {
	s.Addresses = s.Options.Sources
	if len(s.Addresses) < 2 {
		s.Addresses = []netip.Addr{s.Path.Src}
		return nil
	}
	for _, peer := range []netip.Addr{s.Path.Dst, s.Path.NextHop} {
		if slices.Contains(s.Addresses, peer) {
			return usage.Errorf("%v includes %v, which is the destination or the gateway to it; "+
				"give addresses that no other host has", option.SrcIP, peer)
		}
	}
	return nil
}

// speakFor answers ARP and neighbour solicitations for those of some further addresses that
// the kernel does not.
func (s *Node) speakFor(addresses []netip.Addr) error {
	foreign, err := s.Path.ForeignAmong(addresses)
	if err != nil || len(foreign) == 0 {
		return err
	}
	agent, err := route.StartAgent(s.Path, foreign)
	if err == nil {
		s.closers = append(s.closers, agent)
	}
	return err
}

func checkWire(p *route.Path, o *Options) error {
	switch {
	case p.Local && o.NextHopMAC == nil:
		return usage.Errorf("%v is an address of this host, and rocegen's frames leave on the wire; "+
			"put the collector on another host or in a network namespace, as `rocegen demo` does", p.Dst)
	case p.Wire.Kind == "vrf":
		return usage.Errorf("%s is a VRF, which carries no frames; name one of its members with %v",
			p.Wire.Name, option.Interface)
	case !p.Wire.Ethernet:
		return usage.Errorf("%s is not an Ethernet interface; name one with %v", p.Wire.Name, option.Interface)
	}
	return nil
}

// offlinePath is the path for frames that reach no wire. It is the real one if
// there is one, so that the null backend builds the frames of a real run.
func offlinePath(ctx context.Context, host string, o *Options) (*route.Path, error) {
	dst := netip.IPv4Unspecified()
	if o.Address.Is6() {
		dst = netip.IPv6Unspecified()
	}
	if host != "" {
		var err error
		if dst, err = route.Lookup(ctx, host, o.Address); err != nil {
			return nil, err
		}
	}
	if host != "" && !o.inMemory() {
		p, err := FindPath(ctx, dst.String(), o)
		if err == nil && p.Wire.Ethernet {
			if o.NextHopMAC == nil {
				p.DstMAC = route.Known(p)
			}
			return p, nil
		}
		if o.Address.IsValid() && o.Address.Is4() != dst.Is4() {
			return nil, err
		}
	}
	p := pathWithoutInterface(o)
	p.Dst = dst.WithZone("")
	p.Src = cmp.Or(o.Address, netip.IPv6Unspecified())
	if dst.Is4() {
		p.Src = cmp.Or(o.Address, netip.IPv4Unspecified())
	}
	p.NextHop = p.Dst
	return p, nil
}

// pathWithoutInterface returns a path on an interface that does not exist.
func pathWithoutInterface(o *Options) *route.Path {
	const jumbo = 9000
	iface := &nic.Interface{Name: "none", MTU: jumbo, Queues: len(o.Queues)}
	p := &route.Path{Routed: iface, Wire: iface, MTU: jumbo, VLAN: o.VLAN}
	copy(p.SrcMAC[:], o.MAC)
	copy(p.DstMAC[:], o.NextHopMAC)
	return p
}

// Resolve returns the next hop's MAC address as it is now.
func (s *Node) Resolve(ctx context.Context) ([6]byte, error) {
	if s.neighbours == nil || s.Options.NextHopMAC != nil {
		return s.Path.DstMAC, nil
	}
	return s.neighbours.Resolve(ctx, s.Options.Timeout/2)
}
