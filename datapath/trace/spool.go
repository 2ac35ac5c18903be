package trace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"
)

const (
	blockLen = 256 << 10
	blocks   = 32
	// stalledAfter is how long a reader may hold up the traffic, once. After that
	// records are left out of the recording until it reads again.
	stalledAfter = time.Second
	flushEvery   = 100 * time.Millisecond
)

// ErrIncomplete is matched by the error of a recording that lacks records.
var ErrIncomplete = errors.New("the recording is incomplete")

// ErrStalled is matched too if that is because its reader did not read.
var ErrStalled = errors.New("its reader stalled")

// Spool passes records to a writer from a goroutine of its own, so that a slow
// reader costs records and not traffic.
type Spool struct {
	ctx     context.Context
	out     io.Writer
	noun    string
	queue   chan block
	written chan error

	mutex   sync.Mutex
	block   block
	stalled bool
	missed  int
}

type block struct {
	*bytes.Buffer
	records int
}

// NewSpool starts a spool of records that its errors call noun. Once ctx ends, a
// slow reader holds up nothing.
func NewSpool(ctx context.Context, out io.Writer, noun string) *Spool {
	s := &Spool{
		ctx:     ctx,
		out:     out,
		noun:    noun,
		queue:   make(chan block, blocks),
		written: make(chan error, 1),
		block:   block{Buffer: new(bytes.Buffer)},
	}
	go s.write()
	return s
}

// Write adds one record. It does not fail; Close tells what was lost.
func (s *Spool) Write(record []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defer s.added(1)
	return s.block.Write(record)
}

// added notes records in the block. The caller holds the mutex.
func (s *Spool) added(records int) {
	s.block.records += records
	if s.block.Len() >= blockLen {
		s.handOver()
	}
}

func (s *Spool) write() {
	var err error
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case b, open := <-s.queue:
			if !open {
				s.written <- err
				return
			}
			if err == nil {
				_, err = b.WriteTo(s.out)
			}
		case <-ticker.C: // a live reader should not have to wait for a full block
			if s.mutex.TryLock() {
				if len(s.queue) == 0 && s.block.Len() > 0 {
					s.handOver()
				}
				s.mutex.Unlock()
			}
		}
	}
}

// handOver queues the block, or drops it if the reader has stalled.
func (s *Spool) handOver() {
	b := s.block
	s.block = block{Buffer: bytes.NewBuffer(make([]byte, 0, b.Len()+b.Len()/16))}
	select {
	case s.queue <- b:
		s.stalled = false
		return
	default:
	}
	if !s.stalled {
		select {
		case s.queue <- b:
			return
		case <-s.ctx.Done():
		case <-time.After(stalledAfter):
		}
	}
	s.stalled = true
	s.missed += b.records
}

// Close writes out what is left, for as long as the reader keeps reading. Nothing
// may be added afterwards.
func (s *Spool) Close() error {
	s.mutex.Lock()
	s.handOver()
	close(s.queue)
	s.mutex.Unlock()
	for waiting := blocks + 1; len(s.queue) < waiting; {
		waiting = len(s.queue)
		select {
		case err := <-s.written:
			if err != nil {
				return fmt.Errorf("%w: %w", ErrIncomplete, err)
			}
			if s.missed > 0 {
				return fmt.Errorf("%w: %w, and %d %s were left out", ErrIncomplete, ErrStalled, s.missed, s.noun)
			}
			return nil
		case <-time.After(stalledAfter):
		}
	}
	return fmt.Errorf("%w: %w, and the last %s were left out", ErrIncomplete, ErrStalled, s.noun)
}

// OnlyStalled reports whether all that err tells of is readers that stalled or left.
// An interruption excuses that, as it often reaches the reader too.
func OnlyStalled(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			if part != ErrIncomplete && !OnlyStalled(part) { //nolint:errorlint // it walks the tree itself
				return false
			}
		}
		return true
	}
	return errors.Is(err, ErrStalled) || errors.Is(err, syscall.EPIPE)
}
