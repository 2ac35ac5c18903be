package translator

import (
	"net/netip"
	"slices"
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
	for len(batch) > 0 {
		d := &batch[0]
		batch = batch[1:]
		if dta.ParseReport(d.Payload, &r) != nil {
			in.counts.malformed++
			continue
		}
		if r.Retransmittable {
			if last := in.reporters.last(d.From); r.Sequence != last+1 {
				in.counts.outOfSequence++
				if told != (gap{d.From, last}) {
					told = gap{d.From, last}
					in.answer(d.From.Addr(), last)
				}
				continue
			}
		}
		to, settled := in.place(&r)
		alike := 0
		if to != nil {
			alike = to.addAlike(d, &r, batch)
			batch = batch[alike:]
		}
		if r.Retransmittable && settled { // else the gap makes the reporter send it again
			in.reporters.set(d.From, r.Sequence+uint8(alike))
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

// place queues a report and returns where, or rejects it. Either settles it, but a
// lack of room does not.
func (in *intake) place(r *dta.Report) (_ *inlet, settled bool) {
	inlets := in.inlets[r.Primitive]
	index := uint32(0)
	if r.Primitive.Traits().Lists {
		index = r.Key
	}
	if index >= uint32(len(inlets)) || inlets[index].width == 0 {
		in.counts.noStore++
		return nil, true
	}
	to := inlets[index]
	if len(r.Data) != to.width {
		in.counts.wrongSize++
		return nil, true
	}
	if !to.touched {
		to.touched = true
		to.room = to.Queue.Room()
		in.touched = append(in.touched, to)
	}
	if to.room == 0 || in.closed {
		in.counts.noRoom++
		return nil, false
	}
	to.room--
	to.accepted++
	to.Add(r)
	return to, true
}

// addAlike follows a report that was just added, from the datagram first, with those at
// the start of rest that have its form and are in sequence. It returns their number.
func (to *inlet) addAlike(first *link.Datagram, r *dta.Report, rest []link.Datagram) int {
	rest = rest[:min(len(rest), to.room)]
	if len(rest) == 0 || len(rest[0].Payload) != len(first.Payload) || rest[0].Payload[0] != first.Payload[0] {
		return 0 // mixed traffic does not pay for a form
	}
	form := dta.FormOf(r)
	if r.Retransmittable {
		for i := range rest {
			if d := &rest[i]; d.From != first.From || !form.Fits(d.Payload) ||
				form.Sequence(d.Payload) != r.Sequence+uint8(i+1) {
				rest = rest[:i]
				break
			}
		}
	}
	n := gather(&form, rest, to.Batch())
	to.room -= n
	to.accepted += uint64(n)
	return n
}

// gather appends the datagrams to a batch while they fit a form, and returns how many did.
// It takes a column at a time, as such short loops stay in registers.
func gather(form *dta.Form, datagrams []link.Datagram, to *dta.Reports) int {
	for i := range datagrams {
		if !form.Fits(datagrams[i].Payload) {
			datagrams = datagrams[:i]
			break
		}
	}
	for i := 0; form.HasHop() && i < len(datagrams); i++ {
		hop := form.Hop(datagrams[i].Payload)
		if hop < 1 || hop > dta.Hops {
			datagrams = datagrams[:i]
			break
		}
		to.Hops = append(to.Hops, hop)
	}
	keys := extend(&to.Keys, len(datagrams))
	data := extend(&to.Data, len(datagrams)*to.Width)
	for i := range keys {
		keys[i] = form.Key(datagrams[i].Payload)
	}
	if to.Width == 4 { // the usual length needs no call
		for i := range datagrams {
			b := datagrams[i].Payload
			*(*[4]byte)(data[4*i : 4*i+4]) = [4]byte(b[len(b)-4:])
		}
		return len(datagrams)
	}
	for i := range datagrams {
		copy(data[i*to.Width:], form.Data(datagrams[i].Payload))
	}
	return len(datagrams)
}

// extend lengthens a column by n, and returns the new part.
func extend[T uint32 | byte](column *[]T, n int) []T {
	at := len(*column)
	*column = slices.Grow(*column, n)[:at+n]
	return (*column)[at:]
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
