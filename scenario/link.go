package scenario

import (
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
)

// Link says how to reach the wire. A collector needs an Interface, a Network or a Datapath.
// An interface is looked for in the network namespace of the calling thread.
type Link struct {
	// Interface is by default that of the route to the collector.
	Interface string
	// Network takes the place of an interface.
	Network *Network
	// Datapath is a link that the program has opened, and closes. It takes the place of Backend and
	// Queues, and each of its ports gets a worker. With an Interface, the addresses of the frames are
	// looked up there. Without one it needs an Address, and its MAC addresses are MAC and NextHopMAC.
	Datapath datapath.Link

	// Backend is Auto by default.
	Backend  Backend
	ZeroCopy ZeroCopy
	// Queues lists NIC queues, with one worker each. The default is queue 0.
	Queues []int
	// AllQueues takes the place of Queues: as many as the NIC has and there are CPUs for.
	AllQueues bool
	// CPUs lists the CPU of each worker. By default they are near the NIC.
	CPUs []int
	// BusyPoll drives the queues from the workers, which then never sleep.
	BusyPoll bool

	// Address is our own. By default it is the interface's, or a new one on a Network.
	Address netip.Addr
	// Sources, in place of Address, are the addresses of up to 1,024 senders that share the path.
	Sources []netip.Addr
	// MAC is our own, by default the interface's. NextHopMAC is by default that of
	// the host's neighbour table.
	MAC, NextHopMAC net.HardwareAddr
	VLAN            uint16
	// PCP is the 802.1Q priority, and DSCP the differentiated services code point.
	PCP, DSCP uint8
	// ECN, if set, is the two ECN bits. By default a sender's frames are ECN-capable
	// under congestion control, and not otherwise.
	ECN *uint8
	// PKey is the partition key, 0xffff by default. Frames of other partitions are dropped.
	PKey uint16
	// MTU is the path MTU, by default the largest that fits the link.
	MTU int
	// Timeout is how long silence is borne: 8 seconds by default.
	Timeout time.Duration

	// Inject makes faults, as the flag --inject does: "drop=1%,reply:drop=1%". InjectSeed decides
	// which frames they hit, and is by default the Seed of the load that Send is given.
	Inject     string
	InjectSeed uint64
	// Record gets the frames of both directions as a pcap file, which is complete after Close.
	Record io.Writer
	Trace  Trace
	// Log is told what is worth knowing and no error, from any goroutine.
	Log func(message string)
}

// Notice hands a message to Log, if that is set.
func (l *Link) Notice(message string) {
	if l.Log != nil {
		l.Log(message)
	}
}

// Trace is the log of what a link asks of the kernel and the device.
type Trace struct {
	// Out gets the log. Without it there is none.
	Out io.Writer
	// JSON makes each event a line of JSON.
	JSON bool
	// Frames, if set, is how many frames are logged in each direction before sampling starts,
	// in place of 10,000.
	Frames *uint64
	// OnTraffic, if set, is called before each event on a ring is written.
	OnTraffic func()
}

// Network is a network in memory. The zero Network is ready for use.
type Network struct {
	// Lossless holds senders back while a receiver is behind, as priority flow control does.
	// Without it, a receiver drops what it has no room for. Set it before the first use.
	Lossless bool

	links memory.Network
	hosts atomic.Uint32
}

// Open opens a link on the network.
func (n *Network) Open(addresses []netip.Addr, ports int) (datapath.Link, error) {
	return memory.Open(memory.Options{Network: &n.links, Addresses: addresses, Ports: ports, Lossless: n.Lossless})
}

// NewAddress returns another address of the ranges that are kept for documentation. It has
// the family of a peer's address, and is IPv6 if there is no peer.
func (n *Network) NewAddress(peer netip.Addr) netip.Addr {
	host := n.hosts.Add(1)
	if peer.Unmap().Is4() {
		return netip.AddrFrom4([4]byte{203, 0, 113, byte(host)})
	}
	return netip.AddrFrom16([16]byte{
		0x20, 0x01, 0x0d, 0xb8, 12: byte(host >> 24), byte(host >> 16), byte(host >> 8), byte(host),
	})
}
