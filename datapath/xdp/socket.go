package xdp

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
)

// This file has one AF_XDP socket: its memory (the UMEM), its four rings and
// the system calls that wake the kernel.
//
// Going out, a frame is built in the UMEM, Commit describes it in the TX ring,
// and Flush publishes the ring's producer index and wakes the kernel if it asks
// for that. The buffer is free again when its address comes back through the
// completion ring. Coming in, the kernel takes a buffer from the fill ring and
// describes the frame in the RX ring; the next Receive puts the buffer back.

// socket implements hub.Queue.
type socket struct {
	fd      int
	config  socketConfig
	layout  umemLayout
	mode    datapath.Mode
	mapping []byte
	umem    []byte

	tx         ring[hub.Descriptor] // we write the producer
	completion ring[uint64]         // we write the consumer
	arena      hub.Arena
	published  uint32 // our copy of tx.producer
	reaped     uint32 // our copy of completion.consumer
	disorder   uint64 // the sum of completed addresses, less that of as many of the oldest; 0 when they are the same
	txFrames   uint64
	txDropped  uint64
	wakeups    trace.Wakeups

	fill     ring[uint64]         // we write the producer
	rx       ring[hub.Descriptor] // we write the consumer
	filled   uint32               // our copy of fill.producer
	consumed uint32               // our copy of rx.consumer
	lent     uint32               // buffers of the last Receive, noted past filled
	frames   [][]byte
	joined   []byte // frames that spanned buffers
}

// FD implements hub.Queue.
func (s *socket) FD() int { return s.fd }

// Mode returns the mode that the kernel granted.
func (s *socket) Mode() datapath.Mode { return s.mode }

// Reserve implements hub.Queue.
func (s *socket) Reserve(n, size int) datapath.Slots { return s.arena.Reserve(n, size) }

// Commit implements hub.Queue.
func (s *socket) Commit(n int) {
	s.arena.Commit(n)
	s.txFrames += uint64(n)
}

// Flush implements hub.Queue.
func (s *socket) Flush() (pending int, err error) {
	if s.arena.Pending() == 0 {
		return 0, nil
	}
	if s.published != s.arena.Produced {
		s.published = s.arena.Produced
		s.tx.producer.Store(s.published)
	}
	if s.mode == datapath.ModeCopy {
		err = s.push()
	} else if s.tx.needsWakeup() || s.config.BusyPoll {
		err = hub.SendError(s.wakeKernel())
	}
	s.reap()
	return s.arena.Pending(), err
}

// wakeKernel tells the kernel that the TX ring has frames.
func (s *socket) wakeKernel() unix.Errno {
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
	s.wakeups.Add(errno)
	return errno
}

// push sends in copy mode, where frames leave only inside the system call, and
// only so many each time.
func (s *socket) push() error {
	for taken := s.tx.consumer.Load(); taken != s.published; {
		errno := s.wakeKernel()
		if errno == unix.EBUSY {
			s.txDropped++ // dropped, and completed all the same
		}
		before := taken
		taken = s.tx.consumer.Load()
		if taken == before {
			return hub.SendError(errno)
		}
	}
	return nil
}

// reap frees the buffers that the device has finished with.
func (s *socket) reap() {
	done := s.completion.producer.Load()
	if done == s.reaped {
		return
	}
	if s.mode == datapath.ModeCopy {
		// A dropped frame completes ahead of older ones. The arena frees in order,
		// so it waits until the completed buffers are exactly the oldest ones.
		for i := s.reaped; i != done; i++ {
			s.disorder += *s.completion.at(i) - s.tx.at(i).Addr
			if s.disorder == 0 {
				s.arena.Completed = i + 1
			}
		}
	} else {
		s.arena.Completed = done
	}
	s.reaped = done
	s.completion.consumer.Store(done)
}

// Receive implements hub.Queue.
func (s *socket) Receive() [][]byte {
	if s.lent > 0 {
		s.filled += s.lent
		s.lent = 0
		s.fill.producer.Store(s.filled)
	}
	arrived := s.rx.producer.Load() - s.consumed
	if arrived == 0 {
		if s.config.BusyPoll || s.mode == datapath.ModeZeroCopy && s.fill.needsWakeup() {
			_, _, _ = unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s.fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
		}
		return nil
	}
	s.frames = s.frames[:0]
	s.joined = s.joined[:0]
	chunkMask := uint64(s.layout.Chunk - 1)
	start := 0 // in joined, of the frame that is being put together
	for ; s.lent < arrived && len(s.frames) < hub.Batch; s.lent++ {
		d := *s.rx.at(s.consumed + s.lent)
		*s.fill.at(s.filled + s.lent) = d.Addr &^ chunkMask
		frame := s.umem[d.Addr:][:d.Len:d.Len]
		if d.Options&hub.Continued != 0 {
			s.joined = append(s.joined, frame...)
			continue
		}
		if start < len(s.joined) {
			s.joined = append(s.joined, frame...)
			frame = slices.Clip(s.joined[start:])
			start = len(s.joined)
		}
		s.frames = append(s.frames, frame)
	}
	s.consumed += s.lent
	s.rx.consumer.Store(s.consumed)
	return s.frames
}

// Rings implements hub.Queue.
func (s *socket) Rings() trace.Rings {
	r := trace.Rings{RxProducer: s.rx.producer.Load(), RxConsumer: s.consumed}
	if !s.layout.ReceiveOnly {
		r.Tx = &s.arena
		r.Producer = s.published
		r.Consumer = s.tx.consumer.Load()
		r.Completed = s.reaped
		r.Wakeups = s.wakeups
	}
	return r
}

// Counters implements hub.Queue.
func (s *socket) Counters() datapath.Counters {
	c := kernelCounters(s.fd)
	c.TxFrames = s.txFrames - min(s.txFrames, uint64(s.arena.Pending()))
	c.TxDropped += s.txDropped
	return c
}

// kernelCounters returns the drops that the kernel counts for an AF_XDP socket.
func kernelCounters(fd int) datapath.Counters {
	var stats unix.XDPStatistics
	_ = getOption(fd, unix.XDP_STATISTICS, &stats) // cannot fail on an open socket
	return datapath.Counters{TxDropped: stats.Tx_invalid_descs, RxDropped: stats.Rx_dropped + stats.Rx_ring_full}
}
