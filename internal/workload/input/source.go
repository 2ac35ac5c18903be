package input

import (
	"cmp"
	"context"
	"os"

	"github.com/rocegen/rocegen/internal/usage"
)

// source reads a file so that the end of a context stops even a read that waits.
type source struct {
	ctx   context.Context
	file  *File
	pause func() error
	open  *os.File
	// buffer is what the file is read into. It is not the caller's, because an abandoned read may still write to it.
	buffer []byte
	// stopped is why reading ended, where that is not the input's fault.
	stopped error

	// blocks reads a regular file, which never waits for a writer.
	blocks *blocks
	failed error // to open that
}

func (f *File) open(ctx context.Context, pause func() error) *source {
	s := &source{ctx: ctx, file: f, pause: pause}
	if f.path == "-" {
		s.open = os.Stdin
	} else if f.Regular {
		s.open, s.failed = os.Open(f.path)
	}
	if !f.Regular {
		s.buffer = make([]byte, MaxLine)
	} else if s.failed == nil {
		s.blocks = newBlocks(s.open, f.offset, blockLen)
	}
	return s
}

// close returns the error of the whole reading, given the visitor's and the parser's.
func (s *source) close(refused, err error) error {
	if s.blocks != nil {
		s.blocks.close()
	}
	if s.open != nil && s.open != os.Stdin {
		_ = s.open.Close() // it was only read
	}
	switch {
	case refused != nil:
		return refused
	case s.stopped != nil:
		return s.stopped
	case isFault(err):
		return usage.Errorf("%s, %w", s.file.Name, err)
	case err != nil:
		return usage.Errorf("%s: %w", s.file.Name, err)
	}
	return nil
}

func (s *source) Read(b []byte) (int, error) {
	if s.stopped == nil {
		s.stopped = s.ctx.Err()
	}
	if s.stopped == nil && s.pause != nil && !s.file.Regular {
		s.stopped = s.pause()
	}
	if err := cmp.Or(s.stopped, s.failed); err != nil {
		return 0, err
	}
	if s.blocks != nil {
		return s.blocks.Read(b)
	}
	type result struct {
		file *os.File
		n    int
		err  error
	}
	done := make(chan result, 1)
	buffer := s.buffer[:min(len(b), len(s.buffer))]
	go func(r result) {
		if r.file == nil { // opening a named pipe waits too
			r.file, r.err = os.Open(s.file.path)
		}
		if r.err == nil {
			r.n, r.err = r.file.Read(buffer)
		}
		done <- r
	}(result{file: s.open})
	select {
	case r := <-done:
		s.open = r.file
		return copy(b, buffer[:r.n]), r.err
	case <-s.ctx.Done():
		s.stopped = s.ctx.Err()
		return 0, s.stopped
	}
}
