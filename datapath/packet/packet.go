// Package packet opens a link with an AF_PACKET socket. It is slower than package xdp,
// but takes only CAP_NET_RAW and works beside another XDP program.
//
// It takes no frame away from the host, which also gets those that a port has claimed.
// While the link is open it holds UDP port 4791 on the interface, if that is free, so
// that the host does not answer RoCEv2 frames with ICMP errors.
//
// The kernel picks the TX queue by the CPU that sends. To keep frames in order, Flush
// moves its thread to one CPU for the length of the call. A caller that has pinned its
// thread is spared that cost.
package packet

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/usage"
)

// Options says which link to open. Only Interface is required.
type Options struct {
	// Interface is the name of an Ethernet interface, such as "eth1".
	Interface string
	// Addresses are those that the link receives on. The default is those that the
	// interface has at Open. Nothing answers ARP for an address that the host lacks.
	Addresses []netip.Addr
	// LargestFrame is the length of the longest frame to send or receive. The default
	// is what the interface's MTU allows, up to 16 KiB.
	LargestFrame int
	// Ports is the number of sockets, 1 by default. The kernel spreads the incoming flows over them.
	Ports int
	// RxBuffers is the least number of frames that can wait for a port: a power of two, 2,048 by default.
	RxBuffers int
	// CarrierTimeout is how long Open waits for carrier, ten seconds by default.
	CarrierTimeout time.Duration
	// Screen, if set, judges the connect requests, which the host then gets too.
	Screen datapath.Screen
	// Trace, if set, is told the set-up and the work of the rings.
	Trace *trace.Log
}

// Open opens a link in the network namespace of the calling thread, and
// waits for carrier. ctx can end that wait, and has no effect on the
// open link. Several links can be open on one interface.
//
// The error may match ErrPermission or ErrLinkDown of package datapath.
func Open(ctx context.Context, o Options) (datapath.Link, error) {
	const mostPorts = 1024
	ports := cmp.Or(o.Ports, 1)
	if ports < 1 || ports > mostPorts {
		return nil, usage.Errorf("a link with AF_PACKET sockets has 1 to %d ports, not %d", mostPorts, ports)
	}
	d := hub.Device{Addresses: o.Addresses, LargestFrame: o.LargestFrame, RxBuffers: o.RxBuffers}
	if err := d.Prepare(o.Interface); err != nil {
		return nil, err
	}
	queues, err := openQueues(&d, ports, roceFilter)
	o.Trace.Step("bind", err, trace.Text("family", "AF_PACKET"), trace.Text("iface", d.Name),
		trace.Int("sockets", ports), trace.Int("rx", d.RxBuffers))
	if err != nil {
		return nil, err
	}
	parts := hub.Config{
		Info:    datapath.Info{Backend: "packet", Mode: datapath.ModePacket},
		Screen:  o.Screen,
		Closers: []func() error{holdPort(d.Interface)},
	}
	for i, queue := range queues {
		parts.Queues = append(parts.Queues, o.Trace.Wrap(queue, i))
	}
	link, err := d.Start(ctx, parts, o.CarrierTimeout)
	o.Trace.Step("carrier", err, trace.Text("iface", d.Name))
	return link, err
}

// ReceiveUDP hands take copies of the datagrams for a destination, which need not be an address of the
// host. The host gets them too. Of the options it reads Interface, LargestFrame and RxBuffers, and a longer
// frame may be cut. take must not block, and the datagrams are valid until it returns.
func ReceiveUDP(o Options, to netip.AddrPort, take func([]datapath.Datagram)) (datapath.Receiver, error) {
	d := hub.Device{LargestFrame: o.LargestFrame, RxBuffers: o.RxBuffers}
	if err := d.Find(o.Interface); err != nil {
		return nil, err
	}
	queues, err := openQueues(&d, 1, datagramsTo(to))
	if err != nil {
		return nil, err
	}
	return hub.NewReceiver(hub.Config{Queues: []hub.Queue{queues[0]}}, to, take)
}
