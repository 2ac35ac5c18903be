package sender

import (
	"fmt"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// This file settles where each queue pair writes a user's own records.

// recordTarget completes the target of the queue pair with an index.
func (st *Stream) recordTarget(qp *connect.QueuePair, t *dta.Target, index int) error {
	shard := st.request.Shard
	sources := len(st.dialer.Node.Addresses)
	t.Place(index*max(1, shard.Count)+shard.Index, shard.Index*sources+index%sources)
	ring := &t.Records.Ring
	var err error
	switch {
	case !t.NeedsRegion():
		if ring.Slots == 0 {
			ring.Slots = imaginedSlots
		}
		t.Slots = ring.Slots
	case t.Effect().Regionless: // the region has only the head
		t.Slots = ring.Slots
		if length := st.regionLen(qp, t); ring.Head.End() > length {
			err = fmt.Errorf("the head at offset %d leaves the region of %d bytes", ring.Head.Offset, length)
		}
	case st.lengthSource() == connect.Imagined:
		err = t.Fit(ring.RegionLen(1))
	default:
		err = t.Fit(st.regionLen(qp, t))
	}
	if err == nil {
		err = option.CheckCapacity(ring, t.Batch)
	}
	switch {
	case err != nil:
		return usage.Errorf("%v does not suit %s so nothing was sent: %w", option.PlaceOf(ring), qp.Name(), err)
	case t.HasHead() && !qp.GrantsResources():
		return fmt.Errorf("%s is %w for the head at offset %d: it grants no READ (responder resources 0), so nothing "+
			"was sent; drop head= from %v", qp.Name(), connect.ErrUnsuitable, ring.Head.Offset, option.RecordRing)
	case !st.carries(uint64(t.Size)):
		return usage.Errorf("%v tofino never resends, and cannot mend a message of several frames; %d records of %d "+
			"bytes are more than the path MTU of %d",
			option.Transport, t.Batch, t.Records.Format.Len, st.dialer.Node.MTU)
	}
	return st.checkTarget(qp, t)
}

// checkRingsApart refuses a ring that several queue pairs would fill, as each would overwrite the others.
func (st *Stream) checkRingsApart(t *dta.Target) error {
	if t.Records == nil || !t.NeedsRegion() || st.dialer.Options.Link.Backend == scenario.Null {
		return nil
	}
	ring := &t.Records.Ring
	if ring.Table || ring.Every != 0 {
		return nil
	}
	if st.request.Shard.Count > 1 && !ring.Apart {
		return usage.Errorf("the shards would all write one ring; give each its own with every=BYTES in %v, or say "+
			"with every=0 that each has a region of its own", option.RecordRing)
	}
	seen := map[dta.Region]bool{}
	for _, qp := range st.qps {
		if qp.Unconnected == nil && seen[qp.Region] {
			return usage.Errorf("%d queue pairs share a region, and would all write one ring; give each its own with "+
				"every=BYTES in %v, or use %v 1", len(st.qps), option.RecordRing, option.QueuePairs)
		}
		seen[qp.Region] = qp.Unconnected == nil || seen[qp.Region]
	}
	return nil
}
