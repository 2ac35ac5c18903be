package node

import (
	"context"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/roce"
)

// Forecast is what Dial would do on an interface.
type Forecast struct {
	Survey *nic.Survey
	Plan   *xdp.Plan
	// Queues has the NIC queue of each worker, and CPUs those that it may run on.
	Queues []int
	CPUs   [][]int

	node *Node
}

// Plan opens nothing. Its error is wrong usage.
func Plan(wire *nic.Interface, o Options) (*Forecast, error) {
	s, err := newNode(o)
	if err != nil {
		return nil, err
	}
	s.Path = &route.Path{Routed: wire, Wire: wire, MTU: wire.MTU}
	if s.fitMTU(false) != nil {
		s.MTU = roce.MinMTU // FitMTU tells of that
	}
	s.Options.settleQueues(wire)
	if err := s.Options.checkBackend(wire); err != nil {
		return nil, err
	}
	f := &Forecast{Survey: wire.Survey(), Queues: s.Options.Queues, node: s}
	if f.Plan, err = xdp.PlanFor(s.linkOptions(wire, s.Options.asSender())); err != nil {
		return nil, err
	}
	f.CPUs, err = s.placeWorkers(false)
	return f, err
}

// Mode returns the mode that the backend auto is expected to get, and what keeps it from a better one.
func (f *Forecast) Mode() (datapath.Mode, *xdp.Hindrance) {
	mode, why := f.Plan.Mode(zeroCopyChoices[f.node.Options.ZeroCopy])
	if why != nil {
		why = &xdp.Hindrance{Cause: why.Cause + adviseMembers(why), Cure: why.Cure}
	}
	return mode, why
}

// Try opens the link as Dial would, and closes it again. It sends nothing, but attaching
// and detaching reset the link on many NICs.
func (f *Forecast) Try(ctx context.Context) (datapath.Info, error) {
	link, err := f.node.openBackend(ctx, f.node.Options.asSender(), nil)
	if err != nil {
		return datapath.Info{}, err
	}
	return link.Info(), link.Close()
}
