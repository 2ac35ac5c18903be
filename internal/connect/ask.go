package connect

import (
	"context"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// findings is what probes have shown of a queue pair with no handshake.
type findings struct {
	psn   roce.PSN
	found bool
	// echoes says that it acknowledges a duplicate with its own PSN, and told that it has sent its one NAK.
	echoes, told, mayAim bool
	aimed                int
	local, answered      roce.QPN
}

func (f *findings) update(qp *QueuePair) {
	qp.Worker.Call(func(clock.Time) {
		q := qp.Conn.Requester
		f.psn, f.echoes, f.told, f.mayAim, f.aimed = q.PSN(), q.Echoes(), q.Told(), q.MayAim(), q.Aimed()
		f.local, f.answered = qp.Conn.LocalQPN, qp.Conn.AnsweredQPN
	})
}

// examine probes a remote. The only way to learn the PSN of one that echoes is its one NAK, so a
// request that sends nothing leaves that for the run.
func (g *Group) examine(ctx context.Context, qp *QueuePair, find bool, within time.Duration) (f findings, err error) {
	d, q := g.dialer, qp.Conn.Requester
	defer f.update(qp)
	sound := func() error {
		_, _, err := qp.probe(ctx, d.Now().Add(within/2), q.Sound)
		f.update(qp)
		return err
	}
	if g.request.Purpose == Inspect {
		if err := sound(); err != nil || f.echoes {
			f.found = f.told
			return f, err
		}
	}
	if _, f.found, err = qp.Locate(ctx, find, d.Now().Add(within)); err != nil || !f.found {
		return f, err
	}
	if f.update(qp); !f.echoes && !f.mayAim {
		err = sound()
	}
	if err == nil && find && f.mayAim { // or a run that sends nothing leaves the next no NAK to find it by
		_, f.found, err = qp.probe(ctx, d.Now().Add(within), q.Spend)
	}
	return f, err
}

// ask checks or finds a remote's PSN: WRITEs with one that is behind are acknowledged and thrown
// away. Silence may be a responder that ignores probes, which the first WRITE will show.
func (g *Group) ask(ctx context.Context, qp *QueuePair, r *scenario.Remote) error {
	d := g.dialer
	within := d.Timeout() / 3
	f, err := g.examine(ctx, qp, r.FindPSN, within)
	name := fmt.Sprintf("queue pair %d at %v", r.QPN, d.Node.Path.Dst)
	inspects := g.request.Purpose == Inspect
	switch moved := f.psn.Sub(r.PSN); {
	case err != nil:
		return err
	case f.found && !r.FindPSN && (moved < 0 || moved > min(1, f.aimed)): // a probe may have used ours
		return fmt.Errorf("%s is %w: it expects PSN %d, not %d, so nothing was sent; "+
			"give psn=%[3]d in %[5]v", name, ErrUnsuitable, f.psn, r.PSN, option.Remote)
	case f.found && f.echoes && inspects:
		d.Tell("queue pair %d expects PSN %d, and answers to our QPN %d; it tells that only once, so give psn=%[2]d",
			r.QPN, f.psn, f.local)
	case f.found:
		d.Tell("queue pair %d expects PSN %d, and answers to our QPN %d", r.QPN, f.psn, f.local)
	case f.echoes && inspects:
		d.Tell("queue pair %d answers to our QPN %d; it tells its PSN only once, so that is left for the run",
			r.QPN, f.local)
	case f.echoes && r.FindPSN:
		return fmt.Errorf("%s is %w: it acknowledges any old PSN, and has spent the one NAK that tells which it "+
			"expects, so nothing was sent; give psn in %v, or reset its queue pair", name, ErrUnsuitable, option.Remote)
	case f.echoes:
		qp.Worker.Call(func(clock.Time) { qp.Conn.Requester.Doubt() })
	case f.answered != 0:
		return fmt.Errorf("%s is %w: its ACKs arrive for queue pair %d, not for %d, so nothing was sent; "+
			"give that as %v, or leave it out", name, ErrUnsuitable, f.answered, r.LocalQPN, option.LocalQPN)
	case d.Node.WhyDeaf() != "":
		return d.deafness(name)
	case r.FindPSN || inspects || r.LocalQPN == 0 && len(g.request.Remote) > 1:
		return fmt.Errorf("%s is %w: it answered no empty WRITE in %v, so nothing was sent; check that it exists and "+
			"has %v as its peer. If it ignores such probes, or has spent its one NAK, "+
			"give psn and local-qpn in %v",
			name, ErrSilent, within.Round(time.Millisecond), qp.Conn.Flow.Src, option.Remote)
	}
	return nil
}
