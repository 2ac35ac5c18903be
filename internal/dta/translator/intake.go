package translator

import (
	"net/netip"
	"sync"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/workload"
)

// inlet is where the reports for one store wait. The intake's mutex guards it.
type inlet struct {
	workload.Gatherer
	// width is that of the store's data, or 0 while the collector offers none.
	width    int
	room     int // for the rest of this batch of datagrams
	touched  bool
	accepted uint64
}

// intake sorts datagrams into inlets. It does no I/O but for answer.
type intake struct {
	answer func(reporter netip.Addr, lastGood uint8)

	mutex     sync.Mutex
	inlets    [dta.Write][]*inlet // by primitive and list
	touched   []*inlet
	reporters sequences
	closed    bool
	counts    intakeCounts
}

type intakeCounts struct{ malformed, noStore, wrongSize, noRoom, outOfSequence uint64 }

// take handles a batch. Any goroutine may call it.
func (in *intake) take(batch []link.Datagram) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	var r dta.Report
	var told gap // a run of reports behind one gap needs one answer
	for i := range batch {
		d := &batch[i]
		if dta.ParseReport(d.Payload, &r) != nil {
			in.counts.malformed++
			continue
		}
		if !r.Retransmittable {
			in.place(&r)
			continue
		}
		if last := in.reporters.last(d.From); r.Sequence != last+1 {
			in.counts.outOfSequence++
			if told != (gap{d.From, last}) {
				told = gap{d.From, last}
				in.answer(d.From.Addr(), last)
			}
		} else if in.place(&r) { // else the gap makes the reporter send it again
			in.reporters.set(d.From, r.Sequence)
		}
	}
	for _, to := range in.touched {
		to.touched = false
		to.Flush()
	}
	in.touched = in.touched[:0]
}

type gap struct {
	reporter netip.AddrPort
	lastGood uint8
}

// place queues or rejects a report, or else returns false: there was no room.
func (in *intake) place(r *dta.Report) bool {
	inlets := in.inlets[r.Primitive]
	index := uint32(0)
	if r.Primitive.Traits().Lists {
		index = r.Key
	}
	if index >= uint32(len(inlets)) || inlets[index].width == 0 {
		in.counts.noStore++
		return true
	}
	to := inlets[index]
	if len(r.Data) != to.width {
		in.counts.wrongSize++
		return true
	}
	if !to.touched {
		to.touched = true
		to.room = to.Queue.Room()
		in.touched = append(in.touched, to)
	}
	if to.room == 0 || in.closed {
		in.counts.noRoom++
		return false
	}
	to.room--
	to.accepted++
	to.Add(r)
	return true
}

// mostReporters is how many other reporters may be heard before a silent one is
// forgotten.
const mostReporters = 1 << 16

// sequences holds the number of each reporter's last good report, in two
// generations, so that its size is bounded. A new reporter has 0.
type sequences struct{ recent, older map[netip.AddrPort]uint8 }

func (s *sequences) last(reporter netip.AddrPort) uint8 {
	if n, ok := s.recent[reporter]; ok {
		return n
	}
	return s.older[reporter]
}

func (s *sequences) set(reporter netip.AddrPort, n uint8) {
	if s.recent == nil || len(s.recent) == mostReporters {
		s.recent, s.older = map[netip.AddrPort]uint8{}, s.recent
	}
	s.recent[reporter] = n
}
