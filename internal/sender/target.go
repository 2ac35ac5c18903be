package sender

import (
	"cmp"
	"fmt"
	"math"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/record"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// This file settles how reports are written, from the options and from what the collector tells.

// imaginedSlots is for frames that have no region to stay within.
const imaginedSlots = 1 << 20

// Reshape changes what the next Run writes, on the same connections. Of the options it takes those of
// the layout, and the region's length.
func (st *Stream) Reshape(o scenario.Options, mix workload.Mix) error {
	if err := option.CheckLayout(&o); err != nil {
		return err
	}
	st.request.Options = o
	st.mix = mix
	first := st.qps[0].writer == nil
	targets := make([]dta.Target, len(st.qps))
	fewest := uint64(math.MaxUint64)
	for i, qp := range st.qps {
		t, err := st.target(&qp.QueuePair, i)
		if err != nil {
			return err
		}
		targets[i] = t
		fewest = min(fewest, t.Slots)
	}
	if err := st.checkRingsApart(&targets[0]); err != nil {
		return err
	}
	for i, qp := range st.qps {
		t := targets[i]
		if t.Records != nil { // one copy of its tables stays in the cache
			t.Records.Format = targets[0].Records.Format
		}
		if t.Primitive.Traits().Plain || t.Routes() { // its keys are slots, and any may go to the smallest region
			t.Slots = fewest
		}
		qp.Worker.Call(func(clock.Time) { st.retarget(qp, t) })
	}
	if qp := st.qps[0]; first && st.request.Traits().Lists {
		if qp.target.Batch < o.Batch {
			st.dialer.Notice("a batch is one frame, and the path MTU of %d holds %d entries; %v is lowered to that",
				st.dialer.Node.MTU, qp.target.Batch, option.Batch)
		}
		if qp.Mark == nil && qp.Head == nil {
			st.dialer.TellHead(qp.target.Head)
		}
	}
	for _, joined := range st.joined {
		o.Primitive = joined.request.Primitive
		if err := joined.Reshape(o, workload.Mix{}); err != nil {
			return err
		}
	}
	return nil
}

// retarget gives a queue pair a new writer. It runs on the worker.
func (st *Stream) retarget(qp *queuePair, t dta.Target) {
	t.Head = *cmp.Or(dta.HeadOf(qp.writer), &t.Head) % t.Slots
	if qp.teller = cmp.Or(qp.teller, st.group.NewTeller(&qp.QueuePair)); qp.teller != nil {
		t.Teller = qp.teller
		t.Teller.Tell(t.Usage(t.Redundancy))
	}
	qp.target = t
	qp.writer = dta.NewWriter(t, qp.Conn.Requester)
	earlier := qp.records
	if qp.records = dta.RecordWriterOf(qp.writer); earlier != nil && qp.records != nil {
		qp.records.Produced = earlier.Produced
	}
}

// target settles how to write to the region of the queue pair with an index.
func (st *Stream) target(qp *connect.QueuePair, index int) (dta.Target, error) {
	t := st.request.Target()
	t.Addr = qp.Region.Addr
	if t.Records != nil {
		err := st.recordTarget(qp, &t, index)
		return t, err
	}
	if qp.Mark != nil && !t.Primitive.Traits().Plain {
		if err := st.applyMark(qp, &t); err != nil {
			return t, err
		}
	}
	if !t.NeedsRegion() {
		t.Slots = imaginedSlots
	} else if err := st.fit(qp, &t); err != nil {
		return t, err
	}
	t.Batch = min(t.Batch, max(1, int(st.dialer.Node.MTU)/t.SlotLen())) // a batch is one frame
	return t, cmp.Or(st.settleHead(qp, &t), st.checkTarget(qp, &t))
}

// lengthSource says who told the length of the regions. While a saved connection is vetted, there is no group yet.
func (st *Stream) lengthSource() connect.LengthSource {
	switch {
	case st.request.RegionLength != 0:
		return connect.FromUser
	case st.group == nil:
		return connect.FromCollector
	}
	return st.group.Length
}

func (st *Stream) regionLen(qp *connect.QueuePair, t *dta.Target) uint64 {
	if st.lengthSource() == connect.Imagined {
		return imaginedSlots * uint64(t.SlotLen())
	}
	return cmp.Or(st.request.RegionLength, qp.Region.Len)
}

// fit divides the region into slots.
func (st *Stream) fit(qp *connect.QueuePair, t *dta.Target) error {
	if err := qp.CheckLength(&st.request, st.regionLen(qp, t)); err != nil {
		return err
	}
	size := option.SizeOf(t.Primitive)
	switch err := t.Fit(st.regionLen(qp, t)); {
	case err == nil:
		return nil
	case st.lengthSource() == connect.FromUser:
		return usage.Errorf("%w; give a length that fits, or change %v", err, size)
	default:
		return fmt.Errorf("%s is %w: %w; change %v, or give the true length with %v (DTA's collector tells 0 for "+
			"4 GiB and more)", qp.Name(), connect.ErrUnsuitable, err, size, option.RegionLength)
	}
}

// CheckRegionLength refuses a length beyond what the collector tells for any of the regions.
func (st *Stream) CheckRegionLength(length uint64) error {
	for _, member := range st.all() {
		for _, qp := range member.qps {
			if told := qp.Region.Len; told != 0 && told < length {
				return usage.Errorf("%s has %d bytes, fewer than %v %d; give it more memory, or leave that length out",
					qp.Name(), told, option.RegionLength, length)
			}
		}
	}
	return nil
}

// checkTarget refuses what the collector or the transport cannot carry out.
func (st *Stream) checkTarget(qp *connect.QueuePair, t *dta.Target) error {
	switch {
	case t.Effect().NeedsResources && !qp.GrantsResources():
		return fmt.Errorf("%s is %w: it grants no READ or atomic (responder resources 0), and would answer a "+
			"FETCH_ADD or READ with a fatal NAK; DTA's stock collector is one such, `rocegen collect` is not",
			qp.Name(), connect.ErrUnsuitable)
	case st.request.Verify && !qp.GrantsResources():
		return fmt.Errorf("%s is %w for %v: it grants no READ (responder resources 0), so nothing was sent; drop %[3]v",
			qp.Name(), connect.ErrUnsuitable, option.Verify)
	case !st.carries(uint64(t.Size)):
		return usage.Errorf("%v tofino never resends, and cannot mend a message of several frames; "+
			"keep %v within the path MTU of %d", option.Transport, option.Size, st.dialer.Node.MTU)
	case t.Effect().NeedsResending && !connect.TransportOf(st.request.Transport).Resends():
		return usage.Errorf("%v %v needs %v reliable", option.Operation, t.Operation, option.Transport)
	}
	return nil
}

// carries reports whether the transport takes a message of that length. One that
// goes on after a loss without resending would break off in the middle of it.
func (st *Stream) carries(length uint64) bool {
	t := connect.TransportOf(st.request.Transport)
	return t.Resends() || !t.AwaitsAcks() || length <= uint64(st.dialer.Node.MTU)
}

// applyMark takes from a rocegen collector what the options leave open, and refuses options that
// contradict it. A test may choose any size, as nobody reads what it writes.
func (st *Stream) applyMark(qp *connect.QueuePair, t *dta.Target) error {
	r := &st.request
	m := qp.Mark
	p := t.Primitive
	if p.Sized() && m.Primitive == p {
		t.Size = m.DataSize()
	}
	chosen := dta.SizesOf(&r.Options).Of(p)
	switch {
	case m.Primitive != p:
		return usage.Errorf("%s has the %v store, not %v; change %v or the port",
			qp.Name(), m.Primitive, p, option.Primitive)
	case int(m.Hash) >= len(dta.HashNames) || !p.TakesSize(t.Size) || m.SlotLen != t.SlotLen():
		return fmt.Errorf("%s is %w: its store has a layout that this rocegen does not know; upgrade the sender",
			qp.Name(), connect.ErrUnsuitable)
	case chosen != 0 && r.Purpose == connect.Test:
		t.Size = chosen
	case chosen != 0 && chosen != t.Size:
		return usage.Errorf("%s keeps %d bytes of data a report, not %v %d; drop %[3]v, or start a collector with it",
			qp.Name(), t.Size, option.SizeOf(p), chosen)
	}
	if r.Hash != "" && t.Hash != m.Hash && p.Traits().Redundancy > 0 {
		return usage.Errorf("%s uses %v %v, not %v; drop %[2]v, or start a collector with it",
			qp.Name(), option.Hash, m.Hash, r.Hash)
	}
	t.Hash = m.Hash
	t.Head = m.Head
	return nil
}

// settleHead sets the slot at which a list goes on. t has the head that the collector told, if any.
func (st *Stream) settleHead(qp *connect.QueuePair, t *dta.Target) error {
	t.Head = *cmp.Or(qp.Head, &t.Head) % t.Slots
	switch given := st.request.Head; {
	case given == nil || !t.Primitive.Traits().Lists:
	case *given >= t.Slots:
		return usage.Errorf("%v is a slot from 0 to %d of the list, not %d", option.Head, t.Slots-1, *given)
	case (qp.Mark != nil || qp.Head != nil) && *given != t.Head:
		return usage.Errorf("%s has the head of its list at slot %d, not %d; drop %v",
			qp.Name(), t.Head, *given, option.Head)
	default:
		t.Head = *given
	}
	return nil
}

// Workload describes what the next Run writes, with the reports of a generator.
func (st *Stream) Workload(g *workload.Generated) scenario.Workload {
	own := &st.qps[0].target
	w := scenario.Workload{
		Primitive: own.Primitive.Name(), Keys: scenario.Keys(workload.DistributionNames[g.Keys]), Keyspace: g.Modulus,
		Count: g.Count,
	}
	if g.Keys != workload.Sequential {
		w.Seed = g.Seed
	}
	if st.mix.Total() > 0 {
		w.Mix = st.mix.String()
	}
	if own.Operation != dta.OpWrite {
		w.Operation = st.request.Operation
	}
	if own.Primitive.Traits().Paths {
		w.Interleave, w.Cache, w.PathTimeout = g.Interleave, own.Caching.Rows, own.Caching.Timeout.Seconds()
	}
	if r := own.Records; r != nil {
		o := &st.request
		w.Record, w.Ring, w.Table, w.Immediate, w.Batch = o.Record, o.Ring, o.Table, o.Immediate, own.Batch
		if r.Format.Uses(record.Random) {
			w.Seed = g.Seed
		}
		return w
	}
	for _, member := range st.all() {
		t := &member.qps[0].target
		traits := t.Primitive.Traits()
		if traits.Redundancy > 0 {
			w.Redundancy = cmp.Or(w.Redundancy, t.Redundancy)
		}
		if !traits.Lists {
			w.Size = cmp.Or(w.Size, t.Size)
			continue
		}
		w.Batch, w.Lists = t.Batch, max(1, st.request.Lists)
		if t.Size != traits.DefaultSize {
			w.EntrySize = t.Size
		}
	}
	return w
}
