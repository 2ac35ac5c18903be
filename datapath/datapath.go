// Package datapath moves Ethernet frames in batches, through buffers that it lends.
// It is the boundary between rocegen's protocol code and the ways of reaching a wire,
// and a program can use it to send and receive frames of its own.
//
// Three packages open a [Link]: xdp with AF_XDP sockets, packet with AF_PACKET
// sockets, and memory inside the process, with no privileges. Package trace logs and
// records what passes. A sender or a collector takes any Link, a program's own included.
//
// A Link is one interface. It hears every RX queue, because the NIC chooses where a
// reply lands, and hands each frame to the [Port] that claimed it. A Port is one TX
// queue and an inbox. It sends any Ethernet frame, and receives RoCEv2 frames.
//
// # Who owns a buffer
//
// All buffers belong to the Link, which lends them:
//
//   - A transmit buffer is the caller's from Reserve until Commit or the next
//     Reserve. After Commit it is the device's, until Flush finds that the device has
//     read it. That says nothing about delivery.
//   - A received frame is the caller's until the port's next Receive.
//   - Close ends every loan, and may unmap the memory. Copy what has to last.
//
// # Compatibility
//
// The interfaces will not gain methods, so a program may implement or wrap them. The
// structs may gain fields, so write their literals with field names.
package datapath

import (
	"errors"
	"time"
)

// Slack is how many bytes past the end of its frame every slot has. The caller may
// overwrite them, as wide stores do, and they are not sent.
const Slack = 20

// FullBatch is the fewest frames that Receive returns while more are waiting.
const FullBatch = 64

// Slots is a row of transmit buffers, Stride bytes apart. That is at least 128.
type Slots struct {
	Mem    []byte
	Stride int
}

// Len returns the number of slots.
func (s Slots) Len() int {
	if s.Stride == 0 {
		return 0
	}
	return len(s.Mem) / s.Stride
}

// At returns slot i. Its frame starts at its first byte.
func (s Slots) At(i int) []byte { return s.Mem[i*s.Stride : (i+1)*s.Stride : (i+1)*s.Stride] }

// Port sends on one queue, and receives what it claimed, wherever that arrived. One
// goroutine at a time may use it; any goroutine may call Wake and Status.
type Port interface {
	// Reserve lends up to n slots for frames of size bytes each: fewer, or none, if
	// the device is behind. The slots hold old bytes. A second Reserve takes back what
	// was not committed.
	//
	// size counts from the Ethernet header, without the frame check sequence. A size
	// that the link cannot send gets no slots, and Flush fails from then on.
	Reserve(n, size int) Slots
	// Commit queues the first n of the slots that were reserved last, and ends the
	// loan of them all. Call it at most once for each Reserve. Frames leave in the
	// order in which they were committed.
	Commit(n int)
	// Flush hands the queued frames to the device, without blocking. It returns how
	// many buffers the device has not finished with; call it until that is 0.
	// Frames stay queued on ErrLinkDown; other errors are final.
	Flush() (pending int, err error)
	// Receive returns frames that have arrived, without blocking. They are valid, and
	// the caller may change them, until the next Receive. A VLAN tag may have been
	// taken off.
	//
	// Fewer than FullBatch frames mean that none is left of those that had reached
	// the port before the call. A frame that lands on another port's queue reaches
	// this one only when that port receives, so call Receive on every port of a link.
	Receive() [][]byte
	// Counters may cost a system call.
	Counters() Counters

	// Claim asks for frames. Unclaimed frames stay with the host. The error matches
	// ErrBusy if this port holds the claim, or another does and it cannot be shared.
	Claim(c Claim) error
	// Release gives up a claim, if this port holds it. Frames that had already
	// reached the port may still be received.
	Release(c Claim)
	// Claimed reports whether any port of the link holds the claim.
	Claimed(c Claim) bool

	// Wait sleeps until a frame may have arrived, Wake is called or the time is up.
	// It may end early for no reason.
	Wait(timeout time.Duration)
	// Wake ends the present Wait, or else the next.
	Wake()
	// Status returns nil, or an error that matches ErrLinkDown or ErrLinkGone. It is
	// cheap.
	Status() error
}

// Link is an open interface.
type Link interface {
	// Ports returns the ports, in the order of the queues that were asked for.
	Ports() []Port
	Info() Info
	// Close gives the interface back to the host, and drops frames that are still
	// queued. No call of a port may be running, but for Wake and Status.
	//
	// Afterwards the ports, their slots and their frames must not be used, except
	// that Wake does nothing and Status keeps its last answer. Info still works, and
	// a second Close returns nil.
	Close() error
}

// Listener is a Link that also receives on NIC queues that have no port.
type Listener interface {
	// ViaOtherQueues returns how many frames have come in that way. Any goroutine may call
	// it, also after Close.
	ViaOtherQueues() uint64
}

// Mode is how frames reach the device.
type Mode string

// The modes. More may come.
const (
	ModeZeroCopy Mode = "zerocopy" // AF_XDP, and the NIC reads the slots themselves
	ModeCopy     Mode = "copy"     // AF_XDP, and the kernel copies each frame
	ModePacket   Mode = "packet"   // AF_PACKET
	ModeNull     Mode = "null"     // frames are discarded
	ModeMemory   Mode = "memory"   // frames stay in the process
)

// Info says what runs. Mode is the kernel's answer, not what was asked for.
type Info struct {
	Backend string
	Mode    Mode
}

// Counters count a port's frames at the boundary with the kernel, since the link was
// opened. Drops on queues that have no port are counted by the first port.
type Counters struct {
	TxFrames  uint64 // handed over and completed
	TxDropped uint64 // of those, how many the kernel or driver dropped
	RxFrames  uint64 // returned by Receive
	RxDropped uint64 // lost because a ring or an inbox was full
}

// Add adds d to c. A sum over ports that is made with it includes any counter that a
// later version brings.
func (c *Counters) Add(d Counters) {
	c.TxFrames += d.TxFrames
	c.TxDropped += d.TxDropped
	c.RxFrames += d.RxFrames
	c.RxDropped += d.RxDropped
}

// The errors that callers tell apart, with errors.Is.
var (
	// ErrLinkDown says that the interface is down or has no carrier, which may pass.
	ErrLinkDown = errors.New("the link is down")
	// ErrLinkGone says that the interface no longer exists.
	ErrLinkGone = errors.New("the interface was removed")
	// ErrPermission says that the process lacks a capability or locked memory.
	ErrPermission = errors.New("missing privileges")
	// ErrBusy says that a queue, the XDP hook or a claim has another owner.
	ErrBusy = errors.New("in use")
	// ErrNoZeroCopy says that zero-copy mode was required and the driver refused it.
	ErrNoZeroCopy = errors.New("zero-copy was not granted")
)
