// Package datapath owns the boundary between the protocol code and the ways of
// moving Ethernet frames. Nothing below it knows the roce packages.
//
// A [Link] is one interface. It hears every RX queue, because the NIC chooses
// where a reply lands, and hands each frame to the [Port] that claimed it. A
// Port is one TX queue and an inbox, used by one goroutine. A frame's journey
// out is Reserve, fill in place, Commit, Flush; its buffer comes back when the
// device has read it, which says nothing about delivery.
//
// A back end implements [Queue]; package hub makes a Link out of queues.
package datapath

import (
	"errors"
	"time"
)

// Slack is how many bytes past the end of its frame every slot has.
const Slack = 20

// Slots is a row of transmit buffers, Stride bytes apart.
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

// At returns slot i.
func (s Slots) At(i int) []byte { return s.Mem[i*s.Stride : (i+1)*s.Stride : (i+1)*s.Stride] }

// Frames moves batches of frames. Its methods belong to one goroutine.
type Frames interface {
	// Reserve lends up to n slots for frames of size bytes each: fewer, or none,
	// if the device is behind. The slots hold old bytes. A second Reserve takes
	// back what was not committed.
	Reserve(n, size int) Slots
	// Commit queues the first n of the slots that were reserved last. The caller
	// may not touch them afterwards.
	Commit(n int)
	// Flush hands the queued frames to the device, without blocking. It returns
	// how many buffers the device has not finished with; call it until that is 0.
	// Frames stay queued on ErrLinkDown; other errors are final.
	Flush() (pending int, err error)
	// Receive returns the frames that have arrived, without blocking. They are
	// valid, and the caller may change them, until the next Receive.
	Receive() [][]byte
	// Counters may cost a system call.
	Counters() Counters
}

// Port is a Queue that receives what it claimed, wherever that arrived. It must
// not be used once its Link is closed, except for Wake.
type Port interface {
	Frames
	// Claim asks for frames. Unclaimed frames stay with the host.
	Claim(c Claim) error
	Release(c Claim)
	// Claimed reports whether any port of the link holds the claim.
	Claimed(c Claim) bool
	// Wait sleeps until a frame may have arrived, Wake is called or the time is up.
	Wait(timeout time.Duration)
	// Wake ends the present Wait, or else the next. Any goroutine may call it.
	Wake()
	// Status returns nil, ErrLinkDown or ErrLinkGone. It is cheap, and any
	// goroutine may call it.
	Status() error
}

// Link is an open interface.
type Link interface {
	Ports() []Port
	Info() Info
	Close() error
}

// Mode is how frames reach the device.
type Mode string

// The modes.
const (
	ModeZeroCopy Mode = "zerocopy"
	ModeCopy     Mode = "copy"
	ModePacket   Mode = "packet"
	ModeNull     Mode = "null"
	ModeMemory   Mode = "memory"
)

// Info says what runs. Mode is the kernel's answer, not what was asked for.
type Info struct {
	Backend string
	Mode    Mode
}

// Counters count frames at the boundary with the kernel.
type Counters struct {
	TxFrames  uint64 // handed over and completed
	TxDropped uint64 // of those, how many the kernel or driver dropped
	RxFrames  uint64
	RxDropped uint64 // lost because a ring or an inbox was full
}

// Add adds d to c.
func (c *Counters) Add(d Counters) {
	c.TxFrames += d.TxFrames
	c.TxDropped += d.TxDropped
	c.RxFrames += d.RxFrames
	c.RxDropped += d.RxDropped
}

// The errors that callers tell apart.
var (
	ErrLinkDown   = errors.New("the link is down")
	ErrLinkGone   = errors.New("the interface was removed")
	ErrPermission = errors.New("missing privileges")
	ErrBusy       = errors.New("in use")
	ErrNoZeroCopy = errors.New("zero-copy was not granted")
)
