package rc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// Config sets up a Requester.
type Config struct {
	Transport Transport
	MTU       roce.MTU
	PSN       roce.PSN // the first to send
	// Window is the most frames in flight. With 0, Reliable sizes it from the
	// round trip and Tofino has none.
	Window int
	// Sharers is how many queue pairs share the path, if more than one.
	Sharers int
	// Outstanding is the most READs and atomics in flight.
	Outstanding int
	// Patience is how long frames are retried without any being acknowledged.
	Patience time.Duration
	// RoundTrip, if not 0, is a guess that serves until the first is measured.
	RoundTrip time.Duration
	// AckTimeout, if not 0, is the least wait for an ACK, and AckEvery the most frames between two with AckReq.
	AckTimeout time.Duration
	AckEvery   int
	// Stranger says that no handshake has shown the responder to be a whole RDMA stack.
	Stranger bool
	// ResponseOverhead is what a frame of a READ's response takes on the wire, beside its payload.
	ResponseOverhead int
	// Seed spreads the time-outs of sharers, which would else all resend at once.
	Seed uint32
	// DCQCN slows the requester down on congestion notifications.
	DCQCN bool
	// Pool may be shared between the requesters of one goroutine.
	Pool *Pool
}

// Counters tell what became of the data frames. Probes are not data. A READ counts
// as the frames of its response.
type Counters struct {
	Sent        uint64 // for the first time
	Acked       uint64 // known to be executed
	Lost        uint64 // known not to be executed
	Retransmits uint64
	NAKs        uint64 // of every kind
	RNRs        uint64
	Gaps        uint64 // times that the responder was found to wait for an earlier frame
	Timeouts    uint64
	CNPs        uint64
	Reads       uint64 // requests, repeats included
	Strays      uint64 // responses to frames that were never sent
	Overtaken   uint64 // those of them that were ACKs, as when another sender uses the queue pair
	// PayloadBytes is of the frames that are Sent. WireBytes is all that the data took on
	// the wire, with resent frames, preamble, FCS and gap; the owner adds what it sends.
	PayloadBytes, WireBytes uint64
}

// Add adds d to c.
func (c *Counters) Add(d *Counters) {
	c.Sent += d.Sent
	c.Acked += d.Acked
	c.Lost += d.Lost
	c.Retransmits += d.Retransmits
	c.NAKs += d.NAKs
	c.RNRs += d.RNRs
	c.Gaps += d.Gaps
	c.Timeouts += d.Timeouts
	c.CNPs += d.CNPs
	c.Reads += d.Reads
	c.Strays += d.Strays
	c.Overtaken += d.Overtaken
	c.PayloadBytes += d.PayloadBytes
	c.WireBytes += d.WireBytes
}

// Unconfirmed returns the frames that are neither known executed nor known lost.
func (c *Counters) Unconfirmed() uint64 { return c.Sent - c.Acked - c.Lost }

// Why a requester gives up. A fatal NAK is a *NAKError.
var (
	ErrNoAnswer   = errors.New("no acknowledgement")
	ErrNoProgress = errors.New("its ACKs show no progress")
	ErrNotReady   = errors.New("the responder has no receive posted")
)

// NAKError is a NAK after which the responder's queue pair is dead.
type NAKError struct {
	Syndrome roce.Syndrome
	PSN      roce.PSN
}

func (e *NAKError) Error() string { return fmt.Sprintf("%v at PSN %d", e.Syndrome, e.PSN) }

