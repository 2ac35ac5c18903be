// Package hub is the part of a Link that is the same for every backend: the arena of transmit
// buffers, who has claimed which frames, the hand-over of frames that arrived on another queue,
// and sleeping until there is something to do. A backend provides a Queue for each port.
package hub

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/wire"
	"github.com/rocegen/rocegen/internal/simd"
)

// Filter is told of claims, so that it can keep other frames away early.
type Filter interface {
	Claim(c datapath.Claim) error
	Release(c datapath.Claim)
	// Divert takes the datagrams for a destination from the host, until Restore.
	Divert(to netip.AddrPort) error
	Restore(to netip.AddrPort)
	// DivertAdmitted takes a flow from the host once its datagrams have reached the socket.
	DivertAdmitted(to netip.AddrPort, socket int) (datapath.Admission, error)
}

// CopyQueue is a queue that has copies of frames from any NIC queue.
type CopyQueue interface {
	Queue
	// Queues returns the NIC queue of each frame of the last Receive.
	Queues() []int
}

// Config lists the parts of a Hub. The hub closes them.
type Config struct {
	Info      datapath.Info
	Addresses []netip.Addr
	// Queues become the ports.
	Queues []Queue
	// Listeners are the NIC queues without a port, which only receive. One goroutine
	// serves them all.
	Listeners []Queue
	// Origins is set if there is one listener for many NIC queues. It returns the queue
	// of each frame of that listener's last Receive.
	Origins func() []int
	// Screen, if set, judges the connect requests.
	Screen datapath.Screen
	// Requests is set if those come through no other queue. NICQueues then has the NIC queue
	// of each port, as Requests numbers them.
	Requests  CopyQueue
	NICQueues []int
	// RxBuffers is the most frames that can wait in a queue.
	RxBuffers int
	// LargestFrame is the longest frame that a port agrees to send, or 0 for
	// LargestFrame.
	LargestFrame int
	// Filter and Status may be nil.
	Filter Filter
	Status func() error
	// Closers run last, in order.
	Closers []func() error
}

// Hub implements datapath.Link.
type Hub struct {
	config Config
	ports  []*port
	// many holds the addresses if there are too many to go through for each run of frames.
	many map[netip.Addr]bool

	mutex  sync.RWMutex
	owners map[datapath.Claim][]*port

	diversion atomic.Pointer[diversion]

	listenerDrops  atomic.Uint64
	viaOtherQueues atomic.Uint64
	stop           waker
	listening      sync.WaitGroup
	closeOnce      sync.Once
}

// New starts a hub. On an error it has closed the parts.
func New(c Config) (*Hub, error) {
	c.LargestFrame = cmp.Or(c.LargestFrame, LargestFrame)
	h := &Hub{config: c, owners: map[datapath.Claim][]*port{}}
	h.setAddresses(c.Addresses)
	err := h.stop.open()
	for _, queue := range c.Queues {
		p := &port{Queue: queue, hub: h}
		p.deliver = p.put
		err = errors.Join(err, p.waker.open())
		h.ports = append(h.ports, p)
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	if len(c.listeners()) > 0 {
		h.listening.Go(h.listen)
	}
	return h, nil
}

// Info implements datapath.Link.
func (h *Hub) Info() datapath.Info { return h.config.Info }

// Ports implements datapath.Link.
func (h *Hub) Ports() []datapath.Port {
	ports := make([]datapath.Port, len(h.ports))
	for i, p := range h.ports {
		ports[i] = p
	}
	return ports
}

// Close implements datapath.Link.
func (h *Hub) Close() (err error) {
	h.closeOnce.Do(func() {
		h.stop.wake()
		h.listening.Wait()
		h.stop.close()
		for _, p := range h.ports {
			p.waker.close()
		}
		err = h.config.Close()
		for _, p := range h.ports {
			p.inbox.take(&p.taken)
			p.taken.returnBlocks()
		}
	})
	return err
}

// Close closes the parts, for a backend that fails before it has a hub.
func (c *Config) Close() error {
	// The kernel waits for an RCU grace period to close a socket, and they can share one.
	queues := slices.Concat(c.Queues, c.listeners())
	failures := make([]error, len(queues))
	var closing sync.WaitGroup
	for i, queue := range queues {
		closing.Go(func() { failures[i] = queue.Close() })
	}
	closing.Wait()
	err := errors.Join(failures...)
	for _, closer := range c.Closers {
		err = errors.Join(err, closer())
	}
	return err
}

// listeners returns the queues that no port reads.
func (c *Config) listeners() []Queue {
	if c.Requests == nil {
		return c.Listeners
	}
	return append(slices.Clip(c.Listeners), c.Requests)
}

func (h *Hub) claim(p *port, c datapath.Claim) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	owners := h.owners[c]
	if len(owners) > 0 && (!c.Shared() || slices.Contains(owners, p)) {
		return fmt.Errorf("the claim on %v is %w", c, datapath.ErrBusy)
	}
	if len(owners) == 0 && h.config.Filter != nil {
		if err := h.config.Filter.Claim(c); err != nil {
			return err
		}
	}
	h.owners[c] = append(owners, p)
	return nil
}

func (h *Hub) release(p *port, c datapath.Claim) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.owners[c] = slices.DeleteFunc(h.owners[c], func(owner *port) bool { return owner == p })
	if len(h.owners[c]) > 0 {
		return
	}
	delete(h.owners, c)
	if h.config.Filter != nil {
		h.config.Filter.Release(c)
	}
}

