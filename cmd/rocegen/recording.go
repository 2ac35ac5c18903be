package main

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/usage"
)

// recording is the file of --pcap or --trace, which may be read while it grows. An earlier
// one gives way only to a run that has a frame to show or succeeds, so that a run which
// fails before that destroys nothing.
type recording struct {
	path string
	// preamble, if not 0, is how many bytes come before the first frame.
	preamble int
	file     func() (*os.File, error)
	owned    *os.File

	// held takes what is written while the file still has an earlier recording.
	held     *bytes.Buffer
	hasFrame atomic.Bool
}

// create leaves a named pipe to be opened by the first write, so that a missing
// reader holds up only the recording.
func (r *recording) create() (err error) {
	info, statErr := os.Stat(r.path)
	switch {
	case r.path == "":
	case r.path == "-":
		r.file = func() (*os.File, error) { return os.Stdout, nil }
	case statErr == nil && info.Mode()&fs.ModeNamedPipe != 0:
		r.file = sync.OnceValues(func() (*os.File, error) { return os.OpenFile(r.path, os.O_WRONLY, 0) })
	default:
		if r.owned, err = os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE, 0o666); err != nil {
			return usage.Errorf("cannot record: %w", err)
		}
		r.file = func() (*os.File, error) { return r.owned, nil }
		if statErr == nil && info.Mode().IsRegular() && info.Size() > 0 {
			r.held = new(bytes.Buffer)
		}
	}
	return nil
}

// noteFrame says that the next write has a frame.
func (r *recording) noteFrame() { r.hasFrame.Store(true) }

func (r *recording) Write(b []byte) (int, error) {
	to, err := r.destination(len(b))
	if err != nil {
		return 0, err
	}
	return to.Write(b)
}

// destination returns where the next n bytes go.
func (r *recording) destination(n int) (io.Writer, error) {
	if r.held == nil {
		return r.file()
	}
	if r.hasFrame.Load() || r.preamble != 0 && r.held.Len()+n > r.preamble {
		return r.owned, r.replace()
	}
	return r.held, nil
}

// replace puts what is held in the place of the earlier recording.
func (r *recording) replace() error {
	held := r.held
	r.held = nil
	if err := r.owned.Truncate(0); err != nil {
		return err
	}
	_, err := held.WriteTo(r.owned)
	return err
}

// close leaves a file that still has an earlier recording to finish.
func (r *recording) close() error {
	if r.owned == nil || r.held != nil {
		return nil
	}
	return r.owned.Close()
}

// finish follows close, once the command has ended with a failure or with nil.
func (r *recording) finish(failure error) error {
	switch {
	case r.held == nil:
		return nil
	case failure != nil:
		stderr.notice("the run ended before its first frame, so " + r.path + " keeps its earlier recording")
		return r.owned.Close()
	}
	return cmp.Or(r.replace(), r.owned.Close())
}

// noticeIfInterrupted makes a recording's stalled reader a notice if the user cut the run short.
func noticeIfInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil && trace.OnlyStalled(err) {
		stderr.notice(err.Error())
		return nil
	}
	return err
}
