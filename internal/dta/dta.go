// Package dta owns Direct Telemetry Access (Langlet and others, SIGCOMM 2023):
// how reports become RDMA operations on a collector's stores, and how the stores
// are read back. Each primitive has a file with its layout, writer and query.
package dta

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

var be, le = binary.BigEndian, binary.LittleEndian

// Primitive is a kind of report. The values are stored, and sent in REPs.
type Primitive uint8

// The four primitives of DTA, and plain RDMA operations.
const (
	KeyWrite Primitive = iota
	Append
	KeyIncrement
	Postcard
	Write
)

// PrimitiveNames lists the names of the primitives, by value.
var PrimitiveNames = []string{"keywrite", "append", "keyincrement", "postcard", "write"}

func (p Primitive) String() string { return nameOf(PrimitiveNames, p) }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return fmt.Sprintf("unknown (%d)", uint8(value))
	}
	return names[value]
}

// Port returns the RDMA-CM port of the primitive's store. List i is at that of
// Append plus i.
func (p Primitive) Port() uint16 {
	return [...]uint16{KeyIncrement: 1335, Postcard: 1336, KeyWrite: 1337, Append: 1338, Write: 1337}[p]
}

// DefaultCopies returns the redundancy that is used where none is named.
func (p Primitive) DefaultCopies() int {
	if p == KeyWrite || p == KeyIncrement {
		return 2
	}
	return 1
}

// Limits.
const (
	MaxCopies = 8
	MaxBatch  = 16
	MaxLists  = 256
	Hops      = 5
)

// KeyWriteSizes lists the lengths that Key-Write data may have.
var KeyWriteSizes = []int{4, 12, 28}

// Layout is how a store is divided.
type Layout struct {
	Primitive Primitive
	Hash      Hash
	// Size is the length of Key-Write data or of a plain operation.
	Size  int
	Slots uint64
}

// SlotLen returns the distance between two slots.
func (l *Layout) SlotLen() int {
	return [...]int{KeyWrite: checksumLen + l.Size, Append: valueLen, KeyIncrement: counterLen, Postcard: pathSlotLen, Write: l.Size}[l.Primitive]
}

// WrittenLen returns how many bytes of a slot a report writes.
func (l *Layout) WrittenLen() int {
	if l.Primitive == Postcard {
		return pathLen
	}
	return l.SlotLen()
}

// Len returns the length of the store.
func (l *Layout) Len() uint64 { return l.Slots * uint64(l.SlotLen()) }

// Width returns the length of one report's entry in Reports.Data.
func (l *Layout) Width() int {
	return [...]int{KeyWrite: l.Size, Append: valueLen, KeyIncrement: counterLen, Postcard: valueLen, Write: 8}[l.Primitive]
}

// Fit sets Slots from the length of a region, or says why the region will not do.
func (l *Layout) Fit(length uint64) error {
	const mostSlots = 1 << 32 // what a hash or an index can name
	l.Slots = min(length/uint64(l.SlotLen()), mostSlots)
	switch {
	case l.Slots == 0:
		return fmt.Errorf("a region of %d bytes is too small for one %v report of %d bytes", length, l.Primitive, l.SlotLen())
	case l.Primitive != Write && l.Primitive != Append && bits.OnesCount64(l.Slots) != 1:
		return fmt.Errorf("a region of %d bytes has %d %v slots of %d bytes, which is no power of two", length, l.Slots, l.Primitive, l.SlotLen())
	}
	return nil
}

// Reports is a batch of reports of one primitive, in columns.
type Reports struct {
	// Keys holds the keys; for Append the lists, and for Write the slots.
	Keys []uint32
	// Data holds Width bytes a report, as a reporter sends them: Key-Write data,
	// or a big-endian value or amount. For Write it is the word to repeat.
	Data  []byte
	Width int
	// Hops is for Postcard only. Each is from 1 to Hops.
	Hops []uint8
	// Copies is the redundancy, or 0 for the writer's own.
	Copies int
	// Immediate asks that the collector be notified of each report.
	Immediate bool
}

// Len returns the number of reports.
func (r *Reports) Len() int { return len(r.Keys) }

// Cut removes the first n reports from r and puts them in head.
func (r *Reports) Cut(n int, head *Reports) {
	*head = *r
	head.Keys, r.Keys = r.Keys[:n], r.Keys[n:]
	head.Data, r.Data = r.Data[:n*r.Width], r.Data[n*r.Width:]
	if r.Hops != nil {
		head.Hops, r.Hops = r.Hops[:n], r.Hops[n:]
	}
}

// Target is a store in a collector's memory, and how to write to it.
type Target struct {
	Layout
	Addr      uint64
	Copies    int       // but for Append and Write
	Batch     int       // Append: values a WRITE
	Head      uint64    // Append: the slot that the next value goes to
	Operation Operation // Write
}

// Cost returns the frames and the payload bytes that one report takes, on average.
func (t *Target) Cost(mtu roce.MTU) (frames, bytes float64) {
	switch t.Primitive {
	case Append:
		return 1 / float64(t.Batch), valueLen
	case Write:
		return float64(mtu.Frames(t.Size)), float64(t.Size)
	case Postcard:
		return float64(t.Copies) / Hops, float64(t.Copies*pathLen) / Hops
	}
	return float64(t.Copies), float64(t.Copies * t.SlotLen())
}

// Writer turns the reports for one connection into work for its requester.
type Writer interface {
	// Write takes all of r, and may keep some back to merge with later ones.
	Write(r *Reports)
	// Expire is called at intervals, and writes what has been kept for too long.
	Expire()
	// Flush writes all that is kept.
	Flush()
}

// NewWriter returns the writer for a target.
func NewWriter(t Target, q *rc.Requester) Writer {
	switch t.Primitive {
	case Append:
		return &AppendWriter{target: t, queue: q}
	case Postcard:
		return &postcardWriter{target: t, queue: q}
	case Write:
		return newPlainWriter(t, q)
	case KeyIncrement:
		return &keyedWriter{target: t, queue: q, shape: stamp.Shape{Opcode: roce.FetchAdd, Size: counterLen}, fill: fillIncrements}
	}
	return &keyedWriter{target: t, queue: q, shape: writeShape(t.SlotLen()), fill: fillKeyWrites}
}

func writeShape(size int) stamp.Shape { return stamp.Shape{Opcode: roce.WriteOnly, Size: uint16(size)} }

// keepsNothing is the Expire and Flush of a writer that keeps nothing back.
type keepsNothing struct{}

func (keepsNothing) Expire() {}
func (keepsNothing) Flush()  {}

func (t *Target) copiesOf(r *Reports) int {
	if r.Copies != 0 {
		return r.Copies
	}
	return t.Copies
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
	most := rc.MostRecords(w.shape) / copies
	if r.Immediate {
		most = 1
	}
	for keys, data := r.Keys, r.Data; len(keys) > 0; {
		n := min(len(keys), most)
		w.fill(w.queue.Reserve(w.shape, n*copies), &w.target, copies, keys[:n], data[:n*r.Width])
		if r.Immediate {
			w.queue.Signal(keys[0])
		}
		keys, data = keys[n:], data[n*r.Width:]
	}
}
