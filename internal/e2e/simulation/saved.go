package simulation

import (
	"context"
	"errors"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/scenario"
)

// HandOver has an open dialer make one connection and leave it in a directory, for Options.Resume.
// It returns the same queue pair for Options.Remote.
func HandOver(ctx context.Context, d *connect.Dialer, dir string) (scenario.Remote, error) {
	saved, err := connect.PrepareDirectory(dir)
	if err != nil {
		return scenario.Remote{}, err
	}
	g, err := d.Connect(ctx, d.Request(connect.HandOver))
	if err == nil {
		// The collector is to get the ACK of its greeting first.
		err = errors.Join(d.Sleep(ctx, d.Timeout()/2), g.HandOver(saved), g.Close(&connect.Outcome{}))
	}
	c := &saved.Connection
	remote := scenario.Remote{QPN: c.QPN, PSN: c.PSN, Address: c.Addr, Length: c.Len, RKey: c.RKey}
	return remote, errors.Join(err, saved.Close())
}
