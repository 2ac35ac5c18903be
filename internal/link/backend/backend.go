// Package backend owns the choice between the backends, and puts each one's
// sockets, program and watcher together into a Link.
package backend

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/link/hub"
	"github.com/rocegen/rocegen/internal/link/trace"
	"github.com/rocegen/rocegen/internal/link/xsk"
	"github.com/rocegen/rocegen/internal/usage"
)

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
	// Yield is that of steer.Config: it lets other programs on the host have RoCE too.
	Yield bool
	// Screen, if set, judges the connect requests, and the host then gets them too.
	Screen link.Screen
	// Patience is how long to wait for carrier.
	Patience time.Duration
	// Notice is told why Auto fell back, and of other things worth knowing.
	Notice func(text string)
	// Trace, if not nil, is told the set-up and the work of the rings.
	Trace *trace.Log

	// refuseLonger makes the ports refuse to send more than LargestFrame.
	refuseLonger bool
	// survey, if set, stands in for what the kernel says of the interface.
	survey *nic.Survey
}

// Open opens a link in the network namespace of the calling thread, and waits
// until it has carrier.
func Open(ctx context.Context, c Config) (datapath.Link, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	parts, err := c.openQueues()
	if err != nil {
		return nil, err
	}
	if table[c.Kind].onInterface {
		if err := c.watch(ctx, &parts); err != nil {
			return nil, errors.Join(err, parts.Close())
		}
	}
	parts.Addresses = c.Addresses
	parts.Screen = c.Screen
	parts.RxBuffers = max(parts.RxBuffers, c.RxBuffers)
	if c.refuseLonger {
		parts.LargestFrame = c.LargestFrame
	}
	h, err := hub.New(parts)
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Check returns what is wrong with the choice of backend and queues.
func (c *Config) Check() error {
	row := table[c.Kind]
	if c.ZeroCopy == xsk.ZeroCopyRequire && !row.zeroCopy {
		return usage.Errorf("Link.Backend %v has no zero-copy mode; "+
			"use Link.Backend xdp, or drop Link.ZeroCopy require", c.Kind)
	}
	for i, queue := range c.Queues {
		if slices.Contains(c.Queues[:i], queue) {
			return usage.Errorf("Link.Queues names queue %d twice", queue)
		}
		if row.onInterface && (queue < 0 || queue >= c.Interface.Queues) {
			return usage.Errorf("%s has no queue %d: its queues are 0 to %d; "+
				"change Link.Queues, or add queues with `ethtool -L %[1]s`",
				c.Interface.Name, queue, c.Interface.Queues-1)
		}
	}
	return nil
}

func (c *Config) openQueues() (hub.Config, error) {
	if table[c.Kind].onInterface {
		c.noticeRDMADevice()
	}
	if c.Kind != Auto {
		return c.openAs(c.Kind)
	}
	parts, xdpErr := c.openAs(XDP)
	if xdpErr == nil || c.ZeroCopy == xsk.ZeroCopyRequire {
		return parts, xdpErr
	}
	parts, err := c.openAs(Packet)
	if err == nil {
		c.Notice("falling back to the slower packet backend: " + xdpErr.Error())
	}
	return parts, err
}

func (c *Config) openAs(kind Kind) (hub.Config, error) {
	parts, err := table[kind].open(c)
	parts.Info.Backend = kind.String()
	return parts, err
}

func (c *Config) noticeRDMADevice() {
	if device, cure := c.Interface.RoCERival(); device != "" {
		c.Notice(fmt.Sprintf("%s has the RDMA device %s, which may consume the replies on UDP 4791; "+
			"if none come, run `%s`", c.Interface.Name, device, strings.Join(cure, "` and `")))
	}
}

// watch gives the parts the state of the interface, and waits until it has carrier.
func (c *Config) watch(ctx context.Context, parts *hub.Config) error {
	watcher, err := nic.Watch(c.Interface)
	if err != nil {
		return err
	}
	parts.Status = watcher.Status
	parts.Closers = append(parts.Closers, watcher.Close)
	err = watcher.AwaitCarrier(ctx, c.Patience)
	c.Trace.Step("carrier", err, trace.Text("iface", c.Interface.Name))
	return err
}
