package input

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

// A regular file is read more than once: to check it, and then to use it. It is read in
// blocks, and a block that differs from the first reading ends a later one before any of it
// is parsed. So no report is used that was not checked, and none is missed in silence.
const blockLen = MaxLine

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s *source) readRegular(b []byte) (n int, err error) {
	if len(s.unread) == 0 {
		if len(b) >= blockLen { // this spares a copy
			return s.readBlock(b[:blockLen])
		}
		if n, err = s.readBlock(s.buffer[:blockLen]); err != nil {
			return 0, err
		}
		s.unread = s.buffer[:n]
	}
	n = copy(b, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// readBlock reads the next block, which is short at the end of the file.
func (s *source) readBlock(block []byte) (int, error) {
	if s.atEnd {
		return 0, io.EOF
	}
	f := s.file
	n, err := s.fill(block)
	sum := crc32.Checksum(block[:n], castagnoli)
	switch {
	case err != nil && f.passes == 1:
		return 0, err
	case err != nil:
		s.stopped = fmt.Errorf("%s was checked, and then could not be read again: %w", f.Name, err)
	case s.blocks == len(f.sums):
		f.sums = append(f.sums, sum)
	case f.sums[s.blocks] != sum:
		s.stopped = fmt.Errorf("%s changed after it was checked, so only a part of it was used; "+
			"run again when it is complete, or give it through a pipe as it grows", f.Name)
	}
	if s.stopped != nil {
		return 0, s.stopped
	}
	s.blocks++
	s.atEnd = n < len(block)
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

// fill reads until the block is full or the file ends.
func (s *source) fill(block []byte) (n int, err error) {
	if s.open == nil {
		if s.open, err = os.Open(s.file.path); err != nil {
			return 0, err
		}
	}
	n, err = io.ReadFull(s.open, block)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return n, err
}
