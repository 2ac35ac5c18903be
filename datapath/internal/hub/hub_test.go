package hub

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/wire"
	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/roce"
)

const ringSize = 2048

var own = netip.MustParseAddr("192.0.2.1")

// fakeQueue receives what the test gives it. As in a real ring, the frames of one
// Receive are overwritten at the next.
type fakeQueue struct {
	*idleQueue
	fd int

	mutex   sync.Mutex
	waiting [][]byte
	lent    [][]byte
	flood   []byte // if not nil, it arrives without end
	dropped uint64
	closes  int
}

func (q *fakeQueue) arrive(frames ...[]byte) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, frame := range frames {
		q.waiting = append(q.waiting, slices.Clone(frame))
	}
	_, _ = unix.Write(q.fd, one)
}

func (q *fakeQueue) Receive() [][]byte {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, frame := range q.lent {
		clear(frame)
	}
	for q.flood != nil && len(q.waiting) < Batch {
		q.waiting = append(q.waiting, slices.Clone(q.flood))
	}
	n := min(len(q.waiting), Batch)
	q.lent = q.waiting[:n]
	q.waiting = q.waiting[n:]
	if len(q.waiting) == 0 {
		_, _ = unix.Read(q.fd, make([]byte, 8))
	}
	return slices.Clone(q.lent)
}

func (q *fakeQueue) Counters() datapath.Counters {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return datapath.Counters{RxDropped: q.dropped}
}

func (q *fakeQueue) FD() int { return q.fd }

func (q *fakeQueue) Close() error {
	q.closes++
	return unix.Close(q.fd)
}

type fakeFilter struct {
	held    map[datapath.Claim]bool
	refusal error
}

func (f *fakeFilter) Claim(c datapath.Claim) error {
	f.held[c] = f.refusal == nil
	return f.refusal
}

func (f *fakeFilter) Release(c datapath.Claim) { f.held[c] = false }

func (f *fakeFilter) Divert(netip.AddrPort) error { return f.refusal }
func (*fakeFilter) Restore(netip.AddrPort)        {}

func (*fakeFilter) DivertAdmitted(netip.AddrPort, int) (datapath.Admission, error) {
	return nil, errors.ErrUnsupported
}

// rig is a hub with the ports a and b on queues 0 and 1, and a listener on queue 2.
type rig struct {
	*Hub
	a, b   datapath.Port
	queues [3]*fakeQueue
	filter fakeFilter
}

func newRig(t *testing.T, closers ...func() error) *rig {
	r := &rig{filter: fakeFilter{held: map[datapath.Claim]bool{}}}
	for i := range r.queues {
		fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		labtest.Check(t, err)
		r.queues[i] = &fakeQueue{idleQueue: newIdleQueue(), fd: fd}
	}
	h, err := New(Config{
		Addresses: []netip.Addr{own},
		Queues:    []Queue{r.queues[0], r.queues[1]},
		Listeners: []Queue{r.queues[2]},
		RxBuffers: ringSize,
		Filter:    &r.filter,
		Closers:   closers,
	})
	labtest.Check(t, err)
	t.Cleanup(func() { labtest.Check(t, h.Close()) })
	r.Hub = h
	r.a = h.Ports()[0]
	r.b = h.Ports()[1]
	return r
}

func encode(dst netip.Addr, p roce.Packet) []byte {
	return roce.Encode(nil, &roce.Flow{Src: dst, Dst: dst}, &p)
}

func data(qpn roce.QPN, psn int) []byte {
	return encode(own, roce.Packet{BTH: roce.BTH{Opcode: roce.SendOnly, DestQP: qpn, PSN: roce.PSN(psn)}})
}

func message(m cm.Message) []byte { return encode(own, m.Packet(0, new([cm.MessageLen]byte))) }

func expect(t *testing.T, port datapath.Port, want ...[]byte) {
	t.Helper()
	if got := port.Receive(); !slices.EqualFunc(got, want, slices.Equal) {
		t.Fatalf("received %d frames, not the %d that are due: %x", len(got), len(want), got)
	}
}

