package sender

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
)

// startShadows has every lane note what it writes. Counters are read first, as
// a FETCH_ADD builds on what is there.
func (st *Stream) startShadows(ctx context.Context) error {
	st.shadows = map[shadowKey]*shadow{}
	for i, l := range st.lanes {
		key := shadowKey{l.port, l.region.Addr}
		s := st.shadows[key]
		if s == nil {
			s = &shadow{base: l.region.Addr, length: l.target.Len(), reader: l, pages: map[uint64]*page{}}
			st.shadows[key] = s
			if l.target.Primitive == dta.KeyIncrement || l.target.Operation == dta.OpFetchAdd {
				all := make([]uint64, (s.length+pageLen-1)/pageLen)
				for index := range all {
					all[index] = uint64(index)
				}
				if err := st.read(ctx, s, all, s.baseline); err != nil {
					return err
				}
			}
		}
		l.conn.Endpoint().Call(func(clock.Time) {
			l.conn.OnSend = func(b *rc.Burst, fresh int) { s.observe(i, b, fresh) }
		})
	}
	return nil
}

// read READs pages of a region, reliably whatever the transport, and shows each to use.
func (st *Stream) read(ctx context.Context, s *shadow, pages []uint64, use func(index uint64, held []byte)) (err error) {
	const atOnce = 64
	l, transport := s.reader, st.sender.options.Transport
	q, worker := l.conn.Requester, l.conn.Endpoint()
	if transport == rc.Blind {
		if _, _, err := st.sender.locate(ctx, l, true, 0); err != nil {
			return err
		}
	}
	worker.Call(func(clock.Time) { q.SetTransport(rc.Reliable) })
	buffer := make([]byte, atOnce*pageLen)
	held := func(i int, index uint64) []byte { return buffer[i*pageLen:][:min(pageLen, s.length-index*pageLen)] }
	for some := range slices.Chunk(pages, atOnce) {
		worker.Call(func(clock.Time) {
			for i, index := range some {
				q.Post(&rc.Message{Operation: rc.Read, Addr: s.base + index*pageLen, Length: len(held(i, index)), Data: held(i, index)})
			}
		})
		var failure error
		_, err := st.sender.await(ctx, l, clock.Never, func(clock.Time) bool {
			failure = st.sender.laneError(l)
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
	worker.Call(func(clock.Time) { q.SetTransport(transport) })
	return nil
}

// Verify READs back the bytes that the stream wrote and compares them. It needs
// StreamOptions.Verify.
func (st *Stream) Verify(ctx context.Context) (Comparison, error) {
	return st.compare(func(s *shadow, _ uint16, pages []uint64, use func(uint64, []byte)) error {
		return st.read(ctx, s, pages, use)
	})
}

// VerifyMemory is Verify for a collector in this process, whose memory for each
// port is at hand.
func (st *Stream) VerifyMemory(memory func(port uint16) []byte) (Comparison, error) {
	return st.compare(func(s *shadow, port uint16, pages []uint64, use func(uint64, []byte)) error {
		for _, index := range pages {
			use(index, memory(port)[index*pageLen:min((index+1)*pageLen, s.length)])
		}
		return nil
	})
}

func (st *Stream) compare(fetch func(s *shadow, port uint16, pages []uint64, use func(uint64, []byte)) error) (c Comparison, err error) {
	for key, s := range st.shadows {
		if err := fetch(s, key.port, slices.Sorted(maps.Keys(s.pages)), func(index uint64, held []byte) { s.compare(index, held, &c) }); err != nil {
			return c, err
		}
	}
	if c.Contested > 0 {
		st.sender.notice("%d bytes were written by more than one queue pair, in no defined order, and were not compared", c.Contested)
	}
	if c.Compared == 0 {
		return c, nil
	}
	same := c.Different == 0
	st.mutex.Lock()
	defer st.mutex.Unlock()
	if st.verified = &same; !same {
		return c, fmt.Errorf("%w: %d of %d bytes differ from what was sent, the first at offset %d; frames were lost, another sender wrote there, or the collector cleared its memory (raise Options.Settle)",
			ErrDifferent, c.Different, c.Compared, c.First)
	}
	return c, nil
}
