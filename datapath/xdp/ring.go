package xdp

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath/internal/hub"
)

// ring is one of the four rings that a socket shares with the kernel. Its
// indices run free. One side writes the producer and the other the consumer.
type ring[Entry uint64 | hub.Descriptor] struct {
	producer, consumer *atomic.Uint32
	flags              *atomic.Uint32 // the kernel writes it
	entries            []Entry
	mapping            []byte
}

func (r *ring[Entry]) open(fd int, page int64, at unix.XDPRingOffset, size int) (err error) {
	length := int(at.Desc) + size*int(unsafe.Sizeof(*new(Entry)))
	r.mapping, err = unix.Mmap(fd, page, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return err
	}
	word := func(offset uint64) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&r.mapping[offset])) }
	r.producer = word(at.Producer)
	r.consumer = word(at.Consumer)
	r.flags = word(at.Flags)
	r.entries = unsafe.Slice((*Entry)(unsafe.Pointer(&r.mapping[at.Desc])), size)
	return nil
}

func (r *ring[Entry]) at(i uint32) *Entry { return &r.entries[i&uint32(len(r.entries)-1)] }

func (r *ring[Entry]) needsWakeup() bool { return r.flags.Load()&unix.XDP_RING_NEED_WAKEUP != 0 }

// close unmaps the ring. The queue stays bound for as long as one is mapped.
func (r *ring[Entry]) close() error {
	if r.mapping == nil {
		return nil
	}
	return unix.Munmap(r.mapping)
}

type option interface {
	unix.XDPUmemReg | unix.XDPMmapOffsets | unix.XDPStatistics
}

func setOption[T option](fd, name int, value *T) error {
	return errorOf(unix.Syscall6(unix.SYS_SETSOCKOPT, uintptr(fd), unix.SOL_XDP, uintptr(name),
		uintptr(unsafe.Pointer(value)), unsafe.Sizeof(*value), 0))
}

func getOption[T option](fd, name int, value *T) error {
	size := uint32(unsafe.Sizeof(*value))
	return errorOf(unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_XDP, uintptr(name),
		uintptr(unsafe.Pointer(value)), uintptr(unsafe.Pointer(&size)), 0))
}

// preferNode asks for the pages of a mapping to come from a NUMA node while it has some.
func preferNode(mapping []byte, node int) error {
	mask := make([]uint64, node/64+2) // the kernel ignores the last bit
	mask[node/64] = 1 << (node % 64)
	return errorOf(unix.Syscall6(unix.SYS_MBIND, uintptr(address(mapping)), uintptr(len(mapping)), unix.MPOL_PREFERRED,
		uintptr(unsafe.Pointer(&mask[0])), uintptr(64*len(mask)), 0))
}

func errorOf(_, _ uintptr, errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

func address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }
