package sender

import (
	"context"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/verify"
	"github.com/rocegen/rocegen/scenario"
)

// This file keeps what a collector has stored from runs that would destroy it.

// tests reports whether the stream's frames are no telemetry.
func (o *StreamOptions) tests() bool { return o.Test || o.Primitive == dta.Write }

// Private reports whether the stream has the private copy of a store.
func (st *Stream) Private() bool {
	return slices.ContainsFunc(st.qps, func(qp *queuePair) bool { return qp.mark != nil && qp.mark.Private })
}

// reachesFile reports whether a queue pair writes to what rocegen's collector keeps.
func (qp *queuePair) reachesFile() bool {
	return qp.mark != nil && !qp.mark.Private && !qp.mark.InMemory
}

// protect refuses a test that has got a store's file, unless that is empty.
func (st *Stream) protect(ctx context.Context) error {
	o := &st.options
	st.mayOverwrite = o.Overwrite
	if o.Overwrite || !o.tests() || !o.effect().Changes && !o.Test || o.Size == Empty && !o.Test {
		return nil
	}
	if st.Private() {
		st.sender.noticeOnce("this run writes to a private copy of the collector's store, which goes when the run " +
			"ends; Options.Overwrite writes to the store itself")
	}
	var read []uint16
	for _, qp := range st.qps {
		if !qp.reachesFile() || slices.Contains(read, qp.port) {
			continue
		}
		read = append(read, qp.port)
		if empty, err := st.knownEmpty(ctx, qp); err != nil {
			return err
		} else if !empty {
			return st.refuseOverwriting(qp)
		}
	}
	st.mayOverwrite = true
	return nil
}

func (st *Stream) refuseOverwriting(qp *queuePair) error {
	return usage.Errorf("%s may hold data in its %v store, which this would destroy, so nothing was written. "+
		"A new connection with %v write, or for a benchmark, gets a private copy from a collector of "+
		"this release; %v writes to the store itself",
		st.sender.name(qp.port), qp.mark.Primitive, option.Primitive, option.Overwrite)
}

// knownEmpty READs a store up to its first data. Only an Append run may do that to a list, as
// a saved head holds for one PSN.
func (st *Stream) knownEmpty(ctx context.Context, qp *queuePair) (empty bool, err error) {
	const pagesAtOnce = 64
	length := qp.storeLen()
	if qp.reply.ResponderResources == 0 || length == 0 ||
		qp.mark.Primitive.Traits().Lists && st.options.Primitive != qp.mark.Primitive {
		return false, nil
	}
	region := verifiedRegion{verify.New(qp.region.Addr, length), qp}
	empty = true
	for at := uint64(0); at < region.Pages() && empty && err == nil; at += pagesAtOnce {
		err = st.read(ctx, region, pageRange(at, min(at+pagesAtOnce, region.Pages())), func(_ uint64, held []byte) {
			empty = empty && verify.Empty(held)
		})
	}
	return empty, err
}

// storeLen returns the length of a store of rocegen's collector.
func (qp *queuePair) storeLen() uint64 {
	if qp.mark.Slots == 0 {
		return qp.region.Len
	}
	return qp.mark.Slots * uint64(qp.mark.SlotLen)
}

// checkLength refuses to divide a store of rocegen's collector otherwise than its queries do.
func (st *Stream) checkLength(qp *queuePair, length uint64) error {
	if qp.mark == nil || st.options.tests() || length == qp.storeLen() {
		return nil
	}
	return usage.Errorf("%s has a %v store of %d bytes, not %d, and queries would miss what is written; drop "+
		"%v, or start a collector with other %v", st.sender.name(qp.port), qp.mark.Primitive, qp.storeLen(), length,
		option.RegionLength, option.CollectorSlots)
}

// settleHead sets the slot at which a list goes on. t has the head that the collector told, if any.
func (st *Stream) settleHead(qp *queuePair, t *dta.Target) error {
	known := qp.mark != nil
	if qp.head != nil {
		t.Head = *qp.head
		known = true
	}
	t.Head %= t.Slots
	given := st.options.Head
	switch {
	case given == nil || !t.Primitive.Traits().Lists:
	case *given >= t.Slots:
		return usage.Errorf("%v is a slot from 0 to %d of the list, not %d", option.Head, t.Slots-1, *given)
	case known && *given != t.Head:
		return usage.Errorf("%s has the head of its list at slot %d, not %d; drop %v",
			st.sender.name(qp.port), t.Head, *given, option.Head)
	default:
		t.Head = *given
	}
	return nil
}

// tellHead says where a list starts whose collector tells no head.
func (st *Stream) tellHead(head uint64) {
	if s := st.sender; s.options.Link.Backend != scenario.Null {
		s.noticeOnce("the collector tells no head, so each list is written from slot %d on, over what it holds "+
			"there; Options.Head names the slot behind the last entry", head)
	}
}
