package reporter

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"syscall"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// frames is the wire through the datapath. It has the node's one worker to itself.
type frames struct {
	node      *node.Node
	port      datapath.Port
	flow      roce.Flow
	to        netip.AddrPort
	templates []*templates // by origin
	pending   int          // buffers that the device holds
	movedAt   clock.Time   // when the port last took a frame or gave a buffer back
	// listener is a socket of the host with the first reporter's address and port, to which the
	// host hands the ICMP errors for its frames. It is nil if the host does not own them.
	listener *udp
}

// templates are one reporter's, by the length of the datagram.
type templates [dta.MaxDatagramLen + 1]*template

// The first of the dynamic UDP ports, and their number.
const firstDynamic, dynamic = 49152, 16384

func dialFrames(ctx context.Context, to netip.AddrPort, o node.Options) (*frames, error) {
	if len(o.Queues) > 1 {
		return nil, usage.Errorf("a reporter keeps its reports in order, so it uses one queue; "+
			"give %v one, and run a reporter for each", option.Queues)
	}
	s, err := node.Dial(ctx, to.Addr().String(), o)
	if err != nil {
		return nil, err
	}
	f := &frames{node: s, port: s.Workers[0].Endpoint.Port(), flow: s.Flow(), to: to}
	if f.flow.DstMAC, err = s.Resolve(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	// A translator keeps a sequence number for each source port, so a new run needs a new one.
	f.flow.SrcPort = firstDynamic + rand.N[uint16](dynamic)
	own := netip.AddrPortFrom(f.origins().address(0), f.flow.SrcPort)
	if listener, err := dialUDP(own, to); err == nil {
		f.listener = &listener
	}
	return f, nil
}

func (f *frames) bounced() syscall.Errno {
	if f.listener == nil {
		return 0
	}
	return awaitBounce(*f.listener)
}

func (f *frames) dropped() uint64 {
	counters, _ := f.node.Counters()
	return counters.Port.TxDropped
}

func (f *frames) run(send func()) { f.node.Workers[0].Call(func(clock.Time) { send() }) }
func (f *frames) headerLen() int  { return f.flow.HeaderLen() }
func (f *frames) speed() float64  { return float64(f.node.Path.Wire.Speed) }

func (f *frames) origins() (all origins) {
	for _, address := range f.node.Addresses {
		all = append(all, address.WithZone(f.to.Addr().Zone()))
	}
	return all
}

func (f *frames) template(d *Datagram) (t *template, err error) {
	for len(f.templates) <= d.origin {
		f.templates = append(f.templates, new(templates))
	}
	held := &f.templates[d.origin][d.length]
	if *held == nil {
		flow := f.flow
		flow.Src = origins(f.node.Addresses).address(d.origin)
		flow.SrcPort = firstDynamic + (flow.SrcPort+uint16(d.origin))%dynamic
		*held, err = newTemplate(&flow, f.to.Port(), d.length)
	}
	return *held, err
}

func (f *frames) Close() error {
	if f.listener != nil {
		return errors.Join(f.listener.Close(), f.node.Close())
	}
	return f.node.Close()
}

func (f *frames) write(ctx context.Context, batch []Datagram) (sent int, err error) {
	for sent < len(batch) {
		rest := batch[sent:]
		length := rest[0].length
		origin := rest[0].origin
		t, err := f.template(&rest[0])
		if err != nil {
			return sent, err
		}
		slots := f.port.Reserve(len(rest), t.frameLen)
		n := 0
		for room := slots.Len(); n < room && rest[n].length == length; n++ {
			if rest[n].origin != origin {
				origin = rest[n].origin
				if t, err = f.template(&rest[n]); err != nil {
					return sent, err
				}
			}
			t.stamp(slots.At(n), &rest[n])
		}
		f.port.Commit(n)
		sent += n
		if n > 0 && n < slots.Len() {
			continue // another length follows, and shares the flush
		}
		if err := f.flush(ctx, n > 0); err != nil {
			return sent, err
		}
	}
	return sent, nil
}

func (f *frames) drain(ctx context.Context) error {
	f.movedAt = clock.Now()
	for f.pending > 0 {
		if err := f.flush(ctx, false); err != nil {
			return err
		}
	}
	return nil
}

// flush flushes the port once. While nothing moves it sleeps a little, and in the end fails.
func (f *frames) flush(ctx context.Context, committed bool) error {
	const eagerFor, lazily = 200 * time.Microsecond, time.Millisecond
	before := f.pending
	var err error
	if f.pending, err = f.port.Flush(); err != nil && !errors.Is(err, datapath.ErrLinkDown) {
		return err
	}
	now := clock.Now()
	if committed || f.pending < before {
		f.movedAt = now
	}
	patience := f.node.Options.Timeout
	if ctx.Err() != nil {
		patience = min(patience, afterInterrupted)
	}
	switch stalled := now.Sub(f.movedAt); {
	case stalled >= patience:
		return errors.Join(f.port.Status(),
			fmt.Errorf("the interface has taken no frame for %v; check the cable and `ip link`", patience))
	case stalled >= eagerFor:
		f.port.Wait(min(stalled, lazily))
	}
	return nil
}