func TestAClaimHasOneOwnerUnlessItIsShared(t *testing.T) {
	for c, shared := range map[datapath.Claim]bool{
		datapath.ClaimQP(5):         false,
		datapath.ClaimConnection(5): false,
		datapath.ClaimRequests():    true,
		datapath.ClaimRest():        true,
	} {
		r := newRig(t)
		labtest.Check(t, r.a.Claim(c))
		if err := r.a.Claim(c); !errors.Is(err, datapath.ErrBusy) || !strings.Contains(err.Error(), c.String()) {
			t.Errorf("claiming %v twice gave %v", c, err)
		}
		if err := r.b.Claim(c); (err == nil) != shared {
			t.Errorf("%v for a second port gave %v", c, err)
		}
		r.b.Release(c)
		if !r.b.Claimed(c) || !r.filter.held[c] {
			t.Errorf("one port released another's claim on %v", c)
		}
		r.a.Release(c)
		if r.b.Claimed(c) || r.filter.held[c] {
			t.Errorf("the claim on %v outlived its owners", c)
		}
	}
}

func TestAClaimThatTheFilterRefusesIsNotHeld(t *testing.T) {
	r := newRig(t)
	r.filter.refusal = errors.New("the map is full")
	if err := r.a.Claim(datapath.ClaimQP(5)); !errors.Is(err, r.filter.refusal) || r.a.Claimed(datapath.ClaimQP(5)) {
		t.Errorf("the claim gave %v", err)
	}
}

func TestEachFrameGoesToItsBestClaim(t *testing.T) {
	r := newRig(t)
	labtest.Check(t, r.a.Claim(datapath.ClaimRest()))
	labtest.Check(t, r.a.Claim(datapath.ClaimConnection(7)))
	labtest.Check(t, r.b.Claim(datapath.ClaimQP(5)))
	byQP := message(cm.Message{Type: cm.DREQ, RemoteID: 8, RemoteQPN: 5})
	sameID := message(cm.Message{Type: cm.REP, RemoteID: 8}) // must not follow the DREQ before it
	byID := message(cm.Message{Type: cm.DREQ, RemoteID: 7, RemoteQPN: 5})
	cut := data(5, 3)[:46]
	elsewhere := encode(own.Next(), roce.Packet{BTH: roce.BTH{Opcode: roce.SendOnly, DestQP: 5}})
	r.queues[0].arrive(data(5, 1), data(6, 2), byQP, sameID, byID, cut, elsewhere, []byte{1, 2, 3}, data(5, 4))
	expect(t, r.a, data(6, 2), sameID, byID, cut)
	expect(t, r.a) // which overwrites the queue's buffers
	expect(t, r.b, data(5, 1), byQP, data(5, 4))
	if a, b := r.a.Counters(), r.b.Counters(); a.RxFrames != 4 || b.RxFrames != 3 {
		t.Errorf("%+v and %+v", a, b)
	}
}

func TestASharedClaimKeepsFramesWhereTheyArrive(t *testing.T) {
	r := newRig(t)
	labtest.Check(t, r.a.Claim(datapath.ClaimRest()))
	labtest.Check(t, r.b.Claim(datapath.ClaimRest()))
	r.queues[1].arrive(data(5, 1))
	r.Deliver([][]byte{data(5, 2)}, 0)
	r.Deliver([][]byte{data(5, 3)}, 1)
	expect(t, r.b, data(5, 1), data(5, 3))
	expect(t, r.a, data(5, 2))
}

func TestHandingOverDoesNotCutABatchShort(t *testing.T) {
	for _, oursEvery := range []int{1, 3, 10, 700} {
		r := newRig(t)
		labtest.Check(t, r.a.Claim(datapath.ClaimQP(5)))
		labtest.Check(t, r.b.Claim(datapath.ClaimQP(6)))
		var want, got [][]byte
		for n := range ringSize {
			if n%oursEvery == 0 {
				want = append(want, data(5, n))
				r.queues[0].arrive(data(5, n))
			} else {
				r.queues[0].arrive(data(6, n))
			}
		}
		r.Deliver([][]byte{data(5, ringSize)}, 0)
		for more := true; more; {
			frames := r.a.Receive()
			more = len(frames) >= datapath.FullBatch
			for _, frame := range frames {
				got = append(got, slices.Clone(frame))
			}
		}
		fromInbox := slices.IndexFunc(got, func(frame []byte) bool { return slices.Equal(frame, data(5, ringSize)) })
		if fromInbox < 0 || !slices.EqualFunc(slices.Delete(got, fromInbox, fromInbox+1), want, slices.Equal) {
			t.Errorf("one frame in %d: a short batch came after %d of %d", oursEvery, len(got), len(want)+1)
		}
	}
}

