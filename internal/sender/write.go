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
// that has room. A run that begins afterwards waits for it, as does one that is
// still taking reports.
func (st *Stream) Write(ctx context.Context, offset uint64, data []byte) error {
	s := st.sender
	qp := st.qps[0]
	size := uint64(len(data))
	switch length := st.regionLen(qp, &qp.target); {
	case offset > length || size > length-offset || size > rc.MaxMessage:
		return usage.Errorf("%d bytes at offset %d do not fit the region of %d bytes, or one message of 1 GiB",
			size, offset, length)
	case !s.carries(size):
		return usage.Errorf("the %v transport cannot mend a message of several frames; write at most %d bytes",
			s.options.Transport, s.options.Link.MTU)
	}
	m := rc.Message{Addr: qp.target.Addr + offset, Length: len(data), Data: bytes.Clone(data)}
	var failure error
	_, err := s.await(ctx, qp, clock.Never, func(clock.Time) bool {
		failure = s.failure(qp)
		if failure != nil || !qp.conn.Requester.Hungry() {
			return failure != nil
		}
		qp.conn.Requester.Post(&m)
		return true
	})
	return cmp.Or(failure, err)
}
