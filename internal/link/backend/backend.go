// Package backend owns the choice between the back ends, and puts each one's
// sockets, program and watcher together into a Link.
package backend

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link/afpacket"
	"github.com/rocegen/rocegen/internal/link/hub"
	"github.com/rocegen/rocegen/internal/link/null"
	"github.com/rocegen/rocegen/internal/link/trace"
	"github.com/rocegen/rocegen/internal/link/xsk"
	"github.com/rocegen/rocegen/internal/usage"
)

// Kind is a back end.
type Kind uint8

// The back ends. Auto takes the first of XDP and Packet that works.
const (
	Auto Kind = iota
	XDP
	Asavie
	Packet
	Null
)

// Names lists the names of the back ends, by value.
var Names = []string{"auto", "xdp", "asavie", "packet", "null"}

func (k Kind) String() string { return Names[k] }

// Config says which link to open.
type Config struct {
	Kind Kind
	// Interface is nil for Null.
	Interface *nic.Interface
	// Queues lists the NIC queue of each port.
	Queues    []int
	Addresses []netip.Addr
	ZeroCopy  xsk.ZeroCopy
	BusyPoll  bool
	// RxBuffers is the number of receive buffers of each port, a power of two.
	RxBuffers int
	// LargestFrame is the length of the longest frame to send or receive.
	LargestFrame int
	// Patience is how long to wait for carrier.
	Patience time.Duration
	// Notice is told why Auto fell back, and of other things worth knowing.
	Notice func(text string)
	// Trace, if not nil, is told the set-up and the work of the rings.
	Trace *trace.Log
}

// Open opens a link in the network namespace of the calling thread, and waits
// until it has carrier.
func Open(ctx context.Context, c Config) (datapath.Link, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	if c.Kind == Null {
		parts := hub.Config{Info: datapath.Info{Backend: Null.String(), Mode: datapath.ModeNull}}
		for _, queue := range c.Queues {
			parts.Queues = append(parts.Queues, c.Trace.Wrap(nullRings{null.New()}, queue))
		}
		_ = c.Trace.Step("null", nil, trace.Int("queues", len(c.Queues))) // it asks nothing of the kernel
		return link(parts)
	}
	if device := c.Interface.RDMADevice(); device != "" {
		c.Notice(fmt.Sprintf("%s has the RDMA device %s, which may consume the replies on UDP 4791; if none come, run "+
			"`devlink dev param set pci/%s name enable_roce value false cmode driverinit` and `devlink dev reload pci/%[3]s`",
			c.Interface.Name, device, c.Interface.Bus))
	}
	parts, err := c.openQueues()
	if err != nil {
		return nil, err
	}
	watcher, err := nic.Watch(c.Interface)
	if err == nil {
		parts.Addresses, parts.Status, parts.Closers = c.Addresses, watcher.Status, append(parts.Closers, watcher.Close)
		err = c.Trace.Step("carrier", watcher.AwaitCarrier(ctx, c.Patience), trace.Text("iface", c.Interface.Name))
	}
	if err != nil {
		return nil, errors.Join(err, parts.Close())
	}
	return link(parts)
}

// nullRings shows a null queue to the trace. All that it publishes completes at once.
type nullRings struct{ *null.Queue }

func (q nullRings) Rings() trace.Rings {
	return trace.Rings{Arena: &q.Arena, Producer: q.Completed, Consumer: q.Completed, Completed: q.Completed}
}

func link(parts hub.Config) (datapath.Link, error) {
	h, err := hub.New(parts)
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (c *Config) check() error {
	if c.ZeroCopy == xsk.ZeroCopyRequire && (c.Kind == Packet || c.Kind == Null) {
		return usage.Errorf("Link.Backend %v has no zero-copy mode; use Link.Backend xdp, or drop Link.ZeroCopy require", c.Kind)
	}
	for i, queue := range c.Queues {
		if slices.Contains(c.Queues[:i], queue) {
			return usage.Errorf("Link.Queues names queue %d twice", queue)
		}
		if c.Kind != Null && (queue < 0 || queue >= c.Interface.Queues) {
			return usage.Errorf("%s has no queue %d: its queues are 0 to %d; change Link.Queues, or add queues with `ethtool -L %[1]s`",
				c.Interface.Name, queue, c.Interface.Queues-1)
		}
	}
	return nil
}

func (c *Config) openQueues() (hub.Config, error) {
	if c.Kind == Packet {
		return c.openPacket()
	}
	parts, err := c.openXDP()
	if err == nil || c.Kind != Auto || c.ZeroCopy == xsk.ZeroCopyRequire {
		return parts, err
	}
	parts, packetErr := c.openPacket()
	if packetErr == nil {
		c.Notice("falling back to the slower packet back end: " + err.Error())
	}
	return parts, packetErr
}

func (c *Config) openPacket() (hub.Config, error) {
	queues, err := afpacket.OpenQueues(afpacket.Config{
		Interface: c.Interface, Queues: len(c.Queues), RxBuffers: c.RxBuffers, LargestFrame: c.LargestFrame,
	})
	if c.Trace.Step("bind", err, trace.Text("family", "AF_PACKET"), trace.Text("iface", c.Interface.Name), trace.Int("sockets", len(c.Queues)), trace.Int("rx", c.RxBuffers)) != nil {
		return hub.Config{}, err
	}
	for i, queue := range queues {
		queues[i] = c.Trace.Wrap(queue.(trace.Queue), c.Queues[i])
	}
	return hub.Config{
		Info:    datapath.Info{Backend: Packet.String(), Mode: datapath.ModePacket},
		Queues:  queues,
		Closers: []func() error{afpacket.Hush(c.Interface)},
	}, nil
}
