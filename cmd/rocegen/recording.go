package main

import (
	"io/fs"
	"os"
	"sync"

	"github.com/rocegen/rocegen/internal/usage"
)

// recording is the file of --pcap or --trace. It is created only when all else
// has been checked, so that wrong usage leaves an earlier one as it is.
type recording struct {
	path  string
	file  func() (*os.File, error)
	owned *os.File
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
		if r.owned, err = os.Create(r.path); err != nil {
			return usage.Errorf("cannot record: %w", err)
		}
		r.file = func() (*os.File, error) { return r.owned, nil }
	}
	return nil
}

func (r *recording) Write(b []byte) (int, error) {
	file, err := r.file()
	if err != nil {
		return 0, err
	}
	return file.Write(b)
}

func (r *recording) close() error {
	if r.owned == nil {
		return nil
	}
	return r.owned.Close()
}
