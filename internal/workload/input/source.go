package input

import (
	"context"
	"os"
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
}

func (s *source) Read(b []byte) (int, error) {
	if s.stopped == nil {
		s.stopped = s.ctx.Err()
	}
	if s.stopped == nil && s.pause != nil {
		s.stopped = s.pause()
	}
	if s.stopped != nil {
		return 0, s.stopped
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
