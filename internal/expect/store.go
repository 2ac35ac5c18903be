package expect

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/dta"
)

// ErrDifferent says that the collector's memory is not what the run must leave.
var ErrDifferent = errors.New("the memory differs")

// Store is the image of a store after a run that started with zeros.
type Store struct {
	// Memory is one valid outcome. It is valid until Close.
	Memory []byte

	target  dta.Target
	slotLen uint64
	list    uint32
	found   []byte
	slots   []slot
	reports uint64
	mapped  [][]byte
}

// slot is what is known of a slot's history. Queue pairs count from 1 here.
//
// One queue pair's WRITEs are executed in order, and those of different ones in any. So a
// slot may end with the last WRITE of any queue pair that wrote to it.
type slot struct {
	key uint32 // of the last report that goes there
	// writer wrote to it last.
	writer uint16
	// witness, if not 0, is a queue pair whose last WRITE to it is what the collector holds.
	witness uint16
	// contested says that more than one queue pair wrote to it.
	contested bool
}

func newStore(t dta.Target, found []byte) (*Store, error) {
	s := &Store{target: t, slotLen: uint64(t.SlotLen()), found: found}
	// The kernel provides only the pages that are written, and refuses without a panic.
	for _, length := range []uint64{t.Len(), t.Slots * uint64(unsafe.Sizeof(slot{}))} {
		memory, err := unix.Mmap(-1, 0, int(length), unix.PROT_READ|unix.PROT_WRITE,
			unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("take %d bytes for the store's image: %w", length, err), s.Close())
		}
		s.mapped = append(s.mapped, memory)
	}
	s.Memory = s.mapped[0]
	s.slots = unsafe.Slice((*slot)(unsafe.Pointer(&s.mapped[1][0])), t.Slots)
	return s, nil
}

// Close gives the memory back.
func (s *Store) Close() (err error) {
	for _, memory := range s.mapped {
		err = errors.Join(err, unix.Munmap(memory))
	}
	s.mapped = nil
	return err
}

// place notes the slots that some reports go to.
func (s *Store) place(r *dta.Reports) {
	s.reports += uint64(r.Len())
	t := &s.target
	if t.Primitive.Traits().Copies == 0 {
		return
	}
	for _, key := range r.Keys {
		for n := range cmp.Or(r.Copies, t.Copies) {
			s.slots[t.SlotOf(key, n)].key = key
		}
	}
}

func (s *Store) write(qp int, offset uint64, data []byte) {
	copy(s.Memory[offset:], data)
	writer := uint16(qp + 1)
	for index := offset / s.slotLen; index*s.slotLen < offset+uint64(len(data)); index++ {
		slot := &s.slots[index]
		slot.contested = slot.contested || slot.writer != 0 && slot.writer != writer
		slot.writer = writer
		switch {
		case s.found == nil || s.target.Primitive.Traits().Copies == 0: // only hashes bring queue pairs together
		case s.agrees(index):
			slot.witness = writer
		case slot.witness == writer:
			slot.witness = 0
		}
	}
}

// add needs no order, as sums have none. Counters are little-endian.
func (s *Store) add(offset, amount uint64) {
	counter := s.Memory[offset:]
	binary.LittleEndian.PutUint64(counter, binary.LittleEndian.Uint64(counter)+amount)
	s.slots[offset/s.slotLen].writer = 1
}

func (s *Store) slotIn(memory []byte, index uint64) []byte {
	return memory[index*s.slotLen:][:s.slotLen]
}

func (s *Store) agrees(index uint64) bool {
	return bytes.Equal(s.slotIn(s.Memory, index), s.slotIn(s.found, index))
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
}

// MostDifferences is how many differences a Summary describes.
const MostDifferences = 100

// Difference is a slot that holds what no order of the run's writes leaves.
type Difference struct {
	Slot   uint64 `json:"slot"`
	Offset uint64 `json:"offset"`
	// Key is that of the last report for the slot, for Append the list, and nil if the run leaves the slot empty.
	Key *uint32 `json:"key,omitempty"`
	// Expected and Found are hexadecimal. Of a long slot they have 64 bytes, from Offset on.
	Expected string `json:"expected"`
	Found    string `json:"found"`
	// Unordered says that Expected is one of several valid outcomes.
	Unordered bool `json:"unordered,omitempty"`
}

// Summary counts the slots, and compares them with the collector's memory if that was given.
// Its error matches ErrDifferent.
func (s *Store) Summary() (Summary, error) {
	t := &s.target
	summary := Summary{Primitive: t.Primitive.String(), Reports: s.reports, Slots: t.Slots, SlotBytes: s.slotLen}
	for index := range t.Slots {
		slot := &s.slots[index]
		if slot.writer != 0 {
			summary.Written++
		}
		if slot.contested {
			summary.Unordered++
		}
		if s.found == nil || slot.witness != 0 || s.agrees(index) {
			continue
		}
		summary.Different++
		if len(summary.Differences) < MostDifferences {
			summary.Differences = append(summary.Differences, s.difference(index))
		}
	}
	if s.found == nil {
		return summary, nil
	}
	same := summary.Different == 0
	summary.Same = &same
	if same {
		return summary, nil
	}
	return summary, fmt.Errorf("%w from what the run must leave in %d of %d slots, first in %s",
		ErrDifferent, summary.Different, t.Slots, summary.Differences[0].Place(t.Primitive))
}

func (s *Store) difference(index uint64) Difference {
	const longest = 64
	want := s.slotIn(s.Memory, index)
	found := s.slotIn(s.found, index)
	from := 0
	for bytes.Equal(want[from:min(len(want), from+longest)], found[from:min(len(want), from+longest)]) {
		from += longest
	}
	to := min(len(want), from+longest)
	slot := s.slots[index]
	d := Difference{
		Slot: index, Offset: index*s.slotLen + uint64(from), Unordered: slot.contested,
		Expected: hex.EncodeToString(want[from:to]), Found: hex.EncodeToString(found[from:to]),
	}
	switch traits := s.target.Primitive.Traits(); {
	case traits.Lists:
		slot.key = s.list
	case traits.Copies == 0:
		slot.key = uint32(index)
	}
	if slot.writer != 0 {
		d.Key = &slot.key
	}
	return d
}

// Place names the slot and its key for people.
func (d *Difference) Place(p dta.Primitive) string {
	if d.Key == nil {
		return fmt.Sprintf("slot %d (no report goes there)", d.Slot)
	}
	return fmt.Sprintf("slot %d (%s %d)", d.Slot, p.Traits().KeyName(), *d.Key)
}
