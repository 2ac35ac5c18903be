package node

import (
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/scenario"
)

// settleQueues turns AllQueues into a list. Without a wire, only the cores limit it.
func (o *Options) settleQueues(wire *nic.Interface) {
	if !o.AllQueues {
		return
	}
	n := len(o.CPUs)
	if n == 0 {
		n = max(1, len(AllowedCPUs()))
	}
	if o.wired() {
		n = min(n, wire.Queues)
	}
	o.Queues = make([]int, n)
	for i := range o.Queues {
		o.Queues[i] = i
	}
}

// inMemory reports whether the frames reach no interface that rocegen knows of, and are not discarded.
func (o *Options) inMemory() bool { return o.Network != nil || o.Datapath != nil && o.Interface == "" }

func (o *Options) wired() bool { return !o.inMemory() && o.Backend != scenario.Null }

// Arrivals tells how frames have fared on their way in, before a worker saw them.
type Arrivals struct {
	// ViaOtherQueues counts those that were copied from NIC queues with no worker.
	ViaOtherQueues uint64
	// Steering, if there were such frames, is the shell command that prevents them.
	Steering string
	// DroppedInNIC counts those that the NIC had no room for, the host's own included.
	DroppedInNIC uint64
}

// Arrivals may be called from any goroutine, also after Close.
func (s *Node) Arrivals() (a Arrivals) {
	if listener, ok := s.link.(datapath.Listener); ok {
		a.ViaOtherQueues = listener.ViaOtherQueues()
	}
	if a.ViaOtherQueues > 0 {
		a.Steering = s.Path.Wire.SteerTo(s.Options.Queues)
	}
	if s.drops != nil {
		a.DroppedInNIC = s.drops.Count()
	}
	return a
}
