package dta

import (
	"bytes"
	"math/bits"
)

// Redundancies is a set of numbers of copies. Bit n-1 stands for n copies.
type Redundancies uint8

// Redundancy returns the set that has one number, from 1 to MaxRedundancy.
func Redundancy(copies int) Redundancies { return 1 << (copies - 1) }

// Fewest returns the lowest number of a set that is not empty.
func (r Redundancies) Fewest() int { return bits.TrailingZeros8(uint8(r)) + 1 }

// Most returns the highest number, or 0.
func (r Redundancies) Most() int { return bits.Len8(uint8(r)) }

// Usage is how a store is written, as far as a query needs that and the slots do not show it.
type Usage struct {
	Redundancy Redundancies
	// MaxValue is the highest value that a hop may have, or 0 for none told.
	MaxValue uint32
	// Untold says that some sender has not told its redundancy.
	Untold bool
	// Presumed says that Copies has the default in place of what senders used before any was recorded.
	Presumed bool
}

// With returns the usage of a store that has been written in both ways.
func (u Usage) With(other Usage) Usage {
	u.Redundancy |= other.Redundancy
	u.MaxValue = max(u.MaxValue, other.MaxValue)
	u.Untold = u.Untold || other.Untold
	u.Presumed = u.Presumed || other.Presumed
	return u
}

// Query returns how to read a primitive's store. It relies only on the copies that every report has.
func (u Usage) Query(p Primitive) Query {
	q := Query{Redundancy: u.Redundancy.Fewest(), MostRedundancy: u.Redundancy.Most(),
		MaxValue: max(u.MaxValue, DefaultMaxValue)}
	if u.Untold || u.Redundancy == 0 {
		q.Redundancy = 1
	}
	if u.Untold && p.Traits().ReportsRedundancy {
		q.MostRedundancy = MaxRedundancy
	}
	return q
}

// Lacks reports whether no report can have had so many copies, and a query would be wrong to count on them.
func (u Usage) Lacks(p Primitive, copies int) bool {
	return p.Traits().Sums && !u.Untold && !u.Presumed && u.Redundancy != 0 && copies > u.Redundancy.Most()
}

// Purpose is what a sender wants of a store.
type Purpose uint8

// The purposes.
const (
	// ToReport writes the store's own kind of telemetry.
	ToReport Purpose = iota
	// ToTest asks for the store's private copy.
	ToTest
	// ToNote wants no connection. It adds to the usage of one that is open, and is answered by a REJ with Noted.
	ToNote
)

// Noted is the private data of the REJ that answers ToNote.
const Noted = "rocegen: noted"

// Intent is what rocegen's senders tell in the private data of their REQ.
type Intent struct {
	Purpose   Purpose
	Primitive Primitive
	Usage     Usage
}

// An intent is markMagic, a version, then purpose, primitive, redundancies and whether
// some go untold in a byte each, and the highest value in four, big-endian. Later versions only add.
const (
	intentVersion = 1
	intentLen     = len(markMagic) + 9
)

// Encode returns the private data.
func (i *Intent) Encode() []byte {
	b := append([]byte(markMagic), intentVersion, byte(i.Purpose), byte(i.Primitive), byte(i.Usage.Redundancy), 0)
	if i.Usage.Untold {
		b[len(b)-1] = 1
	}
	return be.AppendUint32(b, i.Usage.MaxValue)
}

// ParseIntent returns the intent in a REQ's private data. A sender that tells none
// may write reports of any redundancy.
func ParseIntent(private []byte) Intent {
	b, ok := bytes.CutPrefix(private, []byte(markMagic))
	if !ok || len(private) < intentLen || b[0] < intentVersion || Purpose(b[1]) > ToNote {
		return Intent{Usage: Usage{Untold: true}}
	}
	usage := Usage{Redundancy: Redundancies(b[3]), Untold: b[4] != 0, MaxValue: be.Uint32(b[5:])}
	return Intent{Purpose(b[1]), Primitive(b[2]), usage}
}
