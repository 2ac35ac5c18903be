package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/verify"
	"github.com/rocegen/rocegen/scenario"
)

// The failures of a verification.
var (
	ErrUnverified = errors.New("unverified")
	ErrDifferent  = errors.New("verification failed")
)

// verifiedRegion is a region that the stream writes to, and what it should hold.
type verifiedRegion struct {
	*verify.Model
	reader *queuePair // the one that READs it back
}

// startVerifying has every queue pair note what it writes.
func (st *Stream) startVerifying(ctx context.Context) error {
	for _, qp := range st.qps {
		st.modelRegion(qp)
	}
	for _, r := range st.regions {
		if err := st.readBeforeRun(ctx, r); err != nil {
			return err
		}
	}
	for _, r := range st.regions {
		if st.request.Memory != nil { // a collector in this process is sized for the run, which will cover its region
			r.Prefault()
		}
	}
	for i, qp := range st.qps {
		qp.Worker.Call(func(clock.Time) {
			qp.Conn.OnSend = func(b *rc.Burst, fresh int) { qp.model.Observe(i, b, fresh) }
		})
	}
	return nil
}

// modelRegion tells regions apart, as a collector may give each connection its own.
func (st *Stream) modelRegion(qp *queuePair) {
	for _, r := range st.regions {
		if r.reader.Port == qp.Port && r.reader.Region.Addr == qp.Region.Addr {
			qp.model = r.Model
			r.Share(&qp.target.Layout)
			return
		}
	}
	qp.model = verify.New(qp.Region.Addr, st.regionLen(&qp.QueuePair, &qp.target))
	st.regions = append(st.regions, verifiedRegion{qp.model, qp})
}

// readBeforeRun READs the counters that atomics will build on, and the rest of a list whose
// head only the user has told.
func (st *Stream) readBeforeRun(ctx context.Context, r verifiedRegion) error {
	qp := r.reader
	t := &qp.target
	guessedHead := t.Primitive.Traits().Lists && qp.Mark == nil && qp.Head == nil && !st.request.Overwrite
	if !guessedHead && !t.Effect().Atomic {
		return nil
	}
	if err := st.awaitExecuted(ctx, qp); err != nil {
		return err
	}
	if !guessedHead {
		return st.read(ctx, r, pageRange(0, r.Pages()), r.Baseline)
	}
	head := t.Head * uint64(t.SlotLen())
	empty := true
	err := st.read(ctx, r, pageRange(head/verify.PageLen, r.Pages()), func(index uint64, held []byte) {
		empty = empty && verify.Empty(held[max(head, index*verify.PageLen)-index*verify.PageLen:])
	})
	if err == nil && !empty {
		err = usage.Errorf("%s tells no head, and its list is not empty from slot %d on, so nothing was sent; "+
			"give %v the slot behind its last entry, or %v",
			qp.Name(), t.Head, option.Head, option.Overwrite)
	}
	return err
}

func pageRange(from, to uint64) (indices []uint64) {
	for index := from; index < to; index++ {
		indices = append(indices, index)
	}
	return indices
}

// readBeforeAtomic READs what a program's own atomic will build on, unless the model knows it.
func (st *Stream) readBeforeAtomic(ctx context.Context, offset uint64) error {
	qp := st.qps[0]
	known := false
	_, err := qp.Await(ctx, clock.Never, func(clock.Time) bool {
		idle := st.writes.empty() && qp.Conn.Requester.Idle()
		known = !qp.Usable() || idle && qp.model.Written(offset) && qp.model.Written(offset+7)
		return idle || known
	})
	if err != nil || known {
		return err
	}
	pages := pageRange(offset/verify.PageLen, (offset+7)/verify.PageLen+1)
	return st.read(ctx, st.regions[0], pages, qp.model.Baseline)
}

// fence tells the models that the collector has executed all that it ever will of the frames so far.
func (st *Stream) fence() {
	for _, r := range st.regions {
		r.Fence()
	}
}

// awaitExecuted waits until the collector has dealt with a queue pair's frames. With ACKs, the end
// of a run says that already. Without them, the answer to a probe does.
func (st *Stream) awaitExecuted(ctx context.Context, qp *queuePair) error {
	if st.dialer.Transport().AwaitsAcks() {
		return nil
	}
	_, _, err := qp.Locate(ctx, true, clock.Never)
	return err
}

// pageUser is shown what a page of a region holds.
type pageUser func(index uint64, held []byte)

// read READs pages of a region, reliably whatever the transport. It comes after awaitExecuted.
func (st *Stream) read(ctx context.Context, r verifiedRegion, pages []uint64, use pageUser) error {
	const atOnce = 64
	began := st.dialer.Now()
	qp := r.reader
	q := qp.Conn.Requester
	qp.Worker.Call(func(clock.Time) {
		q.SetTransport(rc.Reliable)
		qp.frozen = &frozen{q.Counters, q.AckedAt()}
	})
	buffer := make([]byte, min(len(pages), atOnce)*verify.PageLen)
	held := func(i int, index uint64) []byte { return buffer[i*verify.PageLen:][:r.LenOf(index)] }
	for some := range slices.Chunk(pages, atOnce) {
		qp.Worker.Call(func(clock.Time) {
			for i, index := range some {
				into := held(i, index)
				addr := qp.Region.Addr + index*verify.PageLen
				q.Post(&rc.Message{Operation: rc.Read, Addr: addr, Length: len(into), Data: into})
			}
		})
		if err := qp.AwaitUsable(ctx, func(clock.Time) bool { return q.Idle() }); err != nil {
			return fmt.Errorf("READ the region back: %w", err)
		}
		for i, index := range some {
			use(index, held(i, index))
		}
	}
	var reads uint64
	qp.Worker.Call(func(clock.Time) {
		reads = q.Reads - qp.frozen.Reads
		q.SetTransport(st.transport)
		q.Restore(qp.frozen.Counters, qp.frozen.ackedAt)
		qp.frozen = nil
	})
	took := st.dialer.Now().Sub(began)
	st.note(func(s *scenario.Summary) {
		s.VerifyReads += reads
		s.VerifySeconds += took.Seconds()
	})
	return nil
}

// Verify compares every byte that the stream wrote with what the collector holds. It needs Options.Verify.
func (st *Stream) Verify(ctx context.Context) error {
	if err := st.catchUp(ctx); err != nil {
		return err
	}
	memory := st.request.Memory
	for _, member := range st.all() {
		if member.broken() {
			return fmt.Errorf("the run is %w: it was stopped in the middle of a message, which no READ can follow",
				ErrUnverified)
		}
		for _, qp := range member.qps {
			if err := st.awaitExecuted(ctx, qp); err != nil {
				return err
			}
		}
	}
	var c verify.Comparison
	for _, r := range st.regions {
		compare := func(index uint64, held []byte) { r.Compare(index, held, &c) }
		if memory != nil {
			region := memory(r.reader.Port)
			for _, index := range r.Kept() {
				compare(index, region[index*verify.PageLen:][:r.LenOf(index)])
			}
		} else if err := st.read(ctx, r, r.Kept(), compare); err != nil {
			return err
		}
	}
	if same := c.Different == 0; c.Compared > 0 {
		st.note(func(s *scenario.Summary) { s.Verified, s.VerifiedBytes = &same, c.Compared })
	}
	if c.Different > 0 {
		return fmt.Errorf("%w: %d of %d bytes differ from what was sent, the first at offset %d; frames were lost, "+
			"another sender wrote there, or the collector cleared its memory (raise %v)",
			ErrDifferent, c.Different, c.Compared, c.First, option.Settle)
	}
	return nil
}
