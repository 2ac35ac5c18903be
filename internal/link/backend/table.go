package backend

import (
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/link/afpacket"
	"github.com/rocegen/rocegen/internal/link/hub"
	"github.com/rocegen/rocegen/internal/link/null"
	"github.com/rocegen/rocegen/internal/link/trace"
)

// Kind is a backend: an index of the table.
type Kind uint8

// The backends. Auto takes the first of XDP and Packet that works.
const (
	Auto Kind = iota
	XDP
	Asavie
	Packet
	Null
)

// row is all that the rest of the program knows of a backend.
type row struct {
	name string
	// open returns a queue for each of Config.Queues, the mode, and what else has to
	// be closed. On an error it leaves nothing open.
	open func(*Config) (hub.Config, error)
	// onInterface says that it uses Config.Interface, and so has carrier to wait for.
	onInterface bool
	// zeroCopy says that it may be granted zero-copy mode.
	zeroCopy bool
}

var table = []row{
	Auto:   {name: "auto", onInterface: true, zeroCopy: true},
	XDP:    {name: "xdp", open: openXDP, onInterface: true, zeroCopy: true},
	Asavie: {name: "asavie", open: openAsavie, onInterface: true, zeroCopy: true},
	Packet: {name: "packet", open: openPacket, onInterface: true},
	Null:   {name: "null", open: openNull},
}

// Names lists the names of the backends, by value.
var Names = func() (names []string) {
	for _, r := range table {
		names = append(names, r.name)
	}
	return names
}()

func (k Kind) String() string { return Names[k] }

func openNull(c *Config) (hub.Config, error) {
	parts := hub.Config{Info: datapath.Info{Mode: datapath.ModeNull}}
	for _, queue := range c.Queues {
		parts.Queues = append(parts.Queues, c.Trace.Wrap(null.New(), queue))
	}
	c.Trace.Step("null", nil, trace.Int("queues", len(c.Queues))) // it asks nothing of the kernel
	return parts, nil
}

func openPacket(c *Config) (hub.Config, error) {
	queues, err := afpacket.OpenQueues(afpacket.Config{
		Interface: c.Interface, Queues: len(c.Queues), RxBuffers: c.RxBuffers, LargestFrame: c.LargestFrame,
	})
	c.Trace.Step("bind", err, trace.Text("family", "AF_PACKET"), trace.Text("iface", c.Interface.Name),
		trace.Int("sockets", len(c.Queues)), trace.Int("rx", c.RxBuffers))
	if err != nil {
		return hub.Config{}, err
	}
	parts := hub.Config{
		Info:    datapath.Info{Mode: datapath.ModePacket},
		Closers: []func() error{afpacket.HoldPort(c.Interface)},
	}
	for i, queue := range queues {
		parts.Queues = append(parts.Queues, c.Trace.Wrap(queue, c.Queues[i]))
	}
	return parts, nil
}
