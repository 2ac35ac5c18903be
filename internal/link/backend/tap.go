package backend

import (
	"fmt"
	"net/netip"

	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/link/afpacket"
	"github.com/rocegen/rocegen/internal/link/hub"
	"github.com/rocegen/rocegen/internal/link/xsk"
)

// OpenTap hands take the datagrams for a destination that arrive on an interface. The XDP
// backends take them from the host, and the packet backend can only copy them.
func OpenTap(c Config, to netip.AddrPort, take func([]link.Datagram)) (*hub.Tap, error) {
	parts, err := c.openTap(to)
	if err != nil {
		return nil, err
	}
	return hub.NewTap(parts, to, take)
}

func (c *Config) openTap(to netip.AddrPort) (hub.Config, error) {
	if c.Kind != Packet {
		parts, err := c.openAs(XDP)
		if err == nil || c.Kind != Auto || c.ZeroCopy == xsk.ZeroCopyRequire {
			return parts, err
		}
		c.Notice(fmt.Sprintf("falling back to the slower packet backend on %s: %v", c.Interface.Name, err))
	}
	const largestReport = 256 // with its headers; a longer frame is cut, and counts as malformed
	queues, err := afpacket.OpenQueues(afpacket.Config{
		Interface: c.Interface, Queues: 1, RxBuffers: c.RxBuffers, LargestFrame: largestReport,
		Filter: afpacket.DatagramsTo(to),
	})
	if err != nil {
		return hub.Config{}, err
	}
	return hub.Config{Listeners: []link.Queue{queues[0]}}, nil
}
