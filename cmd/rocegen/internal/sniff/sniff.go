// Package sniff owns where dump gets its frames: a file, a pipe, an interface, or
// an RDMA device by way of tcpdump.
package sniff

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/usage"
)

// Options says what to read.
type Options struct {
	// Path is a capture, or - for standard input. If it is empty, Device counts.
	Path string
	// Device is an interface, or an RDMA device such as mlx5_0 or mlx5_0:2.
	Device string
	// Idle is called before each wait for frames. Its error ends the reading.
	Idle func() error
	// Ready is called once a device is being captured.
	Ready func()
	// Notice is told what the user should know and that is no error.
	Notice func(text string)

	regular bool // Path is a file that never waits for a writer
}

// Read calls visit with each frame, until the frames end, ctx does, or visit or
// Idle fails. It returns their error as it is.
func Read(ctx context.Context, o Options, visit func(*capture.Frame) error) error {
	if o.Path == "" {
		return o.readDevice(ctx, visit)
	}
	name := "standard input"
	in := io.Reader(os.Stdin)
	if o.Path != "-" {
		file := &lateFile{path: o.Path}
		if info, err := os.Stat(o.Path); err == nil {
			o.regular = info.Mode().IsRegular()
		}
		name = o.Path
		in = file
		defer func() {
			if ctx.Err() == nil { // else a read may still be under way
				_ = file.file.Close()
			}
		}()
	}
	err := o.readStream(ctx, in, visit)
	if errors.Is(err, usage.Err) {
		return fmt.Errorf("%s: %w", name, err)
	}
	return err
}

// lateFile is opened by the first read, since opening a named pipe can block too.
type lateFile struct {
	path string
	file *os.File
}

func (l *lateFile) Read(b []byte) (n int, err error) {
	if l.file == nil {
		if l.file, err = os.Open(l.path); err != nil {
			return 0, err
		}
	}
	return l.file.Read(b)
}

func (o *Options) readStream(ctx context.Context, in io.Reader, visit func(*capture.Frame) error) error {
	source := &interruptible{ctx: ctx, idle: o.Idle, buffers: make(chan []byte), results: make(chan result, 1)}
	defer close(source.buffers)
	if o.regular {
		source.direct = in
	} else {
		go source.serve(in)
	}
	r, err := capture.NewReader(source)
	for err == nil {
		var f *capture.Frame
		if f, err = r.Next(); err == nil {
			err = visit(f)
		}
	}
	switch {
	case source.stopped != nil && ctx.Err() != nil, err == io.EOF: //nolint:errorlint // a wrapped EOF is a cut
		return nil
	case source.stopped != nil:
		return source.stopped
	}
	return err
}

// interruptible is a reader that gives up when its context ends. The read that
// was under way then goes on, into a buffer that nobody looks at again.
type interruptible struct {
	ctx     context.Context
	idle    func() error
	direct  io.Reader // if set, it never waits
	buffers chan []byte
	results chan result
	stopped error
}

type result struct {
	n   int
	err error
}

func (r *interruptible) serve(in io.Reader) {
	for b := range r.buffers {
		n, err := in.Read(b)
		r.results <- result{n, err}
	}
}

func (r *interruptible) Read(b []byte) (int, error) {
	if r.stopped == nil {
		r.stopped = errors.Join(r.idle(), r.ctx.Err())
	}
	if r.stopped != nil {
		return 0, r.stopped
	}
	if r.direct != nil {
		const cached = 128 << 10 // so much stays in the core's cache until it is decoded
		return r.direct.Read(b[:min(len(b), cached)])
	}
	r.buffers <- b
	select {
	case read := <-r.results:
		return read.n, read.err
	case <-r.ctx.Done():
		r.stopped = r.ctx.Err()
		return 0, r.stopped
	}
}
