// Package translator owns what DTA's Tofino does: it receives reports over UDP and
// writes them to a collector's stores.
//
// Datagrams come in batches, from a socket and from the link's AF_XDP rings. The
// intake sorts them into a bounded queue for each store, and that store's outlet
// keeps a connection that drains the queue.
package translator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
)

// DefaultBacklog is how many reports may wait for each store.
const DefaultBacklog = 1 << 18

// ringLen is how many reports an AF_XDP ring holds.
const ringLen = 1 << 14

// Options describes a translator.
type Options struct {
	// Sender is for every store; its primitive, port and lists are set for each.
	Sender rocegen.Options
	// Listen has no address for all those of the host.
	Listen     netip.AddrPort
	Primitives []dta.Primitive
	Lists      int
	Backlog    int
	// Intercept also takes the reports that are addressed to the collector, at the port of
	// Listen: on the collector's interface, and on those of InterceptOn.
	Intercept   bool
	InterceptOn []string
	// Latency is that of sender.Load.
	Latency func(worker int, sample time.Duration)
}

// Translator is a running translator.
type Translator struct {
	options Options
	config  sender.Config
	sender  *sender.Sender
	socket  *socket
	intake  *Intake
	outlets []*outlet
	inroads inroads

	mutex       sync.Mutex
	socketDrops uint64
	ended       bool
}

// Start opens the socket and the link, and connects to the stores. It fails if it
// reaches none. Call Run next.
func Start(ctx context.Context, host string, o Options) (_ *Translator, err error) {
	t := &Translator{options: o}
	t.intake = NewIntake(rand.Uint32(), func(to netip.Addr, a dta.Reply) { t.socket.answer(to, a) })
	if t.config, err = hook.Configure(&o.Sender); err != nil {
		return nil, err
	}
	if err := t.plan(); err != nil {
		return nil, err
	}
	if err := t.findInterfaces(); err != nil {
		return nil, err
	}
	if t.socket, err = listen(o.Listen); err != nil {
		return nil, err
	}
	options := t.config.Options
	options.Link.RxBuffers = ringLen
	options.Wait = 0 // it would also wait for stores that a running collector lacks
	if t.sender, err = sender.Open(ctx, host, options); err != nil {
		return nil, errors.Join(err, t.socket.conn.Close())
	}
	err = t.connect(ctx)
	if err == nil {
		err = t.openInroads()
	}
	if err != nil {
		err = errors.Join(err, t.closeInroads())
		for _, out := range t.outlets {
			if out.stream != nil {
				out.retire()
			}
		}
		return nil, errors.Join(err, t.socket.conn.Close(), t.sender.Close())
	}
	return t, nil
}

func (t *Translator) notice(text string) { t.config.Link.Notice(text) }

// plan makes an outlet for each store.
func (t *Translator) plan() error {
	for p := range dta.Write {
		if !slices.Contains(t.options.Primitives, p) {
			continue
		}
		stores := 1
		if p.Traits().Lists {
			stores = t.options.Lists
		}
		for i := range stores {
			out := &outlet{translator: t, name: p.String() + " store", options: t.config.Stream}
			out.options.Primitive = p
			out.options.Port = p.Port() + uint16(i)
			if p.Traits().Lists {
				out.name = fmt.Sprintf("%v list %d", p, i)
				out.options.QPs = 0
			}
			if err := out.options.Check(&t.config.Options); err != nil {
				return err
			}
			t.outlets = append(t.outlets, out)
			t.intake.inlets[p] = append(t.intake.inlets[p], &out.inlet)
		}
	}
	if t.config.Stream.OneStore && len(t.outlets) > 1 {
		return usage.Errorf("there are %d stores to write to, and Options.Region or an Options.Remote with no port "+
			"names one; give each store a remote with its port, or translate one primitive", len(t.outlets))
	}
	return nil
}

// connect tries all stores at once, until one answers or the wait is over.
func (t *Translator) connect(ctx context.Context) error {
	errs := make([]error, len(t.outlets))
	giveUp := time.Now().Add(t.config.Wait)
	for told := false; ; told = true {
		var all sync.WaitGroup
		for i, out := range t.outlets {
			all.Go(func() { errs[i] = out.connect(ctx) })
		}
		all.Wait()
		final := func(err error) bool { return errors.Is(err, usage.Err) || sender.Interrupted(err) }
		if i := slices.IndexFunc(errs, final); i >= 0 {
			return errs[i]
		}
		if slices.Contains(errs, nil) {
			break
		}
		if ctx.Err() != nil || time.Now().After(giveUp) {
			return cmp.Or(ctx.Err(), errs[0])
		}
		if !told {
			t.notice(fmt.Sprintf("waiting up to %v for the collector: %v", t.config.Wait, errs[0]))
		}
		time.Sleep(retryLost)
	}
	for i, err := range errs {
		if err != nil {
			t.outlets[i].refuse(err)
		}
	}
	return nil
}

// Take translates datagrams that have arrived. Any goroutine may call it.
func (t *Translator) Take(batch []link.Datagram) { t.intake.Take(batch) }

// Address returns where the socket listens.
func (t *Translator) Address() netip.AddrPort { return t.socket.address() }

// Run translates until ctx ends or the interface is gone. It then writes what has
// arrived, disconnects and closes everything.
func (t *Translator) Run(ctx context.Context) error {
	const drainFor = 2 * time.Second
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	stopping, stop := context.WithCancel(context.Background())
	sending, abandon := context.WithCancel(context.Background())
	defer abandon()

	var receiving, feeding sync.WaitGroup
	receiving.Go(func() { t.socket.serve(t.Take) })
	errs := make([]error, len(t.outlets))
	for i, out := range t.outlets {
		feeding.Go(func() {
			errs[i] = out.run(stopping, sending)
			if errs[i] != nil {
				fail()
			}
		})
	}
	<-ctx.Done()
	t.socket.interrupt()
	inroadsErr := t.closeInroads()
	receiving.Wait()
	stop()
	t.closeQueues()
	defer time.AfterFunc(drainFor, abandon).Stop()
	feeding.Wait()

	t.mutex.Lock()
	t.countSocketDrops()
	t.ended = true
	t.mutex.Unlock()
	err := errors.Join(cmp.Or(errs...), inroadsErr, t.socket.conn.Close(), t.sender.Close())
	if s := t.Summary(); t.config.Transport.Resends() && s.FramesAcked != s.FramesSent {
		err = errors.Join(err,
			fmt.Errorf("%d frames were %w when their connection ended; the collector may or may not have them, "+
				"and they were not sent again",
				s.FramesSent-s.FramesAcked, sender.ErrUnconfirmed))
	}
	return err
}

func (t *Translator) closeQueues() {
	t.intake.mutex.Lock()
	defer t.intake.mutex.Unlock()
	t.intake.closed = true
	for _, out := range t.outlets {
		if out.inlet.Queue != nil {
			out.inlet.Queue.Close()
		}
	}
}
