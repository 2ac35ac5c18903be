package rocegen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/dta/store"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
)

// Store is one store, opened for reading. It is for one goroutine at a time.
type Store struct {
	options StoreOptions
	path    string
	store   *store.Store
	query   dta.Query
	// doubted says that Log has been told what the store does not know.
	doubted bool
	answers []Answer
	data    []byte // of the answers
	checked clock.Time
}

// OpenStore opens a store for what `rocegen query` does.
func OpenStore(o StoreOptions) (*Store, error) {
	if err := (&option.Settings{Store: o}).Resolve(); err != nil {
		return nil, err
	}
	p := dta.PrimitiveOf(o.Primitive)
	s := &Store{options: o, path: cmp.Or(o.Image, store.Path(o.Dir, p, o.List))}
	var err error
	switch {
	case o.Dir == "" && o.Image == "":
		err = usage.Errorf("name the collector's directory with %v, or a memory image with %v",
			option.StoreDir, option.StoreImage)
	case o.Dir != "" && o.Image != "":
		err = usage.Errorf("%v and %v each name what to read; give one of them", option.StoreDir, option.StoreImage)
	case o.Image != "":
		s.store, err = s.openImage(p)
	default:
		s.store, err = s.openFile(p)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) sizes() dta.Sizes {
	return dta.Sizes{Size: s.options.Size, EntrySize: s.options.EntrySize}
}

func (s *Store) openImage(p dta.Primitive) (*store.Store, error) {
	l := s.sizes().Layout(p)
	l.Hash = dta.HashOf(s.options.Hash)
	l.Slots = 1
	if err := store.CheckLayout(&l); err != nil {
		return nil, usage.Errorf("%w; change %v", err, option.StoreSizeOf(p))
	}
	return store.OpenImage(s.path, l)
}

func (s *Store) openFile(p dta.Primitive) (*store.Store, error) {
	size := s.sizes().Of(p)
	file, err := store.Open(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, usage.Errorf("there is no %s; %v is the directory of a collector's stores, "+
			"and lists count from 0", s.path, option.StoreDir)
	case err != nil:
		return nil, err
	case file.Layout.Primitive != p:
		err = usage.Errorf("%s is a %v store, not %v; it has been renamed", s.path, file.Layout.Primitive, p)
	case s.options.Hash != "" && dta.HashOf(s.options.Hash) != file.Layout.Hash:
		err = usage.Errorf("%s has %v %v, not %v; drop %v",
			s.path, option.StoreHash, file.Layout.Hash, s.options.Hash, option.StoreHash)
	case size != 0 && size != file.Layout.Size:
		err = usage.Errorf("%s has %v %d, not %d; drop %[2]v",
			s.path, option.StoreSizeOf(p), file.Layout.Size, size)
	default:
		return file, nil
	}
	return nil, errors.Join(err, file.Close())
}

// read runs f, unless the file has been cut, replaced or removed.
func (s *Store) read(lists bool, f func()) (err error) {
	switch {
	case s.store == nil:
		return usage.Errorf("the store is closed")
	case s.store.Layout.Primitive.Traits().Lists != lists:
		return usage.Errorf("%s is a %v store: Entries reads a list, and Query the other stores",
			s.path, s.store.Layout.Primitive)
	}
	const checkEvery = 100 * time.Millisecond
	if now := clock.Now(); s.checked == 0 || now.Sub(s.checked) > checkEvery {
		if err = s.store.Check(); err == nil {
			s.checked = now
		}
	}
	if err == nil {
		err = s.store.Touch(f)
	}
	if err != nil {
		return usage.Errorf("%w; query it again", err)
	}
	return nil
}

// Query returns an answer for each key. The answers are valid until the store's
// next call. Many keys at once are faster, as their waits for memory overlap.
func (s *Store) Query(keys ...uint32) ([]Answer, error) {
	s.answers = slices.Grow(s.answers[:0], len(keys))[:len(keys)]
	var known dta.Usage
	err := s.read(false, func() {
		l := &s.store.Layout
		known = s.store.Usage()
		s.planQuery(known)
		s.data = slices.Grow(s.data[:0], len(keys)*l.Size)
		for i, key := range keys {
			if i%dta.PrefetchKeys == 0 {
				l.Prefetch(s.store.Mem, keys[i:min(len(keys), i+dta.PrefetchKeys)], s.query.Redundancy)
			}
			s.query.Room = s.data[i*l.Size : i*l.Size : (i+1)*l.Size]
			l.Look(s.store.Mem, &s.query, key, (*dta.Answer)(&s.answers[i]))
		}
	})
	if err == nil {
		err = s.judge(known)
	}
	if err != nil {
		return nil, err
	}
	return s.answers, nil
}

// planQuery follows what the senders have told so far, unless the options say otherwise.
func (s *Store) planQuery(known dta.Usage) {
	o := &s.options
	s.query = known.Query(s.store.Layout.Primitive)
	s.query.Seqlocks = s.store.Seqlocks
	s.query.MaxValue = *cmp.Or(o.MaxValue, &s.query.MaxValue)
	if o.Redundancy != 0 {
		s.query.Redundancy, s.query.MostRedundancy = o.Redundancy, 0
	}
}

// judge refuses answers that the store knows to be wrong, and says once what it cannot know.
func (s *Store) judge(known dta.Usage) error {
	o := &s.options
	p := s.store.Layout.Primitive
	if known.Lacks(p, o.Redundancy) {
		return usage.Errorf("%s was written with a redundancy of at most %d, not %v %d; drop that",
			s.path, known.Redundancy.Most(), option.StoreRedundancy, o.Redundancy)
	}
	var doubt string
	switch traits := p.Traits(); {
	case s.doubted || o.Log == nil:
	case traits.Sums && o.Redundancy == 0 && known.Untold:
		doubt = fmt.Sprintf("does not know the redundancy of all its senders, "+
			"so the sums are those of the first copy; "+
			"%v gives closer ones if you know it", option.StoreRedundancy)
	case traits.Sums && o.Redundancy == 0 && known.Presumed && s.query.Redundancy > 1:
		doubt = fmt.Sprintf("is from a release that recorded no redundancy, and is read with %d copies; "+
			"if its senders wrote fewer, its sums read too low without %v", s.query.Redundancy, option.StoreRedundancy)
	case traits.Sums && known.Redundancy != 0 && o.Redundancy > known.Redundancy.Fewest() && !known.Untold &&
		!known.Presumed:
		doubt = fmt.Sprintf("has had a sender with a redundancy of %d, whose sums read too low with "+
			"%v %d", known.Redundancy.Fewest(), option.StoreRedundancy, o.Redundancy)
	case traits.Paths && known.Untold && o.MaxValue == nil &&
		slices.ContainsFunc(s.answers, func(a Answer) bool { return !a.Found }):
		doubt = fmt.Sprintf("does not know the highest value of all its senders; a path with one above %d is found "+
			"only with %v", s.query.MaxValue, option.StoreMaxValue)
	}
	if doubt != "" {
		s.doubted = true
		o.Log(s.path + " " + doubt)
	}
	return nil
}

// listChunk is how many entries are read at once.
const listChunk = 1 << 12

// Entries hands a list's entries to visit, oldest first and some at a time. They
// are valid until visit returns. With follow it goes on with those that arrive,
// until ctx ends. An error from visit ends it too.
func (s *Store) Entries(ctx context.Context, follow bool, visit func([]Answer) error) error {
	if s.options.Image != "" {
		if follow {
			return usage.Errorf("an image does not change, so there is nothing to follow")
		}
		return s.imageEntries(ctx, visit)
	}
	var list *store.List
	var from, end uint64
	err := s.read(true, func() {
		list = s.store.List()
		from = list.Oldest()
		end = list.End()
	})
	if follow {
		end = math.MaxUint64
	}
	var reached uint64
	for err == nil && from < end {
		var next, missed uint64
		var newest uint64
		err = s.read(true, func() {
			s.data, next, missed = list.Read(s.data, from, int(min(listChunk, end-from)))
			newest = list.End()
		})
		if err == nil && newest < reached {
			return usage.Errorf("%s was overwritten with an older list while it was in use; query it again", s.path)
		}
		reached = newest
		if missed > 0 && s.options.Log != nil {
			s.options.Log(fmt.Sprintf("overrun: %s values of list %d were overwritten before they could be read; "+
				"a collector with more %v keeps them longer",
				units.Grouped(missed), s.options.List, option.CollectorSlots))
		}
		if err == nil {
			err = cmp.Or(s.visitEntries(s.data, visit), ctx.Err())
		}
		if next == from && !follow {
			break
		}
		if next == from {
			const poll = 10 * time.Millisecond
			time.Sleep(poll)
		}
		from = next
	}
	return err
}

func (s *Store) imageEntries(ctx context.Context, visit func([]Answer) error) error {
	if err := s.read(true, func() {}); err != nil {
		return err
	}
	head := s.options.Head
	slots := s.store.Layout.Slots
	if head >= slots {
		return usage.Errorf("%v is a slot from 0 to %d of %s, not %d", option.StoreHead, slots-1, s.path, head)
	}
	l := &s.store.Layout
	for from := head; from < head+slots; from += listChunk {
		to := min(from+listChunk, head+slots)
		copyEntries := func() { s.data = l.DropEmpty(l.CopySlots(s.data[:0], s.store.Mem, from, to)) }
		if err := s.read(true, copyEntries); err != nil {
			return err
		}
		if err := cmp.Or(s.visitEntries(s.data, visit), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) visitEntries(slots []byte, visit func([]Answer) error) error {
	if len(slots) == 0 {
		return nil
	}
	l := &s.store.Layout
	slotLen := l.SlotLen()
	s.answers = slices.Grow(s.answers[:0], len(slots)/slotLen)[:len(slots)/slotLen]
	for i := range s.answers {
		l.Entry(slots[i*slotLen:], uint32(s.options.List), (*dta.Answer)(&s.answers[i]))
	}
	return visit(s.answers)
}

// Close frees the store. A second Close does nothing.
func (s *Store) Close() error {
	if s.store == nil {
		return nil
	}
	defer func() { s.store = nil }()
	return s.store.Close()
}
