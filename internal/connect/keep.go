package connect

import (
	"errors"
	"os"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/option"
)

// keepUnused saves a connection to DTA's collector that has carried nothing, as that takes one for each port in
// its lifetime. It is known by a REP that grants no READ.
func (g *Group) keepUnused(o *Outcome) error {
	qp := g.QueuePairs[0]
	var posted uint64
	qp.Worker.Call(func(clock.Time) { posted = qp.Conn.Requester.Posted() })
	target := g.request.Target()
	unused := g.request.Purpose == Inspect || g.request.Verify || target.Effect().NeedsResources // those are refused
	if !unused || posted > 0 || o.Err != nil || len(g.QueuePairs) > 1 || qp.Mark != nil || qp.GrantsResources() {
		return nil
	}
	dir, err := os.MkdirTemp("", "rocegen-connection-")
	if err != nil {
		return err
	}
	saved, err := PrepareDirectory(dir)
	if err != nil {
		return err
	}
	if err := errors.Join(g.HandOver(saved), saved.Close()); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	const kept = "the collector may take only one connection on port %d, so this one stays open: use it with %v %s"
	if g.request.Purpose == Inspect {
		g.dialer.Tell(kept, qp.Port, option.Resume, dir)
	} else {
		g.dialer.Notice(kept, qp.Port, option.Resume, dir)
	}
	return nil
}
