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
	"fmt"
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
)

// ZeroCopy is how much the caller wants zero-copy mode. The link's Info tells which
// mode was granted.
type ZeroCopy uint8

// The choices.
const (
	ZeroCopyAuto    ZeroCopy = iota // zero-copy if the driver has it, else copy mode
	ZeroCopyRequire                 // zero-copy, or datapath.ErrNoZeroCopy
	ZeroCopyOff                     // copy mode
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
	// RxBuffers is the least number of frames that can wait for a port: a power of two, 2,048 by default.
	RxBuffers int
	// CarrierTimeout is how long Open waits for carrier, ten seconds by default.
	CarrierTimeout time.Duration
	// Screen, if set, judges the connect requests, which the host then gets too.
	Screen datapath.Screen
	// Trace, if set, is told the set-up and the work of the rings.
	Trace *trace.Log
	// Yield makes datapath.ClaimRest leave its frames to the host for as long as a socket there has
	// UDP port 4791, as Soft-RoCE and package packet do.
	Yield bool
	// Log, if set, is told when the NIC does less than it could.
	Log func(message string)
}

// ErrSpansBuffers is matched by the error of a link whose frames are too long for one buffer, where the
// kernel or Options.Asavie cannot chain buffers.
var ErrSpansBuffers = fmt.Errorf("frames of over %d bytes span buffers", pageChunk-headroom)

// Open opens a link in the network namespace of the calling thread, and waits for
// carrier. ctx can end that wait, and has no effect on the open link.
//
// The error may match ErrPermission, ErrBusy, ErrNoZeroCopy or ErrLinkDown of package
// datapath. The link is also a datapath.Diverter and a datapath.Listener.
func Open(ctx context.Context, o Options) (datapath.Link, error) {
	b, err := newBuilder(o, (*hub.Device).Prepare)
	if err == nil {
		err = b.build(b.device.Survey())
	}
	if err != nil {
		return nil, err
	}
	link, err := b.device.Start(ctx, b.parts, o.CarrierTimeout)
	o.Trace.Step("carrier", err, trace.Text("iface", b.device.Name))
	return link, err
}

// ReceiveUDP takes the datagrams for a destination from the host, and hands them to take. The destination
// need not be an address of the host. take must not block, and the datagrams are valid until it returns.
// ReceiveUDP holds the interface's XDP hook, and does not wait for carrier.
func ReceiveUDP(o Options, to netip.AddrPort, take func([]datapath.Datagram)) (datapath.Receiver, error) {
	b, err := newBuilder(o, (*hub.Device).Find)
	if err == nil {
		err = b.build(b.device.Survey())
	}
	if err != nil {
		return nil, err
	}
	return hub.NewReceiver(b.parts, to, take)
}

// PlanFor returns how Open would run. It opens nothing, and needs no privileges.
func PlanFor(o Options) (*Plan, error) {
	b, err := newBuilder(o, (*hub.Device).Find)
	if err != nil {
		return nil, err
	}
	return newPlan(b.device.Survey(), b.needs()), nil
}
