package translator

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/dta"
)

func reporter(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(n >> 16)}), uint16(n))
}

func TestAFullQueueMakesAGap(t *testing.T) {
	var answers []uint8
	in := Demultiplexer{answer: func(_ netip.Addr, a dta.Reply) { answers = append(answers, a.LastGood) }}
	to := in.Serve(dta.Append, 4, NewRetryQueue(1, 300))
	var batch []datapath.Datagram
	for i := range 310 { // the numbers wrap
		r := dta.Report{
			Primitive: dta.Append, Long: true, Retransmittable: true, Sequence: uint8(i + 1), Data: make([]byte, 4),
		}
		batch = append(batch, datapath.Datagram{From: reporter(1), Payload: r.Append(nil)})
	}
	in.Take(batch)
	if to.queue.Len() != 300 || in.counts != (demultiplexerCounts{awaited: 10}) ||
		!slices.Equal(answers, []uint8{300 % 256}) {
		t.Errorf("%d queued, %+v, answers %v", to.queue.Len(), in.counts, answers)
	}
}

func TestANumberedReportIsLostOnlyIfItNeverComesAgain(t *testing.T) {
	for _, tagged := range []bool{false, true} {
		in := NewDemultiplexer(7, func(netip.Addr, dta.Reply) {})
		in.Serve(dta.Append, 4, NewRetryQueue(1, 100))
		for _, step := range []struct {
			numbers []uint8
			want    demultiplexerCounts
		}{
			{[]uint8{1, 2, 2, 1}, demultiplexerCounts{repeats: 2}},
			{[]uint8{4, 5, 5}, demultiplexerCounts{awaited: 2, repeats: 3}},
			{[]uint8{3, 4}, demultiplexerCounts{awaited: 1, repeats: 4}},
			{[]uint8{5, 200}, demultiplexerCounts{awaited: 1, repeats: 5}},
		} {
			var batch []datapath.Datagram
			for _, n := range step.numbers {
				r := dta.Report{
					Primitive: dta.Append, Long: true, Retransmittable: true, Sequence: n, Data: make([]byte, 4),
					Tagged: tagged, Tag: dta.Tag{Translator: 7, Run: 1, Number: uint32(n)},
				}
				batch = append(batch, datapath.Datagram{From: reporter(1), Payload: r.Append(nil)})
			}
			if in.Take(batch); in.counts != step.want {
				t.Errorf("tagged %v, after %v: %+v, want %+v", tagged, step.numbers, in.counts, step.want)
			}
		}
	}
}

func TestOnlySilentReportersAreForgotten(t *testing.T) {
	var s memory[netip.AddrPort, receipt]
	for n := 1; n < 3*mostReporters; n++ {
		s.set(reporter(n), receipt{settled: 1})
		if n%1000 == 1 {
			s.set(reporter(0), receipt{settled: s.last(reporter(0)).settled + 1})
		}
	}
	if s.last(reporter(0)).settled != 3*mostReporters/1000+1 || s.last(reporter(1)).settled != 0 ||
		len(s.recent)+len(s.older) > 2*mostReporters {
		t.Error(s.last(reporter(0)), s.last(reporter(1)), len(s.recent), len(s.older))
	}
}
