package nic

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
)

// Watcher follows whether an interface has carrier. It asks the kernel from a
// goroutine of its own, as the answer may wait on a lock that is held for long.
type Watcher struct {
	iface  *Interface
	handle *netlink.Handle
	status atomic.Pointer[error]
	stop   chan struct{}
	done   sync.WaitGroup
}

// Watch starts a watcher.
func Watch(iface *Interface) (*Watcher, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	w := &Watcher{iface: iface, handle: handle, stop: make(chan struct{})}
	w.check()
	w.done.Go(func() {
		ticker := time.NewTicker(200 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-w.stop:
				return
			case <-ticker.C:
				w.check()
			}
		}
	})
	return w, nil
}

func (w *Watcher) check() {
	var status error
	link, err := w.handle.LinkByIndex(w.iface.Index)
	switch {
	case errors.As(err, &netlink.LinkNotFoundError{}):
		status = fmt.Errorf("%s: %w", w.iface.Name, datapath.ErrLinkGone)
	case err == nil && link.Attrs().RawFlags&unix.IFF_LOWER_UP == 0:
		status = fmt.Errorf("%s: %w", w.iface.Name, datapath.ErrLinkDown)
	}
	w.status.Store(&status)
}

// Status returns nil, or an error that matches ErrLinkDown or ErrLinkGone.
func (w *Watcher) Status() error { return *w.status.Load() }

// AwaitCarrier waits for carrier, which many drivers drop for some seconds when
// an XDP program is attached or a queue is bound.
func (w *Watcher) AwaitCarrier(ctx context.Context, timeout time.Duration) error {
	giveUp := time.After(timeout)
	for {
		w.check()
		status := w.Status()
		if !errors.Is(status, datapath.ErrLinkDown) {
			return status
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-giveUp:
			return fmt.Errorf("%w: no carrier after %v; check the cable and the port at its other end",
				status, timeout)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Close stops the watcher.
func (w *Watcher) Close() error {
	close(w.stop)
	w.done.Wait()
	w.handle.Close()
	return nil
}
