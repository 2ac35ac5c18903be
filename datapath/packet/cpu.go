package packet

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// cpuHold makes all of a socket's sends from one CPU, which keeps them in order.
//
// The kernel picks the TX queue of an AF_PACKET frame by the CPU that sends it
// (packet_pick_tx_queue). If the scheduler moved the sender, its later frames would
// take another queue and could overtake the earlier ones. A thread that is pinned
// already pays one cheap system call for each Flush; any other pays three.
type cpuHold struct {
	cpu      int
	chosen   bool
	allowed  unix.CPUSet // the thread's own CPUs, as take found them
	narrowed bool
}

// take moves the calling thread to the socket's CPU, until release. That is the CPU of
// the first send, unless the caller has since been barred from it.
func (h *cpuHold) take() {
	runtime.LockOSThread()
	if err := unix.SchedGetaffinity(0, &h.allowed); err != nil {
		return
	}
	if !h.chosen || !h.allowed.IsSet(h.cpu) {
		h.cpu = currentCPU()
		h.chosen = true
	}
	if h.allowed.Count() > 1 {
		var only unix.CPUSet
		only.Set(h.cpu)
		h.narrowed = unix.SchedSetaffinity(0, &only) == nil
	}
}

func (h *cpuHold) release() {
	if h.narrowed {
		_ = unix.SchedSetaffinity(0, &h.allowed) // it has the CPU that we run on, so it is valid
		h.narrowed = false
	}
	runtime.UnlockOSThread()
}

func currentCPU() int {
	var cpu uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return int(cpu)
}
