// Package xdp opens a link with AF_XDP sockets, the fastest way to a NIC.
//
// Open attaches an XDP program, which takes only the frames that a port has claimed
// and leaves all others to the host. It never replaces another program, and the kernel
// detaches it when the process ends, however it ends. Many drivers reset the link for
// some seconds when a program is attached or detached.
//
// It takes root, or CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF with enough locked memory.
// Open raises the process's RLIMIT_MEMLOCK as far as it may. On a NIC that is also an
// RDMA device, the hardware may consume RoCEv2 frames before the program sees them.
package xdp

import (
	"context"
	"net/netip"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/link/xsk"
	"github.com/rocegen/rocegen/internal/usage"
)

// ZeroCopy is how much the caller wants zero-copy mode. The link's Info tells which
// mode was granted.
type ZeroCopy uint8

// The choices.
const (
	ZeroCopyAuto    = ZeroCopy(xsk.ZeroCopyAuto)    // zero-copy if the driver has it, else copy mode
	ZeroCopyRequire = ZeroCopy(xsk.ZeroCopyRequire) // zero-copy, or datapath.ErrNoZeroCopy
	ZeroCopyOff     = ZeroCopy(xsk.ZeroCopyOff)     // copy mode
)

// Options says which link to open. Only Interface is required.
type Options struct {
	// Interface is the name of an Ethernet interface, such as "eth1".
	Interface string
	// Queues has the NIC queue of each port. The default is one port, on queue 0.
	Queues []int
	// Addresses are those that the link receives on. The default is those that the
	// interface has at Open. Nothing answers ARP for an address that the host lacks.
	Addresses []netip.Addr
	// LargestFrame is the length of the longest frame to send or receive. The default
	// is what the interface's MTU allows, up to 16 KiB. Frames of more than 3,840
	// bytes span buffers, which takes Linux 6.6.
	LargestFrame int
	ZeroCopy     ZeroCopy
	// BusyPoll makes Flush and Receive drive the NIC's queue, in place of interrupts.
	BusyPoll bool
	// Asavie drives the ports' sockets through github.com/asavie/xdp. Frames then
	// cannot span buffers, drops on sending are not counted, and a queue stays bound
	// after Close, until the process exits. It is safe only on amd64.
	Asavie bool
}

// Open opens a link in the network namespace of the calling thread, and waits up to ten
// seconds for carrier. ctx can end that wait, and has no effect on the open link.
//
// The error may match ErrPermission, ErrBusy, ErrNoZeroCopy or ErrLinkDown of package
// datapath.
func Open(ctx context.Context, o Options) (datapath.Link, error) {
	if o.ZeroCopy > ZeroCopyOff {
		return nil, usage.Errorf("Options.ZeroCopy is %d; use ZeroCopyAuto, ZeroCopyRequire or ZeroCopyOff", o.ZeroCopy)
	}
	kind := backend.XDP
	if o.Asavie {
		kind = backend.Asavie
	}
	return backend.OpenExported(ctx, o.Interface, backend.Config{
		Kind:         kind,
		Queues:       o.Queues,
		Addresses:    o.Addresses,
		LargestFrame: o.LargestFrame,
		ZeroCopy:     xsk.ZeroCopy(o.ZeroCopy),
		BusyPoll:     o.BusyPoll,
	})
}
