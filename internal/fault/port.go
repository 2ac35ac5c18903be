package fault

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/roce"
)

// holdFor is how long a reordered frame waits for one to fall behind.
const holdFor = time.Millisecond

// Port makes faults in the frames that pass it.
type Port struct {
	datapath.Port
	Counts Counts

	rules   []Rule
	draws   []draws // one for each rule
	seen    [len(classNames)]uint64
	in, out direction
	frame   roce.Frame

	slots datapath.Slots // of the last Reserve
	size  int
	sent  int // of out.frames
}

// draws decides which frames a rule's probability hits, one draw for each.
type draws struct {
	source *rand.PCG
	below  uint64 // a draw of 53 bits that is less hits
	misses int    // drawn ahead
	hit    bool   // follows those
}

// spared returns how many of the next n frames come before the first that is hit.
func (d *draws) spared(n int) int {
	if d.below == 0 {
		return n
	}
	for d.misses < n && !d.hit {
		d.hit = d.source.Uint64()<<11>>11 < d.below
		if !d.hit {
			d.misses++
		}
	}
	return min(n, d.misses)
}

// next moves past one frame, and reports whether it is hit.
func (d *draws) next() bool {
	if d.spared(1) == 1 {
		d.misses = max(0, d.misses-1)
		return false
	}
	d.hit = false
	return true
}

// direction is the frames on their way in, or out.
type direction struct {
	toCollector bool
	bytes       []byte
	frames      [][]byte
	held        []byte
	heldAt      clock.Time
}

// Wrap returns port with the plan's faults. Ports of one link differ in index.
func (p *Rules) Wrap(port datapath.Port, index int, isCollector bool) *Port {
	w := &Port{Port: port, rules: p.List}
	w.in.toCollector = isCollector
	w.out.toCollector = !isCollector
	for i := range p.List {
		source := rand.NewPCG(p.Seed, uint64(index)<<32|uint64(i))
		w.draws = append(w.draws, draws{source: source, below: uint64(math.Ceil(p.List[i].Probability * (1 << 53)))})
	}
	return w
}

func (l *direction) emit(frame []byte) {
	l.bytes = append(l.bytes, frame...)
	l.frames = append(l.frames, l.bytes[len(l.bytes)-len(frame):len(l.bytes):len(l.bytes)])
}

func (l *direction) release() {
	if l.held != nil {
		l.emit(l.held)
		l.held = nil
	}
}

func (l *direction) releaseIfOld() {
	if l.held != nil && clock.Now().Sub(l.heldAt) >= holdFor {
		l.release()
	}
}

func (l *direction) reset() {
	l.bytes = l.bytes[:0]
	l.frames = l.frames[:0]
}

func (l *direction) classOf(f *roce.Frame) Class {
	switch {
	case f.DestQP == cm.QP:
		return CM
	case l.toCollector && !f.Opcode.Is(roce.IsResponse):
		return Data
	}
	return Reply
}

// spare moves past as many of n frames of a class as no rule hits, and returns how many.
func (w *Port) spare(class Class, n int) int {
	for i, rule := range w.rules {
		if rule.Class != class {
			continue
		}
		n = w.draws[i].spared(n)
		if rule.At > w.seen[class] {
			n = int(min(uint64(n), rule.At-w.seen[class]-1))
		}
	}
	for i, rule := range w.rules {
		if rule.Class == class {
			w.draws[i].misses = max(0, w.draws[i].misses-n)
		}
	}
	w.seen[class] += uint64(n)
	return n
}

