package dta

import (
	"cmp"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// Reports is a batch of reports of one primitive, in columns.
type Reports struct {
	// Keys holds the keys; for Append the lists, and for Write the slots.
	Keys []uint32
	// Data holds Width bytes a report, as a reporter sends them: Key-Write data, a
	// list's entry, or a big-endian value or amount. For Write it is the word to repeat.
	Data  []byte
	Width int
	// Hops is for Postcard only. Each is from 1 to Hops.
	Hops []uint8
	// Paths, if not 0, is how many whole paths the batch consists of, which spares finding that out.
	Paths int
	// Copies is the redundancy, or 0 for the writer's own.
	Redundancy int
	// Immediate asks that the collector be notified of each report.
	Immediate bool
	// Reporter numbers those of a capture from 1, in the order in which they first appear. It is
	// 0 where they are not told apart.
	Reporter uint16
}

// Len returns the number of reports.
func (r *Reports) Len() int { return len(r.Keys) }

// Slice puts in part, which may be r, the n reports from the index at on.
func (r *Reports) Slice(at, n int, part *Reports) {
	part.Keys = r.Keys[at : at+n]
	part.Data = r.Data[at*r.Width : (at+n)*r.Width]
	part.Width = r.Width
	part.Paths = 0
	part.Redundancy = r.Redundancy
	part.Immediate = r.Immediate
	part.Reporter = r.Reporter
	if len(r.Hops) > 0 {
		part.Hops = r.Hops[at : at+n]
	} else {
		part.Hops = nil
	}
}

// Reset empties the batch and keeps its memory.
func (r *Reports) Reset() {
	r.Keys = r.Keys[:0]
	r.Data = r.Data[:0]
	r.Hops = r.Hops[:0]
	r.Paths = 0
}

// Target is a store in a collector's memory, and how to write to it.
type Target struct {
	Layout
	Addr       uint64
	Redundancy int       // but for Append and Write
	Batch      int       // Append: entries a WRITE, which must fit one frame
	Head       uint64    // Append: the slot that the next value goes to
	Operation  Operation // Write
	Caching    Caching   // Postcard
	MaxValue   uint32    // Postcard
	// Teller, if set, is told of reports that have a redundancy of their own.
	Teller Teller
}

// Teller passes on to a collector how its store is written.
type Teller interface{ Tell(Usage) }

// Usage returns that of reports with so many copies.
func (t *Target) Usage(copies int) Usage {
	if t.Primitive.Traits().Redundancy == 0 {
		return Usage{}
	}
	return Usage{Redundancy: Redundancy(copies), MaxValue: t.MaxValue}
}

// Cost returns the frames and the payload bytes that one report takes, on average.
func (t *Target) Cost(mtu roce.MTU) (frames, bytes float64) {
	return primitives[t.Primitive].kind.cost(t, mtu)
}

// costOfCopies is the cost of a primitive that writes each copy with a frame.
func costOfCopies(t *Target) (frames, bytes float64) {
	frames = float64(t.Redundancy) / float64(t.Primitive.ReportsPerKey())
	return frames, frames * float64(t.WrittenLen())
}

// Effect returns what the target's frames do.
func (t *Target) Effect() *Effect {
	return cmp.Or(t.Operation, primitives[t.Primitive].operation).Effect()
}

// Repeatable reports whether a new writer makes the same frames of the same reports, whenever they come.
func (t *Target) Repeatable() bool {
	return t.Records == nil && !t.Primitive.Traits().Lists && t.Caching.Timeout == 0 && !t.Caching.Live
}

// Writer turns the reports for one connection into work for its requester.
type Writer interface {
	// Write takes all of r, and may keep some back to merge with later ones.
	Write(r *Reports)
	// Expire is called at the intervals of Caching.ExpireEvery, and writes what has been kept for too long.
	Expire()
	// Flush writes all that is kept.
	Flush()
	// Kept returns how many reports are kept.
	Kept() int
}

// NewWriter returns the writer for a target.
func NewWriter(t Target, q *rc.Requester) Writer { return primitives[t.Primitive].kind.newWriter(t, q) }

func writeShape(size int) stamp.Shape { return stamp.Shape{Opcode: roce.WriteOnly, Size: uint16(size)} }

// keepsNothing is what is common to the writers that keep nothing back.
type keepsNothing struct{}

func (keepsNothing) Expire()   {}
func (keepsNothing) Flush()    {}
func (keepsNothing) Kept() int { return 0 }

func (t *Target) copiesOf(r *Reports) int {
	if r.Redundancy == 0 || r.Redundancy == t.Redundancy {
		return t.Redundancy
	}
	if t.Teller != nil {
		t.Teller.Tell(t.Usage(r.Redundancy))
	}
	return r.Redundancy
}

// keyedWriter writes one record for each copy of each report.
type keyedWriter struct {
	keepsNothing
	target Target
	queue  *rc.Requester
	shape  stamp.Shape
	fill   func(records []byte, t *Target, copies int, keys []uint32, data []byte)
}

func (w *keyedWriter) Write(r *Reports) {
	copies := w.target.copiesOf(r)
	most := rc.MostWorkRequests(w.shape) / copies &^ 7 // whole vectors of keys
	if r.Immediate {
		most = 1
	}
	for keys, data := r.Keys, r.Data; len(keys) > 0; {
		n := min(len(keys), most)
		w.fill(w.queue.Reserve(w.shape, n*copies), &w.target, copies, keys[:n], data[:n*r.Width])
		if r.Immediate {
			w.queue.Signal(keys[0])
		}
		keys = keys[n:]
		data = data[n*r.Width:]
	}
}

var addShape = stamp.Shape{Opcode: roce.FetchAdd, Size: counterLen}
