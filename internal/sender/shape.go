package sender

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
)

// Shape says what reports turn into. The zero value of each field but Primitive
// means what the collector tells, or else the default.
type Shape struct {
	Primitive dta.Primitive
	Operation dta.Operation
	Size      int
	Copies    int
	Batch     int
	Hash      *dta.Hash
}

// DefaultBatch is the number of Append values in a WRITE.
const DefaultBatch = 4

func (s *Shape) check(verify bool) error {
	plain := s.Primitive == dta.Write
	switch {
	case s.Copies < 0 || s.Copies > dta.MaxCopies:
		return usage.Errorf("Options.Redundancy is from 1 to %d, not %d", dta.MaxCopies, s.Copies)
	case s.Batch < 0 || s.Batch > dta.MaxBatch || bits.OnesCount(uint(s.Batch)) > 1:
		return usage.Errorf("Options.Batch is 1, 2, 4, 8 or 16, not %d", s.Batch)
	case s.Primitive == dta.KeyWrite && s.Size != 0 && !slices.Contains(dta.KeyWriteSizes, s.Size):
		return usage.Errorf("Options.Size for keywrite is 4, 12 or 28, not %d; for other sizes use Options.Primitive write", s.Size)
	case s.Size < 0 || s.Size > rc.MaxMessage:
		return usage.Errorf("Options.Size is from 1 byte to 1Gi, not %d", s.Size)
	case !plain && s.Operation != dta.OpWrite:
		return usage.Errorf("Options.Operation %v goes with Options.Primitive write", s.Operation)
	case s.Operation == dta.OpFetchAdd && cmp.Or(s.Size, 8) != 8:
		return usage.Errorf("a FETCH_ADD works on 8 bytes; drop Options.Size")
	case verify && (s.Operation == dta.OpSend || s.Operation == dta.OpRead):
		return usage.Errorf("Options.Operation %v writes nothing to the region, so there is nothing to Options.Verify", s.Operation)
	}
	return nil
}

// target settles how to write to a lane's region.
func (st *Stream) target(l *lane, shape *Shape) (t dta.Target, err error) {
	s, o := st.sender, &st.options
	t = dta.Target{
		Layout: dta.Layout{Primitive: shape.Primitive, Size: shape.Size}, Addr: l.region.Addr, Operation: shape.Operation,
		Copies: cmp.Or(shape.Copies, shape.Primitive.DefaultCopies()), Batch: cmp.Or(shape.Batch, DefaultBatch),
	}
	if shape.Hash != nil {
		t.Hash = *shape.Hash
	}
	if t.Primitive == dta.Write {
		t.Size, t.Copies = cmp.Or(t.Size, 8), 1
	} else if err := st.applyMark(l, shape, &t); err != nil {
		return t, err
	}
	length := cmp.Or(o.RegionLen, l.region.Len)
	if o.Remote == nil && l.port == 0 && o.RegionLen == 0 { // the null back end
		length = nullSlots * uint64(t.SlotLen())
	}
	if err := t.Fit(length); err != nil && (o.RegionLen != 0 || o.Remote != nil) {
		return t, usage.Errorf("%w; give a length that fits, or change Options.Size", err)
	} else if err != nil {
		return t, fmt.Errorf("%s is %w: %w; change Options.Size, or give the true length with Options.RegionLength (DTA's collector tells 0 for 4 GiB and more)", s.name(l.port), ErrUnsuitable, err)
	}
	if l.head != nil {
		t.Head = *l.head
	}
	t.Head %= t.Slots
	many := t.Size > int(s.options.Link.MTU)
	switch granted := l.conn.CM == nil || l.reply.ResponderResources > 0; {
	case t.NeedsResources() && !granted:
		return t, fmt.Errorf("%s is %w: it grants no READ or atomic (responder resources 0), and would answer a FETCH_ADD or READ with a fatal NAK; DTA's stock collector is one such, `rocegen collect` is not",
			s.name(l.port), ErrUnsuitable)
	case o.Verify && !granted:
		return t, fmt.Errorf("%s is %w for Options.Verify: it grants no READ (responder resources 0), so nothing was sent; drop Options.Verify", s.name(l.port), ErrUnsuitable)
	case s.options.Transport == rc.Tofino && many:
		return t, usage.Errorf("bench and Options.Transport tofino never resend, and cannot mend a message of several frames; keep Options.Size within the path MTU of %d", s.options.Link.MTU)
	case s.options.Transport != rc.Reliable && t.Operation == dta.OpRead:
		return t, usage.Errorf("Options.Operation read needs Options.Transport reliable")
	}
	return t, nil
}