// Requester is the sending half of a queue pair.
type Requester struct {
	Counters
	// OnPost, if set, is called when work is posted to an idle queue.
	OnPost func()
	// OnLatency, if set, is handed the samples that Time asked for.
	OnLatency func(time.Duration)

	transport        Transport
	policy           policy
	mtu              roce.MTU
	outstanding      int
	ackEvery         int
	patience         time.Duration
	queue            sendQueue
	window           window
	timer            roundTrip
	congestion       congestion
	receives         receiveWindow
	spacing          spacing
	responseOverhead int
	err              error

	// PSNs are counted from base, so that they do not wrap.
	base  roce.PSN
	acked uint64 // the responder expects at least this one
	next  uint64
	high  uint64 // one past the highest ever sent

	asked          uint64 // one past the last frame that had AckReq
	askedAt        clock.Time
	progressAt     clock.Time // when acked last moved, or frames went out after a rest
	ackedAt        clock.Time
	timeoutAt      clock.Time
	holdUntil      clock.Time // after an RNR NAK
	retries        int        // time-outs since progressAt
	rnrs           int        // RNR NAKs since progressAt
	stripping      bool       // WRITEs go without their immediate data, as the responder posts no receive
	readGapAt      uint64     // acked+1 when we last went back for READ data
	wentBackTo     uint64     // acked+1 when a transport that does not resend last went back
	probe          probe
	echoes         bool       // the responder acknowledges a duplicate with its own PSN
	presumedLostTo uint64     // the end of the frames that a probe's answer has called lost
	sweeps         uint64     // that no acknowledged PSN has been set against yet
	doubtful       uint64     // frames whose PSN a sweep may have taken
	aimed          []roce.PSN // of the probes that Locate has aimed
	stopwatches    []stopwatch
	burst          Burst
	reads          readWindow
	slowness       slowness
	stranger       *stranger  // nil after a handshake
	astray         []roce.PSN // of the latest probes that were not aimed
	answeredAt     clock.Time // when any answer last came
}

// NewRequester returns a requester with nothing posted.
func NewRequester(c Config) *Requester {
	if c.Pool == nil {
		c.Pool = new(Pool)
	}
	const firstReads = 4
	r := &Requester{
		ackEvery:         cmp.Or(c.AckEvery, unbounded),
		reads:            readWindow{size: min(firstReads, max(1, c.Outstanding))},
		transport:        c.Transport,
		policy:           transports[c.Transport].policy,
		mtu:              c.MTU,
		outstanding:      max(1, c.Outstanding),
		patience:         c.Patience,
		base:             c.PSN,
		queue:            sendQueue{pool: c.Pool},
		window:           newWindow(c.Window, c.Sharers),
		timer:            roundTrip{guess: c.RoundTrip, floor: c.AckTimeout, spread: c.Sharers > 1, random: c.Seed},
		congestion:       congestion{enabled: c.DCQCN},
		receives:         newReceiveWindow(),
		responseOverhead: c.ResponseOverhead,
		timeoutAt:        clock.Never,
	}
	if c.Stranger {
		r.stranger = new(stranger)
	}
	return r
}

// Limits on the frames that wait to be sent, in one queue and in all those of a
// Pool, and on the blocks of one queue.
const (
	backlog     = 512
	poolBacklog = 4096
	maxChunks   = 512
)

// HasRoom reports whether the queue should be given more work now. That is only
// advice: work that is posted regardless is taken, and costs memory.
func (r *Requester) HasRoom() bool {
	q := &r.queue
	return r.err == nil && q.chunks < maxChunks && q.tail-q.pos < backlog && q.pool.waiting < poolBacklog &&
		(q.pool.held < MaxWindow+poolBacklog || r.window.fixed)
}

// MostWorkRequests returns the most work requests of a shape that one Reserve can take.
func MostWorkRequests(shape stamp.Shape) int { return chunkLen / shape.RecordLen() }

// Reserve posts n single-frame messages and returns their compact work requests, which the
// caller fills in before it calls the requester again. n is from 1 to
// MostWorkRequests, and the shape's size is at most the path MTU.
func (r *Requester) Reserve(shape stamp.Shape, n int) []byte {
	r.posting()
	return r.queue.reserve(shape, n)
}

// Post posts one message. Only a transport that resends takes a READ, or can
// mend a message that was lost in part.
func (r *Requester) Post(m *Message) {
	r.posting()
	w := r.queue.push()
	w.message = *m
	r.queue.extend(w, r.mtu.Frames(m.Length))
}

