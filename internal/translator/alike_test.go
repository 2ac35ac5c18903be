package translator

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload"
)

var widths = [dta.Write]int{dta.KeyWrite: 12, dta.Append: 4, dta.KeyIncrement: 8, dta.Postcard: 4}

// outcome returns all that follows from some datagrams, when they come in batches of a length.
func outcome(datagrams []datapath.Datagram, batchLen int) (facts []string) {
	in := Demultiplexer{answer: func(to netip.Addr, a dta.Reply) { facts = append(facts, fmt.Sprint(to, a)) }}
	for p, width := range widths {
		for range 2 { // only Append uses its second
			in.Serve(dta.Primitive(p), width, NewRetryQueue(1, 100))
		}
	}
	for batch := range slices.Chunk(datagrams, batchLen) {
		in.Take(batch)
	}
	facts = append(slices.Compact(facts), fmt.Sprint(in.counts, in.reporters))
	for p, inlets := range in.inlets {
		layout := dta.Layout{Primitive: dta.Primitive(p)}
		for _, to := range inlets {
			to.queue.Close()
			facts = append(facts, fmt.Sprint(to.accepted))
			_ = workload.EachBatch(to.queue.Queue, &layout, func(batch *dta.Reports) error {
				facts = append(facts, fmt.Sprint(*batch))
				return nil
			})
		}
	}
	return facts
}

// A batch of one datagram is read by dta.ParseReport alone.
func TestRunsEqualSingleReports(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		var datagrams []datapath.Datagram
		var sequence uint8
		for range 10 {
			p := dta.Primitive(random.IntN(len(widths)))
			r := dta.Report{
				Primitive: p, Long: random.IntN(3) > 0, Retransmittable: random.IntN(3) == 0,
				Immediate: random.IntN(4) == 0, Redundancy: uint8(1 + random.IntN(2)), Data: make([]byte, widths[p]),
			}
			for range random.IntN(60) {
				if p != dta.Append {
					r.Key = random.Uint32()
				}
				if r.Long && r.Retransmittable {
					sequence++
				}
				r.Sequence = sequence
				r.Hop = uint8(1 + random.IntN(dta.Hops))
				r.Data[random.IntN(len(r.Data))] = uint8(random.Uint32())
				d := datapath.Datagram{From: reporter(1), Payload: r.Append(nil)}
				whole := datapath.Datagram{From: d.From, Payload: slices.Clone(d.Payload)}
				switch random.IntN(30) {
				case 0, 1, 2:
					d.Payload[random.IntN(len(d.Payload))] ^= 1 << random.IntN(8)
				case 3:
					d.Payload = append(d.Payload, 0)[:random.IntN(len(d.Payload)+2)]
				case 4:
					d.From = reporter(1<<16 | 1)
				default:
					datagrams = append(datagrams, d)
					continue
				}
				datagrams = append(datagrams, d, whole)
			}
		}
		if got, want := outcome(datagrams, 256), outcome(datagrams, 1); !slices.Equal(got, want) {
			t.Fatalf("seed %d:\n%v\nwant\n%v", seed, got, want)
		}
	}
}
