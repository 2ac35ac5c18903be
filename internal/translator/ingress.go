package translator

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rocegen/rocegen/datapath/packet"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/host/admission"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// ingress is the ways by which reports come in, beside the sockets.
type ingress struct {
	// wires are the interfaces to intercept on, each once. The collector's joins them when the link is open.
	wires []*nic.Interface
	// subnets has, by the index of a wire, those of the interfaces on it that reports are expected from.
	subnets map[int]admission.Sources
	// release is set if reports come through the AF_XDP rings of the link to the collector.
	release func()
	taps    []node.Interception
	// stopWatching is set while reports that nothing intercepts would bring a hint.
	stopWatching func()
}

func (in *ingress) add(wire *nic.Interface) {
	if !slices.ContainsFunc(in.wires, func(other *nic.Interface) bool { return other.Index == wire.Index }) {
		in.wires = append(in.wires, wire)
	}
}

// expect admits the subnets of an interface on the wire that carries it, where the firewall cannot judge.
func (in *ingress) expect(iface, wire *nic.Interface) error {
	subnets, err := admission.Subnets(iface)
	in.subnets[wire.Index] = subnets.With(in.subnets[wire.Index]...)
	return err
}

// admittedOn returns the sources that are admitted on a wire without the firewall's verdict.
func (t *Translator) admittedOn(wire *nic.Interface) admission.Sources {
	if t.options.Allow != nil {
		return t.options.Allow
	}
	return t.ingress.subnets[wire.Index]
}

// findInterfaces checks the options of interception, before anything is opened.
func (t *Translator) findInterfaces() error {
	o := &t.options
	t.ingress.subnets = map[int]admission.Sources{}
	o.Intercept = o.Intercept || len(o.InterceptOn) > 0
	if o.Intercept && t.dialer.Options.Link.Backend == scenario.Null {
		return usage.Errorf("%v null hears nothing, so it cannot --intercept", option.Backend)
	}
	if o.Intercept && o.Listen.Addr().IsLoopback() {
		return usage.Errorf("--intercept answers reporters from the socket of --listen, "+
			"and nothing leaves the host from %v; give --listen only a port", o.Listen.Addr())
	}
	for _, name := range o.InterceptOn {
		if err := t.ingress.addNamed(name); err != nil {
			return fmt.Errorf("--intercept-iface: %w", err)
		}
	}
	return nil
}

// addNamed intercepts on the interface that carries the frames of a named one.
func (in *ingress) addNamed(name string) error {
	iface, err := nic.ByName(name)
	wire := iface
	switch {
	case err != nil:
		return err
	case !iface.Ethernet:
		return usage.Errorf("%s is not an Ethernet interface", name)
	case iface.Parent != 0:
		if wire, err = nic.ByIndex(iface.Parent); err != nil {
			return err
		}
	}
	in.add(wire)
	return in.expect(iface, wire)
}

// listenOnInterface adds the interface that leads to the collector, unless Options.Listen has an address.
func (t *Translator) listenOnInterface() error {
	if t.options.Listen.Addr().IsValid() {
		return nil
	}
	return t.sockets.add(t.dialer.Node.Path.Routed, t.options.Intercept)
}

// collector returns the destination of the reports that are addressed to the collector.
func (t *Translator) collector() netip.AddrPort {
	return netip.AddrPortFrom(t.dialer.Node.Path.Dst, t.sockets.port())
}

func (t *Translator) openIngress() error {
	in := &t.ingress
	node := t.dialer.Node
	if err := in.expect(node.Path.Routed, node.Path.Wire); err != nil {
		return err
	}
	if err := t.divert(); err != nil {
		return err
	}
	if t.options.Intercept {
		in.add(node.Path.Wire)
	}
	copied := false
	for _, wire := range in.wires {
		if wire.Index == node.Path.Wire.Index && in.release != nil {
			continue
		}
		tap, err := node.Intercept(wire, t.collector(), t.fromTap(t.admittedOn(wire)))
		if err != nil {
			return err
		}
		in.taps = append(in.taps, tap)
		if tap.Copied {
			copied = true
			t.notice(fmt.Sprintf("on %s the packet backend only copies the reports for %v, "+
				"so a host that forwards still passes them on", wire.Name, t.collector()))
		}
	}
	if !copied && t.dialer.Options.Link.Backend != scenario.Null && t.dialer.Options.Link.Network == nil {
		in.stopWatching, _ = packet.WatchUDP(t.collector(), t.hint) // a hint is worth no failure
	}
	return nil
}

// divert takes reports through the link's AF_XDP rings: those for its own address if the
// socket listens there, and those for the collector if they are to be intercepted.
func (t *Translator) divert() (err error) {
	var addresses []netip.Addr
	listens := t.options.Listen.Addr()
	path := t.dialer.Node.Path
	own := path.Src
	served := !listens.IsValid() || listens == own || listens.IsUnspecified() && (listens.Is6() || own.Is4())
	judged := served && t.options.Allow == nil && !path.Foreign
	if served && !judged {
		addresses = append(addresses, own)
	}
	if t.options.Intercept {
		addresses = append(addresses, t.collector().Addr())
	}
	if addresses == nil && !judged {
		return nil
	}
	t.ingress.release, err = t.dialer.Node.Divert(addresses, t.sockets.port(), t.fromLink(t.admittedOn(path.Wire)))
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return nil
	case err == nil && judged:
		return t.divertAdmitted(own)
	}
	return err
}

// hint tells of a report for the collector that has reached the host on an interface.
func (t *Translator) hint(index int) {
	iface, err := nic.ByIndex(index)
	if err != nil {
		return
	}
	flags := "--intercept"
	if index != t.dialer.Node.Path.Wire.Index {
		flags += " --intercept-iface " + iface.Name
	}
	t.notice(fmt.Sprintf("reports addressed to the collector, %v, arrive on %s and are not translated; "+
		"to take them as the Tofino does, give %s", t.collector(), iface.Name, flags))
}

// Diverted returns the interface whose reports come through the link's AF_XDP rings, or "".
func (t *Translator) Diverted() string {
	if t.ingress.release == nil {
		return ""
	}
	return t.dialer.Node.Path.Wire.Name
}

// Intercepted returns the destination of the reports that are intercepted, and the
// interfaces on which they are, if any.
func (t *Translator) Intercepted() (to netip.AddrPort, interfaces []string) {
	for _, wire := range t.ingress.wires {
		interfaces = append(interfaces, wire.Name)
	}
	return t.collector(), interfaces
}

func (t *Translator) droppedInRings() (frames uint64) {
	if t.ingress.release != nil { // a full ring does not tell a report from an ACK
		link, _ := t.dialer.Node.Counters()
		frames = link.Port.RxDropped
	}
	for _, tap := range t.ingress.taps {
		frames += tap.Dropped()
	}
	return frames
}

// closeIngress gives the reports back to the host, and takes those that are in the rings.
func (t *Translator) closeIngress() (err error) {
	in := &t.ingress
	err = t.screening.endRounds()
	if in.stopWatching != nil {
		in.stopWatching()
	}
	for _, tap := range in.taps {
		err = errors.Join(err, tap.Close())
	}
	if in.release == nil {
		return err
	}
	in.release()
	if r := t.screening.rounds.Load(); r != nil && r.kernel != nil {
		r.kernel.Close()
	}
	for _, worker := range t.dialer.Node.Workers {
		turns := 0
		worker.Go(context.Background(), func(now clock.Time) (clock.Time, bool) {
			const enough = 1024 // to read a full ring
			turns++
			return now, turns == enough
		}).Wait()
	}
	return err
}
