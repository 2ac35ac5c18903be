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

// socketOpener opens the AF_XDP socket of a port.
type socketOpener func(xsk.Config) (xdpQueue, error)

func openXDP(c *Config) (hub.Config, error) {
	return c.openSteered(func(config xsk.Config) (xdpQueue, error) { return xsk.Open(config) })
}

func openAsavie(c *Config) (hub.Config, error) {
	return c.openSteered(func(config xsk.Config) (xdpQueue, error) { return asavie.Open(config) })
}

// openSteered attaches the XDP program and puts a socket on every queue of the NIC.
func (c *Config) openSteered(open socketOpener) (hub.Config, error) {
	// Above this MTU a frame, its headroom and the kernel's own data exceed a page.
	const largestSingleBufferMTU = 3498
	program, err := steer.Load(c.Addresses, c.Interface.Queues, c.Interface.MTU > largestSingleBufferMTU)
	c.Trace.Step("load", err, trace.Text("addresses", fmt.Sprint(c.Addresses)), trace.Int("queues", c.Interface.Queues))
	if err != nil {
		return hub.Config{}, err
	}
	parts := hub.Config{
		Info:    datapath.Info{Mode: datapath.ModeZeroCopy},
		Filter:  program,
		Closers: []func() error{program.Close},
	}
	err = program.Attach(c.Interface)
	c.Trace.Step("attach", err, trace.Text("iface", c.Interface.Name))
	if err == nil {
		err = c.openPorts(&parts, program, open)
	}
	if err == nil {
		err = c.openListeners(&parts, program)
	}
	if err != nil {
		return hub.Config{}, errors.Join(err, parts.Close())
	}
	return parts, nil
}

func (c *Config) openPorts(parts *hub.Config, program *steer.Program, open socketOpener) error {
	for _, queue := range c.Queues {
		config := xsk.Config{
			Interface: c.Interface, Queue: queue, ZeroCopy: c.ZeroCopy, BusyPoll: c.BusyPoll,
			RxBuffers: c.RxBuffers, LargestFrame: c.LargestFrame, Trace: c.Trace,
		}
		socket, err := open(config)
		if err != nil {
			return err
		}
		parts.Queues = append(parts.Queues, c.Trace.Wrap(socket, queue))
		if socket.Mode() != datapath.ModeZeroCopy {
			parts.Info.Mode = socket.Mode()
		}
		if err := register(program, &config, socket.FD()); err != nil {
			return err
		}
	}
	return nil
}

// openListeners opens the queues that have no port. They listen in copy mode, which
// leaves the driver's queue as it is, and share the buffers of about two ports.
func (c *Config) openListeners(parts *hub.Config, program *steer.Program) error {
	const leastBuffers = 128
	listeners := c.Interface.Queues - len(c.Queues)
	buffers := c.RxBuffers
	for buffers*listeners > 2*c.RxBuffers && buffers > leastBuffers {
		buffers /= 2
	}
	for queue := range c.Interface.Queues {
		if slices.Contains(c.Queues, queue) {
			continue
		}
		config := xsk.Config{
			Interface: c.Interface, Queue: queue, ZeroCopy: xsk.ZeroCopyOff, ReceiveOnly: true,
			RxBuffers: buffers, LargestFrame: c.LargestFrame, Trace: c.Trace,
		}
		socket, err := xsk.Open(config)
		if err != nil {
			return err
		}
		parts.Listeners = append(parts.Listeners, c.Trace.Wrap(socket, queue))
		if err := register(program, &config, socket.FD()); err != nil {
			return err
		}
	}
	return nil
}

func register(program *steer.Program, config *xsk.Config, fd int) error {
	err := program.Register(config.Queue, fd)
	config.Step("register", err)
	return err
}
