package translator

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/admission"
	"github.com/rocegen/rocegen/internal/node"
)

// screening is what stands between the ingress and the demultiplexer: who is admitted, and the UDP checksum.
type screening struct {
	notAllowed, badChecksum atomic.Uint64
	firstRefusal            sync.Once
	// rounds is set if the firewall judges reports that then come through the link's rings.
	rounds     atomic.Pointer[rounds]
	stopRounds func() error
}

// sift removes the datagrams that are corrupt or not admitted, and counts them. marked has the number of
// those that the firewall has admitted, by the parity of their round; it is nil where no Mark is valid.
func (t *Translator) sift(batch []datapath.Datagram, only admission.Sources, marked *[2]uint64) []datapath.Datagram {
	var admitted netip.Addr // the last source that was
	kept := 0
	for i := range batch {
		d := &batch[i]
		switch from := d.From.Addr(); {
		case marked != nil && d.Mark != 0:
			marked[d.Mark.Parity()]++
		case from == admitted:
		case only.Contains(from):
			admitted = from
		default:
			t.refuseSource(from, only)
			continue
		}
		if d.Corrupt {
			t.screening.badChecksum.Add(1)
			if marked != nil && d.Mark&datapath.MarkFirst != 0 { // those behind it have no such mark
				t.screening.rounds.Load().readSocket()
			}
			continue
		}
		if kept != i {
			batch[kept] = *d
		}
		kept++
	}
	return batch[:kept]
}

func (t *Translator) refuseSource(from netip.Addr, only admission.Sources) {
	t.screening.notAllowed.Add(1)
	t.screening.firstRefusal.Do(func() {
		t.notice(fmt.Sprintf("refused a report from %v, which is not in %v; --allow says who is admitted", from, only))
	})
}

// fromSocket takes datagrams that the host has checked.
func (t *Translator) fromSocket(batch []datapath.Datagram) {
	switch r := t.screening.rounds.Load(); {
	case r != nil:
		r.fromSocket(batch)
	case t.options.Allow != nil:
		t.Take(t.sift(batch, t.options.Allow, nil))
	default:
		t.Take(batch)
	}
}

// fromTap returns what takes the datagrams of a tap.
func (t *Translator) fromTap(only admission.Sources) func([]datapath.Datagram) {
	return func(batch []datapath.Datagram) { t.Take(t.sift(batch, only, nil)) }
}

// fromLink returns what takes the datagrams of the link's rings. Those that the firewall
// has not judged must be from the given sources.
func (t *Translator) fromLink(only admission.Sources) func([]datapath.Datagram) {
	return func(batch []datapath.Datagram) {
		var marked [2]uint64
		batch = t.sift(batch, only, &marked)
		if marked == [2]uint64{} {
			t.Take(batch)
			return
		}
		r := t.screening.rounds.Load()
		r.fromRing(batch)
		r.taken[0].Add(marked[0])
		r.taken[1].Add(marked[1])
	}
}

// divertAdmitted takes the reports for an address through the link's rings, as far as the firewall admits them.
func (t *Translator) divertAdmitted(own netip.Addr) (err error) {
	wire := t.sockets.wire
	r := &rounds{ipv4: own.Is4(), take: t.Take, readSocket: func() { wire.drain(t.fromSocket) }}
	t.screening.rounds.Store(r)
	to := netip.AddrPortFrom(own, t.sockets.port())
	wire.control(func(fd int) { r.kernel, err = t.dialer.Node.DivertAdmitted(to, fd) })
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		ended <- r.run(ctx, func() {
			t.notice(fmt.Sprintf("this host did not let in some reports; unless their checksums were wrong, "+
				"accept UDP port %d in the firewall, or give --allow", to.Port()))
		})
	}()
	t.screening.stopRounds = sync.OnceValue(func() error {
		stop()
		return <-ended
	})
	return nil
}

// endRounds lets the present round last. It comes before the sockets stop, after which no report would be heard.
func (s *screening) endRounds() error {
	if s.stopRounds == nil {
		return nil
	}
	return s.stopRounds()
}

// refusedByHost returns how many reports for the rings went to the host and never came back.
func (s *screening) refusedByHost() uint64 {
	if r := s.rounds.Load(); r != nil {
		return r.refused.Load()
	}
	return 0
}

// Admitting says who is admitted.
func (t *Translator) Admitting() string {
	if t.options.Allow != nil {
		return t.options.Allow.String()
	}
	texts := []string{admission.Rule{}.String()}
	if wire := t.dialer.Node.Path.Wire; t.dialer.Node.Path.Foreign && t.ingress.release != nil {
		texts = append(texts, admission.Rule{Only: t.ingress.subnets[wire.Index], Why: node.NotOwned}.String())
	}
	if t.options.Intercept {
		all := admission.Sources{}
		for _, wire := range t.ingress.wires {
			all = all.With(t.ingress.subnets[wire.Index]...)
		}
		texts = append(texts, admission.Rule{Only: all, Why: "what is intercepted"}.String())
	}
	return strings.Join(texts, ", and ")
}
