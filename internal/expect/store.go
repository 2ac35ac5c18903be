package expect

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/verify"
	"github.com/rocegen/rocegen/scenario"
)

// ErrDifferent says that the collector's memory is not what the run must leave.
var ErrDifferent = errors.New("the memory differs")

// Store is a store after a run that started with zeros.
type Store struct {
	model   *verify.Model
	target  dta.Target
	placed  []dta.Target // see Run
	slotLen uint64
	list    uint32
	found   []byte
	// keys has for each slot the key of the last report that goes there, if there is memory
	// to compare and a hash places the reports.
	keys    []uint32
	reports uint64
}

func (r *Run) newStore() *Store {
	t, found := r.target, r.options.Found
	s := &Store{
		model: verify.New(0, r.length), target: t, placed: r.placed, slotLen: uint64(t.SlotLen()), list: r.options.List,
		found: found,
	}
	s.model.Foreknow(found)
	if found != nil && t.Primitive.Traits().Redundancy > 0 {
		s.keys = make([]uint32, t.Slots)
	}
	return s
}

// place notes the slots that some reports go to.
func (s *Store) place(r *dta.Reports) {
	s.reports += uint64(r.Len())
	if s.keys == nil {
		return
	}
	t := &s.target
	for _, key := range r.Keys {
		for n := range cmp.Or(r.Redundancy, t.Redundancy) {
			s.keys[t.SlotOf(key, n)] = key
		}
	}
}

// WriteTo writes the memory, as one of its valid outcomes.
func (s *Store) WriteTo(w io.Writer) (written int64, err error) {
	buffer := make([]byte, 1<<20)
	for length := int64(s.model.Len()); written < length && err == nil; {
		piece := buffer[:min(int64(len(buffer)), length-written)]
		s.model.Read(piece, uint64(written))
		var n int
		n, err = w.Write(piece)
		written += int64(n)
	}
	return written, err
}

// Summary is what `rocegen expect` prints.
type Summary struct {
	Primitive string `json:"primitive"`
	Reports   uint64 `json:"reports"`
	Slots     uint64 `json:"slots"`
	SlotBytes uint64 `json:"slot_bytes"`
	Written   uint64 `json:"slots_written"`
	// Unordered slots have more than one valid outcome.
	Unordered uint64 `json:"slots_unordered"`
	// Same is nil if nothing was compared. Differences has the first MostDifferences of them.
	Same        *bool        `json:"same,omitempty"`
	Different   uint64       `json:"slots_different"`
	Differences []Difference `json:"differences,omitempty"`
	// WouldMatch has the flags, if any were found, with which the memory would be the same.
	WouldMatch string `json:"would_match,omitempty"`
	scenario.InputCounts
}

// MostDifferences is how many differences a Summary describes.
const MostDifferences = 100

// Difference is a slot that holds what no order of the run's writes leaves.
type Difference struct {
	Slot   uint64 `json:"slot"`
	Offset uint64 `json:"offset"`
	// Key is that of the last report for the slot, for Append the list, and nil if the run leaves the slot empty.
	Key *uint32 `json:"key,omitempty"`
	// Part names, for records, the first field that differs, or the tail of the ring that starts at Slot.
	Part string `json:"part,omitempty"`
	// Expected and Found are hexadecimal. Of a long slot they have 64 bytes, from Offset on.
	Expected string `json:"expected"`
	Found    string `json:"found"`
	// Unordered says that Expected is one of several valid outcomes.
	Unordered bool `json:"unordered,omitempty"`
}

// summary counts the slots, and compares them with the collector's memory if that was given.
func (s *Store) summary() Summary {
	t := &s.target
	summary := Summary{Primitive: t.Primitive.String(), Reports: s.reports, Slots: t.Slots, SlotBytes: s.slotLen}
	if s.placed != nil {
		s.summarizeRecords(&summary)
		return summary
	}
	for _, page := range s.model.Kept() {
		from := page * verify.PageLen
		to := from + uint64(s.model.LenOf(page))
		if s.found != nil {
			s.model.Settle(page, s.found[from:to])
		}
		for offset := (from + s.slotLen - 1) / s.slotLen * s.slotLen; offset < to; offset += s.slotLen {
			if s.model.Written(offset) {
				summary.Written++
			}
			if s.model.Contested(offset) {
				summary.Unordered++
			}
		}
	}
	if s.found != nil {
		s.compare(&summary)
	}
	return summary
}

// compare also requires zeros where the run wrote nothing.
func (s *Store) compare(summary *Summary) {
	slotsAtOnce := max(1, verify.PageLen/s.slotLen)
	buffer := make([]byte, slotsAtOnce*s.slotLen)
	for first := uint64(0); first < s.target.Slots; first += slotsAtOnce {
		want := buffer[:min(slotsAtOnce, s.target.Slots-first)*s.slotLen]
		found := s.found[first*s.slotLen:][:len(want)]
		if s.model.Read(want, first*s.slotLen); bytes.Equal(want, found) {
			continue
		}
		for at := uint64(0); at < uint64(len(want)); at += s.slotLen {
			want, found := want[at:][:s.slotLen], found[at:][:s.slotLen]
			if bytes.Equal(want, found) {
				continue
			}
			summary.Different++
			if len(summary.Differences) < MostDifferences {
				summary.Differences = append(summary.Differences, s.difference(first+at/s.slotLen, want, found))
			}
		}
	}
	same := summary.Different == 0
	summary.Same = &same
}

// describe shows where two slots first differ, with an Offset from their start.
func describe(want, found []byte) Difference {
	const longest = 64
	from := 0
	for bytes.Equal(want[from:min(len(want), from+longest)], found[from:min(len(want), from+longest)]) {
		from += longest
	}
	to := min(len(want), from+longest)
	return Difference{
		Offset: uint64(from), Expected: hex.EncodeToString(want[from:to]), Found: hex.EncodeToString(found[from:to]),
	}
}

func (s *Store) difference(index uint64, want, found []byte) Difference {
	offset := index * s.slotLen
	d := describe(want, found)
	d.Slot, d.Offset, d.Unordered = index, offset+d.Offset, s.model.Contested(offset)
	key := uint32(index)
	switch {
	case s.keys != nil:
		key = s.keys[index]
	case s.target.Primitive.Traits().Lists:
		key = s.list
	}
	if s.model.Written(offset) {
		d.Key = &key
	}
	return d
}

// Place names the slot and its key for people.
func (d *Difference) Place(p dta.Primitive) string {
	switch {
	case d.Part == partTail:
		return d.Part
	case d.Part != "":
		return fmt.Sprintf("slot %d (%s)", d.Slot, d.Part)
	case d.Key == nil:
		return fmt.Sprintf("slot %d (no report goes there)", d.Slot)
	}
	return fmt.Sprintf("slot %d (%s %d)", d.Slot, p.Traits().KeyName(), *d.Key)
}
