package record

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/units"
)

// Pointer is a ring's tail or head. Its Len is 0 if the ring has none.
type Pointer struct {
	Type
	Offset uint64
}

// Exists reports whether the ring has the pointer.
func (p *Pointer) Exists() bool { return p.Len != 0 }

// End returns the offset behind the pointer.
func (p *Pointer) End() uint64 { return p.Offset + uint64(p.Len) }

// Unit is what pointers count.
type Unit uint8

// The units.
const (
	// Count is the records so far.
	Count Unit = iota
	// Index is the slot. One is kept free, to tell a full ring from an empty one.
	Index
	// ByteCount is the bytes so far, with the gaps.
	ByteCount
)

var unitNames = []string{Count: "count", Index: "index", ByteCount: "bytes"}

// Ring is where records lie in a region. Slots and Stride are 0 until they are given or fitted.
type Ring struct {
	// Table says that a record goes to the slot of its key, and not to the next.
	Table                 bool
	Offset, Slots, Stride uint64
	Tail, Head            Pointer
	Unit                  Unit
	// Every is the distance between the rings of two queue pairs. Apart says that it was given, be it as 0.
	Every uint64
	Apart bool
}

// Limits that keep all sums of offsets within 64 bits.
const (
	MaxSlots  = 1 << 32
	maxStride = 1 << 24
	maxOffset = 1 << 44
)

// ParseRing reads a text such as "offset=128,slots=1024,tail=le64@0", which may be empty.
func ParseRing(text string) (Ring, error) {
	return parsePlace(Ring{}, text, "offset", "slots", "stride", "tail", "head", "pointers", "every")
}

// ParseTable is ParseRing for a table.
func ParseTable(text string) (Ring, error) {
	return parsePlace(Ring{Table: true}, text, "offset", "slots", "stride")
}

func parsePlace(r Ring, text string, names ...string) (Ring, error) {
	if text == "" {
		return r, nil
	}
	left := slices.Clone(names)
	for item := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(item), "=")
		i := slices.Index(left, name)
		if i < 0 {
			return r, fmt.Errorf("%.80q: expected NAME=VALUE, each once, of %s", item, strings.Join(names, ", "))
		}
		left = slices.Delete(left, i, i+1)
		if err := r.set(name, value); err != nil {
			return r, fmt.Errorf("%.80q: %w", item, err)
		}
	}
	return r, nil
}

func (r *Ring) set(name, value string) (err error) {
	switch name {
	case "offset":
		r.Offset, err = units.ParseCount(value, 0, maxOffset)
	case "slots":
		r.Slots, err = units.ParseCount(value, 1, MaxSlots)
	case "stride":
		r.Stride, err = units.ParseCount(value, 1, maxStride)
	case "every":
		r.Every, err = units.ParseCount(value, 0, maxOffset/(1<<10))
		r.Apart = true
	case "tail":
		r.Tail, err = parsePointer(value)
	case "head":
		r.Head, err = parsePointer(value)
	case "pointers":
		i := slices.Index(unitNames, value)
		if i < 0 {
			return errors.New("expected count, index or bytes")
		}
		r.Unit = Unit(i)
	}
	return err
}

func parsePointer(text string) (p Pointer, err error) {
	name, offset, _ := strings.Cut(text, "@")
	p.Type = numberTypes[name]
	if p.Offset, err = units.ParseCount(offset, 0, maxOffset); err != nil || !p.Exists() {
		return Pointer{}, fmt.Errorf("expected TYPE@OFFSET, as in le64@0, with the type %s", numberTypeNames)
	}
	return p, nil
}

// namedPointer is a pointer that exists, and what messages call it.
type namedPointer struct {
	Pointer
	name string
}

func (r *Ring) pointers() []namedPointer {
	return slices.DeleteFunc([]namedPointer{{r.Tail, "tail"}, {r.Head, "head"}},
		func(p namedPointer) bool { return !p.Exists() })
}

// Settle gives the ring the length of its records, and refuses what no region can make right.
func (r *Ring) Settle(recordLen int) error {
	r.Stride = cmp.Or(r.Stride, uint64(recordLen))
	if r.Stride < uint64(recordLen) {
		return fmt.Errorf("stride=%d is shorter than the record of %d bytes", r.Stride, recordLen)
	}
	if r.Tail.Exists() && r.Head.Exists() && r.Tail.Offset < r.Head.End() && r.Head.Offset < r.Tail.End() {
		return fmt.Errorf("the tail at offset %d overlaps the head at offset %d", r.Tail.Offset, r.Head.Offset)
	}
	slots := max(1, r.Slots)
	end := r.Offset + slots*r.Stride
	for _, p := range r.pointers() {
		switch {
		case p.Offset < end && r.Offset < p.End():
			return fmt.Errorf("the %s at offset %d overlaps the slots, which go from offset %d to %d; move them "+
				"with offset=", p.name, p.Offset, r.Offset, end)
		case r.Unit == Index && slots-1 > p.Max(), r.Unit != Index && slots*r.step() > p.Max():
			return fmt.Errorf("the %s at offset %d has %d bits, which are too few for %d slots with pointers=%s",
				p.name, p.Offset, 8*p.Len, slots, unitNames[r.Unit])
		}
	}
	if from, to := r.Extent(); r.Every != 0 && to-from > r.Every {
		return fmt.Errorf("a ring goes from offset %d to %d, so with every=%d it would overlap the next",
			from, to, r.Every)
	}
	return nil
}

