package sender

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
)

// Region returns that of the first queue pair.
func (st *Stream) Region() dta.Region {
	r := st.qps[0].Region
	r.Len = cmp.Or(st.request.RegionLength, r.Len)
	return r
}

// PrivateData returns that of the first queue pair's REP, or nil.
func (st *Stream) PrivateData() []byte {
	if reply := &st.qps[0].Reply; reply.QPN != 0 {
		return bytes.Clone(reply.Private[:])
	}
	return nil
}

// checkMessage refuses what would end the connection, or could not be carried out.
func (st *Stream) checkMessage(op rc.Operation, offset uint64, bytes int) error {
	d := st.dialer
	qp := st.qps[0]
	size := uint64(bytes)
	length := st.regionLen(&qp.QueuePair, &qp.target)
	fetches := op >= rc.Read
	switch {
	case size > rc.MaxMessage || op != rc.Send && (offset > length || size > length-offset):
		return usage.Errorf("%d bytes at offset %d do not fit the region of %d bytes, or one message of 1 GiB",
			bytes, offset, length)
	case op != rc.Send && op != rc.Read && size > 0 && qp.reachesFile() && !st.mayOverwrite:
		return st.refuseOverwriting(qp)
	case fetches && !d.Transport().Resends():
		return usage.Errorf("a READ, or an atomic with its result, needs %v reliable", option.Transport)
	case fetches && !qp.GrantsResources():
		return fmt.Errorf("%s is %w: it grants no READ or atomic (responder resources 0)", qp.Name(),
			connect.ErrUnsuitable)
	case op > rc.Read && (qp.Region.Addr+offset)%8 != 0:
		return usage.Errorf("an atomic at offset %d would not be aligned to 8 bytes", offset)
	case !st.carries(size):
		return usage.Errorf("the %v transport cannot mend a message of several frames; write at most %d bytes",
			d.Transport(), d.Node.MTU)
	}
	return st.announce(size)
}

// Do carries out one message on the first queue pair, after its queued WRITEs and between
// two runs. It fills in the address, and the Data of one that fetches an answer.
func (st *Stream) Do(ctx context.Context, offset uint64, m *rc.Message) error {
	if err := st.checkMessage(m.Operation, offset, m.Length); err != nil {
		return err
	}
	if err := st.catchUp(ctx); err != nil {
		return err
	}
	qp := st.qps[0]
	q := qp.Conn.Requester
	if m.Operation > rc.Read && qp.model != nil {
		if err := st.readBeforeAtomic(ctx, offset); err != nil {
			return err
		}
	}
	m.Addr = qp.Region.Addr + offset
	if m.Operation >= rc.Read {
		m.Data = make([]byte, m.Length)
	}
	var posted bool
	var failure error
	_, err := qp.Await(ctx, clock.Never, func(now clock.Time) bool {
		if posted && q.Idle() {
			return true
		}
		if failure = qp.Failure(); failure != nil {
			return true
		}
		if !posted && st.writes.empty() {
			q.Post(m)
			posted = true
		}
		if posted && q.Settle(now) {
			qp.Conn.Kick()
		}
		return false
	})
	return cmp.Or(failure, err)
}
