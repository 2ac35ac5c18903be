package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
	"github.com/rocegen/rocegen/datapath/packet"
	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// role is what the links of a sender and of a collector differ in.
type role struct {
	rxBuffers int
	yield     bool
}

func (o *Options) asSender() role {
	const forAcks = 1024
	return role{rxBuffers: cmp.Or(o.RxBuffers, forAcks)}
}

var zeroCopyChoices = map[scenario.ZeroCopy]xdp.ZeroCopy{
	scenario.ZeroCopyAuto:    xdp.ZeroCopyAuto,
	scenario.ZeroCopyRequire: xdp.ZeroCopyRequire,
	scenario.ZeroCopyOff:     xdp.ZeroCopyOff,
}

// linkOptions returns the options of the xdp backend, of which each other backend takes a part.
func (s *Node) linkOptions(wire *nic.Interface, r role) xdp.Options {
	const linkHeaders = 14 + 4 // with a VLAN tag
	o := &s.Options
	return xdp.Options{
		Interface: wire.Name, Queues: o.Queues, Addresses: s.Addresses,
		LargestFrame: linkHeaders + min(s.MTU.LinkMTU(true), wire.MTU), RxBuffers: r.rxBuffers,
		ZeroCopy: zeroCopyChoices[o.ZeroCopy], BusyPoll: o.BusyPoll, Asavie: o.Backend == scenario.Asavie,
		Yield: r.yield, CarrierTimeout: o.Timeout, Log: o.Notice,
	}
}

// checkBackend returns what is wrong with the choice of backend and queues.
func (o *Options) checkBackend(wire *nic.Interface) error {
	if o.ZeroCopy == scenario.ZeroCopyRequire && (o.Backend == scenario.Packet || o.Backend == scenario.Null) {
		return usage.Errorf("%[1]v %[2]v has no zero-copy mode; use %[1]v xdp, or drop %[3]v require",
			option.Backend, o.Backend, option.ZeroCopy)
	}
	for i, queue := range o.Queues {
		if slices.Contains(o.Queues[:i], queue) {
			return usage.Errorf("%v names queue %d twice", option.Queues, queue)
		}
		if o.wired() && (queue < 0 || queue >= wire.Queues) {
			return usage.Errorf("%s has no queue %d: its queues are 0 to %d; "+
				"change %v, or add queues with `ethtool -L %[1]s`",
				wire.Name, queue, wire.Queues-1, option.Queues)
		}
	}
	return nil
}

// openBackend opens the link of a node that has its path, on the backend that the options choose.
func (s *Node) openBackend(ctx context.Context, r role, log *trace.Log) (datapath.Link, error) {
	o, wire := &s.Options, s.Path.Wire
	if err := o.checkBackend(wire); err != nil {
		return nil, err
	}
	if o.Backend == scenario.Null {
		return memory.OpenNull(o.Queues, log)
	}
	if s.engine = wire.RoCEEngine(); s.engine != nil {
		o.Notice(s.engine.String())
	}
	x := s.linkOptions(wire, r)
	x.Trace = log
	if s.requests != nil {
		x.Screen = s.requests.Screen
	}
	var xdpErr error
	if o.Backend != scenario.Packet {
		link, err := xdp.Open(ctx, x)
		if xdpErr = adviseXDP(err); ctx.Err() != nil || !o.fallsBack(err) {
			return link, xdpErr
		}
	}
	link, err := packet.Open(ctx, packet.Options{
		Interface: x.Interface, Ports: len(x.Queues), Addresses: x.Addresses, LargestFrame: x.LargestFrame,
		RxBuffers: x.RxBuffers, CarrierTimeout: x.CarrierTimeout, Screen: x.Screen, Trace: log,
	})
	if err == nil && xdpErr != nil {
		o.Notice("falling back to the slower packet backend: " + xdpErr.Error())
	}
	return link, advisePacket(err)
}

// fallsBack reports whether the packet backend is tried after the xdp backend has returned err.
func (o *Options) fallsBack(err error) bool {
	return blamesXDP(err) && o.Backend == scenario.Auto && o.ZeroCopy != scenario.ZeroCopyRequire
}

// blamesXDP reports whether err is a failure that another backend may not have.
func blamesXDP(err error) bool {
	return err != nil && !slices.ContainsFunc([]error{
		datapath.ErrLinkDown, datapath.ErrLinkGone, usage.Err, context.Canceled, context.DeadlineExceeded,
	}, func(other error) bool { return errors.Is(err, other) })
}

// adviseXDP adds to an error of package xdp the options that avoid it.
func adviseXDP(err error) error {
	var hindrance *xdp.Hindrance
	switch {
	case !blamesXDP(err):
		return err
	case errors.Is(err, datapath.ErrNoZeroCopy):
		return fmt.Errorf("%w; `rocegen devices` shows which interfaces offer it, and %v auto allows copy mode",
			err, option.ZeroCopy)
	case errors.As(err, &hindrance):
		return fmt.Errorf("%w%s", err, adviseMembers(hindrance))
	case errors.Is(err, xdp.ErrSpansBuffers):
		return fmt.Errorf("%w; use %v 2048 or %v packet", err, option.MTU, option.Backend)
	}
	return fmt.Errorf("%w; %v packet needs no XDP", err, option.Backend)
}

// adviseMembers returns what to add to the cause of a hindrance, if another interface avoids it.
func adviseMembers(h *xdp.Hindrance) string {
	if len(h.Members) == 0 {
		return ""
	}
	return fmt.Sprintf("; for AF_XDP, give %v the member on which the replies arrive (%s)",
		option.Interface, strings.Join(h.Members, " or "))
}

// advisePacket adds to an error of package packet the options that avoid it.
func advisePacket(err error) error {
	if errors.Is(err, datapath.ErrPermission) {
		return fmt.Errorf("%w, or try `rocegen demo` or %v null, which need no privileges", err, option.Backend)
	}
	return err
}