// Deliver copies frames that arrived on no port's own queue to their owners.
// Frames of shared claims are spread over the owners by source.
func (h *Hub) Deliver(frames [][]byte, source int) { h.sort(frames, nil, source, nil) }

// DeliverAll is Deliver for each of some hubs. Frames mostly have one destination, and those hubs
// that do not receive on it then need not look at them, but for the first.
func DeliverAll(hubs []*Hub, frames [][]byte, source int) {
	var only netip.Addr
	for _, h := range hubs {
		if !only.IsValid() || h.receivesOn(only) {
			_, only = h.sort(frames, nil, source, nil)
		}
	}
}

// steering is what decides the port of a frame.
type steering struct {
	dst           netip.Addr
	first, second datapath.Claim
}

// sort hands over the frames that other ports own, and returns those of home, in the memory of frames.
// home is the port on whose queue they arrived, or nil. only is their destination, if all have the same.
// Frames in a block are lent, and with nil they are copied.
func (h *Hub) sort(frames [][]byte, home *port, source int, block *Block) (kept [][]byte, only netip.Addr) {
	if d := h.diversion.Load(); d != nil {
		d.handOver(frames)
	}
	kept = frames[:0]
	var last steering
	var owner, locked *port // of the last run; whose inbox we hold
	h.mutex.RLock()
	defer h.mutex.RUnlock()
	for rest := frames; len(rest) > 0; {
		var s steering
		s.dst, s.first, s.second = datapath.Classify(rest[0])
		if len(rest) == len(frames) {
			only = s.dst
		} else if s.dst != only {
			only = netip.Addr{}
		}
		if s != last {
			last, owner = s, h.owner(&s, home, source)
		}
		run := rest[:runLen(rest)]
		rest = rest[len(run):]
		screened := s.first == datapath.ClaimRequests() && h.config.Screen != nil
		switch {
		case owner == nil || screened && !h.config.Screen(run[0], owner.deliver):
		case owner == home:
			kept = append(kept, run...)
		default:
			if locked != owner { // one lock for a run of frames
				locked.unlockInbox()
				locked = owner
				locked.inbox.mutex.Lock()
			}
			locked.inbox.add(run, block)
		}
	}
	locked.unlockInbox()
	return kept, only
}

func (h *Hub) receivesOn(addr netip.Addr) bool {
	if h.many != nil {
		return h.many[addr]
	}
	return slices.Contains(h.config.Addresses, addr)
}

// runLen returns how many frames, from the first, surely have the same claims.
func runLen(frames [][]byte) int {
	mask := wire.SteeringMask(frames[0])
	if mask == nil {
		return 1
	}
	return 1 + simd.Matching(frames[1:], math.MaxInt32, frames[0], 0, mask)
}

// owner returns the port that gets a frame, or nil.
func (h *Hub) owner(s *steering, home *port, source int) *port {
	if !h.receivesOn(s.dst) {
		return nil
	}
	for _, c := range [...]datapath.Claim{s.first, s.second, datapath.ClaimRest()} {
		owners := h.owners[c]
		if slices.Contains(owners, home) {
			return home
		}
		if len(owners) > 0 {
			return owners[source%len(owners)]
		}
	}
	return nil
}

// ViaOtherQueues implements datapath.Listener.
func (h *Hub) ViaOtherQueues() uint64 { return h.viaOtherQueues.Load() }

// deliverHeard delivers the frames of a listener.
func (h *Hub) deliverHeard(frames [][]byte, listener int) {
	h.viaOtherQueues.Add(uint64(len(frames)))
	if h.config.Origins == nil {
		h.Deliver(frames, listener)
		return
	}
	for origins := h.config.Origins(); len(origins) > 0; {
		n := 1
		for n < len(origins) && origins[n] == origins[0] {
			n++
		}
		h.Deliver(frames[:n], origins[0])
		frames = frames[n:]
		origins = origins[n:]
	}
}

// deliverRequests hands each connect request to the port of its NIC queue, where the
// connection's data will arrive too.
func (h *Hub) deliverRequests(frames [][]byte) {
	for i, queue := range h.config.Requests.Queues() {
		var home *port
		if at := slices.Index(h.config.NICQueues, queue); at >= 0 {
			home = h.ports[at]
		}
		kept, _ := h.sort(frames[i:i+1], home, queue, nil)
		for _, frame := range kept {
			home.put(frame)
		}
	}
}

// listen serves the queues that no port sends on.
func (h *Hub) listen() {
	listeners := h.config.listeners()
	fds := make([]unix.PollFd, len(listeners))
	for i, queue := range listeners {
		fds[i] = unix.PollFd{Fd: int32(queue.FD()), Events: unix.POLLIN}
	}
	fds = append(fds, unix.PollFd{}) // for the waker
	dropped := make([]uint64, len(listeners))
	receive := func(i int) (n int) {
		frames := listeners[i].Receive()
		n = len(frames)
		if i < len(h.config.Listeners) {
			h.deliverHeard(frames, i)
		} else {
			h.deliverRequests(frames)
		}
		total := listeners[i].Counters().RxDropped
		h.listenerDrops.Add(total - dropped[i])
		dropped[i] = total
		return n
	}
	for !h.stop.wait(fds, forever) {
		for i := range listeners {
			if fds[i].Revents != 0 {
				receive(i)
			}
		}
	}
	// Datagrams that were taken from the host have nowhere else to go.
	const mostBatches = 4096
	for i := 0; i < len(listeners) && h.diversion.Load() != nil; i++ {
		for batches := 0; batches < mostBatches && receive(i) > 0; {
			batches++
		}
	}
}
