package xdp

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
)

// openSocket binds a socket to one queue. An XDP program should be attached first:
// some drivers send nothing in zero-copy mode without one.
func openSocket(c socketConfig) (s *socket, err error) {
	err = c.Negotiate(func(mode uint16, layout umemLayout) error {
		s = &socket{fd: -1, config: c, layout: layout}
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

func (s *socket) open(mode uint16) (err error) {
	c := &s.config
	s.fd, err = unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	c.Step("socket", err, trace.Text("family", "AF_XDP"))
	if err != nil {
		return fmt.Errorf("create the socket: %w", err)
	}
	if err := s.mapMemory(); err != nil {
		return fmt.Errorf("allocate the UMEM: %w", err)
	}
	region := unix.XDPUmemReg{Addr: address(s.umem), Len: uint64(len(s.umem)), Size: uint32(s.layout.Chunk)}
	err = setOption(s.fd, unix.XDP_UMEM_REG, &region)
	c.Step("umem", err, trace.Int("bytes", len(s.umem)), trace.Int("chunk", s.layout.Chunk))
	if err != nil {
		return fmt.Errorf("register the UMEM: %w", err)
	}
	err = s.mapRings()
	c.Step("rings", err, trace.Int("tx", len(s.tx.entries)), trace.Int("completion", len(s.completion.entries)),
		trace.Int("rx", s.layout.RxBuffers), trace.Int("fill", s.layout.RxBuffers))
	if err != nil {
		return fmt.Errorf("set up the rings: %w", err)
	}
	s.arena = hub.NewArena(s.umem[:s.layout.TxBytes()], s.tx.entries, s.layout.Chunk)
	for i := range s.fill.entries {
		s.fill.entries[i] = uint64(s.layout.TxBytes() + i*s.layout.Chunk)
	}
	s.filled = uint32(s.layout.RxBuffers)
	s.fill.producer.Store(s.filled)

	flags := mode | unix.XDP_USE_NEED_WAKEUP
	if s.layout.Chained {
		flags |= unix.XDP_USE_SG
	}
	queue := uint32(s.layout.FirstQueue + c.Queue)
	err = unix.Bind(s.fd, &unix.SockaddrXDP{Flags: flags, Ifindex: uint32(c.Interface.Index), QueueID: queue})
	c.Step("bind", err, trace.Text("iface", c.Interface.Name), bindFlags(flags))
	if err != nil {
		return fmt.Errorf("bind: %w", err)
	}
	s.mode, err = c.Tune(s.fd)
	return err
}

// mapMemory takes reserved huge pages of 2 MiB if there are some, else transparent ones.
// It names their size, as the system's default may be 1 GiB.
func (s *socket) mapMemory() (err error) {
	const hugePage = 2 << 20
	const access = unix.PROT_READ | unix.PROT_WRITE
	const private = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	size := s.layout.Bytes()
	whole := (size + hugePage - 1) &^ (hugePage - 1)
	if size >= hugePage {
		s.mapping, _ = unix.Mmap(-1, 0, whole, access, private|unix.MAP_HUGETLB|unix.MAP_HUGE_2MB)
	}
	if s.mapping == nil {
		s.mapping, err = unix.Mmap(-1, 0, whole+hugePage, access, private)
		if err != nil {
			return err
		}
	}
	toBoundary := -address(s.mapping) & (hugePage - 1)
	s.umem = s.mapping[toBoundary:][:size]
	_ = unix.Madvise(s.umem, unix.MADV_HUGEPAGE) // only advice
	if node, known := s.config.Interface.Node(); known {
		// No page is there yet: registering the UMEM faults them in.
		s.config.Step("numa", preferNode(s.mapping, node), trace.Int("node", node))
	}
	return nil
}

func (s *socket) mapRings() error {
	rx := s.layout.RxBuffers
	tx := hub.TxRing
	if s.layout.ReceiveOnly {
		tx = 0
	}
	for _, size := range []setting{
		{unix.XDP_UMEM_FILL_RING, rx},
		{unix.XDP_UMEM_COMPLETION_RING, max(1, tx)}, // needed even by a socket that never sends
		{unix.XDP_RX_RING, rx},
		{unix.XDP_TX_RING, tx},
	} {
		if size.value == 0 {
			continue
		}
		if err := unix.SetsockoptInt(s.fd, unix.SOL_XDP, size.option, size.value); err != nil {
			return err
		}
	}
	var at unix.XDPMmapOffsets
	if err := getOption(s.fd, unix.XDP_MMAP_OFFSETS, &at); err != nil {
		return err
	}
	err := errors.Join(
		s.fill.open(s.fd, unix.XDP_UMEM_PGOFF_FILL_RING, at.Fr, rx),
		s.rx.open(s.fd, unix.XDP_PGOFF_RX_RING, at.Rx, rx))
	if tx == 0 {
		return err
	}
	return errors.Join(err,
		s.tx.open(s.fd, unix.XDP_PGOFF_TX_RING, at.Tx, tx),
		s.completion.open(s.fd, unix.XDP_UMEM_PGOFF_COMPLETION_RING, at.Cr, tx))
}

// Close unbinds the queue and frees the memory.
func (s *socket) Close() error {
	err := errors.Join(s.tx.close(), s.completion.close(), s.rx.close(), s.fill.close())
	if s.fd >= 0 {
		err = errors.Join(err, unix.Close(s.fd))
	}
	if s.mapping != nil {
		err = errors.Join(err, unix.Munmap(s.mapping))
	}
	*s = socket{fd: -1}
	return err
}
