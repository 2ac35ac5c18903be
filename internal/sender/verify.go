package sender

import (
	"context"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/rc"
)

// startExpecting has every queue pair note what it writes. Counters are read
// first, as an atomic builds on what is there.
func (st *Stream) startExpecting(ctx context.Context) error {
	for i, qp := range st.qps {
		e, isNew := st.expectationOf(qp)
		if isNew && qp.target.Effect().Atomic {
			all := make([]uint64, (e.length+pageLen-1)/pageLen)
			for index := range all {
				all[index] = uint64(index)
			}
			if err := st.read(ctx, e, all, e.baseline); err != nil {
				return err
			}
		}
		qp.worker.Call(func(clock.Time) {
			qp.conn.OnSend = func(b *rc.Burst, fresh int) { e.observe(i, b, fresh) }
		})
	}
	return nil
}

// Prefault takes the memory for all that a verification may have to keep, so that
// the run meets no page faults. It is for regions that the run will cover.
func (st *Stream) Prefault() {
	for _, e := range st.expected {
		e.prefault()
	}
}

// expectationOf tells regions apart, as a collector may give each connection its own.
func (st *Stream) expectationOf(qp *queuePair) (e *expectation, isNew bool) {
	for _, e := range st.expected {
		if e.reader.port == qp.port && e.base == qp.region.Addr {
			e.shared = true
			return e, false
		}
	}
	e = &expectation{
		base: qp.region.Addr, length: st.regionLen(qp, &qp.target),
		reader: qp, books: map[uint64]*book{}, writers: map[*page]*[pageLen]uint16{},
	}
	st.expected = append(st.expected, e)
	return e, true
}

// pageUser is shown what a page of a region holds.
type pageUser func(index uint64, held []byte)

// read READs pages of a region, reliably whatever the transport.
func (st *Stream) read(ctx context.Context, e *expectation, pages []uint64, use pageUser) error {
	const atOnce = 64
	s := st.sender
	qp := e.reader
	q := qp.conn.Requester
	if !s.options.Transport.AwaitsAcks() {
		if _, _, err := s.locate(ctx, qp, true, clock.Never); err != nil {
			return err
		}
	}
	qp.worker.Call(func(clock.Time) {
		q.SetTransport(rc.Reliable)
		qp.frozen = &frozen{q.Counters, q.AckedAt()}
	})
	buffer := make([]byte, atOnce*pageLen)
	held := func(i int, index uint64) []byte { return buffer[i*pageLen:][:min(pageLen, e.length-index*pageLen)] }
	for some := range slices.Chunk(pages, atOnce) {
		qp.worker.Call(func(clock.Time) {
			for i, index := range some {
				into := held(i, index)
				q.Post(&rc.Message{Operation: rc.Read, Addr: e.base + index*pageLen, Length: len(into), Data: into})
			}
		})
		var failure error
		_, err := s.await(ctx, qp, clock.Never, func(clock.Time) bool {
			failure = s.failure(qp)
			return failure != nil || q.Idle()
		})
		if failure != nil {
			return fmt.Errorf("READ the region for Options.Verify: %w", failure)
		}
		if err != nil {
			return err
		}
		for i, index := range some {
			use(index, held(i, index))
		}
	}
	qp.worker.Call(func(clock.Time) {
		q.SetTransport(s.options.Transport)
		q.Restore(qp.frozen.Counters, qp.frozen.ackedAt)
		qp.frozen = nil
	})
	return nil
}

// Verify READs back the bytes that the stream wrote and compares them. It needs
// StreamOptions.Verify.
func (st *Stream) Verify(ctx context.Context) error {
	return st.compare(func(e *expectation, pages []uint64, use pageUser) error { return st.read(ctx, e, pages, use) })
}

// VerifyMemory is Verify for a collector in this process, whose memory for each
// port is at hand.
func (st *Stream) VerifyMemory(memory func(port uint16) []byte) error {
	return st.compare(func(e *expectation, pages []uint64, use pageUser) error {
		region := memory(e.reader.port)
		for _, index := range pages {
			use(index, region[index*pageLen:min((index+1)*pageLen, e.length)])
		}
		return nil
	})
}

func (st *Stream) compare(fetch func(e *expectation, pages []uint64, use pageUser) error) error {
	var c comparison
	for _, e := range st.expected {
		err := fetch(e, e.pages(), func(index uint64, held []byte) {
			e.compare(index, held, &c)
		})
		if err != nil {
			return err
		}
	}
	if c.Contested > 0 {
		st.sender.notice("%d bytes were written by more than one queue pair, in no defined order, "+
			"and were not compared", c.Contested)
	}
	if c.Compared == 0 {
		return nil
	}
	same := c.Different == 0
	st.mutex.Lock()
	defer st.mutex.Unlock()
	st.verified = &same
	if !same {
		return fmt.Errorf("%w: %d of %d bytes differ from what was sent, the first at offset %d; frames were lost, "+
			"another sender wrote there, or the collector cleared its memory (raise Options.Settle)",
			ErrDifferent, c.Different, c.Compared, c.First)
	}
	return nil
}
