package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/rocegen/rocegen/datapath/trace"
)

// results is standard output. It remembers its first failure, so that no result is
// lost in silence, and after a signal it waits only briefly for a stalled reader.
type results struct {
	// interrupted is closed by a signal.
	interrupted <-chan struct{}

	mutex sync.Mutex
	err   error
}

var stdout = new(results)

func (r *results) Write(b []byte) (int, error) {
	const patience = time.Second
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.err != nil {
		return 0, r.err
	}
	done := make(chan error, 1)
	go func(own []byte) {
		_, err := os.Stdout.Write(own)
		done <- err
	}(bytes.Clone(b))
	var err error
	select {
	case err = <-done:
	case <-r.interrupted:
		select {
		case err = <-done:
		case <-time.After(patience):
			err = trace.ErrStalled
		}
	}
	if err != nil {
		r.err = fmt.Errorf("cannot write to standard output: %w", err)
		return 0, r.err
	}
	return len(b), nil
}

// failure returns why output was lost. A reader that has gone wanted no more.
func (r *results) failure() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if errors.Is(r.err, syscall.EPIPE) {
		return nil
	}
	return r.err
}
