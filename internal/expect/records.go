package expect

import (
	"bytes"
	"cmp"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/record"
	"github.com/rocegen/rocegen/internal/usage"
)

// A region of a user's records has other things too, so only the records and the tails are compared.

// fitRecords is fit for such a region, with a target for each queue pair.
func (r *Run) fitRecords() error {
	t := &r.target
	ring := &t.Records.Ring
	count := max(1, r.sender.QueuePairs)
	switch {
	case r.options.Slots != 0 && ring.Slots != 0 && r.options.Slots != ring.Slots, r.options.Slots > record.MaxSlots:
		return usage.Errorf("--slots %d is not a number of slots that %v can have; drop it",
			r.options.Slots, option.PlaceOf(ring))
	case count > 1 && !ring.Table && ring.Every == 0:
		return usage.Errorf("%d queue pairs each need a ring of their own; give %v every=BYTES",
			count, option.RecordRing)
	}
	t.Records.Timeless = true
	ring.Slots = cmp.Or(ring.Slots, r.options.Slots)
	r.length = uint64(len(r.options.Found))
	if r.options.Found == nil {
		r.length = ring.RegionLen(count)
	}
	if r.length > MaxStore {
		return usage.Errorf("a region has at most 16 GiB, not %d bytes", r.length)
	}
	r.placed = nil
	for i := range count {
		own := *t
		own.Place(i, 0)
		err := own.Fit(r.length)
		if err == nil {
			err = option.CheckCapacity(&own.Records.Ring, own.Batch)
		}
		if err != nil {
			return usage.Errorf("%v does not suit the memory: %w", option.PlaceOf(ring), err)
		}
		r.placed = append(r.placed, own)
	}
	t.Slots = r.placed[0].Slots
	return nil
}

// summarizeRecords counts and compares the slots of all rings, which it numbers through.
func (s *Store) summarizeRecords(summary *Summary) {
	rings := s.placed
	if s.target.Routes() { // the queue pairs share a table
		rings = rings[:1]
	}
	summary.Slots = 0
	for i := range rings {
		s.summarizeRing(summary, rings[i].Records)
	}
	if s.found != nil {
		same := summary.Different == 0
		summary.Same = &same
	}
}

func (s *Store) summarizeRing(summary *Summary, r *dta.Records) {
	ring := &r.Ring
	differs := func(want []byte, slot, offset uint64, part string) {
		found := s.found[offset:][:len(want)]
		if bytes.Equal(want, found) {
			return
		}
		if summary.Different++; len(summary.Differences) < MostDifferences {
			d := describe(want, found)
			d.Slot, d.Offset, d.Part = slot, d.Offset+offset, part
			if part == "" {
				d.Part = fieldAt(r.Format, want, found)
			}
			summary.Differences = append(summary.Differences, d)
		}
	}
	want := make([]byte, r.Format.Len)
	for slot := range ring.Slots {
		offset := ring.At(slot)
		written := s.model.Written(offset)
		if written {
			summary.Written++
		}
		if s.found == nil {
			continue
		}
		if s.model.Read(want, offset); written {
			r.Format.CopyTimed(want, s.found[offset:])
		}
		differs(want, summary.Slots+slot, offset, "")
	}
	if tail := &ring.Tail; tail.Exists() && s.found != nil {
		want = make([]byte, tail.Len)
		s.model.Read(want, tail.Offset)
		differs(want, summary.Slots, tail.Offset, partTail)
	}
	summary.Slots += ring.Slots
}

const partTail = "the tail"

// fieldAt names the first field in which two records differ.
func fieldAt(format *record.Format, a, b []byte) string {
	for _, f := range format.Fields {
		if !bytes.Equal(a[f.Offset:][:f.Len], b[f.Offset:][:f.Len]) {
			return "field " + f.Name
		}
	}
	return ""
}
