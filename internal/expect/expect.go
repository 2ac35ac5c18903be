// Package expect owns `rocegen expect`: what a collector's memory must hold after a
// run. It plays the run's reports through the sender's own writers, and shows the
// frames that they would send to the model that `--verify` uses.
package expect

import (
	"cmp"
	"context"
	"io"
	"math/bits"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
	"github.com/rocegen/rocegen/scenario"
)

// DefaultSlots is that of rocegen's collector, and MaxStore the length of the largest store.
const (
	DefaultSlots = 1 << 20
	MaxStore     = 16 << 30
)

// Options describes the store, beside the sender's options.
type Options struct {
	// Slots is by default what fits Found, or else DefaultSlots.
	Slots uint64
	// List is the list whose store is meant.
	List uint32
	// Found, if not nil, is the collector's memory.
	Found []byte
}

// Run is a run that is not sent.
type Run struct {
	options Options
	sender  scenario.Options
	load    *input.Prepared
	target  dta.Target
	// length is that of the region. placed has, for records, the target of each queue pair.
	length uint64
	placed []dta.Target
}

// Prepare checks all that can be known before the reports are played.
func Prepare(ctx context.Context, sender scenario.Options, load *input.Prepared, o Options) (*Run, error) {
	r := &Run{options: o, sender: sender, load: load, target: dta.NewTarget(&sender)}
	t := &r.target
	mix := load.Weights()
	switch lists := max(1, sender.Lists); {
	case load.Duration != 0:
		return nil, usage.Errorf("say how many reports the run has, with %v", option.Reports)
	case mix.Total() > 0 && mix[t.Primitive] == 0:
		return nil, usage.Errorf("the run has no %v report; name the store to expect with %v",
			t.Primitive, option.Primitive)
	case !t.NeedsRegion():
		return nil, usage.Errorf("empty messages write nothing, so there is nothing to expect")
	case t.Primitive.Traits().Lists && int(o.List) >= lists:
		return nil, usage.Errorf("there is no --list %d among %v %d; they count from 0", o.List, option.Lists, lists)
	}
	if err := r.fit(); err != nil {
		return nil, err
	}
	if load.File != nil {
		return r, load.File.Settle(ctx, t.Layout)
	}
	return r, nil
}

// fit settles the number of slots.
func (r *Run) fit() error {
	t := &r.target
	if t.Records != nil {
		return r.fitRecords()
	}
	o := &r.options
	slotLen := uint64(t.SlotLen())
	t.Head = *cmp.Or(r.sender.Head, new(uint64))
	found := uint64(len(o.Found))
	t.Slots = o.Slots
	if t.Slots == 0 && o.Found == nil {
		t.Slots = DefaultSlots
	} else if t.Slots == 0 {
		t.Slots = found / slotLen
	}
	hashed := t.Primitive.Traits().Redundancy > 0
	const raw = "give the raw region and nothing else, and check --size"
	switch {
	case t.Slots > MaxStore/slotLen || t.Slots > 1<<32:
		return usage.Errorf("a store has at most 2^32 slots and 16 GiB, not %d slots of %d bytes", t.Slots, slotLen)
	case o.Slots != 0 && hashed && bits.OnesCount64(t.Slots) != 1:
		return usage.Errorf("--slots of a %v store is a power of two, not %d", t.Primitive, t.Slots)
	case o.Slots != 0 && o.Found != nil && found != t.Len():
		return usage.Errorf("the memory to compare has %s bytes, and --slots %d of %d bytes make %s; %s",
			units.Grouped(found), t.Slots, slotLen, units.Grouped(t.Len()), raw)
	case t.Slots == 0 || hashed && (bits.OnesCount64(t.Slots) != 1 || o.Found != nil && found != t.Len()):
		return usage.Errorf("the memory to compare has %s bytes, which no %v store with slots of %d bytes has; %s",
			units.Grouped(found), t.Primitive, slotLen, raw)
	case t.Head >= t.Slots:
		return usage.Errorf("--head %d is past the list's %d slots", t.Head, t.Slots)
	}
	r.length = t.Len()
	return nil
}

// Play plays the reports, and lists those of the store in csv unless that is nil.
func (r *Run) Play(ctx context.Context, csv io.Writer) (*Store, error) {
	reports, keyspace, err := r.reports(ctx)
	if err != nil {
		return nil, err
	}
	s := r.newStore()
	pairs := newPairs(s, r.sender.QueuePairs, keyspace, r.load.Seed)
	table := newTable(csv, &r.target.Layout)
	err = reports(func(batch *dta.Reports) error { return cmp.Or(pairs.deal(batch, table), ctx.Err()) })
	if err != nil {
		return nil, err
	}
	pairs.flush()
	return s, table.flush()
}

// visitor is shown a batch of reports, which is valid during the call.
type visitor = func(batch *dta.Reports) error

// reports returns the function that visits the store's reports in their order, and
// their workload.Workload.Keyspace.
func (r *Run) reports(ctx context.Context) (each func(visitor) error, keyspace uint64, err error) {
	layout := &r.target.Layout
	file := r.load.File
	width := func(p dta.Primitive) (int, error) {
		if p == layout.Primitive {
			return layout.Width(), nil
		}
		other := dta.SizesOf(&r.sender).Layout(p)
		return other.Width(), nil
	}
	var all workload.Workload = &r.load.Generated
	switch {
	case file != nil && file.Loops():
		if all, err = file.Hold(ctx, width); err != nil {
			return nil, 0, err
		}
	case file != nil:
		return func(visit visitor) error {
			return file.Each(ctx, input.Batches{Meet: width, Batch: func(p dta.Primitive, batch *dta.Reports) error {
				if p != layout.Primitive {
					return nil
				}
				return visit(batch)
			}})
		}, 0, nil
	}
	return func(visit visitor) error { return workload.EachBatch(all, layout, visit) }, all.Keyspace(layout), nil
}
