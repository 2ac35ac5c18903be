package station

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// Serve opens an interface to accept connections on its addresses, or on SrcIP
// alone if that is set. It fills in the Flow and MTU of config.Listen.
func Serve(ctx context.Context, o Options, config endpoint.Config) (*Station, error) {
	s, err := newStation(o)
	if err != nil {
		return nil, err
	}
	if err := s.serve(ctx, config); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// CheckServe returns the error that Serve would give for the interface, and opens
// nothing.
func CheckServe(o Options) error {
	s, err := newStation(o)
	if err != nil || o.Network != nil {
		return err
	}
	return s.findInterface()
}

func (s *Station) serve(ctx context.Context, config endpoint.Config) error {
	o := &s.Options
	if o.Network != nil {
		s.Path = wireless(o)
		s.Addresses = []netip.Addr{o.SrcIP}
	} else if err := s.findInterface(); err != nil {
		return err
	}
	if err := s.fitMTU(!slices.ContainsFunc(s.Addresses, netip.Addr.Is4)); err != nil {
		return err
	}
	// Enough for the windows of some senders, within 16 MiB a queue.
	rxBuffers := 8192
	if o.MTU > roce.MaxMTU/4 {
		rxBuffers /= 2
	}
	if err := s.openLink(ctx, rxBuffers); err != nil {
		return err
	}
	if s.Path.Foreign {
		agent, err := route.StartAgent(s.Path, s.Addresses)
		if err != nil {
			return err
		}
		s.closers = append(s.closers, agent)
	}
	config.Listen.Flow = s.Flow()
	config.Listen.MTU = o.MTU
	return s.startWorkers(ctx, config)
}

func (s *Station) findInterface() error {
	o := &s.Options
	switch {
	case o.Backend == backend.Null:
		return usage.Errorf("Link.Backend null receives nothing; a collector needs xdp, asavie or packet")
	case o.Interface == "":
		return usage.Errorf("name the interface to serve with Link.Interface; `rocegen devices` lists them")
	}
	iface, err := nic.ByName(o.Interface)
	if err != nil {
		return err
	}
	prefixes, err := iface.Addresses()
	if err != nil {
		return err
	}
	for _, prefix := range prefixes {
		s.Addresses = append(s.Addresses, prefix.Addr())
	}
	s.Path = &route.Path{Routed: iface}
	if o.SrcIP.IsValid() {
		s.Path.Foreign = !slices.Contains(s.Addresses, o.SrcIP)
		s.Addresses = []netip.Addr{o.SrcIP}
	}
	if err := s.Path.Attach(o.SrcMAC, o.VLAN); err != nil {
		return err
	}
	if len(s.Addresses) == 0 {
		return usage.Errorf("%s has no address to serve; give it one, or choose one with Link.Address", iface.Name)
	}
	return checkWire(s.Path, o)
}
