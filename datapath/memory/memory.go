// Package memory owns a network inside the process: links that hand their frames
// to one another, with no kernel and no privileges.
package memory

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/link/hub"
	"github.com/rocegen/rocegen/internal/link/null"
)

// Network joins links. The zero Network is ready for use.
type Network struct {
	mutex sync.RWMutex
	hubs  []*hub.Hub
}

// Open adds a link with the given addresses and number of ports.
func (n *Network) Open(addresses []netip.Addr, ports int) (datapath.Link, error) {
	var h *hub.Hub
	config := hub.Config{Info: datapath.Info{Backend: "memory", Mode: datapath.ModeMemory}, Addresses: addresses}
	for i := range ports {
		config.Queues = append(config.Queues, &queue{Queue: null.New(), network: n, index: i})
	}
	config.Closers = append(config.Closers, func() error {
		n.mutex.Lock()
		defer n.mutex.Unlock()
		n.hubs = slices.DeleteFunc(n.hubs, func(other *hub.Hub) bool { return other == h })
		return nil
	})
	h, err := hub.New(config)
	if err != nil {
		return nil, err
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.hubs = append(n.hubs, h)
	return h, nil
}

// queue shows its frames to every link before it discards them.
type queue struct {
	*null.Queue
	network *Network
	index   int
	frames  [][]byte
}

func (q *queue) Flush() (pending int, err error) {
	if q.Pending() == 0 {
		return 0, nil
	}
	q.frames = q.frames[:0]
	for i := q.Completed; i != q.Produced; i++ {
		q.frames = append(q.frames, q.Buffer(i))
	}
	q.network.mutex.RLock()
	defer q.network.mutex.RUnlock()
	for _, h := range q.network.hubs {
		h.Deliver(q.frames, q.index)
	}
	return q.Queue.Flush()
}
