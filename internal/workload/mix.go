package workload

import (
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
)

// Mix holds a weight for each primitive. The zero Mix is no mix. One that has no store stands alone, as in
// the count of a file of records.
//
// The reports of a mix share one numbering, which follows from the weights alone. Of the
// first n, the first primitive has n times its share of the weights, rounded up. The
// others divide the rest in the same way. So each is spread evenly, and any worker can
// compute its part.
type Mix [dta.NumPrimitives]uint64

// MaxWeight is the highest weight that a user may give.
const MaxWeight = 1 << 30

// Total returns the sum of the weights, which is 0 for no mix.
func (m *Mix) Total() (sum uint64) {
	for _, weight := range m {
		sum += weight
	}
	return sum
}

// Primitives returns those that have a weight.
func (m *Mix) Primitives() (some []dta.Primitive) {
	for p := range dta.NumPrimitives {
		if m[p] > 0 {
			some = append(some, p)
		}
	}
	return some
}

// String returns the weights in their lowest terms, as --mix takes them.
func (m *Mix) String() string {
	var divisor uint64
	for _, weight := range m {
		for weight > 0 {
			divisor, weight = weight, divisor%weight
		}
	}
	var parts []string
	for _, p := range m.Primitives() {
		parts = append(parts, fmt.Sprintf("%v=%d", p, m[p]/divisor))
	}
	return strings.Join(parts, ",")
}

// scale returns n × times / over, rounded down after adding bias, or the highest number if it is larger.
func scale(n, times, over, bias uint64) uint64 {
	high, low := bits.Mul64(n, times)
	low, carry := bits.Add64(low, bias, 0)
	if high+carry >= over {
		return math.MaxUint64
	}
	quotient, _ := bits.Div64(high+carry, low, over)
	return quotient
}

// Count returns how many of the first n reports are of a primitive.
func (m *Mix) Count(p dta.Primitive, n uint64) uint64 {
	if m[p] == 0 {
		return 0
	}
	total := m.Total()
	for _, weight := range m[:p] {
		n = scale(n, total-weight, total, 0)
		total -= weight
	}
	return scale(n, m[p], total, total-1)
}

// number returns the number in the mix of a primitive's report i. The primitive has a weight.
func (m *Mix) number(p dta.Primitive, i uint64) uint64 {
	var total uint64
	for _, weight := range m[p:] {
		total += weight
	}
	n := scale(i, total, m[p], m[p]) // that it takes to include the report
	for earlier := int(p) - 1; earlier >= 0; earlier-- {
		n = scale(n, total+m[earlier], total, total-1)
		total += m[earlier]
	}
	return n - 1
}

// Order walks through the reports of a mix from the first.
type Order struct {
	Mix    Mix
	credit Mix // how far each primitive is ahead of its share
}

// Next returns the primitive of the next report.
func (o *Order) Next() dta.Primitive {
	total := o.Mix.Total()
	for p := dta.Primitive(0); ; p++ {
		total -= o.Mix[p]
		if o.credit[p] < o.Mix[p] {
			o.credit[p] += total
			return p
		}
		o.credit[p] -= o.Mix[p]
	}
}

// open returns the source of a primitive's part of a mix of count reports, or with 0 of
// no end. own opens so many reports of that primitive alone, and takes 0 likewise.
func (m *Mix) open(p dta.Primitive, count uint64, own func(count uint64) Source) Source {
	if m.Total() == 0 {
		return own(count)
	}
	part := m.Count(p, count)
	if m[p] == 0 || count > 0 && part == 0 {
		return absent{}
	}
	if count == 0 {
		count = math.MaxUint64
	}
	return &partSource{Source: own(part), mix: *m, primitive: p, end: count}
}

// absent is the source of a primitive that has no report in a mix.
type absent struct{}

func (absent) Position() uint64 { return 0 }

func (absent) Next(b *Batch, _ uint64, _ int) bool {
	*b = Batch{}
	return false
}

// partSource gives the reports of one primitive the numbers that they have in a mix.
type partSource struct {
	Source
	mix       Mix
	primitive dta.Primitive
	end       uint64
}

func (s *partSource) Position() uint64 {
	return min(s.end, s.mix.number(s.primitive, s.Source.Position()))
}

func (s *partSource) Next(b *Batch, limit uint64, n int) bool {
	return s.Source.Next(b, s.mix.Count(s.primitive, limit), n)
}
