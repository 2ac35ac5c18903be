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

// waker wakes one goroutine from a poll. That costs a system call only
// while that goroutine sleeps.
type waker struct {
	woken    atomic.Bool // any goroutine sets it, and the sleeper clears it
	sleeping atomic.Bool // the sleeper writes it
	mutex    sync.Mutex  // keeps a late wake-up off a closed descriptor
	fd       int
	timeout  unix.Timespec
	count    [8]byte
}

func (w *waker) open() (err error) {
	w.fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return fmt.Errorf("create an eventfd: %w", err)
	}
	return nil
}

func (w *waker) close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.fd >= 0 {
		_ = unix.Close(w.fd)
	}
	w.fd = -1
}

var one = binary.NativeEndian.AppendUint64(nil, 1)

func (w *waker) wake() {
	// Looking first leaves the line in both caches while the other goroutine polls.
	if w.woken.Load() || w.woken.Swap(true) || !w.sleeping.Load() {
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	_, _ = unix.Write(w.fd, one) // fails only once closed
}

// wait polls fds, whose last entry is the waker's own, and reports whether the
// waker was woken. A signal ends it early, like any other event.
func (w *waker) wait(fds []unix.PollFd, timeout time.Duration) bool {
	w.sleeping.Store(true)
	if !w.woken.Load() {
		w.poll(fds, timeout)
	}
	w.sleeping.Store(false)
	return w.woken.Swap(false)
}

func (w *waker) poll(fds []unix.PollFd, timeout time.Duration) {
	own := &fds[len(fds)-1]
	*own = unix.PollFd{Fd: int32(w.fd), Events: unix.POLLIN}
	var limit *unix.Timespec
	if timeout != forever {
		w.timeout = unix.NsecToTimespec(int64(timeout))
		limit = &w.timeout
	}
	_, _ = unix.Ppoll(fds, limit, nil)
	if own.Revents != 0 {
		_, _ = unix.Read(w.fd, w.count[:])
	}
	for _, fd := range fds {
		if fd.Revents&unix.POLLERR != 0 { // reading the error clears it; Status tells of it
			_, _ = unix.GetsockoptInt(int(fd.Fd), unix.SOL_SOCKET, unix.SO_ERROR)
		}
	}
}
