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
	rung, sleeping atomic.Bool
	mutex          sync.Mutex // keeps a late ring off a closed descriptor
	fd             int
	timeout        unix.Timespec
	count          [8]byte
}

func (b *bell) open() (err error) {
	if b.fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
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
	if b.rung.Swap(true) || !b.sleeping.Load() {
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
		own, limit := &fds[len(fds)-1], &b.timeout
		*own, b.timeout = unix.PollFd{Fd: int32(b.fd), Events: unix.POLLIN}, unix.NsecToTimespec(int64(timeout))
		if timeout == forever {
			limit = nil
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
	b.sleeping.Store(false)
	return b.rung.Swap(false)
}
