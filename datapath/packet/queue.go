package packet

import (
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
)

// queue implements hub.Queue.
type queue struct {
	hub.Arena
	fd       int
	counters datapath.Counters
	offered  uint32 // Produced at the last Flush
	wakeups  trace.Wakeups
	cpu      cpuHold
	vectors  [hub.Batch]unix.Iovec
	messages [hub.Batch]mmsghdr

	ring   []byte // the kernel fills its cells with received frames
	cell   int    // the size of one, in bytes
	next   int    // the index of the oldest cell that is ours; it runs free
	lent   int    // how many cells the last Receive returned
	frames [][]byte
}

type mmsghdr struct {
	header unix.Msghdr
	_      uint32 // the kernel puts the length sent here
}

// openQueues opens the sockets of one link.
func openQueues(d *hub.Device, n int, filter []bpf.Instruction) (queues []*queue, err error) {
	group := unix.PACKET_FANOUT_FLAG_UNIQUEID << 16 // of type PACKET_FANOUT_HASH, which is 0
	for range n {
		q := &queue{Arena: hub.NewHeapArena()}
		q.fd, err = listen(d.Interface, filter, func(fd int) error { return q.prepare(fd, d) })
		queues = append(queues, q)
		if err == nil && n > 1 {
			group, err = joinGroup(q.fd, group)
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

// joinGroup adds a socket to a fanout group, and returns the value with which the next
// socket joins the same one.
func joinGroup(fd, group int) (int, error) {
	if err := unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_FANOUT, group); err != nil {
		return 0, err
	}
	return unix.GetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_FANOUT)
}

func (q *queue) prepare(fd int, d *hub.Device) (err error) {
	const cellHeader = 128
	const block = 1 << 16
	q.cell = 1 << bits.Len(uint(d.LargestFrame+cellHeader))
	size := max(block, d.RxBuffers*q.cell)
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VERSION, unix.TPACKET_V2),
		unix.SetsockoptTpacketReq(fd, unix.SOL_PACKET, unix.PACKET_RX_RING, &unix.TpacketReq{
			Block_size: block, Block_nr: uint32(size / block),
			Frame_size: uint32(q.cell), Frame_nr: uint32(size / q.cell),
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

// Flush implements hub.Queue. A frame that the driver has no room for
// stays queued.
func (q *queue) Flush() (pending int, err error) {
	q.offered = q.Produced
	if q.Pending() == 0 {
		return 0, nil
	}
	q.cpu.take()
	defer q.cpu.release()
	for q.Pending() > 0 {
		n := min(q.Pending(), hub.Batch)
		for i := range n {
			frame := q.Buffer(q.Completed + uint32(i))
			q.vectors[i].Base = &frame[0]
			q.vectors[i].SetLen(len(frame))
		}
		sent, _, errno := unix.RawSyscall6(unix.SYS_SENDMMSG, uintptr(q.fd),
			uintptr(unsafe.Pointer(&q.messages)), uintptr(n), 0, 0, 0)
		q.wakeups.Add(errno)
		if errno != 0 {
			return q.Pending(), hub.SendError(errno)
		}
		q.Completed += uint32(sent)
		q.counters.TxFrames += uint64(sent)
	}
	return 0, nil
}

func (q *queue) header(index int) (*unix.Tpacket2Hdr, []byte) {
	b := q.ring[index*q.cell&(len(q.ring)-1):][:q.cell]
	return (*unix.Tpacket2Hdr)(unsafe.Pointer(&b[0])), b
}

// Receive implements hub.Queue. The kernel has taken off any VLAN tag.
func (q *queue) Receive() [][]byte {
	for ; q.lent > 0; q.lent-- {
		h, _ := q.header(q.next)
		atomic.StoreUint32(&h.Status, unix.TP_STATUS_KERNEL)
		q.next++
	}
	q.frames = q.frames[:0]
	most := min(hub.Batch, len(q.ring)/q.cell)
	for ; q.lent < most; q.lent++ {
		h, b := q.header(q.next + q.lent)
		if atomic.LoadUint32(&h.Status)&unix.TP_STATUS_USER == 0 {
			break
		}
		q.frames = append(q.frames, b[h.Mac:][:h.Snaplen])
	}
	return q.frames
}

// Rings implements hub.Queue. No TX ring is shared here: sendmmsg is the doorbell,
// and a frame is complete once the call has taken it.
func (q *queue) Rings() trace.Rings {
	taken := uint32(q.next + q.lent)
	return trace.Rings{
		Tx: &q.Arena, Producer: q.offered, Consumer: q.Completed, Completed: q.Completed,
		Wakeups: q.wakeups, RxProducer: taken, RxConsumer: taken,
	}
}

// Counters implements hub.Queue.
func (q *queue) Counters() datapath.Counters {
	if stats, err := unix.GetsockoptTpacketStats(q.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS); err == nil {
		q.counters.RxDropped += uint64(stats.Drops) // reading resets them
	}
	return q.counters
}

// FD implements hub.Queue.
func (q *queue) FD() int { return q.fd }

// Close implements hub.Queue.
func (q *queue) Close() (err error) {
	if q.ring != nil {
		err = unix.Munmap(q.ring)
	}
	if q.fd >= 0 {
		err = errors.Join(err, unix.Close(q.fd))
	}
	q.ring = nil
	q.fd = -1
	return err
}
