package backend

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link/asavie"
	"github.com/rocegen/rocegen/internal/link/hub"
	"github.com/rocegen/rocegen/internal/link/plan"
	"github.com/rocegen/rocegen/internal/link/steer"
	"github.com/rocegen/rocegen/internal/link/trace"
	"github.com/rocegen/rocegen/internal/link/xsk"
)

type xdpQueue interface {
	trace.Queue
	Mode() datapath.Mode
}

// socketOpener opens the AF_XDP socket of a port.
type socketOpener func(xsk.Config) (xdpQueue, error)

func openXDP(c *Config) (hub.Config, error) {
	return c.openSteered(func(config xsk.Config) (xdpQueue, error) { return xsk.Open(config) })
}

func openAsavie(c *Config) (hub.Config, error) {
	return c.openSteered(func(config xsk.Config) (xdpQueue, error) { return asavie.Open(config) })
}

// Plan returns how AF_XDP would run on the surveyed interface.
func (c *Config) Plan(survey *nic.Survey) *plan.Plan {
	return plan.For(survey, plan.Wish{
		Ports: len(c.Queues), RxBuffers: c.RxBuffers, LargestFrame: c.LargestFrame,
		SingleBuffer: c.Kind == Asavie,
	})
}

// steered is a link with an XDP program, while it is being opened.
type steered struct {
	*Config
	plan    *plan.Plan
	program *steer.Program
	parts   hub.Config
	bound   []int // the queues that have a socket, as the kernel numbers them
}

// openSteered attaches the XDP program and listens on every queue of the NIC.
func (c *Config) openSteered(open socketOpener) (hub.Config, error) {
	survey := c.survey
	if survey == nil {
		survey = c.Interface.Survey()
	}
	s := &steered{Config: c, plan: c.Plan(survey)}
	if s.plan.Deaf != nil {
		return hub.Config{}, s.plan.Deaf
	}
	if s.plan.NoZeroCopy != nil && c.ZeroCopy == xsk.ZeroCopyRequire {
		return hub.Config{}, xsk.NoZeroCopy(c.Interface, s.plan.NoZeroCopy)
	}
	if err := s.open(open); err != nil {
		return hub.Config{}, errors.Join(err, s.parts.Close())
	}
	s.explainMode(survey)
	return s.parts, nil
}

func (s *steered) open(open socketOpener) (err error) {
	queues := s.Interface.Queues + s.plan.ZeroCopy.FirstQueue
	config := steer.Config{
		Addresses: s.Addresses, Queues: queues, Ports: len(s.Queues), Fragments: s.plan.Fragments, Yield: s.Yield,
		PassRequests: s.Screen != nil,
	}
	if len(s.Queues) < queues {
		config.SpillBytes = s.plan.SpillBytes
	}
	s.program, err = steer.Load(config)
	s.Trace.Step("load", err, trace.Text("addresses", fmt.Sprint(s.Addresses)), trace.Int("queues", queues))
	if err != nil {
		return err
	}
	s.parts = hub.Config{
		Info:    datapath.Info{Mode: datapath.ModeZeroCopy},
		Filter:  s.program,
		Closers: []func() error{s.program.Close},
	}
	if s.program.Requests != nil {
		s.parts.Requests = s.program.Requests
	}
	ring := s.program.Spill
	if ring != nil {
		s.parts.Listeners = append(s.parts.Listeners, s.Trace.Wrap(ring, queues))
		s.parts.Origins = ring.Queues
	}
	err = s.program.Attach(s.Interface, s.plan.ExplainAttach())
	s.Trace.Step("attach", err, trace.Text("iface", s.Interface.Name))
	if err != nil {
		return err
	}
	if err := s.openPorts(open); err != nil || ring != nil {
		return err
	}
	return s.openListeners()
}

func (s *steered) openPorts(open socketOpener) error {
	config := xsk.Config{
		Interface: s.Interface, ZeroCopy: s.ZeroCopy, BusyPoll: s.BusyPoll, Trace: s.Trace,
		CopyLayout: s.plan.Copy, ZeroCopyLayout: s.plan.ZeroCopy,
	}
	if s.plan.NoZeroCopy != nil {
		config.ZeroCopy = xsk.ZeroCopyOff
	}
	for _, queue := range s.Queues {
		config.Queue = queue
		socket, err := open(config)
		if err != nil {
			return err
		}
		s.parts.Queues = append(s.parts.Queues, s.Trace.Wrap(socket, queue))
		layout := s.plan.ZeroCopy
		if socket.Mode() != datapath.ModeZeroCopy {
			s.parts.Info.Mode = socket.Mode()
			layout = s.plan.Copy
		}
		s.parts.RxBuffers = max(s.parts.RxBuffers, layout.RxBuffers)
		s.parts.NICQueues = append(s.parts.NICQueues, layout.FirstQueue+queue)
		if err := s.register(layout.FirstQueue+queue, socket.FD()); err != nil {
			return err
		}
	}
	return nil
}

// openListeners gives each queue that has no port a socket, on a kernel that is too old
// for the spill ring. They listen in copy mode, which leaves the driver's queue as it is.
func (s *steered) openListeners() error {
	for queue := range s.Interface.Queues {
		if slices.Contains(s.bound, queue) {
			continue
		}
		socket, err := xsk.Open(xsk.Config{
			Interface: s.Interface, Queue: queue, ZeroCopy: xsk.ZeroCopyOff, CopyLayout: s.plan.Listener,
			Trace: s.Trace,
		})
		if err != nil {
			return err
		}
		s.parts.Listeners = append(s.parts.Listeners, s.Trace.Wrap(socket, queue))
		if err := s.register(queue, socket.FD()); err != nil {
			return err
		}
	}
	return nil
}

func (s *steered) register(queue, fd int) error {
	s.bound = append(s.bound, queue)
	err := s.program.Register(queue, fd)
	s.Trace.Step("register", err, trace.Int("queue", queue))
	return err
}

// explainMode tells of a NIC that does less than it could.
func (s *steered) explainMode(survey *nic.Survey) {
	zeroCopy := s.parts.Info.Mode == datapath.ModeZeroCopy
	switch {
	case zeroCopy && s.BusyPoll && survey.Quirks().NoBusyPoll.Has(survey.Linux):
		s.Notice(fmt.Sprintf("on %v, %s lets no socket drive its queue, so Link.BusyPoll only keeps the workers awake",
			survey.Linux, survey.Driver))
	case zeroCopy || s.ZeroCopy == xsk.ZeroCopyOff || s.plan.CopyOnly:
	case s.plan.NoZeroCopy != nil:
		s.Notice(fmt.Sprintf("%s runs in the slower copy mode: %v", survey.Name, s.plan.NoZeroCopy))
	case survey.ZeroCopy:
		s.Notice(fmt.Sprintf("%s runs in the slower copy mode: %s refused zero-copy; `dmesg` may have its reason",
			survey.Name, survey.Driver))
	}
}
