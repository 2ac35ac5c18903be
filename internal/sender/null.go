package sender

import (
	"context"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/usage"
)

// Null returns the connector for a link that discards its frames. They are built
// for the remote, or with nil for an imagined one.
func Null(remote *Remote) Connector { return null{remote: remote} }

type null struct {
	storePort
	remote *Remote
}

func (null) check(o *StreamOptions, _ *Options) error {
	if o.Verify {
		return ErrNullHearsNothing
	}
	return nil
}

// ErrNullHearsNothing refuses the options that need an answer.
var ErrNullHearsNothing = usage.Errorf(
	"Link.Backend null discards every frame, so it can neither Options.Verify nor Options.Resume")

func (n null) connect(ctx context.Context, st *Stream) error {
	if n.remote != nil {
		return fixed{remote: *n.remote}.connect(ctx, st)
	}
	st.imaginedSlots = 1 << 20
	imagined := Remote{QPN: 0x11, Region: dta.Region{Addr: 0x7f00_0000_0000, RKey: 0x1234}}
	return st.attachRow(ctx, imagined, len(st.ports()))
}
