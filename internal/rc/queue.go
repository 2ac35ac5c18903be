package rc

import (
	"math/bits"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// MaxMessage is the length of the longest message.
const MaxMessage = 1 << 30

// Operation is what a Message does.
type Operation uint8

// The operations of a Message. From Read on they fetch an answer. An atomic whose
// answer is of no interest is cheaper in compact form.
const (
	Write Operation = iota
	Send
	Read
	FetchAdd
	CompareSwap
)

// Message is a work request of any length. Small WRITEs are much cheaper as
// compact work requests, which Requester.Reserve posts.
type Message struct {
	Operation    Operation
	HasImmediate bool
	Immediate    uint32
	Addr         uint64
	Length       int
	// Data is the payload, or where a READ puts it. The requester holds it until
	// the message is complete. If it is nil the payload is Word repeated, as by
	// stamp.Fill, and what a READ brings is thrown away.
	// An atomic has a Length of 8, and puts the earlier value in Data, big-endian.
	Data []byte
	// Word is for an atomic the addend or the new value.
	Word    uint64
	Compare uint64
}

// chunkLen is the size of the blocks that hold work requests.
const chunkLen = 16384

// Pool lends blocks of work requests to the requesters of one goroutine. It hands out
// the block that came back last, which is still in the cache. The zero Pool is
// ready for use.
type Pool struct {
	free    [][]byte
	rings   [][]work // that idle queues have given back
	waiting int      // frames that are posted and have never been sent
	held    int      // frames that are posted and not retired
	// progressAt is when any of the requesters last had a frame acknowledged.
	progressAt clock.Time

	// payloads has the memory that Lend may use, by its sizeClass.
	payloads [bits.UintSize][][]byte
	segments [mostSegments]stamp.Segment // of the one burst that is being sent
}

// Full reports whether the requesters have enough frames waiting, without so many that are stuck.
func (p *Pool) Full(stuck int) bool { return p.waiting-stuck >= poolBacklog }

func (p *Pool) get() []byte {
	if len(p.free) == 0 {
		return make([]byte, 0, chunkLen)
	}
	chunk := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return chunk[:0]
}

// shortRing is the length of a ring that an idle queue keeps.
const shortRing = 2

// ring returns one of at least n works.
func (p *Pool) ring(n int) []work {
	if len(p.rings) == 0 || n == shortRing {
		return make([]work, n)
	}
	ring := p.rings[len(p.rings)-1]
	if p.rings = p.rings[:len(p.rings)-1]; len(ring) < n {
		return make([]work, n)
	}
	return ring
}

// work is one Message, a run of compact work requests of one shape, or a run of WRITEs that PostWrites
// took. Positions count frames from the first that was ever posted.
type work struct {
	first, end      uint64
	resourcesBefore uint64 // the responder resources of all work that was posted before
	wrs             []byte // nil for a Message
	shape           stamp.Shape
	message         Message
	addrs           []uint64 // of a run of WRITEs, which have the message's Length and share its Data
}

// isRun reports whether each frame is a message of its own.
func (w *work) isRun() bool { return w.wrs != nil || len(w.addrs) > 0 }

// fetches reports whether the work is complete only when its own answer has come.
func (w *work) fetches() bool { return w.wrs == nil && w.message.Operation >= Read }

func (w *work) isAtomic() bool { return w.wrs != nil && w.shape.Opcode.Is(roce.HasAtomicETH) }

// resources returns how many responder resources the frames before a position take, of this work and all before.
func (w *work) resources(pos uint64) uint64 {
	switch {
	case w.isAtomic():
		return w.resourcesBefore + pos - w.first
	case w.fetches() && pos == w.end:
		return w.resourcesBefore + 1
	}
	return w.resourcesBefore
}

// needsReceive reports whether the responder must have posted a receive for the work.
func (w *work) needsReceive() bool {
	if w.wrs != nil {
		return w.shape.Opcode.Is(roce.IsSend | roce.HasImmediate)
	}
	return w.message.Operation == Send || w.message.HasImmediate
}

// sendQueue is a ring of work, in the order posted.
type sendQueue struct {
	ring   []work // a power of two long
	short  []work // its first, while it has a longer one
	head   int
	count  int
	cursor int    // how many works from the head lie wholly before pos
	pos    uint64 // the next frame to send
	tail   uint64 // the next frame to post
	chunks int
	loans  []loan // oldest first
	pool   *Pool
}

func (q *sendQueue) at(i int) *work { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// fetchesAt reports whether a position is that of work which fetches an answer.
func (q *sendQueue) fetchesAt(pos uint64) bool {
	for i := range q.count {
		if w := q.at(i); pos < w.end {
			return w.fetches()
		}
	}
	return false
}

func (q *sendQueue) push() *work {
	if q.count == len(q.ring) {
		grown := q.pool.ring(max(shortRing, 2*q.count))
		for i := range q.count {
			grown[i] = *q.at(i)
		}
		clear(q.ring) // or two works would share the memory of their addrs
		if len(q.ring) == shortRing {
			q.short = q.ring
		}
		q.ring = grown
		q.head = 0
	}
	w := q.at(q.count)
	if q.count++; q.count > 1 {
		last := q.at(q.count - 2)
		w.resourcesBefore = last.resources(last.end)
	}
	w.first = q.tail
	w.end = q.tail
	w.wrs = nil
	w.addrs = w.addrs[:0]
	return w
}

// reserve adds n work requests to the last run if they fit, else to a new one.
func (q *sendQueue) reserve(shape stamp.Shape, n int) []byte {
	size := n * shape.RecordLen()
	var w *work
	if q.count > 0 {
		w = q.at(q.count - 1)
	}
	if w == nil || w.shape != shape || cap(w.wrs)-len(w.wrs) < size {
		w = q.push()
		w.shape = shape
		w.wrs = q.pool.get()
		q.chunks++
	}
	q.cursor = min(q.cursor, q.count-1)
	w.wrs = w.wrs[:len(w.wrs)+size]
	q.extend(w, n)
	return w.wrs[len(w.wrs)-size:]
}

// extend gives the last work n more frames.
func (q *sendQueue) extend(w *work, n int) {
	w.end += uint64(n)
	q.pool.waiting += n
	q.pool.held += n
	q.tail = w.end
}

// seek makes pos the next frame to send.
func (q *sendQueue) seek(pos uint64) {
	if pos < q.pos {
		q.cursor = 0
	}
	q.pos = pos
	for q.cursor < q.count && q.at(q.cursor).end <= pos {
		q.cursor++
	}
}

// retire forgets the work that ends at or before pos, which has been sent.
func (q *sendQueue) retire(pos uint64) {
	for q.count > 0 && q.at(0).end <= pos {
		q.pool.held -= int(q.at(0).end - q.at(0).first)
		q.release(q.at(0))
		q.head = (q.head + 1) & (len(q.ring) - 1)
		q.count--
		q.cursor--
	}
	if q.count == 0 && len(q.ring) > shortRing {
		q.pool.rings = append(q.pool.rings, q.ring)
		q.ring, q.head = q.short, 0
	}
	if len(q.loans) > 0 {
		q.endLoans(pos)
	}
}

func (q *sendQueue) release(w *work) {
	if w.wrs != nil {
		q.pool.free = append(q.pool.free, w.wrs)
		q.chunks--
	} else {
		w.message.Data = nil
	}
}

// cut forgets the frames from end on, none of which has been sent.
func (q *sendQueue) cut(end uint64) {
	q.pool.waiting -= int(q.tail - end)
	q.pool.held -= int(q.tail - end)
	q.tail = end
	for q.count > 0 && q.at(q.count-1).first >= end {
		q.release(q.at(q.count - 1))
		q.count--
	}
	if q.count > 0 {
		w := q.at(q.count - 1)
		w.end = end
		if w.wrs != nil {
			w.wrs = w.wrs[:int(end-w.first)*w.shape.RecordLen()]
		}
	}
	for i := range q.loans {
		q.loans[i].from = min(q.loans[i].from, end)
	}
	q.seek(q.pos)
}
