package connect

import (
	"cmp"
	"context"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// null is the connector for a link that discards its frames. They are built for the remotes, or
// with none for imagined ones. Any number of groups may build frames for the same remotes.
type null struct {
	peer *idealPeer // nil unless it makes test vectors
}

func (n null) check(r *Request) error {
	switch {
	case r.Verify:
		return nullHearsNothing()
	case n.peer != nil:
		return n.peer.check(r)
	case len(r.Remote) > 1:
		return newFixed().check(r)
	}
	return nil
}

func nullHearsNothing() error {
	return usage.Errorf("%v null discards every frame, so it can neither %v nor %v",
		option.Backend, option.Verify, option.Resume)
}

func (n null) connect(ctx context.Context, g *Group) error {
	r := &g.request
	first := scenario.Remote{QPN: 0x11}
	g.Length = FromUser
	switch {
	case len(r.Remote) > 1:
		return newFixed().connect(ctx, g)
	case len(r.Remote) == 1:
		first = r.Remote[0]
	case givenRegion(&r.Options).Len == 0:
		first.Address, first.RKey = 0x7f00_0000_0000, 0x1234
		g.Length = Imagined
	}
	if n.peer != nil {
		first.LocalQPN = cmp.Or(first.LocalQPN, r.LocalQPN, vectorQPN)
		g.dialer.Node.Workers[0].Call(func(clock.Time) { n.peer.start(r, &first, g.dialer.Node.MTU) })
	}
	ports := g.ports()
	if len(r.Remote) == 1 && r.count() <= 1 && !r.Traits().Lists {
		ports = ports[:1]
	}
	remotes := consecutive(first, len(ports))
	for i := range remotes {
		remotes[i].Port = ports[i]
	}
	return g.attachAll(ctx, remotes)
}
