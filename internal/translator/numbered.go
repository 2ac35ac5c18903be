package translator

import (
	"math"
	"net/netip"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/dta"
)

// This file takes the reports that their reporter sends again if they do not arrive, and answers them.

// sequence is how far a reporter without tags has come.
type sequence struct {
	last    uint8 // the last good number
	settled uint8 // how many reports were, up to 127, behind which a number counts as ahead
	awaited numbers
}

// receipt is how far a run with tags has come.
type receipt struct {
	settled, rejected uint32
	awaited           numbers
	// inlets has a bit for each that took a report of the run.
	inlets [(int(dta.NumStored) + dta.MaxLists + 63) / 64]uint64
	// began and closed are the demultiplexer's events at the first report, and at the closing if it has come.
	began, closed uint64
}

// numbers is a set of report numbers, modulo 256.
type numbers [4]uint64

// await counts a report that is turned away. It is lost only if it never comes again.
func (in *Demultiplexer) await(set *numbers, number uint8) {
	word, bit := &set[number/64], uint64(1)<<(number%64)
	if *word&bit != 0 {
		in.counts.repeats++
		return
	}
	*word |= bit
	in.counts.awaited++
}

// arrived is told of each report that is settled.
func (in *Demultiplexer) arrived(set *numbers, number uint8) {
	if word, bit := &set[number/64], uint64(1)<<(number%64); *word&bit != 0 {
		*word &^= bit
		in.counts.awaited--
		in.counts.repeats++
	}
}

type gap struct {
	reporter netip.AddrPort
	answer   dta.Reply
}

func (in *Demultiplexer) tell(reporter netip.AddrPort, a dta.Reply) {
	if in.told != (gap{reporter, a}) {
		in.told = gap{reporter, a}
		in.answer(reporter.Addr(), a)
	}
}

// answerOpening answers an opening report.
func (in *Demultiplexer) answerOpening(from netip.AddrPort) {
	in.counts.repeats++
	a := dta.Reply{Receipt: true, Last: dta.Tag{Translator: in.id}}
	if !in.unacknowledged {
		a.Last.Number = dta.TellsFate
	}
	in.tell(from, a)
}

// takeNumbered settles a report without a tag if it is its reporter's next. It goes on with
// those that follow at the start of rest, and returns how many of them it took.
func (in *Demultiplexer) takeNumbered(d *datapath.Datagram, r *dta.Report, rest []datapath.Datagram) (alike int) {
	s := in.reporters.last(d.From)
	var to *Inlet
	settled := false
	if r.Sequence == s.last+1 {
		to, settled = in.place(r)
	} else {
		in.tell(d.From, dta.Reply{LastGood: s.last})
	}
	switch {
	case settled:
		if to != nil {
			alike = to.addAlike(d, r, rest)
		}
		for i := 0; s.awaited != (numbers{}) && i <= alike; i++ {
			in.arrived(&s.awaited, r.Sequence+uint8(i))
		}
		s.last = r.Sequence + uint8(alike)
		s.settled = uint8(min(math.MaxInt8, int(s.settled)+1+alike))
	case s.last-r.Sequence < max(1, s.settled):
		in.counts.repeats++
	default: // the gap makes the reporter send it again
		in.await(&s.awaited, r.Sequence)
	}
	in.reporters.set(d.From, s)
	return alike
}

// takeTagged settles a report if it is the next of its run. One that was meant for an
// earlier translator is never taken, since that one may have taken it.
func (in *Demultiplexer) takeTagged(from netip.AddrPort, r *dta.Report) {
	run := in.runs.last(r.Tag.Run)
	a := dta.Reply{
		LastGood: uint8(run.settled), Receipt: true, Rejected: run.rejected,
		Last: dta.Tag{Translator: in.id, Run: r.Tag.Run, Number: run.settled},
	}
	switch ours, ahead := r.Tag.Translator == in.id, int32(r.Tag.Number-run.settled); {
	case r.Closing:
		in.counts.repeats++
		a.Fate = dta.FateDoubtful // of a run that is not known
		if ours && ahead == 0 {
			a.Fate, a.Progress = in.fate(&run)
		}
	case !ours:
		in.counts.foreign++
	case ahead <= 0:
		in.counts.repeats++
	case ahead > 1:
		in.await(&run.awaited, uint8(r.Tag.Number))
	default:
		in.settle(&run, r)
		in.runs.set(r.Tag.Run, run)
		return
	}
	in.runs.set(r.Tag.Run, run)
	in.tell(from, a)
}

// settle is for the next report of a run.
func (in *Demultiplexer) settle(run *receipt, r *dta.Report) {
	to, settled := in.place(r)
	if !settled {
		in.await(&run.awaited, uint8(r.Tag.Number))
		return
	}
	in.arrived(&run.awaited, uint8(r.Tag.Number))
	if run.began == 0 {
		in.events++
		run.began = in.events
	}
	run.closed = 0
	run.settled++
	if to == nil {
		run.rejected++
		return
	}
	run.inlets[to.index/64] |= 1 << (to.index % 64)
}

// fate answers a closing report. The first of a run has its stores wait for their ACKs.
func (in *Demultiplexer) fate(run *receipt) (fate dta.Fate, progress uint32) {
	first := run.closed == 0
	if first {
		in.events++
		run.closed = in.events
	}
	fate = dta.FateAcknowledged
	for i, to := range in.all {
		if run.inlets[i/64]&(1<<(i%64)) == 0 {
			continue
		}
		if first {
			to.ask(run.closed)
		}
		if to.lost > run.began {
			return dta.FateDoubtful, 0
		}
		if to.answered < run.closed {
			fate = dta.FatePending
			progress += uint32(to.handedOn())
		}
	}
	return fate, progress
}

// mostReporters is how many other reporters may be heard before a silent one is
// forgotten.
const mostReporters = 1 << 16

// memory holds how far each reporter has come, in two generations, so that its size is
// bounded. A new reporter has the zero value.
type memory[Reporter comparable, Place sequence | receipt] struct{ recent, older map[Reporter]Place }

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
