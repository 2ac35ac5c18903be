package node

import (
	"context"
	"net"
	"net/netip"

	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/roce"
)

// PathRecord is what an RDMA stack learns by resolving an address and a route.
type PathRecord struct {
	Interface string `json:"iface"`
	// Wire is the interface that carries the frames of a VLAN interface.
	Wire    string     `json:"wire_iface"`
	SrcIP   netip.Addr `json:"src_ip"`
	DstIP   netip.Addr `json:"dst_ip"`
	NextHop netip.Addr `json:"next_hop"`
	SrcMAC  string     `json:"src_mac"`
	DstMAC  string     `json:"dst_mac,omitempty"`
	// Neighbour is the state in which the next hop's entry was found.
	Neighbour string     `json:"neighbour"`
	VLAN      uint16     `json:"vlan"`
	SGID      netip.Addr `json:"sgid"`
	DGID      netip.Addr `json:"dgid"`
	LinkMTU   int        `json:"link_mtu"`
	PathMTU   roce.MTU   `json:"path_mtu"`
	RateGbps  float64    `json:"rate_gbps,omitempty"`
	Local     bool       `json:"local"`
}

// FitMTU returns the path MTU that Dial would take on a path.
func FitMTU(p *route.Path, o Options) (roce.MTU, error) {
	s, err := newNode(o)
	if err != nil {
		return 0, err
	}
	s.Path = p
	err = s.fitMTU(p.Dst.Is6())
	return s.MTU, err
}

// ResolveNeighbour fills in the path's DstMAC as Dial and Resolve would, without
// opening a link.
func ResolveNeighbour(ctx context.Context, p *route.Path, o Options) error {
	s, err := newNode(o)
	if err != nil {
		return err
	}
	if err := checkWire(p, &o); err != nil {
		return err
	}
	if s.neighbours, err = route.OpenNeighbours(p); err != nil {
		return err
	}
	defer s.neighbours.Close()
	s.Path = p
	p.DstMAC, err = s.Resolve(ctx)
	return err
}

// Locate returns the path record for a host. If only the next hop's MAC address
// cannot be found, it returns the rest with the error.
func Locate(ctx context.Context, host string, o Options) (*PathRecord, error) {
	p, err := FindPath(ctx, host, &o)
	if err != nil {
		return nil, err
	}
	r := &PathRecord{
		Interface: p.Routed.Name, Wire: p.Wire.Name, SrcIP: p.Src, DstIP: p.Dst, NextHop: p.NextHop,
		SrcMAC: net.HardwareAddr(p.SrcMAC[:]).String(), Neighbour: route.State(p), VLAN: p.VLAN,
		SGID: netip.AddrFrom16(p.Src.As16()), DGID: netip.AddrFrom16(p.Dst.As16()),
		LinkMTU: p.MTU, RateGbps: float64(p.Wire.Speed) / 1e9, Local: p.Local,
	}
	if r.PathMTU, err = FitMTU(p, o); err != nil {
		return nil, err
	}
	if p.Local && o.NextHopMAC == nil {
		r.DstMAC = r.SrcMAC
	} else if err = ResolveNeighbour(ctx, p, o); err == nil {
		r.DstMAC = net.HardwareAddr(p.DstMAC[:]).String()
	}
	return r, err
}
