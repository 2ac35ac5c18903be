// Package connect owns the ways in which a sender gets its queue pairs. A [Dialer] is the link to
// one collector, and [Dialer.Connect] returns a [Group] of queue pairs to one store. Each way is a
// connector with a file of its own: managed, perftest, resume, fixed and null.
//
// The package starts no goroutine and reads no clock. It waits only for its
// workers, so it runs unchanged under the scheduler of a simulation.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// The failures that callers tell apart.
var (
	ErrRejected     = errors.New("rejected")
	ErrSilent       = errors.New("silent")
	ErrDisconnected = errors.New("disconnected")
	ErrRefused      = errors.New("refused a frame")
	ErrUnsuitable   = errors.New("unsuitable")
	ErrUnconfirmed  = errors.New("unconfirmed")
)

// Dialer is the link to one collector.
type Dialer struct {
	// Options has its defaults filled in, its Transport and Congestion among them.
	Options scenario.Options
	// Node is nil until Open has succeeded.
	Node *node.Node

	host      string
	connector connector
	profile   cm.Profile
	saved     *Saved
	noticed   sync.Map // the texts of NoticeOnce
}

// New checks the options, and locks the directory of a saved connection. It opens no link yet.
// Without an error, Close has to follow. The null backend and a saved connection need no host.
func New(host string, o scenario.Options) (_ *Dialer, err error) {
	d := &Dialer{host: host, profile: cm.DefaultProfile()}
	if d.Options, _, err = option.Resolve(o, scenario.Load{}); err != nil {
		return nil, err
	}
	if err := d.settleTransport(); err != nil {
		return nil, err
	}
	if d.connector, err = chooseConnector(&d.Options); err != nil {
		return nil, err
	}
	if o.Profile != "" {
		if d.profile, err = ReadProfile(o.Profile); err != nil {
			return nil, err
		}
	}
	if o.Resume == "" {
		return d, nil
	}
	if d.saved, err = OpenDirectory(o.Resume); err != nil {
		return nil, err
	}
	if d.host, err = d.saved.apply(host, &d.Options.Link); err != nil {
		return nil, errors.Join(err, d.saved.Close())
	}
	return d, nil
}

func (d *Dialer) settleTransport() error {
	o := &d.Options
	if o.Service == scenario.ServiceUC && cmp.Or(o.Transport, scenario.Blind) != scenario.Blind {
		return usage.Errorf("%v uc has no ACKs, so it is always blind: it cannot resend, and tells no loss",
			option.Service)
	}
	if option.MakesVectors(o) {
		o.Window = 1
		return nil
	}
	o.Transport = option.DefaultTransport(o)
	if d.Transport().Resends() {
		o.Congestion = cmp.Or(o.Congestion, scenario.DCQCN)
	}
	if o.Congestion == scenario.DCQCN { // or a switch drops where it could mark
		capable := uint8(node.ECNCapable)
		o.Link.ECN = cmp.Or(o.Link.ECN, &capable)
	}
	return nil
}

// TransportOf returns the loss policy for an option.
func TransportOf(name scenario.Transport) rc.Transport {
	return rc.Transport(max(0, slices.Index(rc.TransportNames, string(name))))
}

// Transport returns the loss policy with which queue pairs start.
func (d *Dialer) Transport() rc.Transport { return TransportOf(d.Options.Transport) }

// Host returns the collector's address or name, which a saved connection may have told.
func (d *Dialer) Host() string { return d.host }

// Open opens the link, in the network namespace of the calling thread. It sends nothing yet.
// extra has what is not in the options' Link.
func (d *Dialer) Open(ctx context.Context, extra node.Options) (err error) {
	o := &d.Options
	if d.host == "" && o.Link.Backend != scenario.Null {
		return usage.Errorf("name the collector: give its address or host name")
	}
	if err = ctx.Err(); err == nil && o.Events.Opening != nil {
		err = o.Events.Opening()
	}
	if err != nil {
		return err
	}
	extra.Link = o.Link
	if n, ok := d.connector.(null); ok && n.peer != nil {
		extra.Peer = n.peer.wrap
	}
	if d.Node, err = node.Dial(ctx, d.host, extra); err == nil && o.Events.Opened != nil {
		o.Events.Opened(d.Node.Info)
	}
	return err
}

// Close gives the interface and the saved connection back. Close the groups first. Its error
// tells of an incomplete recording.
func (d *Dialer) Close() (err error) {
	if d.Node != nil {
		err = d.Node.Close()
	}
	return errors.Join(err, d.saved.Close())
}

// Notice tells the user what is worth knowing and no error.
func (d *Dialer) Notice(format string, args ...any) {
	d.Options.Link.Notice(fmt.Sprintf(format, args...))
}

// NoticeOnce is Notice for what many groups have to say.
func (d *Dialer) NoticeOnce(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if _, said := d.noticed.LoadOrStore(text, true); !said {
		d.Options.Link.Notice(text)
	}
}

// Tell tells a step of a handshake.
func (d *Dialer) Tell(format string, args ...any) {
	if tell := d.Options.Events.Handshake; tell != nil {
		tell(fmt.Sprintf(format, args...))
	}
}

// Timeout returns how long silence is borne.
func (d *Dialer) Timeout() time.Duration { return d.Options.Link.Timeout }

// Now reads the workers' clock.
func (d *Dialer) Now() clock.Time { return d.Node.Workers[0].Now() }

// Sleep waits for a while by the workers' clock, unless ctx ends first.
func (d *Dialer) Sleep(ctx context.Context, while time.Duration) error {
	return d.Node.Workers[0].Sleep(ctx, while)
}

// name returns the collector as messages name it.
func (d *Dialer) name(port uint16) string {
	return fmt.Sprintf("the collector at %v, port %d,", d.Node.Path.Dst, port)
}

// requester returns the transport of one of so many queue pairs.
func (d *Dialer) requester(pool *rc.Pool, sharers int) rc.Config {
	o := &d.Options
	outstanding := int(d.profile.InitiatorDepth)
	if o.Outstanding > 0 {
		outstanding = min(outstanding, o.Outstanding)
	}
	return rc.Config{
		Transport: d.Transport(), MTU: d.Node.MTU, Window: o.Window, Sharers: sharers,
		AckTimeout: o.AckTimeout, AckEvery: o.AckEvery,
		Outstanding: outstanding, Patience: d.Timeout(), DCQCN: o.Congestion == scenario.DCQCN, Pool: pool,
	}
}

// sourcePort returns the UDP port of a group's queue pair. By default it is the nth of
// those that RoCE stacks send from.
func (d *Dialer) sourcePort(index int, n uint32) uint16 {
	if first := d.Options.SourcePort; first != 0 {
		return first + uint16(index)
	}
	return 0xc000 | uint16(n)
}

// sourceFlow returns the headers of a group's queue pair with that index. The queue pairs take
// the link's source addresses in turn.
func (d *Dialer) sourceFlow(flow roce.Flow, qp int) roce.Flow {
	sources := d.Node.Addresses
	flow.Src = sources[qp%len(sources)]
	return flow
}