// pass takes one frame, which it may change, into a direction.
func (w *Port) pass(l *direction, frame []byte) {
	f := &w.frame
	if roce.Parse(frame, f) != roce.Accepted {
		l.emit(frame)
		return
	}
	class := l.classOf(f)
	w.seen[class]++
	var hit [len(faultNames)]bool
	for i, rule := range w.rules {
		if rule.Class == class && (w.draws[i].next() || rule.At == w.seen[class]) {
			hit[rule.Fault] = true
		}
	}
	if hit[Drop] {
		w.Counts[class][Drop]++
		return
	}
	for fault, is := range hit {
		if is {
			w.Counts[class][fault]++
		}
	}
	if hit[Corrupt] {
		f.Covered[:len(f.Covered)+1][len(f.Covered)] ^= 1
	}
	if hit[MarkECN] {
		markECN(f.Covered)
	}
	if hit[Duplicate] {
		l.emit(frame)
	}
	if hit[Reorder] {
		l.release()
		l.held = slices.Clone(frame)
		l.heldAt = clock.Now()
		return
	}
	l.emit(frame)
	l.release()
}

// markECN does to an IP header what a congested switch does.
func markECN(ip []byte) {
	if ip[0]>>4 == 6 {
		ip[1] |= 0x30
		return
	}
	sum := uint32(^binary.BigEndian.Uint16(ip[10:])) + uint32(3&^ip[1])
	binary.BigEndian.PutUint16(ip[10:], ^uint16(sum+sum>>16))
	ip[1] |= 3
}

// Reserve implements datapath.Port. The frames of one Commit are of one class.
func (w *Port) Reserve(n, size int) datapath.Slots {
	w.drain()
	if len(w.out.frames) > 0 {
		return datapath.Slots{}
	}
	w.size = size
	w.slots = w.Port.Reserve(n, size)
	return w.slots
}

// Commit leaves the frames before the first fault where they are. The others are
// copied, as faults change the number of frames.
func (w *Port) Commit(n int) {
	if n == 0 || roce.Parse(w.slots.At(0)[:w.size], &w.frame) != roce.Accepted {
		w.Port.Commit(n)
		return
	}
	class := w.out.classOf(&w.frame)
	inPlace := w.spareOutgoing(class, n)
	for i := inPlace; i < n; {
		w.pass(&w.out, w.slots.At(i)[:w.size])
		i++
		for range w.spareOutgoing(class, n-i) {
			w.out.emit(w.slots.At(i)[:w.size])
			i++
		}
	}
	w.Port.Commit(inPlace)
}

// spareOutgoing is spare, except that a held frame needs the next one to pass.
func (w *Port) spareOutgoing(class Class, n int) int {
	if w.out.held != nil {
		return 0
	}
	return w.spare(class, n)
}

// drain hands the copied frames to the port, as many of one length at a time as it takes.
func (w *Port) drain() {
	for w.sent < len(w.out.frames) {
		frames := w.out.frames[w.sent:]
		n := 1
		for n < len(frames) && len(frames[n]) == len(frames[0]) {
			n++
		}
		slots := w.Port.Reserve(n, len(frames[0]))
		if slots.Len() == 0 {
			return
		}
		for i, frame := range frames[:slots.Len()] {
			copy(slots.At(i), frame)
		}
		w.Port.Commit(slots.Len())
		w.sent += slots.Len()
	}
	w.out.reset()
	w.sent = 0
}

// Flush implements datapath.Port.
func (w *Port) Flush() (pending int, err error) {
	w.out.releaseIfOld()
	w.drain()
	pending, err = w.Port.Flush()
	if w.out.held != nil {
		pending++
	}
	return pending + len(w.out.frames) - w.sent, err
}

// Receive implements datapath.Port.
func (w *Port) Receive() [][]byte {
	w.in.reset()
	// Drops must not make a full batch short while more is waiting. The bound is longer
	// than any receive ring, and ends the call under a flood that is all dropped.
	const mostSeen = 1 << 16
	for seen := 0; seen < mostSeen && len(w.in.frames) < datapath.FullBatch; {
		frames := w.Port.Receive()
		for _, frame := range frames {
			w.pass(&w.in, frame)
		}
		if len(frames) < datapath.FullBatch {
			break
		}
		seen += len(frames)
	}
	w.in.releaseIfOld()
	return w.in.frames
}

// Wait implements datapath.Port.
func (w *Port) Wait(timeout time.Duration) {
	if w.in.held != nil {
		timeout = min(timeout, holdFor)
	}
	w.Port.Wait(timeout)
}
