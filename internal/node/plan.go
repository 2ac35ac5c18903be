package node

import (
	"context"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/link/plan"
	"github.com/rocegen/rocegen/roce"
)

// Forecast is what Dial would do on an interface.
type Forecast struct {
	Survey *nic.Survey
	Plan   *plan.Plan
	// Queues has the NIC queue of each worker, and CPUs those that it may run on.
	Queues []int
	CPUs   [][]int

	config backend.Config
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
	f := &Forecast{Survey: wire.Survey(), config: s.linkConfig(s.Options.asSender())}
	if err := f.config.Check(); err != nil {
		return nil, err
	}
	f.Plan = f.config.Plan(f.Survey)
	f.Queues = s.Options.Queues
	f.CPUs, err = s.placeWorkers(false)
	return f, err
}

// Try opens the link as Dial would, and closes it again. It sends nothing, but attaching
// and detaching reset the link on many NICs.
func (f *Forecast) Try(ctx context.Context) (datapath.Info, error) {
	link, err := backend.Open(ctx, f.config)
	if err != nil {
		return datapath.Info{}, err
	}
	return link.Info(), link.Close()
}
