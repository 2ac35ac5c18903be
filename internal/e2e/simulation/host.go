package simulation

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// Host is one attachment to a World, for one link. It implements
// datapath.Link and endpoint.Scheduler.
type Host struct {
	// Out is what happens to the frames that the host sends. A script may change it.
	Out *Wire
	// Tap, if set, is shown each frame that reaches the host, and drops it with false.
	Tap func(frame []byte) bool

	world     *World
	addresses []netip.Addr
	ports     []*port
	started   int // ports that have a worker
	owners    map[datapath.Claim][]*port
	killed    bool
}

// NewHost adds a host.
func (w *World) NewHost(out *Wire) *Host {
	h := &Host{Out: out, world: w, owners: map[datapath.Claim][]*port{}}
	w.hosts = append(w.hosts, h)
	return h
}

// Link returns the options of a node on the host.
func (h *Host) Link(address netip.Addr, queues int, more ...netip.Addr) scenario.Link {
	for range queues {
		h.ports = append(h.ports, &port{host: h, due: clock.Never})
	}
	h.addresses = append([]netip.Addr{address}, more...)
	link := scenario.Link{Datapath: h, Address: address, MTU: int(roce.MinMTU)}
	if len(more) > 0 {
		link.Sources = h.addresses
	}
	return link
}

// Kill cuts the host off, as the death of its process does. Its workers go on,
// so that a script can still read their counts and close them.
func (h *Host) Kill() { h.killed = true }

// Ports implements datapath.Link.
func (h *Host) Ports() (ports []datapath.Port) {
	for _, p := range h.ports {
		ports = append(ports, p)
	}
	return ports
}

// Info implements datapath.Link.
func (*Host) Info() datapath.Info {
	return datapath.Info{Backend: "simulation", Mode: datapath.ModeMemory}
}

// Close implements datapath.Link.
func (h *Host) Close() error {
	h.Kill()
	return nil
}

// Now implements endpoint.Scheduler.
func (h *Host) Now() clock.Time { return h.world.now }

// Seed implements endpoint.Scheduler.
func (h *Host) Seed() uint64 { return h.world.Random.Uint64() }

// Start implements endpoint.Scheduler. Workers start in the order of their ports.
func (h *Host) Start(w *endpoint.Worker) {
	h.ports[h.started].worker = w
	h.started++
}

// Await implements endpoint.Scheduler.
func (h *Host) Await(ctx context.Context, done <-chan struct{}) error {
	isDone := func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	}
	h.world.Until(func() bool { return isDone() || ctx.Err() != nil })
	if isDone() {
		return nil
	}
	return ctx.Err()
}

// wake gives every worker a turn. It stands in for Port.Wake, which the end of a
// context calls from a goroutine of its own, at a moment that no seed decides.
func (h *Host) wake() {
	for _, p := range h.ports {
		if p.worker != nil {
			p.due = h.world.now
		}
	}
}

func (h *Host) turn() {
	for _, p := range h.ports {
		if p.due > h.world.now {
			continue
		}
		next, running := p.worker.Poll(h.world.now)
		p.due = next
		if !running {
			p.worker = nil
		}
		if len(p.frames) > 0 { // handling them may have posted to another worker
			h.wake()
		}
	}
}

func (h *Host) due() clock.Time {
	due := clock.Never
	for _, p := range h.ports {
		due = min(due, p.due)
	}
	return due
}

// receive hands a frame to the port that has claimed it.
func (h *Host) receive(frame []byte) {
	to, first, second := datapath.Classify(frame)
	if h.killed || !slices.Contains(h.addresses, to) || h.Tap != nil && !h.Tap(frame) {
		return
	}
	for _, claim := range []datapath.Claim{first, second, datapath.ClaimRest()} {
		if owners := h.owners[claim]; len(owners) > 0 {
			// As with RSS, one source keeps to one queue.
			p := owners[int(frame[ethernetSource])%len(owners)]
			p.inbox = append(p.inbox, frame)
			h.wake()
			return
		}
	}
}

// ethernetSource is the offset of the last byte of the source MAC address.
const ethernetSource = 11

// port implements datapath.Port.
type port struct {
	host   *Host
	worker *endpoint.Worker // nil before it starts and after it stops
	due    clock.Time

	inbox, frames [][]byte
	slots         datapath.Slots
	size          int
}

// Reserve is often short of room, as a busy device is.
func (p *port) Reserve(n, size int) datapath.Slots {
	n = min(n, 1+p.host.world.Random.IntN(32))
	p.size = size
	p.slots.Stride = max(128, size+datapath.Slack)
	p.slots.Mem = slices.Grow(p.slots.Mem[:0], n*p.slots.Stride)[:n*p.slots.Stride]
	return p.slots
}

func (p *port) Commit(n int) {
	for i := 0; i < n && !p.host.killed; i++ {
		p.host.world.send(p.host.Out, slices.Clone(p.slots.At(i)[:p.size]))
	}
}

func (p *port) Receive() [][]byte {
	p.frames, p.inbox = p.inbox, p.frames[:0]
	return p.frames
}

func (p *port) Claim(c datapath.Claim) error {
	shared := c == datapath.ClaimRequests() || c == datapath.ClaimRest()
	if p.Claimed(c) && !shared {
		return datapath.ErrBusy
	}
	p.host.owners[c] = append(p.host.owners[c], p)
	return nil
}

func (p *port) Release(c datapath.Claim) {
	p.host.owners[c] = slices.DeleteFunc(p.host.owners[c], func(owner *port) bool { return owner == p })
}

func (p *port) Claimed(c datapath.Claim) bool { return len(p.host.owners[c]) > 0 }
func (*port) Flush() (pending int, err error) { return 0, nil }
func (*port) Counters() datapath.Counters     { return datapath.Counters{} }
func (*port) Status() error                   { return nil }
func (*port) Wait(time.Duration)              {}
func (*port) Wake()                           {}
