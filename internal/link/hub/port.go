package hub

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/link"
)

// port implements datapath.Port.
type port struct {
	link.Queue
	hub      *Hub
	received uint64
	frames   [][]byte
	taken    batch
	fds      [2]unix.PollFd

	_     [64]byte // other goroutines write what follows
	inbox inbox
	bell  bell
	_     [64]byte
}

// batch is frames laid end to end.
type batch struct {
	bytes []byte
	ends  []int
}

// inbox collects frames from other queues. The port swaps the whole batch for
// an empty one, so the lock is taken once a batch on either side.
type inbox struct {
	mutex sync.Mutex
	batch
	filled  atomic.Bool
	dropped atomic.Uint64
}

func (in *inbox) add(frame []byte) {
	const mostBytes, mostFrames = 8 << 20, 1 << 16
	if len(in.bytes)+len(frame) > mostBytes || len(in.ends) == mostFrames {
		in.dropped.Add(1)
		return
	}
	in.bytes = append(in.bytes, frame...)
	in.ends = append(in.ends, len(in.bytes))
}

// unlockInbox ends a run of inbox.add. It does nothing on a nil port.
func (p *port) unlockInbox() {
	if p != nil {
		p.inbox.filled.Store(true)
		p.inbox.mutex.Unlock()
		p.bell.ring()
	}
}

func (p *port) Receive() [][]byte {
	frames := p.Queue.Receive()
	if len(frames) > 0 {
		frames = p.hub.sort(frames, p, 0)
	}
	if p.inbox.filled.Load() {
		p.inbox.mutex.Lock()
		p.taken, p.inbox.batch = p.inbox.batch, batch{p.taken.bytes[:0], p.taken.ends[:0]}
		p.inbox.filled.Store(false)
		p.inbox.mutex.Unlock()
		p.frames = append(p.frames[:0], frames...)
		start := 0
		for _, end := range p.taken.ends {
			p.frames, start = append(p.frames, p.taken.bytes[start:end:end]), end
		}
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
func (p *port) Wake()                        { p.bell.ring() }

func (p *port) Claimed(c datapath.Claim) bool {
	p.hub.mutex.RLock()
	defer p.hub.mutex.RUnlock()
	return len(p.hub.owners[c]) > 0
}

func (p *port) Wait(timeout time.Duration) {
	p.fds[0] = unix.PollFd{Fd: int32(p.FD()), Events: unix.POLLIN}
	p.bell.wait(p.fds[:], max(0, timeout))
}

func (p *port) Status() error {
	if p.hub.config.Status == nil {
		return nil
	}
	return p.hub.config.Status()
}
