package xdp

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/usage"
)

// xdpQueue is the AF_XDP socket of a port.
type xdpQueue interface {
	hub.Queue
	Mode() datapath.Mode
}

// builder puts the program and the sockets of a link together.
type builder struct {
	Options
	device  hub.Device
	plan    *Plan
	program *steeringProgram
	parts   hub.Config
	bound   []int // the queues that have a socket, as the kernel numbers them
}

// newBuilder checks the options and fills in their defaults. find looks up the interface.
func newBuilder(o Options, find func(*hub.Device, string) error) (*builder, error) {
	if o.ZeroCopy > ZeroCopyOff {
		return nil, usage.Errorf("%d is no choice of zero-copy mode", o.ZeroCopy)
	}
	if len(o.Queues) == 0 {
		o.Queues = []int{0}
	}
	if o.Log == nil {
		o.Log = func(string) {}
	}
	d := hub.Device{Addresses: o.Addresses, LargestFrame: o.LargestFrame, RxBuffers: o.RxBuffers}
	if err := find(&d, o.Interface); err != nil {
		return nil, err
	}
	for i, queue := range o.Queues {
		if slices.Contains(o.Queues[:i], queue) {
			return nil, usage.Errorf("queue %d is named twice", queue)
		}
		if queue < 0 || queue >= d.Queues {
			return nil, usage.Errorf("%s has no queue %d: its queues are 0 to %d", d.Name, queue, d.Queues-1)
		}
	}
	return &builder{Options: o, device: d}, nil
}

func (b *builder) needs() needs {
	return needs{
		Ports: len(b.Queues), RxBuffers: b.device.RxBuffers, LargestFrame: b.device.LargestFrame,
		SingleBuffer: b.Asavie, OnlyZeroCopy: b.ZeroCopy == ZeroCopyRequire,
	}
}

// build attaches the XDP program and listens on every queue of the NIC. On an error it leaves nothing open.
func (b *builder) build(survey *nic.Survey) error {
	b.plan = newPlan(survey, b.needs())
	if b.plan.NoReceive != nil {
		return b.plan.NoReceive
	}
	if b.plan.NoZeroCopy != nil && b.ZeroCopy == ZeroCopyRequire {
		return noZeroCopy(b.device.Interface, b.plan.NoZeroCopy)
	}
	if err := b.open(); err != nil {
		return errors.Join(err, b.parts.Close())
	}
	b.explainMode(survey)
	return nil
}

func (b *builder) openPort(c socketConfig) (xdpQueue, error) {
	if b.Asavie {
		b.parts.Info.Backend = "asavie"
		return openAsavie(c)
	}
	return openSocket(c)
}

func (b *builder) open() (err error) {
	queues := b.device.Queues + b.plan.zeroCopy.FirstQueue
	config := programConfig{
		Addresses: b.device.Addresses, Queues: queues, Ports: len(b.Queues), Fragments: b.plan.fragments,
		Yield:        b.Yield,
		PassRequests: b.Screen != nil,
	}
	if len(b.Queues) < queues {
		config.SpillBytes = b.plan.spillBytes
	}
	b.program, err = loadProgram(config)
	b.Trace.Step("load", err, trace.Text("addresses", fmt.Sprint(b.device.Addresses)), trace.Int("queues", queues))
	if err != nil {
		return err
	}
	b.parts = hub.Config{
		Info:    datapath.Info{Backend: "xdp", Mode: datapath.ModeZeroCopy},
		Filter:  b.program,
		Screen:  b.Screen,
		Closers: []func() error{b.program.Close},
	}
	if b.program.Requests != nil {
		b.parts.Requests = b.program.Requests
	}
	ring := b.program.Spill
	if ring != nil {
		b.parts.Listeners = append(b.parts.Listeners, b.Trace.Wrap(ring, queues))
		b.parts.Origins = ring.Queues
	}
	err = b.program.Attach(b.device.Interface, b.plan.explainAttach())
	b.Trace.Step("attach", err, trace.Text("iface", b.device.Name))
	if err != nil {
		return err
	}
	if err := b.openPorts(); err != nil || ring != nil {
		return err
	}
	return b.openListeners()
}

func (b *builder) openPorts() error {
	config := socketConfig{
		Interface: b.device.Interface, ZeroCopy: b.ZeroCopy, BusyPoll: b.BusyPoll, Trace: b.Trace,
		CopyLayout: b.plan.copyMode, ZeroCopyLayout: b.plan.zeroCopy,
	}
	if b.plan.NoZeroCopy != nil {
		config.ZeroCopy = ZeroCopyOff
	}
	for _, queue := range b.Queues {
		config.Queue = queue
		socket, err := b.openPort(config)
		if err != nil {
			return err
		}
		b.parts.Queues = append(b.parts.Queues, b.Trace.Wrap(socket, queue))
		layout := b.plan.zeroCopy
		if socket.Mode() != datapath.ModeZeroCopy {
			b.parts.Info.Mode = socket.Mode()
			layout = b.plan.copyMode
		}
		b.parts.RxBuffers = max(b.parts.RxBuffers, layout.RxBuffers)
		b.parts.NICQueues = append(b.parts.NICQueues, layout.FirstQueue+queue)
		if err := b.register(layout.FirstQueue+queue, socket.FD()); err != nil {
			return err
		}
	}
	return nil
}

// openListeners gives each queue that has no port a socket, on a kernel that is too old
// for the spill ring. They listen in copy mode, which leaves the driver's queue as it is.
func (b *builder) openListeners() error {
	for queue := range b.device.Queues {
		if slices.Contains(b.bound, queue) {
			continue
		}
		socket, err := openSocket(socketConfig{
			Interface: b.device.Interface, Queue: queue, ZeroCopy: ZeroCopyOff, CopyLayout: b.plan.listener,
			Trace: b.Trace,
		})
		if err != nil {
			return err
		}
		b.parts.Listeners = append(b.parts.Listeners, b.Trace.Wrap(socket, queue))
		if err := b.register(queue, socket.FD()); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) register(queue, fd int) error {
	b.bound = append(b.bound, queue)
	err := b.program.Register(queue, fd)
	b.Trace.Step("register", err, trace.Int("queue", queue))
	return err
}

// explainMode tells of a NIC that does less than it could.
func (b *builder) explainMode(survey *nic.Survey) {
	zeroCopy := b.parts.Info.Mode == datapath.ModeZeroCopy
	switch {
	case zeroCopy && b.BusyPoll && survey.Quirks().NoBusyPoll.Has(survey.Linux):
		b.Log(fmt.Sprintf("on %v, %s lets no socket drive its queue, so busy polling only keeps the threads awake",
			survey.Linux, survey.Driver))
	case zeroCopy || b.ZeroCopy == ZeroCopyOff || b.plan.CopyOnly:
	case b.plan.NoZeroCopy != nil:
		b.Log(fmt.Sprintf("%s runs in the slower copy mode: %v", survey.Name, b.plan.NoZeroCopy))
	case survey.ZeroCopy:
		b.Log(fmt.Sprintf("%s runs in the slower copy mode: %s refused zero-copy; `dmesg` may have its reason",
			survey.Name, survey.Driver))
	}
}
