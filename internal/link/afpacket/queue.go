package afpacket

import (
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/link/trace"
	"github.com/rocegen/rocegen/internal/link/xsk"
)

const batch = 256

// Config says which queues to open.
type Config struct {
	Interface *nic.Interface
	// Queues is the number of sockets. The kernel spreads flows over them.
	Queues       int
	RxBuffers    int
	LargestFrame int
}

// Queue implements link.Queue.
type Queue struct {
	link.Arena
	fd       int
	counters datapath.Counters
	offered  uint32 // Produced at the last Flush
	wakeups  trace.Wakeups
	vectors  [batch]unix.Iovec
	messages [batch]mmsghdr

	ring       []byte
	slot       int // bytes
	next, lent int // slots
	frames     [][]byte
}

type mmsghdr struct {
	header unix.Msghdr
	_      uint32 // the kernel puts the length sent here
}

// OpenQueues opens the sockets of one link.
func OpenQueues(c Config) (queues []link.Queue, err error) {
	group := unix.PACKET_FANOUT_FLAG_UNIQUEID << 16 // of type PACKET_FANOUT_HASH, which is 0
	for range c.Queues {
		q := &Queue{Arena: link.NewHeapArena()}
		q.fd, err = Open(c.Interface, roceFilter, func(fd int) error { return q.prepare(fd, &c) })
		queues = append(queues, q)
		if err == nil && c.Queues > 1 {
			if err = unix.SetsockoptInt(q.fd, unix.SOL_PACKET, unix.PACKET_FANOUT, group); err == nil {
				group, err = unix.GetsockoptInt(q.fd, unix.SOL_PACKET, unix.PACKET_FANOUT)
			}
		}
		if err != nil {
			for _, opened := range queues {
				_ = opened.Close()
			}
			return nil, err
		}
	}
	return queues, nil
}

func (q *Queue) prepare(fd int, c *Config) (err error) {
	const slotHeader, block = 128, 1 << 16
	q.slot = 1 << bits.Len(uint(c.LargestFrame+slotHeader))
	size := max(block, c.RxBuffers*q.slot)
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VERSION, unix.TPACKET_V2),
		unix.SetsockoptTpacketReq(fd, unix.SOL_PACKET, unix.PACKET_RX_RING, &unix.TpacketReq{
			Block_size: block, Block_nr: uint32(size / block), Frame_size: uint32(q.slot), Frame_nr: uint32(size / q.slot),
		}))
	if err == nil {
		q.ring, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return fmt.Errorf("set up the receive ring: %w", err)
	}
	for i := range q.messages {
		q.messages[i].header.Iov = &q.vectors[i]
		q.messages[i].header.SetIovlen(1)
	}
	return nil
}

// Flush implements link.Queue. A frame that the driver has no room for
// stays queued.
func (q *Queue) Flush() (pending int, err error) {
	for q.offered = q.Produced; q.Pending() > 0; {
		n := min(q.Pending(), batch)
		for i := range n {
			frame := q.Buffer(q.Completed + uint32(i))
			q.vectors[i].Base = &frame[0]
			q.vectors[i].SetLen(len(frame))
		}
		sent, _, errno := unix.RawSyscall6(unix.SYS_SENDMMSG, uintptr(q.fd), uintptr(unsafe.Pointer(&q.messages)), uintptr(n), 0, 0, 0)
		if q.wakeups.Add(errno); errno != 0 {
			return q.Pending(), xsk.ExplainSend(errno)
		}
		q.Completed += uint32(sent)
		q.counters.TxFrames += uint64(sent)
	}
	return 0, nil
}

func (q *Queue) header(slot int) (*unix.Tpacket2Hdr, []byte) {
	b := q.ring[slot*q.slot&(len(q.ring)-1):][:q.slot]
	return (*unix.Tpacket2Hdr)(unsafe.Pointer(&b[0])), b
}

// Receive implements link.Queue. The kernel has taken off any VLAN tag.
func (q *Queue) Receive() [][]byte {
	for ; q.lent > 0; q.lent-- {
		h, _ := q.header(q.next)
		atomic.StoreUint32(&h.Status, unix.TP_STATUS_KERNEL)
		q.next++
	}
	q.frames = q.frames[:0]
	for most := min(batch, len(q.ring)/q.slot); q.lent < most; q.lent++ {
		h, b := q.header(q.next + q.lent)
		if atomic.LoadUint32(&h.Status)&unix.TP_STATUS_USER == 0 {
			break
		}
		q.frames = append(q.frames, b[h.Mac:][:h.Snaplen])
	}
	return q.frames
}

// Rings implements trace.Queue. No TX ring is shared here: sendmmsg is the doorbell,
// and a frame is complete once the call has taken it.
func (q *Queue) Rings() trace.Rings {
	taken := uint32(q.next + q.lent)
	return trace.Rings{Arena: &q.Arena, Producer: q.offered, Consumer: q.Completed, Completed: q.Completed, Wakeups: q.wakeups, RxProducer: taken, RxConsumer: taken}
}

// Counters implements link.Queue.
func (q *Queue) Counters() datapath.Counters {
	if stats, err := unix.GetsockoptTpacketStats(q.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS); err == nil {
		q.counters.RxDropped += uint64(stats.Drops) // reading resets them
	}
	return q.counters
}

// FD implements link.Queue.
func (q *Queue) FD() int { return q.fd }

// Close implements link.Queue.
func (q *Queue) Close() (err error) {
	if q.ring != nil {
		err = unix.Munmap(q.ring)
	}
	if q.fd >= 0 {
		err = errors.Join(err, unix.Close(q.fd))
	}
	q.ring, q.fd = nil, -1
	return err
}
