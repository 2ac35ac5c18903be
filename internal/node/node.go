// Package node owns our end of the wire, for a sender and for a collector
// alike. A node, as in Ethernet's own terms, is one attachment to a network:
// here an open Link, with recording and faults on its ports and a worker on each.
//
// Dial and Serve work in the network namespace of the calling thread. What they
// return can then be used from any thread.
package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/fault"
	"github.com/rocegen/rocegen/internal/host"
	"github.com/rocegen/rocegen/internal/host/admission"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/link/record"
	"github.com/rocegen/rocegen/internal/link/trace"
	"github.com/rocegen/rocegen/internal/link/xsk"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// DefaultTimeout is how long silence is borne.
const DefaultTimeout = 8 * time.Second

// ECNCapable is the value of the ECN bits that lets a switch mark a frame.
const ECNCapable = 2

// Network stands in for an interface and its backend.
type Network interface {
	Open(addresses []netip.Addr, ports int) (datapath.Link, error)
}

// Memory is a Network inside the process. The zero Memory is ready for use.
type Memory struct{ links memory.Network }

// Open implements Network.
func (m *Memory) Open(addresses []netip.Addr, ports int) (datapath.Link, error) {
	return memory.Open(memory.Options{Network: &m.links, Addresses: addresses, Ports: ports})
}

// Lossless is a Memory that holds senders back while a receiver is behind.
type Lossless struct{ *Memory }

// Open implements Network.
func (l Lossless) Open(addresses []netip.Addr, ports int) (datapath.Link, error) {
	return memory.Open(memory.Options{Network: &l.links, Addresses: addresses, Ports: ports, Lossless: true})
}

// Options says how to reach the wire. The zero value of each means "find out".
type Options struct {
	Interface string
	Queues    []int
	// AllQueues takes the place of Queues: as many as the NIC has and there are CPUs for.
	AllQueues bool
	CPUs      []int
	Backend   backend.Kind
	ZeroCopy  xsk.ZeroCopy
	BusyPoll  bool
	// RxBuffers is the number of receive buffers of a sender's queue, or 0 for
	// enough for ACKs.
	RxBuffers int
	// Network is nil for a real interface.
	Network Network
	// Scheduler, if set, runs the workers in place of a thread for each.
	Scheduler endpoint.Scheduler

	SrcIP netip.Addr
	// Sources, if there are several addresses to send from, has them all, and SrcIP is the
	// first. They share its path.
	Sources        []netip.Addr
	SrcMAC, DstMAC net.HardwareAddr
	VLAN           uint16
	PCP, DSCP, ECN uint8
	MTU            roce.MTU
	PKey           uint16
	// Allow, unless nil, is who may connect to a collector, in place of what the firewall lets in.
	Allow admission.Sources

	// Pcap gets the frames of both directions as they are on the wire: with the
	// faults on the way out, and before those on the way in.
	Pcap   io.Writer
	Inject fault.Rules
	// Wrap, if set, is put between each worker and all of that.
	Wrap func(datapath.Port) datapath.Port
	// Trace gets what is asked of the kernel and the device, if its Out is set.
	Trace trace.Options
	// Timeout is how long to wait for carrier, a neighbour or an answer.
	Timeout time.Duration
	// Notice is told what the user should know and that is no error. It may be
	// called from any goroutine.
	Notice func(text string)
}

// Node is an open link with a worker on each port.
type Node struct {
	// Options has its defaults filled in, and its MTU is the path MTU.
	Options Options
	Path    *route.Path
	Info    datapath.Info
	// Addresses are those that the node receives on.
	Addresses []netip.Addr
	Workers   []*endpoint.Worker
	// Admission is who may connect to a collector.
	Admission admission.Rule

	link           datapath.Link
	neighbours     *route.Neighbours
	requests       *admission.Requests // nil unless the firewall judges
	refusedClients atomic.Uint64
	firstRefusal   sync.Once
	closers        []io.Closer
	faults         []*fault.Port
	drops          *nic.Drops // nil without a wire
	vacate         func()     // tells the Go scheduler that the workers have ended
}

func newNode(o Options) (*Node, error) {
	if o.MTU != 0 && !o.MTU.Valid() {
		return nil, usage.Errorf("%v is the path MTU: 256, 512, 1024, 2048 or 4096, not %d", option.MTU, o.MTU)
	}
	if err := host.CheckWorkers(o.Queues); err != nil && !o.wired() {
		return nil, err
	}
	if len(o.Queues) == 0 {
		o.Queues = []int{0}
	}
	if o.Notice == nil {
		o.Notice = func(string) {}
	}
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	return &Node{Options: o, vacate: func() {}}, nil
}

// fitMTU settles the path MTU.
func (s *Node) fitMTU(ipv6 bool) error {
	o := &s.Options
	linkMTU := s.Path.MTU
	largest := roce.LargestMTU(linkMTU, ipv6)
	if want := max(o.MTU, roce.MinMTU); want > largest {
		return usage.Errorf("a path MTU of %d needs a link MTU of %d, and %s has %d; "+
			"lower %v, or raise the MTU on every hop with `ip link set %[3]s mtu %[2]d`",
			want, want.LinkMTU(ipv6), s.Path.Routed.Name, linkMTU, option.MTU)
	}
	if o.Backend == backend.Asavie {
		largest = min(largest, roce.MaxMTU/2) // it has no multi-buffer frames
	}
	o.MTU = cmp.Or(o.MTU, largest)
	return nil
}

