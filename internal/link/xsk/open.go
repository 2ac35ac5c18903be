package xsk

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/link/trace"
)

// ZeroCopy is how much the caller wants zero-copy mode.
type ZeroCopy uint8

// The choices.
const (
	ZeroCopyAuto ZeroCopy = iota
	ZeroCopyRequire
	ZeroCopyOff
)

// ZeroCopyNames lists the names of the choices, by value.
var ZeroCopyNames = []string{"auto", "require", "off"}

// Config says which socket to open.
type Config struct {
	Interface *nic.Interface
	Queue     int
	ZeroCopy  ZeroCopy
	// RxBuffers is a power of two.
	RxBuffers int
	// LargestFrame is the length of the longest frame to send or receive.
	LargestFrame int
	// ReceiveOnly leaves out the TX ring and its buffers.
	ReceiveOnly bool
	// BusyPoll makes the socket's system calls drive the queue, not interrupts.
	BusyPoll bool
	// Trace, if not nil, is told each step of the set-up.
	Trace *trace.Log
}

const (
	smallChunk = 2048
	pageChunk  = 4096 // a chunk is at most a page
	rxHeadroom = unix.XDP_PACKET_HEADROOM
	hugePage   = 2 << 20

	// optionTxBudget is XDP_MAX_TX_SKB_BUDGET of Linux 6.17.
	optionTxBudget = 9
)

// Chunk returns the size of the UMEM's chunks.
func (c *Config) Chunk() int {
	if c.LargestFrame+rxHeadroom <= smallChunk {
		return smallChunk
	}
	return pageChunk
}

// MultiBuffer reports whether a frame may span chunks.
func (c *Config) MultiBuffer() bool { return c.LargestFrame+rxHeadroom > pageChunk }

// TxBytes returns the size of the transmit buffers, which come first in the UMEM.
func (c *Config) TxBytes() int {
	if c.ReceiveOnly {
		return 0
	}
	return link.TxRing / 2 * c.Chunk()
}

// Bytes returns the size of the UMEM.
func (c *Config) Bytes() int { return c.TxBytes() + c.RxBuffers*c.Chunk() }

// Open binds a socket to one queue. An XDP program should be attached first:
// some drivers send nothing in zero-copy mode without one.
func Open(c Config) (s *Socket, err error) {
	err = c.Negotiate(func(mode uint16) error {
		s = &Socket{fd: -1, config: c}
		err := s.open(mode)
		if err != nil {
			_ = s.Close()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Negotiate calls open, which makes and binds a new socket each time, with
// XDP_ZEROCOPY and XDP_COPY as c allows, and explains a failure. It never
// leaves the choice to the kernel, which would fall back in silence.
func (c *Config) Negotiate(open func(mode uint16) error) error {
	RaiseMemoryLimit()
	// The kernel frees a closed socket's queue and memory a little later.
	patiently := func(mode uint16) error {
		const tries, pause = 50, 20 * time.Millisecond
		err := open(mode)
		for try := 1; try < tries && (errors.Is(err, unix.EBUSY) || errors.Is(err, unix.ENOBUFS)); try++ {
			time.Sleep(pause)
			err = open(mode)
		}
		return err
	}
	if c.ZeroCopy != ZeroCopyOff {
		err := patiently(unix.XDP_ZEROCOPY)
		refused := errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOMEM)
		if !refused {
			return c.explain(err)
		}
		if c.ZeroCopy == ZeroCopyRequire {
			return fmt.Errorf("%w on %s by its driver, %s (%w); `rocegen devices` shows which interfaces offer it, and Link.ZeroCopy auto allows copy mode",
				datapath.ErrNoZeroCopy, c.Interface.Name, c.Interface.Driver, err)
		}
	}
	return c.explain(patiently(unix.XDP_COPY))
}

// RaiseMemoryLimit lifts the limit on locked memory as far as it may. That can
// fail even for root, and CAP_IPC_LOCK makes it needless, so it reports nothing.
func RaiseMemoryLimit() {
	var limit unix.Rlimit
	if unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}) != nil &&
		unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil {
		limit.Cur = limit.Max
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)
	}
}

