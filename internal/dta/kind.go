package dta

import (
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// kind is a kind of layout: all that sets one primitive apart from the others. It holds no state.
// What the user chose reaches it in the Layout or the Target.
type kind interface {
	// traits and geometry are asked once, so that the code for each report reads fields.
	traits() Traits
	geometry() geometry
	// newWriter returns the writer for one connection.
	newWriter(t Target, q *rc.Requester) Writer
	// cost returns the frames and the payload bytes of one report, on average.
	cost(t *Target, mtu roce.MTU) (frames, bytes float64)
	// sample fills in the data of the generated reports first, first+step and so on.
	sample(l *Layout, data []byte, first, step uint64)
}

// hashedKind is the rest of a kind whose reports a hash places, as Traits.Redundancy says.
type hashedKind interface {
	// place returns the hash of a key's copy n.
	place(h Hash, key uint32, n int) uint32
	// query fills in what the store holds for a.Key.
	query(mem []byte, l *Layout, q *Query, a *Answer)
}

// geometry is how a kind's reports lie in memory.
type geometry struct {
	// slotLen is the length of a slot, and unwritten how much of that no report
	// writes. The data that the user sizes, and the zeros behind it, come on top.
	slotLen, unwritten int
	// width is the length of a report's data, or 0 for the size that the user chose.
	width int
	// operation is what the frames do, unless the Target names an operation.
	operation Operation
}

// primitive is a row of the table of primitives.
type primitive struct {
	Traits
	geometry
	kind   kind
	hashed hashedKind // nil if Redundancy is 0
}

// primitives is filled by the file of each primitive, which calls define.
var primitives [NumPrimitives]primitive

func define(p Primitive, k kind) {
	hashed, _ := k.(hashedKind)
	primitives[p] = primitive{Traits: k.traits(), geometry: k.geometry(), kind: k, hashed: hashed}
	PrimitiveNames[p] = primitives[p].Name
}