// receiveAll counts frames until a short batch says that none is left.
func receiveAll(p datapath.Port) (frames int) {
	for {
		n := len(p.Receive())
		frames += n
		if n < datapath.FullBatch {
			return frames
		}
	}
}

func TestAFloodForAnotherPortDoesNotHoldReceive(t *testing.T) {
	r := newRig(t)
	labtest.Check(t, r.b.Claim(datapath.ClaimQP(6)))
	r.queues[0].flood = data(6, 0)
	expect(t, r.a)
	if n := receiveAll(r.b); n != ringSize {
		t.Errorf("one Receive read %d frames of a ring of %d", n, ringSize)
	}
}

func TestAFullInboxCostsACounterAndThenRecovers(t *testing.T) {
	const extra = 10
	long := encode(own, roce.Packet{BTH: roce.BTH{Opcode: roce.SendOnly, DestQP: 5}, Payload: make([]byte, 4096)})
	for _, frame := range [][]byte{data(5, 0), long} {
		r := newRig(t)
		labtest.Check(t, r.b.Claim(datapath.ClaimQP(5)))
		room := min(inboxFrames, inboxBytes/len(frame))
		r.Deliver(slices.Repeat([][]byte{frame}, room+extra), 0)
		if n, c := receiveAll(r.b), r.b.Counters(); n != room || c.RxDropped != extra {
			t.Errorf("%d frames where %d fit, and %+v", n, room, c)
		}
		r.Deliver([][]byte{frame}, 0)
		expect(t, r.b, frame)
	}
}

func TestAListenerHandsOverAndItsDropsAreCounted(t *testing.T) {
	r := newRig(t)
	labtest.Check(t, r.b.Claim(datapath.ClaimQP(5)))
	r.queues[2].dropped = 3
	for psn := range 2 {
		r.queues[2].arrive(data(5, psn))
		labtest.Eventually(t, "the frame has come", func() bool { return len(r.b.Receive()) == 1 })
	}
	labtest.Check(t, r.Close()) // waits for the listener
	if a, b := r.a.Counters(), r.b.Counters(); a.RxDropped != 3 || b.RxDropped != 0 {
		t.Errorf("%+v and %+v", a, b)
	}
}

func TestWaitEndsForEachOfItsReasons(t *testing.T) {
	for name, cause := range map[string]func(r *rig){
		"Wake":          func(r *rig) { r.a.Wake() },
		"its own queue": func(r *rig) { r.queues[0].arrive(data(5, 0)) },
		"a listener":    func(r *rig) { r.queues[2].arrive(data(5, 0)) },
		"another port's": func(r *rig) {
			r.queues[1].arrive(data(5, 0))
			r.b.Receive()
		},
	} {
		for _, delay := range []time.Duration{0, 10 * time.Millisecond} {
			r := newRig(t)
			labtest.Check(t, r.a.Claim(datapath.ClaimQP(5)))
			var causing sync.WaitGroup
			causing.Go(func() {
				time.Sleep(delay)
				cause(r)
			})
			if delay == 0 {
				causing.Wait()
			}
			start := time.Now()
			r.a.Wait(time.Minute)
			causing.Wait()
			if time.Since(start) >= time.Minute {
				t.Fatalf("%s, after %v, did not end the Wait", name, delay)
			}
		}
	}
}

