package store

import (
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/dta"
)

// Private maps a store's file once more, so that what is written stays in this process. A page
// takes memory when it is first written, and until then shows the file. The copy is
// closed with the store. It returns nil for a store in memory.
func (s *Store) Private() (_ *Store, err error) {
	if s.file == nil || s.private != nil {
		return s.private, nil
	}
	s.private, err = mapStore(int(s.file.Fd()), s.Layout, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_NORESERVE)
	if err == nil {
		s.private.Seqlocks = new(dta.Seqlocks) // those of the file may be taken at the moment that their page is copied
	}
	return s.private, err
}

// Revert drops all that was written to a private copy. Its memory stays valid.
func (s *Store) Revert() { _ = unix.Madvise(s.mapping, unix.MADV_DONTNEED) } // it fails only for locked pages