// PostWrites posts a WRITE of one frame for each of some addresses, at a fraction of the cost of Post.
// Their payloads have one length and lie end to end in data, which the requester holds.
func (r *Requester) PostWrites(addrs []uint64, data []byte) {
	r.posting()
	w := r.queue.push()
	w.message = Message{Length: len(data) / len(addrs), Data: data}
	w.addrs = append(w.addrs, addrs...)
	r.queue.extend(w, len(addrs))
}

// Signal makes the WRITE that was just posted, or reserved and filled without Repeat, carry
// immediate data. A FETCH_ADD cannot, so an empty WRITE follows it.
func (r *Requester) Signal(immediate uint32) {
	if r.stripping {
		return
	}
	q := &r.queue
	w := q.at(q.count - 1)
	if w.wrs == nil {
		w.message.HasImmediate, w.message.Immediate = true, immediate
		return
	}
	m := Message{HasImmediate: true, Immediate: immediate}
	if !w.isAtomic() {
		var p roce.Packet
		w.shape.Expand(&p, w.wrs[len(w.wrs)-w.shape.RecordLen():], 0, nil)
		m.Addr = p.RETH.Addr
		m.Length = len(p.Payload)
		m.Data = slices.Clone(p.Payload)
		r.cut(q.tail - 1)
	}
	r.Post(&m)
}

// Abandon forgets the frames that have never been sent. It reports whether that
// breaks off a message, after which nothing may be posted. A READ is never broken off.
func (r *Requester) Abandon() (broken bool) {
	q := &r.queue
	end := q.tail - r.Unsent()
	for i := range q.count {
		if w := q.at(i); !w.isRun() && w.first < end && end < w.end {
			broken = true
		}
	}
	r.cut(end)
	return broken
}

// Restore puts back the counts from before some work that is not to be counted.
func (r *Requester) Restore(c Counters, ackedAt clock.Time) {
	r.Counters = c
	r.ackedAt = ackedAt
}

// Posted returns how many frames have been posted, less those that were abandoned.
func (r *Requester) Posted() uint64 { return r.queue.tail }

// RoundTrip returns a time within which nearly every answer comes.
func (r *Requester) RoundTrip() time.Duration { return r.timer.longest() }

func (r *Requester) cut(end uint64) {
	r.queue.cut(end)
	r.retire()
}

// retire forgets the work that the policy will not send again.
func (r *Requester) retire() {
	from, _ := r.policy.kept(r)
	if r.queue.pos < from { // it went back for frames that have since been acknowledged
		r.queue.seek(from)
	}
	r.queue.retire(from)
}

func (r *Requester) posting() {
	if r.queue.pos == r.queue.tail && r.OnPost != nil {
		r.OnPost()
	}
}

// Err returns why the requester has given up, or nil.
func (r *Requester) Err() error { return r.err }

// MTU returns the path MTU.
func (r *Requester) MTU() roce.MTU { return r.mtu }

// PSN returns the PSN of the next frame.
func (r *Requester) PSN() roce.PSN { return r.psn(r.next) }

// Window returns the present size of Reliable's window.
func (r *Requester) Window() int { return r.window.size }

// AckedAt returns when a frame was last acknowledged.
func (r *Requester) AckedAt() clock.Time { return r.ackedAt }

// Unsent returns the number of posted frames that have never been sent.
func (r *Requester) Unsent() uint64 {
	_, to := r.policy.kept(r)
	return r.queue.tail - to
}

// Idle reports whether all work is sent and, unless Blind, its fate is known.
func (r *Requester) Idle() bool {
	return r.queue.count == 0 && r.next == r.acked && r.probe.purpose == noProbe
}

// SetTransport changes the transport of an idle requester.
func (r *Requester) SetTransport(t Transport) {
	r.transport = t
	r.policy = transports[t].policy
	r.high = r.next
	r.queue.pos = r.next
	r.queue.tail = r.next
	r.stopwatches = r.stopwatches[:0]
}

func (r *Requester) psn(count uint64) roce.PSN { return r.base.Add(int(count & roce.Mask24)) }
