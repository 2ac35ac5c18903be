package xdp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
)

// This file has the ring that takes the frames of all the NIC queues that have no
// socket. It is a BPF ring buffer, into which the XDP program copies them.
//
// A socket on each of 128 queues would need locked memory for a whole burst on each, and
// the kernel takes an RCU grace period to close one. This ring is shared, and packs its
// frames by their length. A second one takes copies of the connect requests that go to the host.

// A record, as the program writes it: two words in the host's order, and then the frame.
const (
	recordLength = 0
	recordQueue  = 4
	recordFrame  = 8
)

// spillRing implements hub.Queue, and only receives.
type spillRing struct {
	// Records is the ring buffer, and Drops an array whose one number counts the frames
	// that found it full.
	Records, Drops *ebpf.Map

	ours, theirs []byte         // the page that we may write, and those that we only read
	consumer     *atomic.Uint64 // we write it
	producer     *atomic.Uint64 // the kernel writes it
	data         []byte         // mapped twice in a row, so no record wraps
	position     uint64         // past the records of the last Receive
	received     uint32
	frames       [][]byte
	queues       []int
}

// newSpillRing returns a ring of size bytes, a power of two.
func newSpillRing(size int) (*spillRing, error) {
	r := new(spillRing)
	if err := r.open(size); err != nil {
		return nil, errors.Join(fmt.Errorf("make a ring for the XDP program: %w", err), r.Close())
	}
	return r, nil
}

func (r *spillRing) open(size int) (err error) {
	r.Records, err = ebpf.NewMap(&ebpf.MapSpec{Name: "rocegen_spill", Type: ebpf.RingBuf, MaxEntries: uint32(size)})
	if err != nil {
		return err
	}
	r.Drops, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "rocegen_drops", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1,
	})
	if err != nil {
		return err
	}
	page := os.Getpagesize()
	r.ours, err = unix.Mmap(r.FD(), 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	r.theirs, err = unix.Mmap(r.FD(), int64(page), page+2*size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	r.consumer = (*atomic.Uint64)(unsafe.Pointer(&r.ours[0]))
	r.producer = (*atomic.Uint64)(unsafe.Pointer(&r.theirs[0]))
	r.data = r.theirs[page:]
	return nil
}

// Receive implements hub.Queue. The frames must not be written to. The ring polls
// readable until a later Receive has given them back.
func (r *spillRing) Receive() [][]byte {
	r.consumer.Store(r.position)
	r.frames = r.frames[:0]
	r.queues = r.queues[:0]
	mask := uint64(len(r.data)/2 - 1)
	for end := r.producer.Load(); r.position != end && len(r.frames) < hub.Batch; {
		record := r.data[r.position&mask:]
		header := (*atomic.Uint32)(unsafe.Pointer(&record[0])).Load()
		if header&unix.BPF_RINGBUF_BUSY_BIT != 0 {
			break
		}
		// The program discards no record, so the header is the size, a multiple of 8.
		r.position += uint64(unix.BPF_RINGBUF_HDR_SZ + header)
		record = record[unix.BPF_RINGBUF_HDR_SZ:]
		length := binary.NativeEndian.Uint32(record[recordLength:])
		r.frames = append(r.frames, record[recordFrame:][:length:length])
		r.queues = append(r.queues, int(binary.NativeEndian.Uint32(record[recordQueue:])))
	}
	r.received += uint32(len(r.frames))
	return r.frames
}

// Queues returns the NIC queue of each frame of the last Receive.
func (r *spillRing) Queues() []int { return r.queues }

// Counters implements hub.Queue.
func (r *spillRing) Counters() (c datapath.Counters) {
	_ = r.Drops.Lookup(uint32(0), &c.RxDropped) // an array has every key
	return c
}

// Rings implements hub.Queue. It counts frames, as the other rings do.
func (r *spillRing) Rings() trace.Rings {
	return trace.Rings{RxProducer: r.received, RxConsumer: r.received}
}

// FD implements hub.Queue.
func (r *spillRing) FD() int { return r.Records.FD() }

// Reserve implements hub.Queue, and has no slots.
func (*spillRing) Reserve(int, int) datapath.Slots { return datapath.Slots{} }

// Commit implements hub.Queue.
func (*spillRing) Commit(int) {}

// Flush implements hub.Queue.
func (*spillRing) Flush() (pending int, err error) { return 0, nil }

// Close implements hub.Queue.
func (r *spillRing) Close() (err error) {
	for _, mapping := range [][]byte{r.ours, r.theirs} {
		if mapping != nil {
			err = errors.Join(err, unix.Munmap(mapping))
		}
	}
	return errors.Join(err, r.Records.Close(), r.Drops.Close())
}