// Extent returns the offsets between which the slots and the pointers lie.
func (r *Ring) Extent() (from, to uint64) {
	from, to = r.Offset, r.Offset+max(1, r.Slots)*r.Stride
	for _, p := range r.pointers() {
		from, to = min(from, p.Offset), max(to, p.End())
	}
	return from, to
}

// Nth returns the ring of a queue pair.
func (r Ring) Nth(i int) Ring {
	shift := uint64(i) * r.Every
	r.Offset += shift
	r.Tail.Offset += shift
	r.Head.Offset += shift
	return r
}

// Fit gives a settled ring as many slots as fit, unless it has its number, and holds it to a region.
func (r *Ring) Fit(recordLen int, length uint64) error {
	if r.Slots == 0 {
		end := length
		if from, _ := r.Extent(); r.Every != 0 {
			end = min(end, from+r.Every)
		}
		for _, p := range r.pointers() {
			if p.Offset >= r.Offset {
				end = min(end, p.Offset)
			}
		}
		r.Slots = min(max(1, (end-min(end, r.Offset))/r.Stride), MaxSlots)
	}
	for _, p := range r.pointers() {
		if p.End() > length {
			return fmt.Errorf("the %s at offset %d leaves the region of %d bytes", p.name, p.Offset, length)
		}
	}
	if end := r.At(r.Slots-1) + uint64(recordLen); end > length {
		return fmt.Errorf("%d slots from offset %d end at %d, and leave the region of %d bytes",
			r.Slots, r.Offset, end, length)
	}
	return r.Settle(recordLen)
}

// RegionLen returns the length of a region for so many settled rings, of which a sender that fits
// them makes the same.
func (r Ring) RegionLen(rings int) uint64 {
	const defaultSlots, defaultBytes = 1 << 16, 16 << 20
	if r.Slots == 0 && r.Every != 0 {
		from, _ := r.Extent()
		return from + uint64(rings)*r.Every
	}
	if r.Slots == 0 {
		r.Slots = max(2, min(defaultSlots, defaultBytes/r.Stride))
		for _, p := range r.pointers() {
			r.Slots = max(1, min(r.Slots, p.Max()/r.step()/2+1))
		}
	}
	_, to := r.Extent()
	return to + uint64(rings-1)*r.Every
}

// At returns the offset of a slot.
func (r *Ring) At(slot uint64) uint64 { return r.Offset + slot*r.Stride }

// Capacity returns how many records the ring holds.
func (r *Ring) Capacity() uint64 {
	if r.Unit == Index {
		return r.Slots - 1
	}
	return r.Slots
}

// step returns by how much a record moves a pointer.
func (r *Ring) step() uint64 {
	if r.Unit == ByteCount {
		return r.Stride
	}
	return 1
}

// Value returns what a pointer holds after so many records.
func (r *Ring) Value(p *Pointer, records uint64) uint64 {
	if r.Unit == Index {
		return records % r.Slots
	}
	return records * r.step() & p.Max()
}

// Advance returns how many records a pointer has moved on if it held the Value of some, and now holds
// another. One that went backwards has moved nearly all the way round. ok is false if it names no record.
func (r *Ring) Advance(p *Pointer, records, value uint64) (moved uint64, ok bool) {
	if r.Unit == Index {
		return (value + r.Slots - records%r.Slots) % r.Slots, value < r.Slots
	}
	distance := (value - r.Value(p, records)) & p.Max()
	return distance / r.step(), distance%r.step() == 0
}

// Resume returns the records that were produced and consumed, by the values of the pointers of a ring
// with a head. Without a tail, all count as consumed.
func (r *Ring) Resume(tail, head uint64) (produced, consumed uint64, err error) {
	consumed, ok := r.Advance(&r.Head, 0, head)
	if !r.Tail.Exists() && ok {
		return consumed, consumed, nil
	}
	if r.Tail.Len > r.Head.Len && r.Unit != Index { // only the tail tells the whole count
		produced, ok = r.Advance(&r.Tail, 0, tail)
		behind := (tail - head) & r.Head.Max()
		ok = ok && behind%r.step() == 0 && behind <= tail
		consumed = produced - behind/r.step()
	} else if ok {
		var waiting uint64
		waiting, ok = r.Advance(&r.Tail, consumed, tail)
		produced = consumed + waiting
	}
	if ok && produced-consumed <= r.Capacity() {
		return produced, consumed, nil
	}
	found := fmt.Sprintf("the head at offset %d holds %d", r.Head.Offset, head)
	if r.Tail.Exists() {
		found += fmt.Sprintf(" and the tail at offset %d holds %d, so the head is beyond the tail or the pointers "+
			"are", r.Tail.Offset, tail)
	} else {
		found += ", which is"
	}
	return 0, 0, fmt.Errorf("%s not of a ring of %d slots with pointers=%s", found, r.Slots, unitNames[r.Unit])
}

// LosesLaps reports whether a pointer wraps elsewhere than at the ring's end, so that its value alone
// may not tell the slot.
func (r *Ring) LosesLaps() bool {
	widest := max(r.Tail.Len, r.Head.Len)
	return r.Unit != Index && widest < 8 && (1<<(8*widest))%(r.Slots*r.step()) != 0
}
