package node

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/packet"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/scenario"
)

// Divert takes the datagrams for a UDP port of some addresses from the host as they arrive on the node's
// link, and hands them to take. The error is errors.ErrUnsupported if the backend cannot do that.
func (s *Node) Divert(addresses []netip.Addr, port uint16, take func([]datapath.Datagram)) (release func(), err error) {
	if diverter, ok := s.link.(datapath.Diverter); ok {
		return diverter.Divert(addresses, port, take)
	}
	return nil, errors.ErrUnsupported
}

// DivertAdmitted follows a Divert that has succeeded. It adds a destination whose flows are taken only
// once the firewall has let them through to the socket.
func (s *Node) DivertAdmitted(to netip.AddrPort, socket int) (datapath.Admission, error) {
	return s.link.(datapath.Diverter).DivertAdmitted(to, socket)
}

// Interception hands over the datagrams for one destination on one interface.
type Interception struct {
	datapath.Receiver
	// Copied says that the host gets the datagrams too, as the packet backend cannot take them away.
	Copied bool
}

// Intercept opens an interface for the datagrams to one destination, with the node's choice of
// backend. The node's own interface needs that only where Divert is unsupported.
func (s *Node) Intercept(wire *nic.Interface, to netip.AddrPort, take func([]datapath.Datagram)) (Interception, error) {
	o := &s.Options
	x := s.linkOptions(wire, o.asSender())
	x.Queues, x.Addresses, x.BusyPoll, x.Asavie = nil, nil, false, false // other queues come through the spill ring
	if o.Backend != scenario.Packet && wire.Index != s.Path.Wire.Index {
		receiver, err := xdp.ReceiveUDP(x, to, take)
		if !o.fallsBack(err) {
			return Interception{Receiver: receiver}, adviseXDP(err)
		}
		o.Notice(fmt.Sprintf("falling back to the slower packet backend on %s: %v", wire.Name, adviseXDP(err)))
	}
	const largestReport = 256 // with its headers; a longer frame is cut, and counts as malformed
	receiver, err := packet.ReceiveUDP(
		packet.Options{Interface: wire.Name, LargestFrame: largestReport, RxBuffers: x.RxBuffers}, to, take)
	return Interception{Receiver: receiver, Copied: true}, advisePacket(err)
}