func TestOneWakeEndsOneWait(t *testing.T) {
	r := newRig(t)
	r.a.Wake()
	r.a.Wait(time.Minute)
	r.a.Wait(-1)                                                 // must not mean forever
	labtest.Eventually(t, "a Wait takes its time", func() bool { // a signal may end any one early
		start := time.Now()
		r.a.Wait(5 * time.Millisecond)
		return time.Since(start) >= 5*time.Millisecond
	})
}

func TestASizeThatCannotBeSentFailsFlush(t *testing.T) {
	for _, size := range []int{-100, 0, wire.EthernetLen - 1, LargestFrame + 1} {
		r := newRig(t)
		slots := r.a.Reserve(1, size)
		if _, err := r.a.Flush(); slots.Len() != 0 || err == nil || !strings.Contains(err.Error(), "14 to 16384") {
			t.Errorf("%d bytes gave %d slots and %v", size, slots.Len(), err)
		}
	}
}

func TestDivertTakesOneUDPPort(t *testing.T) {
	const port = 40040
	r := newRig(t)
	var taken []datapath.Datagram
	take := func(batch []datapath.Datagram) { taken = append(taken, batch...) }
	r.filter.refusal = errors.New("the map is full")
	if _, err := r.Divert([]netip.Addr{own}, port, take); !errors.Is(err, r.filter.refusal) {
		t.Errorf("a refused diversion gave %v", err)
	}
	r.filter.refusal = nil
	_, err := r.Divert([]netip.Addr{own}, port, take)
	labtest.Check(t, err)
	if _, err := r.Divert([]netip.Addr{own}, port+1, take); !errors.Is(err, datapath.ErrBusy) {
		t.Errorf("a second diversion gave %v", err)
	}
	labtest.Check(t, r.a.Claim(datapath.ClaimRest()))
	datagram := data(5, 0)
	copy(datagram[36:], []byte{port >> 8, port & 0xff})
	r.queues[0].arrive(datagram, data(5, 1))
	expect(t, r.a, data(5, 1))
	if len(taken) != 1 || !slices.Equal(taken[0].Payload, datagram[42:]) {
		t.Errorf("took %+v", taken)
	}
}

func TestCloseClosesEverythingOnce(t *testing.T) {
	failure := errors.New("cannot detach")
	var order []int
	closer := func(n int, err error) func() error {
		return func() error {
			order = append(order, n)
			return err
		}
	}
	r := newRig(t, closer(1, failure), closer(2, nil))
	if err := r.Close(); !errors.Is(err, failure) {
		t.Errorf("Close gave %v", err)
	}
	labtest.Check(t, r.Close())
	r.a.Wake()
	labtest.Check(t, r.a.Status())
	if !slices.Equal(order, []int{1, 2}) {
		t.Errorf("the closers ran as %v", order)
	}
	for i, queue := range r.queues {
		if queue.closes != 1 {
			t.Errorf("queue %d was closed %d times", i, queue.closes)
		}
	}
}

// slowQueue closes only when all of its group are closing, as sockets that share an RCU
// grace period do.
type slowQueue struct {
	*idleQueue
	closing *sync.WaitGroup
}

func (q slowQueue) Close() error {
	q.closing.Done()
	q.closing.Wait()
	return nil
}

func TestQueuesCloseTogether(t *testing.T) {
	var c Config
	var closing sync.WaitGroup
	for range 4 {
		closing.Add(1)
		c.Queues = append(c.Queues, slowQueue{closing: &closing})
	}
	closed := make(chan error, 1)
	go func() { closed <- c.Close() }()
	select {
	case err := <-closed:
		labtest.Check(t, err)
	case <-time.After(30 * time.Second):
		t.Fatal("they close one after the other")
	}
}

// idleQueue sends and receives nothing.
type idleQueue struct{ Arena }

func newIdleQueue() *idleQueue { return &idleQueue{NewHeapArena()} }

func (*idleQueue) Flush() (int, error)         { return 0, nil }
func (*idleQueue) Receive() [][]byte           { return nil }
func (*idleQueue) Counters() datapath.Counters { return datapath.Counters{} }
func (*idleQueue) Rings() trace.Rings          { return trace.Rings{} }
func (*idleQueue) FD() int                     { return -1 }
