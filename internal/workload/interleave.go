package workload

import (
	"math"

	"github.com/rocegen/rocegen/internal/dta"
)

// MaxInterleave is the most flows whose postcards can be on their way at once.
const MaxInterleave = 1 << 20

// interleaver generates the postcards of a Generated in the order in which a network
// delivers them. Flow f starts in step f, and its hop h+1 comes h(N-1)/4 steps later. So
// N flows are in progress, and in each step one begins and one ends.
type interleaver struct {
	layout   dta.Layout
	draw     drawer
	delays   [dta.Hops]uint64 // in steps
	step     uint64           // the next to make
	position uint64
	end      uint64

	made  dta.Reports // and not handed out yet
	room  dta.Reports
	flows [dta.Hops][stepsAtOnce]uint32 // the key of each hop's flow, by step
	paths [dta.Hops][stepsAtOnce * dta.Hops * hopLen]byte
}

const (
	stepsAtOnce = mostBatch / dta.Hops
	hopLen      = 4
)

func newInterleaver(l *dta.Layout, draw drawer, flows int, end uint64) *interleaver {
	s := &interleaver{layout: *l, draw: draw, end: end}
	for hop := range s.delays {
		s.delays[hop] = uint64(hop * (flows - 1) / (dta.Hops - 1))
	}
	s.room = dta.Reports{
		Keys: make([]uint32, mostBatch), Hops: make([]uint8, mostBatch), Data: make([]byte, mostBatch*hopLen),
		Width: hopLen,
	}
	return s
}

func (s *interleaver) Position() uint64 { return s.position }

func (s *interleaver) next(r *dta.Reports, limit uint64, n int) bool {
	for s.made.Len() == 0 && s.position < s.end {
		s.makeSteps()
	}
	n = min(s.made.Len(), due(s.position, limit, n))
	s.made.Slice(0, n, r)
	s.made.Slice(n, s.made.Len()-n, &s.made)
	s.position += uint64(n)
	return s.position < s.end
}

// makeSteps makes the postcards of the next steps. A hop has none in the steps before its
// first flow and after its last.
func (s *interleaver) makeSteps() {
	var from, to [dta.Hops]int
	for hop, delay := range s.delays {
		flows := (min(s.end, math.MaxInt64) + dta.Hops - 1 - uint64(hop)) / dta.Hops // that have this hop
		within := func(step uint64) int { return int(min(stepsAtOnce, step-min(step, s.step))) }
		from[hop] = within(delay)
		to[hop] = within(delay + flows)
		if from[hop] < to[hop] {
			first := s.step + uint64(from[hop]) - delay
			s.draw(s.flows[hop][from[hop]:to[hop]], first)
			s.layout.Sample(s.paths[hop][from[hop]*dta.Hops*hopLen:to[hop]*dta.Hops*hopLen], first*dta.Hops, 1)
		}
	}
	n := 0
	for step := range stepsAtOnce {
		for hop := range dta.Hops {
			if step >= from[hop] && step < to[hop] {
				s.room.Keys[n] = s.flows[hop][step]
				s.room.Hops[n] = uint8(hop + 1)
				*(*[hopLen]byte)(s.room.Data[n*hopLen:]) = [hopLen]byte(s.paths[hop][(step*dta.Hops+hop)*hopLen:])
				n++
			}
		}
	}
	s.step += stepsAtOnce
	s.room.Slice(0, n, &s.made)
}
