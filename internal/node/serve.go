package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// Serve opens an interface to accept connections on its addresses, or on SrcIP
// alone if that is set. It fills in the Flow, MTU and Allows of config.Listen.
func Serve(ctx context.Context, o Options, config endpoint.Config) (*Node, error) {
	s, err := newNode(o)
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
	s, err := newNode(o)
	if err != nil || o.inMemory() {
		return err
	}
	return s.findInterface()
}

func (s *Node) serve(ctx context.Context, config endpoint.Config) error {
	o := &s.Options
	if o.Network != nil && !o.Address.IsValid() {
		o.Address = o.Network.NewAddress(netip.Addr{})
	}
	if o.inMemory() {
		s.Path = pathWithoutInterface(o)
		s.Addresses = []netip.Addr{o.Address}
	} else if err := s.findInterface(); err != nil {
		return err
	}
	if o.wired() {
		if err := s.holdAddresses(); err != nil {
			return err
		}
	}
	// A device may have a path MTU that the link cannot carry, and send only frames that fit.
	ipv6, asked := !slices.ContainsFunc(s.Addresses, netip.Addr.Is4), roce.MTU(o.MTU)
	if asked > roce.LargestMTU(s.Path.MTU, ipv6) {
		o.MTU = 0
	}
	if err := s.fitMTU(ipv6); err != nil {
		return err
	}
	config.Listen.MTU = s.MTU
	s.MTU = max(s.MTU, asked)
	config.Listen.FixedMTU = s.MTU
	if err := s.settleAdmission(); err != nil {
		return err
	}
	// Enough for the windows of some senders, within 16 MiB a queue in copy mode.
	rxBuffers := 8192
	if s.MTU > roce.MaxMTU/4 {
		rxBuffers /= 2
	}
	if err := s.openLink(ctx, role{rxBuffers: rxBuffers, yield: true}); err != nil {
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
	config.Listen.Allows = s.allows
	var told sync.Map // each worker tells each reason once
	config.Listen.Refused = func(why endpoint.Refusal, text string) {
		if _, again := told.LoadOrStore(why, true); !again {
			o.Notice(text)
		}
	}
	if o.wired() {
		s.followAsCollector()
	}
	return s.startWorkers(ctx, config)
}

// holdAddresses keeps a second collector off the node's addresses, as the two would
// share out each sender's frames.
func (s *Node) holdAddresses() error {
	for _, addr := range s.Addresses {
		lock, err := s.holdAddress(addr)
		if err != nil {
			return err
		}
		s.closers = append(s.closers, lock)
	}
	return nil
}

func (s *Node) holdAddress(addr netip.Addr) (io.Closer, error) {
	lock, err := files.TakeName(fmt.Sprintf("collect/%d/%v", s.Path.Wire.Index, addr))
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("%v on %s is %w by another collector; stop it, or give each a %v of its own",
			addr, s.Path.Routed.Name, datapath.ErrBusy, option.SrcIP)
	}
	if err != nil {
		return nil, fmt.Errorf("reserve %v for this collector: %w", addr, err)
	}
	return lock, nil
}

func (s *Node) findInterface() error {
	o := &s.Options
	switch {
	case o.Backend == scenario.Null:
		return usage.Errorf("%v null receives nothing; a collector needs xdp, asavie or packet", option.Backend)
	case o.Interface == "":
		return usage.Errorf("name the interface to serve with %v; `rocegen devices` lists them", option.Interface)
	}
	iface, err := nic.ByName(o.Interface)
	if err != nil {
		return err
	}
	s.Path, err = route.On(iface)
	if err != nil {
		return err
	}
	prefixes, err := s.Path.Routed.Addresses()
	if err != nil {
		return err
	}
	for _, prefix := range prefixes {
		if !slices.Contains(s.Addresses, prefix.Addr()) {
			s.Addresses = append(s.Addresses, prefix.Addr())
		}
	}
	if o.Address.IsValid() {
		s.Path.Foreign = !slices.Contains(s.Addresses, o.Address)
		s.Addresses = []netip.Addr{o.Address}
	}
	if err := s.Path.Attach(o.MAC, o.VLAN); err != nil {
		return err
	}
	if len(s.Addresses) == 0 {
		return usage.Errorf("%s has no address to serve; give it one, or choose one with %v", iface.Name, option.SrcIP)
	}
	return checkWire(s.Path, o)
}
