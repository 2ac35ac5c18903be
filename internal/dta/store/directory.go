package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// The dimensions of a new directory, where the options leave them open.
const (
	DefaultSlots = 1 << 20
	DefaultLists = 4
)

// dimensions describes a collector's stores. What is left zero is taken from the stores that the
// directory has, and else from the defaults.
type dimensions scenario.CollectorOptions

// Path returns the file of a store in a directory. Only Append has a list.
func Path(dir string, p dta.Primitive, list int) string {
	if p.Traits().Lists {
		return filepath.Join(dir, fmt.Sprintf("%v-%d.store", p, list))
	}
	return filepath.Join(dir, p.String()+".store")
}

// Set is all the stores of one collector, which alone may write to them.
type Set struct {
	// ByPort holds each store under its RDMA-CM port.
	ByPort map[uint16]*Store
	// Restored lists the files that were missing from among the directory's stores, and are new and empty.
	Restored []string
	lock     *files.Lock
}

type planned struct {
	path   string
	port   uint16
	layout dta.Layout
	exists bool
}

// impliedBy reports whether a directory that has the other store must once have had p.
func (p *planned) impliedBy(other planned) bool {
	lists := p.layout.Primitive.Traits().Lists
	return other.exists && (!lists || other.layout.Primitive == p.layout.Primitive && other.port > p.port)
}

// Create opens the stores of a directory and adds those that are missing. If it
// fails, the directory's stores are as they were.
func Create(options *scenario.CollectorOptions) (_ *Set, err error) {
	o := dimensions(*options)
	set := &Set{ByPort: map[uint16]*Store{}}
	var created []string
	defer func() {
		if err != nil {
			for _, path := range created {
				_ = os.Remove(path)
			}
			_ = set.Close()
		}
	}()
	plan, err := o.plan() // once before the directory is made, and again under its lock
	if err == nil && o.Dir != "" {
		if set.lock, err = files.Take(o.Dir, "collector"); err == nil {
			plan, err = o.plan()
		}
	}
	if err != nil {
		return nil, err
	}
	for _, p := range plan {
		var s *Store
		switch {
		case o.Dir == "":
			s, err = mapStore(-1, p.layout, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		case p.exists:
			s, err = open(p.path, os.O_RDWR)
		default:
			s, err = create(p.path, p.layout)
			created = append(created, p.path)
			if slices.ContainsFunc(plan, p.impliedBy) {
				set.Restored = append(set.Restored, p.path)
			}
		}
		if err != nil {
			return nil, err
		}
		set.ByPort[p.port] = s
	}
	return set, nil
}

// plan checks the options against what the directory holds.
func (o dimensions) plan() ([]planned, error) {
	var plan []planned
	for p := range dta.NumStored {
		stores := 1
		if p.Traits().Lists {
			stores = cmp.Or(o.Lists, o.listsPresent(p), DefaultLists)
		}
		for i := range stores {
			layout := dta.Layout{Primitive: p}
			plan = append(plan, planned{path: Path(o.Dir, p, i), port: p.Port() + uint16(i), layout: layout})
		}
	}
	for i := 0; i < len(plan) && o.Dir != ""; i++ {
		if err := o.adopt(&plan[i]); err != nil {
			return nil, err
		}
	}
	if o.IgnoreICRC { // that is for DTA's script and switch
		o.Hash = cmp.Or(o.Hash, scenario.HashDTA)
	}
	for i := range plan {
		l := &plan[i].layout
		*l = o.sizes().Layout(l.Primitive)
		l.Slots = cmp.Or(o.Slots, DefaultSlots)
		l.Hash = dta.HashOf(cmp.Or(o.Hash, scenario.HashIndependent))
		if err := CheckLayout(l); err != nil {
			return nil, usage.Errorf("%w; change %v or %v",
				err, option.CollectorSlots, option.CollectorSizeOf(l.Primitive))
		}
	}
	return plan, nil
}

func (o *dimensions) sizes() dta.Sizes { return dta.Sizes{Size: o.Size, EntrySize: o.EntrySize} }

// listsPresent returns one more than the directory's highest list.
func (o *dimensions) listsPresent(p dta.Primitive) int {
	for n := dta.MaxLists; o.Dir != "" && n > 0; n-- {
		if _, err := os.Stat(Path(o.Dir, p, n-1)); err == nil {
			return n
		}
	}
	return 0
}

// adopt fills the open options from an existing store, and refuses a conflict.
func (o *dimensions) adopt(p *planned) error {
	s, err := Open(p.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer s.Close()
	has := s.Layout
	p.exists = true
	o.Slots = cmp.Or(o.Slots, has.Slots)
	sizes := o.sizes()
	size := cmp.Or(sizes.Of(has.Primitive), has.Size)
	sizes.Set(has.Primitive, size)
	o.Size, o.EntrySize = sizes.Size, sizes.EntrySize
	o.Hash = cmp.Or(o.Hash, scenario.Hash(has.Hash.String()))
	var conflict string
	switch {
	case has.Primitive != p.layout.Primitive:
		conflict = fmt.Sprintf("is a %v store", has.Primitive)
	case has.Slots != o.Slots:
		conflict = fmt.Sprintf("has %v %d, not %d", option.CollectorSlots, has.Slots, o.Slots)
	case has.Hash != dta.HashOf(o.Hash):
		conflict = fmt.Sprintf("has %v %v, not %v", option.CollectorHash, has.Hash, o.Hash)
	case has.Size != size:
		conflict = fmt.Sprintf("has %v %d, not %d", option.CollectorSizeOf(has.Primitive), has.Size, size)
	default:
		return nil
	}
	return usage.Errorf("%s %s; nothing was changed: leave the option out to go on with it, "+
		"or give another %v", p.path, conflict, option.CollectorDir)
}

// Close unmaps the stores and frees the directory.
func (s *Set) Close() (err error) {
	for _, store := range s.ByPort {
		err = errors.Join(err, store.Close())
	}
	s.ByPort = nil
	return errors.Join(err, s.lock.Release())
}
