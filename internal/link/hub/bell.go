package hub

import (
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const forever time.Duration = -1

// bell wakes one goroutine from a poll. Ringing it costs a system call only
// while that goroutine sleeps.
type bell struct {
	rung     atomic.Bool // any goroutine sets it, and the sleeper clears it
	sleeping atomic.Bool // the sleeper writes it
	mutex    sync.Mutex  // keeps a late ring off a closed descriptor
	fd       int
	timeout  unix.Timespec
	count    [8]byte
}

func (b *bell) open() (err error) {
	b.fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return fmt.Errorf("create an eventfd: %w", err)
	}
	return nil
}

func (b *bell) close() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.fd >= 0 {
		_ = unix.Close(b.fd)
	}
	b.fd = -1
}

var one = binary.NativeEndian.AppendUint64(nil, 1)

func (b *bell) ring() {
	hadRung := b.rung.Swap(true)
	if hadRung || !b.sleeping.Load() {
		return
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	_, _ = unix.Write(b.fd, one) // fails only once closed
}

// wait polls fds, whose last entry is the bell's own, and reports whether the
// bell has rung. A signal ends it early, like any other event.
func (b *bell) wait(fds []unix.PollFd, timeout time.Duration) bool {
	b.sleeping.Store(true)
	if !b.rung.Load() {
		b.poll(fds, timeout)
	}
	b.sleeping.Store(false)
	return b.rung.Swap(false)
}

func (b *bell) poll(fds []unix.PollFd, timeout time.Duration) {
	own := &fds[len(fds)-1]
	*own = unix.PollFd{Fd: int32(b.fd), Events: unix.POLLIN}
	var limit *unix.Timespec
	if timeout != forever {
		b.timeout = unix.NsecToTimespec(int64(timeout))
		limit = &b.timeout
	}
	_, _ = unix.Ppoll(fds, limit, nil)
	if own.Revents != 0 {
		_, _ = unix.Read(b.fd, b.count[:])
	}
	for _, fd := range fds {
		if fd.Revents&unix.POLLERR != 0 { // reading the error clears it; Status tells of it
			_, _ = unix.GetsockoptInt(int(fd.Fd), unix.SOL_SOCKET, unix.SO_ERROR)
		}
	}
}
