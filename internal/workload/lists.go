package workload

import "github.com/rocegen/rocegen/internal/dta"

// listSource generates Append. It serves one list at a time, in turn, as the
// order between lists means nothing.
type listSource struct {
	layout     dta.Layout
	lists, end uint64
	cursors    []listCursor // of our lists
	turn       int
	keys       [mostBatch]uint32
	data       []byte
}

type listCursor struct {
	list uint32
	qp   int
	next uint64 // the number of the list's next report
}

func newListSource(l *dta.Layout, lists int, end uint64, share *Share) *listSource {
	s := &listSource{layout: *l, lists: uint64(lists), end: end, data: make([]byte, mostBatch*l.Width())}
	for list := range uint32(lists) {
		if qp := share.QP(list); qp >= 0 {
			s.cursors = append(s.cursors, listCursor{list, qp, uint64(list)})
		}
	}
	return s
}

func (s *listSource) Position() uint64 {
	least := s.end
	for _, c := range s.cursors {
		least = min(least, c.next)
	}
	return least
}

func (s *listSource) Next(b *Batch, limit uint64, n int) bool {
	*b = Batch{}
	limit = min(limit, s.end)
	for range s.cursors {
		c := &s.cursors[s.turn]
		s.turn = (s.turn + 1) % len(s.cursors)
		if c.next >= limit {
			continue
		}
		n = int(min(uint64(n), mostBatch, (limit-c.next-1)/s.lists+1))
		if s.keys[0] != c.list {
			s.keys[0] = c.list
			for filled := 1; filled < len(s.keys); filled *= 2 {
				copy(s.keys[filled:], s.keys[:filled])
			}
		}
		b.QP = c.qp
		width := s.layout.Width()
		b.Reports = dta.Reports{Keys: s.keys[:n], Data: s.data[:width*n], Width: width}
		s.layout.Sample(b.Data, c.next, s.lists)
		c.next += uint64(n) * s.lists
		if c.next < s.end {
			return true
		}
		break
	}
	return s.Position() < s.end
}
