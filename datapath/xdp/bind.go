package xdp

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/host/nic"
)

// socketConfig says which socket to open.
type socketConfig struct {
	Interface *nic.Interface
	Queue     int
	ZeroCopy  ZeroCopy
	// CopyLayout and ZeroCopyLayout are the buffers in each mode.
	CopyLayout, ZeroCopyLayout umemLayout
	// BusyPoll makes the socket's system calls drive the queue, not interrupts.
	BusyPoll bool
	// Trace, if not nil, is told each step of the set-up.
	Trace *trace.Log
}

// optionTxBudget is XDP_MAX_TX_SKB_BUDGET of Linux 6.17.
const optionTxBudget = 9

// noZeroCopy returns the error of a run that requires zero-copy and cannot have it.
func noZeroCopy(iface *nic.Interface, why error) error {
	return fmt.Errorf("%w on %s: %w", datapath.ErrNoZeroCopy, iface.Name, why)
}

// Negotiate calls open, which makes and binds a new socket each time, with
// XDP_ZEROCOPY and XDP_COPY as c allows, and explains a failure. It never
// leaves the choice to the kernel, which would fall back in silence.
func (c *socketConfig) Negotiate(open func(mode uint16, layout umemLayout) error) error {
	RaiseMemoryLimit()
	// The kernel frees a closed socket's queue and memory a little later.
	retrying := func(mode uint16, layout umemLayout) error {
		const tries, pause = 50, 20 * time.Millisecond
		err := open(mode, layout)
		for try := 1; try < tries && (errors.Is(err, unix.EBUSY) || errors.Is(err, unix.ENOBUFS)); try++ {
			time.Sleep(pause)
			err = open(mode, layout)
		}
		return err
	}
	if c.ZeroCopy != ZeroCopyOff {
		err := retrying(unix.XDP_ZEROCOPY, c.ZeroCopyLayout)
		refused := errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOMEM)
		if !refused {
			return c.explain(err, c.ZeroCopyLayout)
		}
		if c.ZeroCopy == ZeroCopyRequire {
			return noZeroCopy(c.Interface, fmt.Errorf("its driver, %s, refused (%w)", c.Interface.Driver, err))
		}
	}
	return c.explain(retrying(unix.XDP_COPY, c.CopyLayout), c.CopyLayout)
}

// RaiseMemoryLimit lifts the limit on locked memory as far as it may. That can
// fail even for root, and CAP_IPC_LOCK makes it needless, so it reports nothing.
func RaiseMemoryLimit() {
	unlimited := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unlimited); err == nil {
		return
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err == nil {
		limit.Cur = limit.Max
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)
	}
}

func (c *socketConfig) explain(err error, layout umemLayout) error {
	name := c.Interface.Name
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w: an AF_XDP socket takes CAP_NET_RAW, and busy polling CAP_NET_ADMIN (%w); run as root",
			datapath.ErrPermission, err)
	case errors.Is(err, unix.ENOBUFS):
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
		return fmt.Errorf("%w: queue %d needs %d bytes of locked memory and RLIMIT_MEMLOCK is %d "+
			"for all queues together; raise it with `ulimit -l`, or grant CAP_IPC_LOCK",
			datapath.ErrPermission, c.Queue, layout.Bytes(), limit.Cur)
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("queue %d of %s is %w: another process may hold it with an AF_XDP socket; "+
			"stop that process", c.Queue, name, datapath.ErrBusy)
	case errors.Is(err, unix.EINVAL) && layout.Chained:
		return fmt.Errorf("AF_XDP on %s: %w; %w, which takes Linux 6.6", name, err, ErrSpansBuffers)
	}
	return fmt.Errorf("AF_XDP on queue %d of %s (driver %s): %w",
		c.Queue, name, c.Interface.Driver, err)
}

// Step traces a step of the socket's set-up, and how it ended.
func (c *socketConfig) Step(name string, err error, args ...trace.Arg) {
	c.Trace.Step(name, err, append([]trace.Arg{trace.Int("queue", c.Queue)}, args...)...)
}

// bindFlags names the flags of a bind for the trace.
func bindFlags(flags uint16) trace.Arg {
	byBit := []string{"XDP_SHARED_UMEM", "XDP_COPY", "XDP_ZEROCOPY", "XDP_USE_NEED_WAKEUP", "XDP_USE_SG"}
	var names []string
	for bit, name := range byBit {
		if flags&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return trace.Text("flags", strings.Join(names, "|"))
}

// Tune sets the options of a bound socket and asks which mode it was granted.
func (c *socketConfig) Tune(fd int) (datapath.Mode, error) {
	// Older kernels lack this, and send 32 frames a call in copy mode.
	err := unix.SetsockoptInt(fd, unix.SOL_XDP, optionTxBudget, hub.TxRing)
	c.Step("tx_budget", err, trace.Int("frames", hub.TxRing))
	if c.BusyPoll {
		if err := c.startBusyPolling(fd); err != nil {
			return "", fmt.Errorf("turn on busy polling: %w", err)
		}
	}
	granted, err := unix.GetsockoptInt(fd, unix.SOL_XDP, unix.XDP_OPTIONS)
	if err != nil {
		return "", fmt.Errorf("ask for the mode: %w", err)
	}
	mode := datapath.ModeCopy
	if granted&unix.XDP_OPTIONS_ZEROCOPY != 0 {
		mode = datapath.ModeZeroCopy
	}
	c.Step("mode", nil, trace.Text("granted", string(mode)))
	return mode, nil
}

// setting is a socket option whose value is a number.
type setting struct{ option, value int }

func (c *socketConfig) startBusyPolling(fd int) error {
	const microseconds = 20
	for _, s := range []setting{
		{unix.SO_PREFER_BUSY_POLL, 1},
		{unix.SO_BUSY_POLL, microseconds},
		{unix.SO_BUSY_POLL_BUDGET, hub.Batch},
	} {
		err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, s.option, s.value)
		c.Step("busy_poll", err, trace.Int("option", s.option), trace.Int("value", s.value))
		if err != nil {
			return err
		}
	}
	return nil
}
