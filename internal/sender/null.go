package sender

import (
	"context"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// Null returns the connector for a link that discards its frames. They are built
// for the remotes, or with none for imagined ones.
func Null(remotes []Remote) Connector { return &null{remotes: remotes} }

// NullFor is Null for imagined remotes of a service, with a region if that has a length.
func NullFor(service roce.Opcode, region dta.Region) Connector {
	return &null{service: service, region: region}
}

type null struct {
	storePort
	remotes []Remote
	service roce.Opcode
	region  dta.Region
}

// fixed returns a connector for each stream, as any number may build frames for the same remotes.
func (n *null) fixed() *fixed {
	return &fixed{remotes: n.remotes, deaf: true, taken: map[roce.QPN]bool{}}
}

func (n *null) check(o *StreamOptions, with *Options) error {
	switch {
	case o.Verify:
		return ErrNullHearsNothing
	case n.service == roce.UC && o.effect().NeedsResources:
		return errUnreliable
	case len(n.remotes) > 1:
		return n.fixed().check(o, with)
	}
	return nil
}

// ErrNullHearsNothing refuses the options that need an answer.
var ErrNullHearsNothing = usage.Errorf(
	"%v null discards every frame, so it can neither %v nor %v", option.Backend, option.Verify, option.Resume)

func (n *null) connect(ctx context.Context, st *Stream) error {
	first := Remote{QPN: 0x11, Region: n.region, Service: n.service}
	switch {
	case len(n.remotes) > 1:
		return n.fixed().connect(ctx, st)
	case len(n.remotes) == 1:
		first = n.remotes[0]
	case n.region.Len == 0:
		first.Region = dta.Region{Addr: 0x7f00_0000_0000, RKey: 0x1234}
		st.imaginedSlots = imaginedSlots
	}
	st.lengthGiven = st.imaginedSlots == 0
	ports := st.ports()
	if len(n.remotes) == 1 && st.options.QPs <= 1 && !st.options.Primitive.Traits().Lists {
		ports = ports[:1]
	}
	remotes := first.row(len(ports))
	for i := range remotes {
		remotes[i].Port = ports[i]
	}
	return n.fixed().attach(ctx, st, remotes)
}