// applyMark takes from a rocegen collector what the options leave open, and
// refuses options that contradict it.
func (st *Stream) applyMark(l *lane, shape *Shape, t *dta.Target) error {
	const checksumLen, defaultSize = 4, 4
	m, name := l.mark, st.sender.name(l.port)
	if t.Primitive != dta.KeyWrite {
		t.Size = 0
	} else if m == nil {
		t.Size = cmp.Or(t.Size, defaultSize)
	} else {
		t.Size = cmp.Or(t.Size, m.SlotLen-checksumLen)
	}
	switch {
	case m == nil:
		return nil
	case m.Primitive != t.Primitive:
		return usage.Errorf("%s has the %v store, not %v; change Options.Primitive or the port", name, m.Primitive, t.Primitive)
	case int(m.Hash) >= len(dta.HashNames) || t.Primitive == dta.KeyWrite && !slices.Contains(dta.KeyWriteSizes, t.Size):
		return fmt.Errorf("%s is %w: its store has a layout that this rocegen does not know; upgrade the sender", name, ErrUnsuitable)
	case m.SlotLen != t.SlotLen():
		return usage.Errorf("%s keeps %d bytes of data a key, not Options.Size %d; drop Options.Size, or start a collector with it", name, m.SlotLen-checksumLen, t.Size)
	case shape.Hash != nil && *shape.Hash != m.Hash && t.Primitive != dta.Append:
		return usage.Errorf("%s uses Options.Hash %v, not %v; drop Options.Hash, or start a collector with it", name, m.Hash, *shape.Hash)
	}
	t.Hash, t.Head = m.Hash, m.Head
	return nil
}

// Shape returns what the next Run writes, with the defaults filled in and 0 for
// what does not apply to the primitive.
func (st *Stream) Shape() Shape {
	t := st.lanes[0].target
	return Shape{Primitive: t.Primitive, Operation: t.Operation, Size: t.Size, Copies: t.Copies, Batch: t.Batch, Hash: &t.Hash}.Applicable()
}

// Applicable returns the shape with 0 for what does not apply to its primitive.
func (s Shape) Applicable() Shape {
	if s.Primitive != dta.Write && s.Primitive != dta.KeyWrite {
		s.Size = 0
	}
	if s.Primitive != dta.Append {
		s.Batch = 0
	}
	if s.Primitive == dta.Write || s.Primitive == dta.Append {
		s.Copies = 0
	}
	return s
}

// Reshape changes what the next Run writes, on the same connections.
func (st *Stream) Reshape(shape Shape) error {
	if err := shape.check(st.options.Verify); err != nil {
		return err
	}
	first := st.lanes[0].writer == nil
	for _, l := range st.lanes {
		t, err := st.target(l, &shape)
		if err != nil {
			return err
		}
		l.conn.Endpoint().Call(func(clock.Time) {
			if list, ok := l.writer.(*dta.AppendWriter); ok {
				t.Head = list.Head() % t.Slots
			}
			l.target, l.writer = t, dta.NewWriter(t, l.conn.Requester)
		})
	}
	writes := shape.Operation != dta.OpRead && shape.Operation != dta.OpSend
	if m := st.lanes[0].mark; m != nil && first && shape.Primitive == dta.Write && writes && !st.options.Scratch {
		st.sender.notice("Options.Primitive write overwrites the collector's %v store, and what it held is lost", m.Primitive)
	}
	st.options.Shape = shape
	return nil
}
