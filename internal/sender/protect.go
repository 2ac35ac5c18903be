package sender

import (
	"context"
	"slices"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/verify"
)

// This file keeps what a collector has stored from runs that would destroy it.

// Private reports whether the stream has the private copy of a store.
func (st *Stream) Private() bool {
	return slices.ContainsFunc(st.qps, func(qp *queuePair) bool { return qp.Mark != nil && qp.Mark.Private })
}

// reachesFile reports whether a queue pair writes to what rocegen's collector keeps.
func (qp *queuePair) reachesFile() bool {
	return qp.Mark != nil && !qp.Mark.Private && !qp.Mark.InMemory
}

// protect refuses a test that has got a store's file, unless that is empty.
func (st *Stream) protect(ctx context.Context) error {
	o := &st.request
	t := o.Target()
	st.mayOverwrite = o.Overwrite
	if o.Overwrite || !o.Tests() || o.Purpose != connect.Test && (!t.Effect().Changes || t.Size == 0) {
		return nil
	}
	if st.Private() {
		st.dialer.NoticeOnce("this run writes to a private copy of the collector's store, which goes when the run "+
			"ends; %v writes to the store itself", option.Overwrite)
	}
	var read []uint16
	for _, qp := range st.qps {
		if !qp.reachesFile() || slices.Contains(read, qp.Port) {
			continue
		}
		read = append(read, qp.Port)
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
		qp.Name(), qp.Mark.Primitive, option.Primitive, option.Overwrite)
}

// knownEmpty READs a store up to its first data. Only an Append run may do that to a list, as
// a saved head holds for one PSN.
func (st *Stream) knownEmpty(ctx context.Context, qp *queuePair) (empty bool, err error) {
	const pagesAtOnce = 64
	length := qp.StoreLen()
	if qp.Reply.ResponderResources == 0 || length == 0 ||
		qp.Mark.Primitive.Traits().Lists && dta.PrimitiveOf(st.request.Primitive) != qp.Mark.Primitive {
		return false, nil
	}
	region := verifiedRegion{verify.New(qp.Region.Addr, length), qp}
	empty = true
	for at := uint64(0); at < region.Pages() && empty && err == nil; at += pagesAtOnce {
		err = st.read(ctx, region, pageRange(at, min(at+pagesAtOnce, region.Pages())), func(_ uint64, held []byte) {
			empty = empty && verify.Empty(held)
		})
	}
	return empty, err
}
