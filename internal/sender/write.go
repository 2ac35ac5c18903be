package sender

import (
	"bytes"
	"cmp"
	"context"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
)

// Write posts one WRITE of a copy of data on the first queue pair, as soon as
// that has room. It may be called during a Run, and the end of a Run waits for it.
func (st *Stream) Write(ctx context.Context, offset uint64, data []byte) error {
	s, l, size := st.sender, st.lanes[0], uint64(len(data))
	switch length := l.target.Len(); {
	case offset > length || size > length-offset || size > rc.MaxMessage:
		return usage.Errorf("%d bytes at offset %d do not fit the region of %d bytes, or one message of 1 GiB", size, offset, length)
	case s.options.Transport == rc.Tofino && size > uint64(s.options.Link.MTU):
		return usage.Errorf("the tofino transport cannot mend a message of several frames; write at most %d bytes", s.options.Link.MTU)
	}
	m := rc.Message{Addr: l.target.Addr + offset, Length: len(data), Data: bytes.Clone(data)}
	var failure error
	_, err := s.await(ctx, l, clock.Never, func(clock.Time) bool {
		if failure = s.laneError(l); failure != nil || !l.conn.Requester.Hungry() {
			return failure != nil
		}
		l.conn.Requester.Post(&m)
		return true
	})
	return cmp.Or(failure, err)
}
