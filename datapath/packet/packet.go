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
	"context"
	"net/netip"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/link/backend"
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
}

// Open opens a link with one port, in the network namespace of the calling thread, and
// waits up to ten seconds for carrier. ctx can end that wait, and has no effect on the
// open link. Several links can be open on one interface.
//
// The error may match ErrPermission or ErrLinkDown of package datapath.
func Open(ctx context.Context, o Options) (datapath.Link, error) {
	return backend.OpenExported(ctx, o.Interface, backend.Config{
		Kind:         backend.Packet,
		Addresses:    o.Addresses,
		LargestFrame: o.LargestFrame,
	})
}
