package hub

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/wire"
)

// port implements datapath.Port.
type port struct {
	Queue
	hub      *Hub
	received uint64
	badSize  error      // for the next Flush to return
	frames   [][]byte   // what Receive returned, if that had to be put together
	gathered heldFrames // from the port's own queue
	taken    heldFrames // from the inbox
	fds      [2]unix.PollFd
	deliver  func(frame []byte) // put, bound once

	_     [64]byte // other goroutines write what follows
	inbox inbox
	waker waker
	_     [64]byte
}

// unlockInbox ends a run of inbox.add. It does nothing on a nil port.
func (p *port) unlockInbox() {
	if p != nil {
		if !p.inbox.filled.Load() {
			p.inbox.filled.Store(true)
		}
		p.inbox.mutex.Unlock()
		p.waker.wake()
	}
}

// put copies one frame into the inbox.
func (p *port) put(frame []byte) {
	p.inbox.mutex.Lock()
	p.inbox.add([][]byte{frame}, nil)
	p.unlockInbox()
}

func (p *port) Reserve(n, size int) datapath.Slots {
	if largest := p.hub.config.LargestFrame; size < wire.EthernetLen || size > largest {
		p.badSize = fmt.Errorf("slots were reserved for frames of %d bytes, and this link sends %d to %d",
			size, wire.EthernetLen, largest)
		return datapath.Slots{}
	}
	return p.Queue.Reserve(n, size)
}

func (p *port) Flush() (pending int, err error) {
	pending, err = p.Queue.Flush()
	if p.badSize != nil {
		return pending, p.badSize
	}
	return pending, err
}

// receiveOwn returns the port's frames from its own queue, and hands the others over.
func (p *port) receiveOwn() [][]byte {
	arrived := p.Queue.Receive()
	if len(arrived) == 0 {
		return nil
	}
	kept, _ := p.hub.sort(arrived, p, 0, nil)
	if len(arrived) < datapath.FullBatch || len(kept) >= datapath.FullBatch {
		return kept
	}
	// Sorting has made a short batch of a full one, which would say that nothing is
	// left. So the port reads on, and copies what the next Receive would take back.
	// After a ring's worth it has seen all that was there at the start.
	p.gathered.reset()
	for seen := len(arrived); ; seen += len(arrived) {
		p.gathered.add(kept)
		drained := len(arrived) < datapath.FullBatch || seen >= p.hub.config.RxBuffers
		if drained || p.gathered.count >= datapath.FullBatch {
			break
		}
		arrived = p.Queue.Receive()
		kept, _ = p.hub.sort(arrived, p, 0, nil)
	}
	p.frames = p.gathered.handOut(p.frames[:0], p.gathered.count)
	return p.frames
}

func (p *port) Receive() [][]byte {
	frames := p.receiveOwn()
	if p.taken.count == 0 {
		p.taken.returnBlocks()
		if p.inbox.filled.Load() {
			p.inbox.take(&p.taken)
		}
	}
	if n := p.taken.count; n > 0 {
		// A long backlog goes out in pieces, so that the first are answered while the
		// sender goes on. No piece is short, as more may have come meanwhile.
		const piece = 256
		if n >= piece+datapath.FullBatch {
			n = piece
		}
		p.frames = append(p.frames[:0], frames...)
		p.frames = p.taken.handOut(p.frames, n)
		frames = p.frames
	}
	p.received += uint64(len(frames))
	return frames
}

func (p *port) Counters() datapath.Counters {
	c := p.Queue.Counters()
	c.RxFrames = p.received
	c.RxDropped += p.inbox.dropped.Load()
	if p == p.hub.ports[0] {
		c.RxDropped += p.hub.listenerDrops.Load()
	}
	return c
}

func (p *port) Claim(c datapath.Claim) error { return p.hub.claim(p, c) }
func (p *port) Release(c datapath.Claim)     { p.hub.release(p, c) }
func (p *port) Wake()                        { p.waker.wake() }

func (p *port) Claimed(c datapath.Claim) bool {
	p.hub.mutex.RLock()
	defer p.hub.mutex.RUnlock()
	return len(p.hub.owners[c]) > 0
}

func (p *port) Wait(timeout time.Duration) {
	if p.taken.count > 0 {
		return
	}
	p.fds[0] = unix.PollFd{Fd: int32(p.FD()), Events: unix.POLLIN}
	p.waker.wait(p.fds[:], max(0, timeout))
}

func (p *port) Status() error {
	if p.hub.config.Status == nil {
		return nil
	}
	return p.hub.config.Status()
}
