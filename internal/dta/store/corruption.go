package store

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file notices what others do to a store's file while it is mapped.

// Check says what has become of the file, if it is no longer the store that was opened.
//
// A file that is copied over this one keeps its name, inode and length. So the writer
// keeps a number in the header, which it changes at each Check.
func (s *Store) Check() error {
	if s.file == nil {
		return nil
	}
	var info unix.Stat_t
	header := make([]byte, atBeat+8)
	_, _ = s.file.ReadAt(header, 0) // what cannot be read differs
	switch err := unix.Fstat(int(s.file.Fd()), &info); {
	case err != nil:
		return fmt.Errorf("look at %s: %w", s.file.Name(), err)
	case info.Nlink == 0:
		return s.harmed("removed or replaced")
	case info.Size < int64(len(s.mapping)):
		return s.harmed("cut short")
	case s.Seqlocks == nil: // an image has no header
	case !bytes.Equal(header[:atCursor], encodeHeader(&s.Layout, s.version)[:atCursor]),
		s.beat != 0 && le.Uint64(header[atBeat:]) != s.beat:
		return s.harmed("overwritten")
	case s.beat != 0:
		return s.Touch(func() { s.setBeat(s.beat + 1) })
	}
	return nil
}

func (s *Store) setBeat(beat uint64) {
	s.beat = beat
	(*atomic.Uint64)(unsafe.Pointer(&s.mapping[atBeat])).Store(beat)
}

func (s *Store) harmed(how string) error {
	return fmt.Errorf("%s was %s while it was in use", s.file.Name(), how)
}

// Fault returns the error for a memory fault at an address, or nil if that is not the file's.
func (s *Store) Fault(addr uintptr) error {
	if s.file == nil || !s.maps(addr) && !s.private.maps(addr) {
		return nil
	}
	return s.harmed("cut short or overwritten, or its disk failed,")
}

func (s *Store) maps(addr uintptr) bool {
	return s != nil && addr-uintptr(unsafe.Pointer(&s.mapping[0])) < uintptr(len(s.mapping))
}

// Touch runs f, and turns a fault in the mapping into an error.
func (s *Store) Touch(f func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if fault, ok := cause.(interface{ Addr() uintptr }); ok {
			err = s.Fault(fault.Addr())
		}
		if cause != nil && err == nil {
			panic(cause)
		}
	}()
	f()
	return nil
}
