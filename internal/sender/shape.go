package sender

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
)

// Shape says what reports turn into. The zero value of each field but Primitive
// means what the collector tells, or else the default.
type Shape struct {
	Primitive  dta.Primitive
	Operation  dta.Operation
	Size       int
	Redundancy int
	Batch      int
	Hash       *dta.Hash
	EntrySize  int
	// Mix, if not zero, has Primitive and others. Each takes the fields that apply to it.
	Mix     workload.Mix
	Caching dta.Caching
	// MaxValue raises HighestValue.
	MaxValue uint32
}

// Sizes returns the lengths that the shape chooses.
func (s *Shape) Sizes() dta.Sizes { return dta.Sizes{Size: s.Size, EntrySize: s.EntrySize} }

// HighestValue returns the highest value that a postcard may have.
func (s *Shape) HighestValue() uint32 { return max(s.MaxValue, dta.DefaultMaxValue) }

// Empty is the Size of plain messages of no bytes.
const Empty = -1

// DefaultBatch is the number of Append values in a WRITE.
const DefaultBatch = 4

// effect returns what the shape's frames do.
func (s *Shape) effect() *dta.Effect {
	t := dta.Target{Layout: dta.Layout{Primitive: s.Primitive}, Operation: s.Operation}
	return t.Effect()
}

// NeedsResending reports whether the shape's messages must be mended after a loss: they
// have several frames, or their payload comes back.
func (s *Shape) NeedsResending(mtu roce.MTU) bool {
	return s.Primitive == dta.Write && s.Size > int(mtu) || s.effect().NeedsResending
}

// needsRegion reports whether the shape's frames name memory.
func (s *Shape) needsRegion() bool { return !s.effect().Regionless && s.Size != Empty }

func (s *Shape) check(verify bool) error {
	effect := s.Operation.Effect()
	size := s.Sizes().Of(s.Primitive)
	switch {
	case s.Redundancy < 0 || s.Redundancy > dta.MaxRedundancy:
		return usage.Errorf("%v is from 1 to %d, not %d", option.Redundancy, dta.MaxRedundancy, s.Redundancy)
	case s.Batch < 0 || s.Batch > dta.MaxBatch || bits.OnesCount(uint(s.Batch)) > 1:
		return usage.Errorf("%v is 1, 2, 4, 8 or 16, not %d", option.Batch, s.Batch)
	case size == Empty && s.Primitive == dta.Write && verify:
		return usage.Errorf("empty messages write nothing, so there is nothing to %v", option.Verify)
	case size != 0 && !s.Primitive.TakesSize(size) && (size != Empty || s.Primitive != dta.Write):
		return usage.Errorf("%v for %v is %s, not %d; for other sizes use %v write",
			option.SizeOf(s.Primitive), s.Primitive, s.Primitive.SizeChoices(), max(0, size), option.Primitive)
	case s.Size < Empty || s.Size > rc.MaxMessage:
		return usage.Errorf("%v is at most 1Gi, not %d", option.Size, s.Size)
	case s.Primitive != dta.Write && s.Operation != dta.OpWrite:
		return usage.Errorf("%v %v goes with %v write", option.Operation, s.Operation, option.Primitive)
	case effect.Size != 0 && s.Size != 0 && s.Size != effect.Size:
		return usage.Errorf("%v %v works on %d bytes; drop %v", option.Operation, s.Operation, effect.Size, option.Size)
	case verify && !effect.Changes:
		return usage.Errorf("%v %v writes nothing to the region, so there is nothing to %v",
			option.Operation, s.Operation, option.Verify)
	}
	return nil
}

// Target returns how the shape is written where no collector tells otherwise. It has no region yet.
func (s *Shape) Target() dta.Target {
	p := s.Primitive
	t := dta.Target{
		Layout:     s.Sizes().Layout(p),
		Operation:  s.Operation,
		Redundancy: 1,
		Batch:      cmp.Or(s.Batch, DefaultBatch),
	}
	if p.Traits().Paths { // its time-out sets how often the writer expires
		t.Caching = s.Caching
		t.MaxValue = s.HighestValue()
	}
	if p.Traits().Redundancy > 0 {
		t.Redundancy = cmp.Or(s.Redundancy, p.DefaultRedundancy())
	}
	t.Hash = *cmp.Or(s.Hash, new(dta.Hash))
	if s.Size == Empty && p == dta.Write {
		t.Size = 0
	}
	return t
}

