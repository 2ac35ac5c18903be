package rocegen

import (
	"cmp"
	"io"
	"math"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/link/xsk"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/roce"
)

// Backend is a way of reaching an interface.
type Backend string

// The backends. Without one, the first of XDP and Packet that works is taken.
const (
	XDP    Backend = "xdp"
	Asavie Backend = "asavie"
	Packet Backend = "packet"
	// Null builds every frame and discards it. It needs no collector and no privilege.
	Null Backend = "null"
)

// ZeroCopy says whether AF_XDP may run in zero-copy mode.
type ZeroCopy string

// The choices. Without one, zero-copy is used where the driver grants it.
const (
	// ZeroCopyRequire fails where it is not granted.
	ZeroCopyRequire ZeroCopy = "require"
	ZeroCopyOff     ZeroCopy = "off"
)

// Network is a network in memory. The zero Network is ready for use.
type Network struct {
	// Lossless holds senders back while a receiver is behind, as priority flow control does.
	// Without it, a receiver drops what it has no room for. Set it before the first use.
	Lossless bool

	links node.Memory
	hosts atomic.Uint32
}

// newAddress returns an address of the range that is kept for documentation.
func (n *Network) newAddress() netip.Addr {
	host := n.hosts.Add(1)
	return netip.AddrFrom16([16]byte{
		0x20, 0x01, 0x0d, 0xb8, 12: byte(host >> 24), byte(host >> 16), byte(host >> 8), byte(host),
	})
}

// Link says how to reach the wire. Every field may be left zero, but a collector
// needs an Interface or a Network. An interface is looked for in the network
// namespace of the calling thread.
type Link struct {
	// Network takes the place of an interface.
	Network *Network
	// Interface is by default that of the route to the collector.
	Interface string
	Backend   Backend
	// Queues lists NIC queues, with one worker each. The default is queue 0.
	Queues []int
	// AllQueues takes the place of Queues: as many as the NIC has and there are CPUs for.
	AllQueues bool
	// Address is our own. By default it is the interface's, or a new IPv6 address
	// on a Network.
	Address netip.Addr
	VLAN    uint16
	// MTU is the path MTU, by default the largest that fits the link.
	MTU int
	// Timeout is how long silence is borne: 8 seconds by default.
	Timeout time.Duration
	// Inject makes faults, as the flag --inject does: "drop=1%,reply:drop=1%".
	Inject string
	// Log is told what is worth knowing and no error, from any goroutine.
	Log func(message string)

	ZeroCopy ZeroCopy
	// CPUs lists the CPU of each worker. By default they are near the NIC.
	CPUs []int
	// BusyPoll drives the queues from the workers, which then never sleep.
	BusyPoll bool
	// MAC is our own, by default the interface's. NextHopMAC is by default that of
	// the host's neighbour table.
	MAC, NextHopMAC net.HardwareAddr
	// PCP is the 802.1Q priority, and DSCP the differentiated services code point.
	PCP, DSCP uint8
	// ECN, if set, is the two ECN bits. By default a sender's frames are ECN-capable
	// under congestion control, and not otherwise.
	ECN *uint8
	// PKey is the partition key, 0xffff by default. Frames of other partitions are dropped.
	PKey uint16
	// Record gets the frames of both directions as a pcap file, which is complete
	// after Close.
	Record io.Writer
}

func (l *Link) options(c *checker) node.Options {
	const mostVLAN, mostPCP, mostDSCP, mostECN, macLen = 4094, 7, 63, 3, 6
	o := node.Options{
		Interface: l.Interface,
		Backend:   choose[backend.Kind](c, "Link.Backend", backend.Names, l.Backend),
		ZeroCopy:  choose[xsk.ZeroCopy](c, "Link.ZeroCopy", xsk.ZeroCopyNames, l.ZeroCopy),
		Queues:    l.Queues,
		AllQueues: l.AllQueues,
		CPUs:      l.CPUs,
		BusyPoll:  l.BusyPoll,
		SrcIP:     l.Address.Unmap(),
		SrcMAC:    l.MAC,
		DstMAC:    l.NextHopMAC,
		VLAN:      within(c, "Link.VLAN", l.VLAN, mostVLAN),
		PCP:       within(c, "Link.PCP", l.PCP, mostPCP),
		DSCP:      within(c, "Link.DSCP", l.DSCP, mostDSCP),
		ECN:       within(c, "Link.ECN", *cmp.Or(l.ECN, new(uint8)), mostECN),
		MTU:       roce.MTU(within(c, "Link.MTU", l.MTU, int(roce.MaxMTU))),
		PKey:      l.PKey,
		Timeout:   within(c, "Link.Timeout", l.Timeout, longest),
		Pcap:      l.Record,
		Notice:    l.log,
	}
	if l.PKey == 0x8000 {
		c.fault("the partition key 0x8000 names no partition; the low 15 bits must not be 0")
	}
	if l.AllQueues && len(l.Queues) > 0 {
		c.fault("Link.AllQueues takes the place of Link.Queues; give one of them")
	}
	for _, queue := range l.Queues {
		within(c, "each of Link.Queues", queue, math.MaxInt16)
	}
	for _, cpu := range l.CPUs {
		within(c, "each of Link.CPUs", cpu, math.MaxInt16)
	}
	if l.MAC != nil && len(l.MAC) != macLen || l.NextHopMAC != nil && len(l.NextHopMAC) != macLen {
		c.fault("Link.MAC and Link.NextHopMAC have %d bytes", macLen)
	}
	if l.Inject != "" {
		if err := o.Inject.Add(l.Inject); err != nil {
			c.fault("Link.Inject: %w", err)
		}
	}
	if l.Network != nil {
		if l.Backend == Null {
			c.fault("Link.Backend null discards its frames, and Link.Network carries them; give one of them")
		}
		o.Network = &l.Network.links
		if l.Network.Lossless {
			o.Network = node.Lossless{Memory: &l.Network.links}
		}
		if !l.Address.IsValid() {
			o.SrcIP = l.Network.newAddress()
		}
	}
	return o
}

func (l *Link) log(message string) {
	if l.Log != nil {
		l.Log(message)
	}
}
