package workload

import (
	"math"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
)

func TestQueueKeepsItsOrderAndItsBound(t *testing.T) {
	const count, limit = 20_000, 64
	q := NewQueue(2, limit)
	copiesOf := func(key uint32) uint8 { return uint8(key/7%3 + 1) }
	done := make(chan uint32)
	for worker := range 2 {
		wake := make(chan struct{}, 1)
		share := whole(dta.Postcard)
		share.Worker = worker
		share.Wake = func() {
			select {
			case wake <- struct{}{}:
			default:
			}
		}
		source := q.Open(nil, share)
		go func() {
			var b Batch
			var next uint32
			for source.Next(&b, math.MaxUint64, 5+worker) {
				if b.Len() == 0 {
					<-wake
				}
				for i, key := range b.Keys {
					if key != next || be.Uint32(b.Data[4*i:]) != ^key || b.Hops[i] != uint8(key) ||
						b.Redundancy != int(copiesOf(key)) || b.Immediate != (key%11 == 0) {
						t.Errorf("report %d is in %+v", next, b)
					}
					next++
				}
			}
			done <- next
		}()
	}
	g := Gatherer{Queue: q}
	for key := range uint32(count) {
		g.Add(&dta.Report{
			Primitive:  dta.Postcard,
			Key:        key,
			Hop:        uint8(key),
			Redundancy: copiesOf(key),
			Immediate:  key%11 == 0,
			Data:       be.AppendUint32(nil, ^key),
		})
		if key%(limit/2) == 0 {
			g.Flush()
			if q.Len() > limit || q.Await(t.Context()) != nil {
				t.Fatalf("the queue holds %d", q.Len())
			}
		}
	}
	g.Flush()
	q.Close()
	first, second := <-done, <-done
	if first != count || second != count || q.Room() != limit {
		t.Errorf("read %d and %d, and there is room for %d", first, second, q.Room())
	}
}