// target settles how to write to a queue pair's region.
func (st *Stream) target(qp *queuePair, shape *Shape) (dta.Target, error) {
	p := shape.Primitive
	t := shape.Target()
	t.Addr = qp.region.Addr
	if qp.mark != nil && p != dta.Write {
		if err := st.applyMark(qp, shape, &t); err != nil {
			return t, err
		}
	}
	if !shape.needsRegion() {
		t.Slots = imaginedSlots
	} else if err := st.fit(qp, &t); err != nil {
		return t, err
	}
	t.Batch = min(t.Batch, max(1, int(st.sender.Node.MTU)/t.SlotLen())) // a batch is one frame
	return t, cmp.Or(st.settleHead(qp, &t), st.checkTarget(qp, &t))
}

// imaginedSlots is for frames that have no region to stay within.
const imaginedSlots = 1 << 20

func (st *Stream) regionLen(qp *queuePair, t *dta.Target) uint64 {
	if known := cmp.Or(st.options.RegionLen, qp.region.Len); known != 0 {
		return known
	}
	return st.imaginedSlots * uint64(t.SlotLen())
}

// fit divides the region into slots.
func (st *Stream) fit(qp *queuePair, t *dta.Target) error {
	if err := st.checkLength(qp, st.regionLen(qp, t)); err != nil {
		return err
	}
	err := t.Fit(st.regionLen(qp, t))
	size := option.SizeOf(t.Primitive)
	switch {
	case err == nil:
		return nil
	case st.options.RegionLen != 0 || st.lengthGiven:
		return usage.Errorf("%w; give a length that fits, or change %v", err, size)
	}
	return fmt.Errorf("%s is %w: %w; change %v, or give the true length with %v "+
		"(DTA's collector tells 0 for 4 GiB and more)",
		st.sender.name(qp.port), ErrUnsuitable, err, size, option.RegionLength)
}

var errUnreliable = usage.Errorf("the UC service has only WRITEs and SENDs, so it goes with no READ, no atomic, "+
	"no keyincrement and no %v", option.Verify)

// checkTarget refuses what the collector or the transport cannot carry out.
func (st *Stream) checkTarget(qp *queuePair, t *dta.Target) error {
	s := st.sender
	transport := st.transport
	granted := qp.conn.CM == nil || qp.reply.ResponderResources > 0
	switch {
	case qp.conn.Service() == roce.UC && (t.Effect().NeedsResources || st.options.Verify):
		return errUnreliable
	case t.Effect().NeedsResources && !granted:
		return fmt.Errorf("%s is %w: it grants no READ or atomic (responder resources 0), and would answer a "+
			"FETCH_ADD or READ with a fatal NAK; DTA's stock collector is one such, `rocegen collect` is not",
			s.name(qp.port), ErrUnsuitable)
	case st.options.Verify && !granted:
		return fmt.Errorf("%s is %w for %v: it grants no READ (responder resources 0), "+
			"so nothing was sent; drop %v", s.name(qp.port), ErrUnsuitable, option.Verify, option.Verify)
	case !st.carries(uint64(t.Size)):
		return usage.Errorf("%v tofino never resends, and cannot mend a message of several "+
			"frames; keep %v within the path MTU of %d", option.Transport, option.Size, s.Node.MTU)
	case t.Effect().NeedsResending && !transport.Resends():
		return usage.Errorf("%v %v needs %v reliable", option.Operation, t.Operation, option.Transport)
	}
	return nil
}

// carries reports whether the transport takes a message of that length. One that
// goes on after a loss without resending would break off in the middle of it.
func (st *Stream) carries(length uint64) bool {
	t := st.transport
	return t.Resends() || !t.AwaitsAcks() || length <= uint64(st.sender.Node.MTU)
}

// applyMark takes from a rocegen collector what the options leave open, and
// refuses options that contradict it.
func (st *Stream) applyMark(qp *queuePair, shape *Shape, t *dta.Target) error {
	m := qp.mark
	p := t.Primitive
	name := st.sender.name(qp.port)
	if p.Sized() && m.Primitive == p {
		t.Size = m.DataSize()
	}
	chosen := shape.Sizes().Of(p)
	switch {
	case m.Primitive != p:
		return usage.Errorf("%s has the %v store, not %v; change %v or the port",
			name, m.Primitive, p, option.Primitive)
	case int(m.Hash) >= len(dta.HashNames) || !p.TakesSize(t.Size) || m.SlotLen != t.SlotLen():
		return fmt.Errorf("%s is %w: its store has a layout that this rocegen does not know; upgrade the sender",
			name, ErrUnsuitable)
	case chosen != 0 && st.options.AnySize:
		t.Size = chosen
	case chosen != 0 && chosen != t.Size:
		return usage.Errorf("%s keeps %d bytes of data a report, not %v %d; "+
			"drop %[3]v, or start a collector with it", name, t.Size, option.SizeOf(p), chosen)
	case shape.Hash != nil && *shape.Hash != m.Hash && p.Traits().Redundancy > 0:
		return usage.Errorf("%s uses %v %v, not %v; drop %v, or start a collector with it",
			name, option.Hash, m.Hash, *shape.Hash, option.Hash)
	}
	t.Hash = m.Hash
	t.Head = m.Head
	return nil
}

