// Package rocegen sends DTA telemetry and plain RDMA WRITEs over RoCEv2, and
// collects them, from inside a Go program or test.
//
// [Dial] connects a [Sender] to a collector, and [StartCollector] starts a
// [Collector]. On a real interface both need the privileges of the rocegen
// command. On a [Network] they need none, and still exchange real frames.
//
// This package owns only the public face: the commands drive the same sender and
// collector underneath.
package rocegen

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/station"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// The errors that errors.Is tells apart. An error's text names the cause and
// what to try next, with the command's flag for each option.
var (
	// ErrInvalid is a wrong option or report, or a call after Close.
	ErrInvalid = usage.Err
	// ErrPermission is a missing capability or too low a limit.
	ErrPermission = datapath.ErrPermission
	// ErrUnreachable is no route to the collector, or no answer to ARP.
	ErrUnreachable = route.ErrUnreachable
	// ErrRejected is a REJ, as when nothing listens on the port.
	ErrRejected = sender.ErrRejected
	// ErrSilent is no answer within the time-out.
	ErrSilent = sender.ErrSilent
	// ErrUnsuitable is a collector that cannot take what the options ask for.
	ErrUnsuitable = sender.ErrUnsuitable
	// ErrDisconnected is a DREQ from the collector.
	ErrDisconnected = sender.ErrDisconnected
	// ErrRefused is a fatal NAK.
	ErrRefused = sender.ErrRefused
)

// Primitive is a kind of DTA report.
type Primitive string

// The primitives.
const (
	KeyWrite     Primitive = "keywrite"
	Append       Primitive = "append"
	KeyIncrement Primitive = "keyincrement"
	Postcard     Primitive = "postcard"
	// Plain is for a Sender that only calls Write, on a region of any length.
	Plain Primitive = "write"
)

// Hash is a scheme for placing the copies of a key.
type Hash string

// The schemes.
const (
	// HashDTA is the Tofino's, bit for bit.
	HashDTA Hash = "dta"
	// HashIndependent places copies independently, so that they add redundancy.
	HashIndependent Hash = "independent"
)

// Transport is what a Sender does about loss.
type Transport string

// The transports.
const (
	// Reliable resends what is lost.
	Reliable Transport = "reliable"
	// Tofino never resends, and counts what is lost.
	Tofino Transport = "tofino"
	// Blind expects no answer.
	Blind Transport = "blind"
)

// Backend is a way of reaching an interface.
type Backend string

// The back ends. Without one, the first of XDP and Packet that works is taken.
const (
	XDP    Backend = "xdp"
	Asavie Backend = "asavie"
	Packet Backend = "packet"
)

// Network is a network in memory. The zero Network is ready for use.
type Network struct {
	links memory.Network
	hosts atomic.Uint32
}

// newAddress returns an address of the range that is kept for documentation.
func (n *Network) newAddress() netip.Addr {
	host := n.hosts.Add(1)
	return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 12: byte(host >> 24), byte(host >> 16), byte(host >> 8), byte(host)})
}

// Link says how to reach the wire. Every field may be left zero, but a collector
// needs an Interface or a Network. An interface is looked for in the network
// namespace of the calling thread.
type Link struct {
	// Network takes the place of an interface.
	Network *Network
	// Interface is by default that of the route to the collector.
	Interface string
	Backend   Backend
	// Queues lists NIC queues, with one worker each. The default is queue 0.
	Queues []int
	// Address is our own. By default it is the interface's, or a new IPv6 address
	// on a Network.
	Address netip.Addr
	VLAN    uint16
	// MTU is the path MTU, by default the largest that fits the link.
	MTU int
	// Timeout is how long silence is borne: 8 seconds by default.
	Timeout time.Duration
	// Inject makes faults, as the flag --inject does: "drop=1%,reply:drop=1%".
	Inject string
	// Log is told what is worth knowing and no error, from any goroutine.
	Log func(message string)
}

// named returns the value with that name, or 0 for the empty name.
func named[Value ~uint8, Name ~string](names []string, name Name) (Value, error) {
	i := slices.Index(names, string(name))
	if i < 0 && name != "" {
		return 0, usage.Errorf("%T %[1]q is none of %v", name, names)
	}
	return Value(max(0, i)), nil
}

func (h Hash) scheme() (*dta.Hash, error) {
	scheme, err := named[dta.Hash](dta.HashNames, h)
	if h == "" {
		return nil, nil
	}
	return &scheme, err
}

func (l *Link) options() (o station.Options, err error) {
	o = station.Options{Interface: l.Interface, Queues: l.Queues, SrcIP: l.Address.Unmap(), VLAN: l.VLAN, MTU: roce.MTU(l.MTU), Timeout: l.Timeout, Notice: l.Log}
	if l.Network != nil {
		if o.Network = &l.Network.links; !l.Address.IsValid() {
			o.SrcIP = l.Network.newAddress()
		}
	}
	const mostVLAN = 4094
	if l.VLAN > mostVLAN || l.Timeout < 0 {
		return o, usage.Errorf("VLAN is at most %d, and Timeout is not negative", mostVLAN)
	}
	if l.Backend != "" && !slices.Contains([]Backend{XDP, Asavie, Packet}, l.Backend) {
		return o, usage.Errorf("Backend %q is none of XDP, Asavie and Packet", l.Backend)
	}
	if o.Backend, err = named[backend.Kind](backend.Names, l.Backend); err == nil && l.Inject != "" {
		err = usage.Mark(o.Inject.Add(l.Inject))
	}
	return o, err
}
