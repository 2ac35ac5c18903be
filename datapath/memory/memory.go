// Package memory opens links on a network inside the process. They hand their frames
// to one another with no kernel and no privileges, which suits tests and examples.
//
// Flush delivers at once. A frame goes to the port that has claimed it, on each link
// that has its destination IP address, the sender's own included. MAC addresses are
// ignored. A port holds 131,072 unread frames or 16 MiB, and counts the rest as dropped.
//
// [OpenNull] opens a link that discards its frames, and [OpenConn] one that writes them to a connection.
package memory

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/internal/usage"
)

// Network joins links. The zero Network is ready for use.
type Network struct {
	mutex sync.RWMutex
	hubs  []*hub.Hub
}

// Options says which link to open.
type Options struct {
	// Network is the network to join. With nil, the link hears only itself.
	Network *Network
	// Addresses are those that the link receives on.
	Addresses []netip.Addr
	// Ports is the number of ports, at most 1,024. The default is 1.
	Ports int
	// Lossless makes Flush keep its frames pending while any port of the network is far
	// behind, so that none is dropped. Every port of the network must then be read.
	Lossless bool
}

// Open opens a link. It sends frames of up to 16 KiB.
func Open(o Options) (datapath.Link, error) {
	const mostPorts = 1024
	n := cmp.Or(o.Network, new(Network))
	ports := cmp.Or(o.Ports, 1)
	if ports < 1 || ports > mostPorts {
		return nil, usage.Errorf("a link in memory has 1 to %d ports, not %d", mostPorts, ports)
	}
	addresses, err := hub.PlainAddresses(o.Addresses)
	if err != nil {
		return nil, err
	}
	var h *hub.Hub
	config := hub.Config{Info: datapath.Info{Backend: "memory", Mode: datapath.ModeMemory}, Addresses: addresses}
	for i := range ports {
		config.Queues = append(config.Queues, &queue{network: n, hub: &h, index: i, lossless: o.Lossless})
	}
	config.Closers = append(config.Closers, func() error {
		n.mutex.Lock()
		defer n.mutex.Unlock()
		n.hubs = slices.DeleteFunc(n.hubs, func(other *hub.Hub) bool { return other == h })
		return nil
	})
	h, err = hub.New(config)
	if err != nil {
		return nil, err
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.hubs = append(n.hubs, h)
	return h, nil
}