// Flow returns the headers of the frames to the path's destination, but for the
// UDP source port.
func (s *Node) Flow() roce.Flow {
	const hopLimit = 64
	o := &s.Options
	p := s.Path
	return roce.Flow{
		SrcMAC: p.SrcMAC, DstMAC: p.DstMAC, Src: p.Src, Dst: p.Dst,
		HopLimit: hopLimit, TrafficClass: o.DSCP<<2 | o.ECN,
		VLAN: roce.Tag{Present: p.VLAN != 0 || o.PCP != 0, ID: p.VLAN, PCP: o.PCP},
	}
}

// role is what a sender's link and a collector's differ in.
type role struct {
	rxBuffers int
	yield     bool
}

func (s *Node) linkConfig(r role) backend.Config {
	const linkHeaders = 14 + 4
	o := &s.Options
	o.settleQueues(s.Path.Wire)
	return backend.Config{
		Kind: o.Backend, Interface: s.Path.Wire, Queues: o.Queues, Addresses: s.Addresses,
		ZeroCopy: o.ZeroCopy, BusyPoll: o.BusyPoll, Yield: r.yield,
		RxBuffers: r.rxBuffers, LargestFrame: linkHeaders + o.MTU.LinkMTU(true),
		Patience: o.Timeout, Notice: o.Notice,
	}
}

func (s *Node) openLink(ctx context.Context, r role) (err error) {
	o := &s.Options
	config := s.linkConfig(r)
	if o.Network != nil {
		s.link, err = o.Network.Open(s.Addresses, len(o.Queues))
	} else {
		if s.requests != nil {
			config.Screen = s.requests.Screen
		}
		config.Trace = s.startTrace(ctx)
		s.link, err = backend.Open(ctx, config)
	}
	if err != nil {
		return err
	}
	s.Info = s.link.Info()
	s.closers = append(s.closers, s.link)
	if !o.wired() {
		return nil
	}
	s.drops, err = nic.CountDrops(s.Path.Wire)
	if err == nil {
		s.closers = append(s.closers, s.drops)
	}
	return err
}

// startTrace returns nil if no trace is wanted. The trace closes after the link.
func (s *Node) startTrace(ctx context.Context) *trace.Log {
	o := s.Options.Trace
	if o.Out == nil {
		return nil
	}
	spool := record.NewSpool(ctx, o.Out, "trace events")
	o.Out = spool
	log := trace.New(o, decode.Ethernet)
	s.closers = append(s.closers, spool, log)
	return log
}

// placeWorkers returns the CPUs of each worker. Workers in memory are pinned only
// where the user says.
func (s *Node) placeWorkers(isCollector bool) ([][]int, error) {
	o := &s.Options
	if o.Network != nil && len(o.CPUs) == 0 {
		return make([][]int, len(o.Queues)), nil
	}
	return host.Place(host.Workers{
		Interface: s.Path.Wire, Queues: o.Queues, CPUs: o.CPUs, Collector: isCollector, BusyPoll: o.BusyPoll,
		Notice: o.Notice,
	})
}

// startWorkers starts an endpoint on each port, from the given config.
func (s *Node) startWorkers(ctx context.Context, config endpoint.Config) error {
	o := &s.Options
	cpus, err := s.placeWorkers(config.Listen != nil)
	if err != nil {
		return err
	}
	if o.Scheduler == nil {
		s.vacate = host.Occupy(len(o.Queues))
	}
	var pcap *record.Pcap
	if o.Pcap != nil {
		pcap = record.NewPcap(ctx, o.Pcap)
		s.closers = append(s.closers, pcap)
	}
	for i, port := range s.link.Ports() {
		if pcap != nil {
			port = pcap.Wrap(port)
		}
		if len(o.Inject.List) > 0 {
			s.faults = append(s.faults, o.Inject.Wrap(port, i, config.Listen != nil))
			port = s.faults[i]
		}
		if o.Wrap != nil {
			port = o.Wrap(port)
		}
		config.Port = port
		config.PKey = o.PKey
		scheduler := o.Scheduler
		if scheduler == nil {
			scheduler = endpoint.Thread{CPUs: cpus[i], BusyPoll: o.BusyPoll}
		}
		worker, err := endpoint.StartWorker(config, scheduler)
		if err != nil {
			return err
		}
		s.Workers = append(s.Workers, worker)
	}
	return nil
}

// Counters returns the sum of the workers' counters, and the faults made so far.
// It works after Close too.
func (s *Node) Counters() (sum endpoint.Counters, injected map[string]uint64) {
	var faults fault.Counts
	for i, worker := range s.Workers {
		worker.Call(func(clock.Time) {
			c := worker.Endpoint.Counters()
			sum.Add(&c)
			if s.faults != nil {
				faults.Add(&s.faults[i].Counts)
			}
		})
	}
	sum.Drops[endpoint.NotAllowed] += s.refusedClients.Load()
	if s.requests != nil {
		sum.Drops[endpoint.NotAllowed] += s.requests.Refused()
	}
	return sum, s.Options.Inject.Named(&faults)
}

// Close stops the workers and gives the interface back. Its error tells of an
// incomplete recording.
func (s *Node) Close() (err error) {
	for _, worker := range s.Workers {
		worker.Stop()
	}
	s.vacate()
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer.Close())
	}
	s.closers = nil
	return err
}
