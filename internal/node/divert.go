package node

import (
	"errors"
	"net/netip"

	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/link/hub"
)

// Divert takes datagrams that arrive on the node's link from the host, as link.Diverter does.
func (s *Node) Divert(addresses []netip.Addr, port uint16, take func([]link.Datagram)) (release func(), err error) {
	if link, ok := s.link.(link.Diverter); ok {
		return link.Divert(addresses, port, take)
	}
	return nil, errors.ErrUnsupported
}

// DivertAdmitted follows a Divert that has succeeded, as in link.Diverter.
func (s *Node) DivertAdmitted(to netip.AddrPort, socket int) (link.Admission, error) {
	return s.link.(link.Diverter).DivertAdmitted(to, socket)
}

// Tap opens an interface for the datagrams to one destination, with the node's choice of
// backend. The node's own interface needs one only where Divert is unsupported.
func (s *Node) Tap(wire *nic.Interface, to netip.AddrPort, take func([]link.Datagram)) (*hub.Tap, error) {
	c := s.linkConfig(s.Options.asSender())
	c.Interface = wire
	c.Queues = []int{0} // the others come through the spill ring
	c.Addresses = nil
	c.BusyPoll = false
	if wire.Index == s.Path.Wire.Index {
		c.Kind = backend.Packet
	}
	return backend.OpenTap(c, to, take)
}