// Shape returns what the next Run writes, with the defaults filled in and 0 for
// what does not apply to the primitive.
func (st *Stream) Shape() Shape {
	t := st.qps[0].target
	shape := Shape{
		Primitive: t.Primitive, Operation: t.Operation, Size: t.Size, EntrySize: t.Size, Redundancy: t.Redundancy,
		Batch: t.Batch, Hash: &t.Hash, Caching: t.Caching,
	}.Applicable()
	for _, joined := range st.joined {
		shape.merge(joined.Shape())
	}
	shape.Mix = st.options.Mix
	return shape
}

// PayloadPerReport returns how many bytes of payload a report of the next Run takes, on average.
func (st *Stream) PayloadPerReport() float64 {
	return st.mean(st.options.Mix, func(member *Stream) float64 {
		_, bytes := member.qps[0].target.Cost(st.sender.Node.MTU)
		return bytes
	})
}

// Applicable returns the shape with 0 for what does not apply to its primitive, or
// to any of its mix.
func (s Shape) Applicable() Shape {
	applicable := s.applicableTo(s.Primitive)
	for _, p := range s.Mix.Primitives() {
		applicable.merge(s.applicableTo(p))
	}
	return applicable
}

// Has reports whether the shape's primitive, or one of its mix, is p.
func (s *Shape) Has(p dta.Primitive) bool { return s.Primitive == p || p < dta.Write && s.Mix[p] > 0 }

func (s Shape) applicableTo(p dta.Primitive) Shape {
	traits := p.Traits()
	var sizes dta.Sizes
	sizes.Set(p, s.Sizes().Of(p))
	s.Size, s.EntrySize = sizes.Size, sizes.EntrySize
	if !traits.Lists {
		s.Batch = 0
	}
	if traits.Redundancy == 0 {
		s.Redundancy = 0
	}
	if !traits.Paths {
		s.Caching = dta.Caching{}
	}
	return s
}

// Resize makes the next Reshape use so many bytes of each region, which must have them as
// far as the collector tells.
func (st *Stream) Resize(length uint64) error {
	for _, member := range st.all() {
		for _, qp := range member.qps {
			if told := qp.region.Len; told != 0 && told < length {
				return usage.Errorf("%s has %d bytes, fewer than %v %d; "+
					"give it more memory, or leave that length out",
					st.sender.name(qp.port), told, option.RegionLength, length)
			}
		}
		member.options.RegionLen = length
	}
	return nil
}

// Reshape changes what the next Run writes, on the same connections.
func (st *Stream) Reshape(shape Shape) error {
	if err := shape.check(st.options.Verify); err != nil {
		return err
	}
	first := st.qps[0].writer == nil
	targets := make([]dta.Target, len(st.qps))
	fewest := uint64(math.MaxUint64)
	for i, qp := range st.qps {
		t, err := st.target(qp, &shape)
		if err != nil {
			return err
		}
		targets[i] = t
		fewest = min(fewest, t.Slots)
	}
	for i, qp := range st.qps {
		t := targets[i]
		if t.Primitive == dta.Write { // its keys are slots, and any may go to the smallest region
			t.Slots = fewest
		}
		qp.worker.Call(func(clock.Time) {
			if list, ok := qp.writer.(*dta.AppendWriter); ok {
				t.Head = list.Head() % t.Slots
			}
			if qp.teller = cmp.Or(qp.teller, st.newTeller(qp)); qp.teller != nil {
				t.Teller = qp.teller
				t.Teller.Tell(t.Usage(t.Redundancy))
			}
			qp.target = t
			qp.writer = dta.NewWriter(t, qp.conn.Requester)
		})
	}
	if batch := st.Shape().Batch; first && batch != 0 && batch < shape.Batch {
		st.sender.notice("a batch is one frame, and the path MTU of %d holds %d entries; "+
			"%v is lowered to that", st.sender.Node.MTU, batch, option.Batch)
	}
	if qp := st.qps[0]; first && shape.Primitive.Traits().Lists && qp.mark == nil && qp.head == nil {
		st.tellHead(qp.target.Head)
	}
	st.options.Shape = shape
	return st.reshapeJoined(shape)
}