func (c *Config) explain(err error) error {
	name := c.Interface.Name
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w: an AF_XDP socket takes CAP_NET_RAW, and busy polling CAP_NET_ADMIN (%w); run as root", datapath.ErrPermission, err)
	case errors.Is(err, unix.ENOBUFS):
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
		return fmt.Errorf("%w: queue %d needs %d bytes of locked memory and RLIMIT_MEMLOCK is %d for all queues together; raise it with `ulimit -l`, or grant CAP_IPC_LOCK",
			datapath.ErrPermission, c.Queue, c.Bytes(), limit.Cur)
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("queue %d of %s is %w: another process may hold it with an AF_XDP socket; stop that process, or use Link.Backend packet", c.Queue, name, datapath.ErrBusy)
	case errors.Is(err, unix.EINVAL) && c.MultiBuffer():
		return fmt.Errorf("AF_XDP on %s: %w; frames of %d bytes take multi-buffer AF_XDP (Linux 6.6): use Link.MTU 2048 or Link.Backend packet", name, err, c.LargestFrame)
	}
	return fmt.Errorf("AF_XDP on queue %d of %s (driver %s): %w; try Link.Backend packet", c.Queue, name, c.Interface.Driver, err)
}

func (s *Socket) open(mode uint16) (err error) {
	c := &s.config
	s.fd, err = unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if c.Step("socket", err, trace.Text("family", "AF_XDP")) != nil {
		return fmt.Errorf("create the socket: %w", err)
	}
	if err := s.mapMemory(); err != nil {
		return fmt.Errorf("allocate the UMEM: %w", err)
	}
	region := unix.XDPUmemReg{Addr: address(s.umem), Len: uint64(len(s.umem)), Size: uint32(c.Chunk())}
	if err := setOption(s.fd, unix.XDP_UMEM_REG, &region); c.Step("umem", err, trace.Int("bytes", len(s.umem)), trace.Int("chunk", c.Chunk())) != nil {
		return fmt.Errorf("register the UMEM: %w", err)
	}
	err = s.mapRings()
	if c.Step("rings", err, trace.Int("tx", len(s.tx.entries)), trace.Int("completion", len(s.completion.entries)), trace.Int("rx", c.RxBuffers), trace.Int("fill", c.RxBuffers)) != nil {
		return fmt.Errorf("set up the rings: %w", err)
	}
	s.arena = link.NewArena(s.umem[:c.TxBytes()], s.tx.entries, c.Chunk())
	for i := range s.fill.entries {
		s.fill.entries[i] = uint64(c.TxBytes() + i*c.Chunk())
	}
	s.filled = uint32(c.RxBuffers)
	s.fill.producer.Store(s.filled)

	flags := mode | unix.XDP_USE_NEED_WAKEUP
	if c.MultiBuffer() {
		flags |= unix.XDP_USE_SG
	}
	err = unix.Bind(s.fd, &unix.SockaddrXDP{Flags: flags, Ifindex: uint32(c.Interface.Index), QueueID: uint32(c.Queue)})
	if c.Step("bind", err, trace.Text("iface", c.Interface.Name), BindFlags(flags)) != nil {
		return fmt.Errorf("bind: %w", err)
	}
	s.mode, err = c.Tune(s.fd)
	return err
}

// Step traces a step of the socket's set-up, and returns its error.
func (c *Config) Step(name string, err error, args ...trace.Arg) error {
	return c.Trace.Step(name, err, append([]trace.Arg{trace.Int("queue", c.Queue)}, args...)...)
}

