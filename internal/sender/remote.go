package sender

import (
	"context"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// Remote is a queue pair that was set up by other means.
type Remote struct {
	QPN roce.QPN
	// PSN is the one that the queue pair expects next.
	PSN    roce.PSN
	Region dta.Region
}

// What the null back end assumes without a Remote.
const nullSlots = 1 << 20

var nullRemote = Remote{QPN: 0x11, Region: dta.Region{Addr: 0x7f00_0000_0000, RKey: 0x1234}}

// attach adds a lane for a queue pair that is already connected.
func (st *Stream) attach(l *lane, p endpoint.Params, remote *Remote, peerPSN roce.PSN, identity *cm.Identity) (err error) {
	// The source port follows from the QPN, so that the same Remote always gives
	// the same frames.
	p.Flow.SrcPort, p.Transport.PSN, p.Receiver = sourcePort(uint32(remote.QPN)), remote.PSN, &l.inbox
	worker := st.sender.Station.Workers[l.worker]
	worker.Call(func(now clock.Time) { l.conn, err = worker.Attach(now, p, remote.QPN, peerPSN, identity) })
	if err == nil {
		l.region = remote.Region
		st.adopt(l)
	}
	return err
}

func (st *Stream) attachRemote(ctx context.Context) error {
	s, o := st.sender, &st.options
	var flow roce.Flow
	err := s.persist(ctx, func(time.Duration) (err error) {
		flow, err = s.flow(ctx)
		return err
	})
	if err != nil {
		return err
	}
	remote, lanes, port := nullRemote, 1, uint16(0)
	if o.Remote != nil {
		remote, port = *o.Remote, o.Port
	}
	if o.Remote == nil || o.QPs > 1 || o.Primitive == dta.Append {
		lanes = len(st.ports())
	}
	for i := range lanes {
		l := &lane{port: port, worker: i % len(st.parts)}
		p := endpoint.Params{Flow: flow, LocalQPN: o.LocalQPN, Transport: s.transport(&st.parts[l.worker].pool, lanes)}
		if err := st.attach(l, p, &remote, 0, nil); err != nil {
			return err
		}
		remote.QPN = (remote.QPN + 1) & roce.Mask24
	}
	if s.options.Transport == rc.Blind {
		return nil
	}
	// WRITEs with a PSN that is behind are acknowledged and thrown away, so ask
	// first. Silence may mean that it is ahead, which the first WRITE will show.
	const askFor = 500 * time.Millisecond
	psn, found, err := s.locate(ctx, st.lanes[0], false, askFor)
	if err == nil && found && psn != o.Remote.PSN {
		return fmt.Errorf("%s is %w: its queue pair expects PSN %d, not %d, so nothing was sent; give psn=%[3]d in Options.Remote", s.name(port), ErrUnsuitable, psn, o.Remote.PSN)
	}
	return err
}
