// Package node is our end of the wire, for a sender and for a collector alike. It finds the path,
// chooses and opens a backend, and puts recording, faults and a worker on each port of the link.
//
// Dial and Serve work in the network namespace of the calling thread. What they
// return can then be used from any thread.
package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/fault"
	"github.com/rocegen/rocegen/internal/fields"
	"github.com/rocegen/rocegen/internal/host/admission"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// ECNCapable is the value of the ECN bits that lets a switch mark a frame.
const ECNCapable = 2

// Options is a link, with what only rocegen's own parts choose.
type Options struct {
	// Link's Datapath may also be an endpoint.Scheduler, and then runs the workers in place of a
	// thread for each.
	scenario.Link
	// RxBuffers is the number of receive buffers of a sender's queue, or 0 for
	// enough for ACKs.
	RxBuffers int
	// Allow, unless nil, is who may connect to a collector, in place of what the firewall lets in.
	Allow admission.Sources
	// Peer, if set, answers in place of a wire. It lies below the recording, whose time then counts frames.
	Peer func(datapath.Port) datapath.Port
	// Wrap, if set, is put between each worker and its port, with its recording and its faults.
	Wrap func(datapath.Port) datapath.Port
}

// Node is an open link with a worker on each port.
type Node struct {
	// Options has its defaults filled in.
	Options Options
	// MTU is the path MTU.
	MTU  roce.MTU
	Path *route.Path
	Info datapath.Info
	// Addresses are those that the node receives on.
	Addresses []netip.Addr
	Workers   []*endpoint.Worker
	// Admission is who may connect to a collector.
	Admission admission.Rule

	link           datapath.Link
	neighbours     *route.Neighbours
	strays         *route.Strays       // nil without a wire
	requests       *admission.Requests // nil unless the firewall judges
	refusedClients atomic.Uint64
	firstRefusal   sync.Once
	closers        []io.Closer
	inject         fault.Rules
	faults         []*fault.Port
	engine         *nic.RoCEEngine // nil unless the NIC's own RoCE is on
	drops          *nic.Drops      // nil without a wire
	releaseProcs   func()          // tells the Go scheduler that the workers have ended
}

func newNode(o Options) (*Node, error) {
	resolved, _, err := option.Resolve(scenario.Options{Link: o.Link}, scenario.Load{})
	if err != nil {
		return nil, err
	}
	o.Link = resolved.Link
	if len(o.Sources) > 0 {
		o.Address = o.Sources[0]
	}
	o.Address = o.Address.Unmap()
	if o.Datapath != nil {
		o.Queues, o.AllQueues = make([]int, len(o.Datapath.Ports())), false
	} else if len(o.Queues) == 0 {
		o.Queues = []int{0}
	}
	s := &Node{Options: o, releaseProcs: func() {}}
	if o.Inject != "" {
		_ = s.inject.Add(o.Inject) // Resolve has read it
		s.inject.Seed = cmp.Or(s.inject.Seed, o.InjectSeed)
	}
	return s, o.check()
}

func (o *Options) check() error {
	switch {
	case o.Network != nil && o.Datapath != nil:
		return usage.Errorf("Link.Network and Link.Datapath each carry the frames; give one of them")
	case (o.Network != nil || o.Datapath != nil) && o.Backend == scenario.Null:
		return usage.Errorf("%v null discards its frames, and Link.Network or Link.Datapath carries them; "+
			"give one of them", option.Backend)
	case o.Datapath != nil && o.Interface == "" && !o.Address.IsValid():
		return usage.Errorf("Link.Datapath needs %v or %v", option.SrcIP, option.Interface)
	case !o.wired():
		return CheckWorkers(o.Queues)
	}
	return nil
}

// fitMTU settles the path MTU.
func (s *Node) fitMTU(ipv6 bool) error {
	o := &s.Options
	linkMTU := s.Path.MTU
	largest := roce.LargestMTU(linkMTU, ipv6)
	if want := max(roce.MTU(o.MTU), roce.MinMTU); want > largest {
		return usage.Errorf("a path MTU of %d needs a link MTU of %d, and %s has %d; "+
			"lower %v, or raise the MTU on every hop with `ip link set %[3]s mtu %[2]d`",
			want, want.LinkMTU(ipv6), s.Path.Routed.Name, linkMTU, option.MTU)
	}
	if o.Backend == scenario.Asavie {
		largest = min(largest, roce.MaxMTU/2) // it has no multi-buffer frames
	}
	s.MTU = cmp.Or(roce.MTU(o.MTU), largest)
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
		HopLimit: hopLimit, TrafficClass: o.DSCP<<2 | *cmp.Or(o.ECN, new(uint8)),
		VLAN: roce.Tag{Present: p.VLAN != 0 || o.PCP != 0, ID: p.VLAN, PCP: o.PCP},
	}
}

func (s *Node) openLink(ctx context.Context, r role) (err error) {
	o := &s.Options
	o.settleQueues(s.Path.Wire)
	if o.Datapath != nil {
		s.link = o.Datapath
	} else if o.Network != nil {
		s.link, err = o.Network.Open(s.Addresses, len(o.Queues))
	} else {
		s.link, err = s.openBackend(ctx, r, s.startTrace(ctx))
	}
	if err != nil {
		return err
	}
	s.Info = s.link.Info()
	if o.Datapath == nil {
		s.closers = append(s.closers, s.link)
	}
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
	t := s.Options.Trace
	if t.Out == nil {
		return nil
	}
	spool := trace.NewSpool(ctx, t.Out, "trace events")
	o := trace.Options{Out: spool, JSON: t.JSON, InFull: *t.Frames, OnTraffic: t.OnTraffic}
	o.Describe = func(event, frame []byte) []byte {
		w := fields.Writer{B: event, JSON: t.JSON}
		decode.Ethernet(&w, frame)
		return w.B
	}
	log := trace.New(o)
	s.closers = append(s.closers, spool, log)
	return log
}

// placeWorkers returns the CPUs of each worker. Workers in memory are pinned only
// where the user says.
func (s *Node) placeWorkers(isCollector bool) ([][]int, error) {
	o := &s.Options
	if o.inMemory() && len(o.CPUs) == 0 {
		return make([][]int, len(o.Queues)), nil
	}
	return placeOnCPUs(placement{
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
	own, _ := o.Datapath.(endpoint.Scheduler)
	if own == nil {
		s.releaseProcs = reserveProcs(len(o.Queues))
	}
	var pcap *trace.Pcap
	if o.Record != nil {
		pcap = trace.NewPcap(ctx, o.Record)
		s.closers = append(s.closers, pcap)
		if o.Peer != nil {
			pcap.CountTime()
		}
	}
	for i, port := range s.link.Ports() {
		if o.Peer != nil {
			port = o.Peer(port)
		}
		if pcap != nil {
			port = pcap.Wrap(port)
		}
		if len(s.inject.List) > 0 {
			s.faults = append(s.faults, s.inject.Wrap(port, i, config.Listen != nil))
			port = s.faults[i]
		}
		if o.Wrap != nil {
			port = o.Wrap(port)
		}
		config.Port = port
		config.PKey = o.PKey
		scheduler := own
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
	return sum, s.inject.Named(&faults)
}

// Close stops the workers and gives the interface back. Its error tells of an
// incomplete recording.
func (s *Node) Close() (err error) {
	for _, worker := range s.Workers {
		worker.Stop()
	}
	s.releaseProcs()
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer.Close())
	}
	s.closers = nil
	return err
}