// BindFlags names the flags of a bind for the trace.
func BindFlags(flags uint16) trace.Arg {
	var names []string
	for bit, name := range []string{"XDP_SHARED_UMEM", "XDP_COPY", "XDP_ZEROCOPY", "XDP_USE_NEED_WAKEUP", "XDP_USE_SG"} {
		if flags&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return trace.Text("flags", strings.Join(names, "|"))
}

// Tune sets the options of a bound socket and asks which mode it was granted.
func (c *Config) Tune(fd int) (datapath.Mode, error) {
	// Older kernels lack this, and send 32 frames a call in copy mode.
	_ = c.Step("tx_budget", unix.SetsockoptInt(fd, unix.SOL_XDP, optionTxBudget, link.TxRing), trace.Int("frames", link.TxRing))
	if c.BusyPoll {
		const microseconds = 20
		for _, o := range [][2]int{{unix.SO_PREFER_BUSY_POLL, 1}, {unix.SO_BUSY_POLL, microseconds}, {unix.SO_BUSY_POLL_BUDGET, rxBatch}} {
			if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, o[0], o[1]); c.Step("busy_poll", err, trace.Int("option", o[0]), trace.Int("value", o[1])) != nil {
				return "", fmt.Errorf("turn on busy polling: %w", err)
			}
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
	return mode, c.Step("mode", nil, trace.Text("granted", string(mode)))
}

// mapMemory takes reserved huge pages if there are some, else transparent ones.
func (s *Socket) mapMemory() (err error) {
	const access, private = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	size := s.config.Bytes()
	whole := (size + hugePage - 1) &^ (hugePage - 1)
	if size >= hugePage {
		s.mapping, _ = unix.Mmap(-1, 0, whole, access, private|unix.MAP_HUGETLB)
	}
	if s.mapping == nil {
		if s.mapping, err = unix.Mmap(-1, 0, whole+hugePage, access, private); err != nil {
			return err
		}
	}
	s.umem = s.mapping[-address(s.mapping)&(hugePage-1):][:size]
	_ = unix.Madvise(s.umem, unix.MADV_HUGEPAGE) // only advice
	return nil
}

func (s *Socket) mapRings() error {
	// A completion ring is needed even by a socket that never sends.
	rx, tx, completions := s.config.RxBuffers, link.TxRing, link.TxRing
	if s.config.ReceiveOnly {
		tx, completions = 0, 1
	}
	for _, r := range [][2]int{{unix.XDP_UMEM_FILL_RING, rx}, {unix.XDP_UMEM_COMPLETION_RING, completions}, {unix.XDP_RX_RING, rx}, {unix.XDP_TX_RING, tx}} {
		if r[1] == 0 {
			continue
		}
		if err := unix.SetsockoptInt(s.fd, unix.SOL_XDP, r[0], r[1]); err != nil {
			return err
		}
	}
	var at unix.XDPMmapOffsets
	if err := getOption(s.fd, unix.XDP_MMAP_OFFSETS, &at); err != nil {
		return err
	}
	err := errors.Join(s.fill.open(s.fd, unix.XDP_UMEM_PGOFF_FILL_RING, at.Fr, rx), s.rx.open(s.fd, unix.XDP_PGOFF_RX_RING, at.Rx, rx))
	if tx == 0 {
		return err
	}
	return errors.Join(err, s.tx.open(s.fd, unix.XDP_PGOFF_TX_RING, at.Tx, tx), s.completion.open(s.fd, unix.XDP_UMEM_PGOFF_COMPLETION_RING, at.Cr, tx))
}

// Close unbinds the queue and frees the memory.
func (s *Socket) Close() error {
	err := errors.Join(s.tx.close(), s.completion.close(), s.rx.close(), s.fill.close())
	if s.fd >= 0 {
		err = errors.Join(err, unix.Close(s.fd))
	}
	if s.mapping != nil {
		err = errors.Join(err, unix.Munmap(s.mapping))
	}
	*s = Socket{fd: -1}
	return err
}
