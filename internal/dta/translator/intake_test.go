package translator

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/workload"
)

func reporter(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(n >> 16)}), uint16(n))
}

func TestAFullQueueMakesAGap(t *testing.T) {
	var answers []uint8
	to := &inlet{Gatherer: workload.Gatherer{Queue: workload.NewQueue(1, 300)}, width: 4}
	in := Intake{answer: func(_ netip.Addr, a dta.Reply) { answers = append(answers, a.LastGood) }}
	in.inlets[dta.Append] = []*inlet{to}
	var batch []link.Datagram
	for i := range 310 { // the numbers wrap
		r := dta.Report{
			Primitive: dta.Append, Long: true, Retransmittable: true, Sequence: uint8(i + 1), Data: make([]byte, 4),
		}
		batch = append(batch, link.Datagram{From: reporter(1), Payload: r.Append(nil)})
	}
	in.Take(batch)
	if to.Queue.Len() != 300 || in.counts != (intakeCounts{noRoom: 1, outOfSequence: 9}) ||
		!slices.Equal(answers, []uint8{300 % 256}) {
		t.Errorf("%d queued, %+v, answers %v", to.Queue.Len(), in.counts, answers)
	}
}

func TestOnlySilentReportersAreForgotten(t *testing.T) {
	var s memory[netip.AddrPort, uint8]
	for n := 1; n < 3*mostReporters; n++ {
		s.set(reporter(n), 1)
		if n%1000 == 1 {
			s.set(reporter(0), s.last(reporter(0))+1)
		}
	}
	if s.last(reporter(0)) != 3*mostReporters/1000+1 || s.last(reporter(1)) != 0 ||
		len(s.recent)+len(s.older) > 2*mostReporters {
		t.Error(s.last(reporter(0)), s.last(reporter(1)), len(s.recent), len(s.older))
	}
}
