// Package translator owns what DTA's Tofino does: it receives reports over UDP and
// writes them to a collector's stores.
//
// Datagrams come in batches, from a socket and from the link's AF_XDP rings. The
// demultiplexer sorts them into a bounded queue for each store, and that store's egress
// keeps a connection that drains the queue.
package translator

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/host/admission"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/scenario"
)

// DefaultBacklog is how many reports may wait for each store.
const DefaultBacklog = 1 << 18

// ringLen is how many reports an AF_XDP ring holds.
const ringLen = 1 << 14

// Options describes a translator.
type Options struct {
	// Sender is for every store, whose primitive and port are set for each. Its Lists is by default as
	// many as the collector has.
	Sender scenario.Options
	// Listen has no address for loopback and the interface that leads to the collector.
	Listen netip.AddrPort
	// Allow, unless nil, is who may report, in place of what the firewall lets in.
	Allow      admission.Sources
	Primitives []dta.Primitive
	Backlog    int
	// Intercept also takes the reports that are addressed to the collector, at the port of
	// Listen: on the collector's interface, and on those of InterceptOn.
	Intercept   bool
	InterceptOn []string
}

// Translator is a running translator.
type Translator struct {
	options       Options
	dialer        *connect.Dialer
	sockets       sockets
	demultiplexer *Demultiplexer
	egresses      []*egress
	ingress       ingress
	screening     screening

	mutex       sync.Mutex
	socketDrops uint64
	deaf        bool // what arrives now is no longer the translator's to take
	ended       bool
}

// Start opens the socket and the link, and connects to the stores. It fails if it
// reaches none. Call Run next.
func Start(ctx context.Context, host string, o Options) (_ *Translator, err error) {
	t := &Translator{options: o}
	t.demultiplexer = NewDemultiplexer(rand.Uint32(), t.sockets.answer)
	o.Sender.Wait = 0 // the dialer would also wait for stores that a running collector lacks
	if t.dialer, err = connect.New(host, o.Sender); err != nil {
		return nil, err
	}
	t.demultiplexer.unacknowledged = !t.dialer.Transport().AwaitsAcks()
	if err := t.plan(); err != nil {
		return nil, err
	}
	if err := t.findInterfaces(); err != nil {
		return nil, err
	}
	if err := t.sockets.open(o.Listen); err != nil {
		return nil, err
	}
	if err = t.dialer.Open(ctx, node.Options{RxBuffers: ringLen}); err != nil {
		return nil, errors.Join(err, t.sockets.close())
	}
	err = t.listenOnInterface()
	if err == nil {
		err = t.connect(ctx)
	}
	if err == nil {
		err = t.openIngress()
	}
	if err != nil {
		err = errors.Join(err, t.closeIngress())
		for _, out := range t.egresses {
			if out.stream != nil {
				out.retire()
			}
		}
		return nil, errors.Join(err, t.sockets.close(), t.dialer.Close())
	}
	return t, nil
}

func (t *Translator) notice(text string) { t.dialer.Options.Link.Notice(text) }

// Take translates datagrams that have arrived. Any goroutine may call it.
func (t *Translator) Take(batch []datapath.Datagram) { t.demultiplexer.Take(batch) }

// Listening says where the sockets listen.
func (t *Translator) Listening() string { return t.sockets.where }

// Run translates until ctx ends or the interface is gone. It then writes what has
// arrived, disconnects and closes everything. The loss of a valid report is dta.ErrLost.
func (t *Translator) Run(ctx context.Context) error {
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	stopping, stop := context.WithCancel(context.Background())
	sending, abandon := context.WithCancel(context.Background())
	defer abandon()

	var receiving, feeding sync.WaitGroup
	receiving.Go(func() { t.sockets.serve(t.fromSocket) })
	errs := make([]error, len(t.egresses))
	for i, out := range t.egresses {
		feeding.Go(func() {
			errs[i] = out.run(stopping, sending)
			if errs[i] != nil {
				fail()
			}
		})
	}
	<-ctx.Done()
	_ = t.screening.endRounds() // closeIngress tells its error
	t.mutex.Lock()
	t.countSocketDrops()
	t.deaf = true
	t.mutex.Unlock()
	t.sockets.interrupt()
	ingressErr := t.closeIngress()
	receiving.Wait()
	stop()
	t.demultiplexer.Close()
	go t.abandonWhenStuck(sending, abandon)
	feeding.Wait()

	t.mutex.Lock()
	t.ended = true
	t.mutex.Unlock()
	return errors.Join(cmp.Or(errs...), ingressErr, t.sockets.close(), t.dialer.Close(), t.losses())
}

// abandonWhenStuck ends the sending once the collector has stopped taking what is queued.
func (t *Translator) abandonWhenStuck(sending context.Context, abandon context.CancelFunc) {
	const patience = 2 * time.Second
	defer abandon()
	for {
		before := t.demultiplexer.handedOn()
		select {
		case <-sending.Done():
			return
		case <-time.After(patience):
		}
		if t.demultiplexer.handedOn() == before {
			return
		}
	}
}
