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

// Intake sorts datagrams into inlets. It does no I/O and reads no clock.
type Intake struct {
	id     uint32
	answer func(reporter netip.Addr, a dta.Reply)

	mutex     sync.Mutex
	inlets    [dta.Write][]*inlet // by primitive and list
	touched   []*inlet
	reporters memory[netip.AddrPort, uint8] // the last good number of those without tags
	runs      memory[uint64, receipt]
	told      gap // in this batch; the reports behind one gap need one answer
	closed    bool
	counts    intakeCounts
}

// receipt is how many reports of a run are settled, and how many of those were rejected.
type receipt struct{ settled, rejected uint32 }

// NewIntake returns an intake with no store. Its ID must be random, so that reporters can
// tell it from the one before. Take calls answer, which must not wait.
func NewIntake(id uint32, answer func(reporter netip.Addr, a dta.Reply)) *Intake {
	return &Intake{id: id, answer: answer}
}

// Serve adds a primitive's store, or its next list, whose data has that width. It is for
// a caller that drains the backlog itself, and comes before Take.
func (in *Intake) Serve(p dta.Primitive, width int, b *Backlog) {
	in.inlets[p] = append(in.inlets[p], &inlet{Gatherer: workload.Gatherer{Queue: b.Queue}, width: width})
}

// Accepted returns how many reports were queued.
func (in *Intake) Accepted() (reports uint64) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	for _, inlets := range in.inlets {
		for _, to := range inlets {
			reports += to.accepted
		}
	}
	return reports
}

type intakeCounts struct{ malformed, noStore, wrongSize, noRoom, outOfSequence uint64 }

// Take handles a batch. Any goroutine may call it.
func (in *Intake) Take(batch []link.Datagram) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	var r dta.Report
	in.told = gap{}
	for len(batch) > 0 {
		d := &batch[0]
		batch = batch[1:]
		if dta.ParseReport(d.Payload, &r) != nil {
			in.counts.malformed++
			continue
		}
		if r.Tagged {
			in.takeTagged(d.From, &r)
			continue
		}
		if r.Opening {
			in.refuse(d.From, dta.Reply{Receipt: true, Last: dta.Tag{Translator: in.id}})
			continue
		}
		if r.Retransmittable {
			if last := in.reporters.last(d.From); r.Sequence != last+1 {
				in.refuse(d.From, dta.Reply{LastGood: last})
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
	answer   dta.Reply
}

// refuse drops a report that is out of sequence, and answers it.
func (in *Intake) refuse(from netip.AddrPort, a dta.Reply) {
	in.counts.outOfSequence++
	if in.told != (gap{from, a}) {
		in.told = gap{from, a}
		in.answer(from.Addr(), a)
	}
}

// takeTagged settles a report if it is the next of its run. One that was meant for an
// earlier translator is never taken, since that one may have taken it.
func (in *Intake) takeTagged(from netip.AddrPort, r *dta.Report) {
	run := in.runs.last(r.Tag.Run)
	if r.Tag.Translator != in.id || r.Tag.Number != run.settled+1 {
		in.refuse(from, dta.Reply{
			LastGood: uint8(run.settled), Receipt: true, Rejected: run.rejected,
			Last: dta.Tag{Translator: in.id, Run: r.Tag.Run, Number: run.settled},
		})
		return
	}
	to, settled := in.place(r)
	if !settled {
		return
	}
	run.settled++
	if to == nil {
		run.rejected++
	}
	in.runs.set(r.Tag.Run, run)
}

// place queues a report and returns where, or rejects it. Either settles it, but a
// lack of room does not.
func (in *Intake) place(r *dta.Report) (_ *inlet, settled bool) {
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

// memory holds how far each reporter has come, in two generations, so that its size is
// bounded. A new reporter has the zero value.
type memory[Reporter comparable, Place uint8 | receipt] struct{ recent, older map[Reporter]Place }

func (m *memory[Reporter, Place]) last(reporter Reporter) Place {
	if place, ok := m.recent[reporter]; ok {
		return place
	}
	return m.older[reporter]
}

func (m *memory[Reporter, Place]) set(reporter Reporter, place Place) {
	if m.recent == nil || len(m.recent) == mostReporters {
		m.older = m.recent
		m.recent = map[Reporter]Place{}
	}
	m.recent[reporter] = place
}
