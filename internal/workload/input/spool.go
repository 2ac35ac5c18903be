package input

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
	"unsafe"

	"github.com/rocegen/rocegen/internal/dta"
)

// So many chunks of a spool stay in memory.
const mostChunks, chunkLen = 32, 256 << 10

// spool keeps the batches of a file that was parsed: the first in memory, and the others in a temporary file
// that has no name. Only this process reads them, so they lie there as they do in memory.
type spool struct {
	chunks  [][]byte
	file    *os.File
	fileLen int64
	last    []byte // follows the file
	err     error
}

// batchHeader precedes the columns of a batch.
type batchHeader struct {
	width            uint32
	count, reporter  uint16
	primitive        dta.Primitive
	redundancy       uint8
	immediate, timed bool
}

func bytesOf[T uint32 | time.Duration | batchHeader](column []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(column))), len(column)*int(unsafe.Sizeof(column[0])))
}

func (b *batch) columns() [4][]byte {
	return [...][]byte{bytesOf(b.Keys), b.Data, b.Hops, bytesOf(b.dues)}
}

func (s *spool) add(b *batch) error {
	s.write(bytesOf([]batchHeader{{
		uint32(b.Width), uint16(b.Len()), b.Reporter, b.primitive, uint8(b.Redundancy), b.Immediate, len(b.dues) > 0,
	}}))
	for _, column := range b.columns() {
		s.write(column)
	}
	return s.err
}

func (s *spool) write(b []byte) {
	for len(b) > 0 && s.err == nil {
		switch {
		case s.last == nil:
			s.last = make([]byte, 0, chunkLen)
		case len(s.last) < chunkLen:
			n := min(len(b), chunkLen-len(s.last))
			s.last, b = append(s.last, b[:n]...), b[n:]
		case len(s.chunks) < mostChunks:
			s.chunks, s.last = append(s.chunks, s.last), nil
		default:
			if err := s.spill(); err != nil {
				s.err = fmt.Errorf("cannot keep the input's reports in a temporary file in %s: %w; "+
					"set TMPDIR to a directory that has room, or give the input through a pipe",
					os.TempDir(), cmp.Or(errors.Unwrap(err), err))
			}
		}
	}
}

// spill moves the last chunk to the file.
func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "rocegen-input-"); err == nil {
			err = os.Remove(s.file.Name())
		}
	}
	if err == nil {
		_, err = s.file.Write(s.last)
	}
	s.fileLen += int64(len(s.last))
	s.last = s.last[:0]
	return err
}

func resized[T uint8 | uint32 | time.Duration](column []T, n int) []T {
	return slices.Grow(column[:0], n)[:n]
}

// each visits the batches in order, until they or ctx end.
func (s *spool) each(ctx context.Context, visit func(*batch) error) error {
	var parts []io.Reader
	for _, chunk := range s.chunks {
		parts = append(parts, bytes.NewReader(chunk))
	}
	if s.file != nil {
		parts = append(parts, bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.fileLen), chunkLen))
	}
	in := io.MultiReader(append(parts, bytes.NewReader(s.last))...)
	header := make([]batchHeader, 1)
	for b, h := new(batch), &header[0]; ctx.Err() == nil; {
		_, err := io.ReadFull(in, bytesOf(header))
		if errors.Is(err, io.EOF) {
			return nil
		}
		n := int(h.count)
		b.Reset()
		b.primitive, b.Width, b.Reporter = h.primitive, int(h.width), h.reporter
		b.Redundancy, b.Immediate = int(h.redundancy), h.immediate
		b.Keys, b.Data = resized(b.Keys, n), resized(b.Data, n*b.Width)
		if h.primitive.Traits().Paths {
			b.Hops = resized(b.Hops, n)
		}
		if h.timed {
			b.dues = resized(b.dues, n)
		}
		for _, column := range b.columns() {
			if err == nil {
				_, err = io.ReadFull(in, column)
			}
		}
		if err != nil {
			return fmt.Errorf("cannot read the input's reports back from their temporary file: %w", err)
		}
		if err := visit(b); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// close gives back the memory and the disk.
func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed any more
	}
	*s = spool{}
}
