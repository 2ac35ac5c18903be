package backend

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/link/asavie"
	"github.com/rocegen/rocegen/internal/link/hub"
	"github.com/rocegen/rocegen/internal/link/steer"
	"github.com/rocegen/rocegen/internal/link/trace"
	"github.com/rocegen/rocegen/internal/link/xsk"
)

type xdpQueue interface {
	trace.Queue
	Mode() datapath.Mode
}

// openXDP attaches the program and puts a socket on every queue of the NIC.
func (c *Config) openXDP() (parts hub.Config, err error) {
	// Above this MTU a frame, its headroom and the kernel's own data exceed a page.
	const largestSingleBufferMTU = 3498
	program, err := steer.Load(c.Addresses, c.Interface.Queues, c.Interface.MTU > largestSingleBufferMTU)
	if c.Trace.Step("load", err, trace.Text("addresses", fmt.Sprint(c.Addresses)), trace.Int("queues", c.Interface.Queues)) != nil {
		return parts, err
	}
	parts = hub.Config{
		Info:    datapath.Info{Backend: max(XDP, c.Kind).String(), Mode: datapath.ModeZeroCopy},
		Filter:  program,
		Closers: []func() error{program.Close},
	}
	if err = c.Trace.Step("attach", program.Attach(c.Interface), trace.Text("iface", c.Interface.Name)); err == nil {
		err = c.openSockets(&parts, program)
	}
	if err != nil {
		return hub.Config{}, errors.Join(err, parts.Close())
	}
	return parts, nil
}

func (c *Config) openSockets(parts *hub.Config, program *steer.Program) error {
	config := xsk.Config{Interface: c.Interface, ZeroCopy: c.ZeroCopy, RxBuffers: c.RxBuffers, LargestFrame: c.LargestFrame, BusyPoll: c.BusyPoll, Trace: c.Trace}
	for _, config.Queue = range c.Queues {
		socket, err := c.openSender(config)
		if err != nil {
			return err
		}
		parts.Queues = append(parts.Queues, c.Trace.Wrap(socket, config.Queue))
		if socket.Mode() != datapath.ModeZeroCopy {
			parts.Info.Mode = socket.Mode()
		}
		if err := config.Step("register", program.Register(config.Queue, socket.FD())); err != nil {
			return err
		}
	}
	// The other queues listen in copy mode, which leaves the driver's queue as it
	// is. They share the buffers of about two ports.
	const leastBuffers = 128
	config.ReceiveOnly, config.ZeroCopy, config.BusyPoll = true, xsk.ZeroCopyOff, false
	for others := c.Interface.Queues - len(c.Queues); config.RxBuffers*others > 2*c.RxBuffers && config.RxBuffers > leastBuffers; {
		config.RxBuffers /= 2
	}
	for config.Queue = range c.Interface.Queues {
		if slices.Contains(c.Queues, config.Queue) {
			continue
		}
		socket, err := xsk.Open(config)
		if err != nil {
			return err
		}
		parts.Listeners = append(parts.Listeners, c.Trace.Wrap(socket, config.Queue))
		if err := config.Step("register", program.Register(config.Queue, socket.FD())); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) openSender(config xsk.Config) (xdpQueue, error) {
	if c.Kind == Asavie {
		return asavie.Open(config)
	}
	return xsk.Open(config)
}
