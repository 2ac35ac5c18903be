package simulation

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// The region: a counter, constant bytes to READ, and room for WRITEs.
const (
	mtu       = roce.MinMTU
	base      = 0x1000
	rkey      = 7
	readFrom  = 8
	writeFrom = 2048
	regionLen = 4096
)

// world is one connection from REQ to DREP.
type world struct {
	random    *rand.Rand
	now       clock.Time
	out, back *wire
	transport rc.Transport

	active, passive *cm.Machine
	requester       *rc.Requester
	responder       *rc.Responder
	region          rc.Region

	// Each data frame carries its number: in its payload, or as a FETCH_ADD's amount.
	posted, toPost uint64
	executed       uint64
	last           uint64 // the number of the last frame executed
	sum            uint64 // of the FETCH_ADDs that were executed
	reads          map[int][]byte
	settled        bool
}

func newWorld(seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{random: random, toPost: 1 + random.Uint64N(120), reads: map[int][]byte{}}
	if seed%4 == 0 {
		w.transport = rc.Tofino
	}
	// No count can be final while an old frame may still arrive, so Tofino's
	// exactness is checked on wires that keep their order.
	w.out, w.back = newWire(random, w.transport == rc.Reliable), newWire(random, true)
	w.region = rc.Region{Addr: base, RKey: rkey, Access: rc.RemoteWrite | rc.RemoteRead | rc.RemoteAtomic, Mem: make([]byte, regionLen)}
	for i := readFrom; i < writeFrom; i++ {
		w.region.Mem[i] = byte(i * i >> 3)
	}
	w.active = cm.Connect(0, 1, seed, &cm.Request{QPN: 2, MTU: mtu}, time.Minute)
	return w
}

// Ready and Receive make the world a receive queue that is sometimes empty.
func (w *world) Ready() bool          { return w.random.IntN(4) > 0 }
func (w *world) Receive(*roce.Packet) {}

func (w *world) run() error {
	for steps := 0; steps < 1e6; steps++ {
		for b := w.out.receive(w.now); b != nil; b = w.out.receive(w.now) {
			if err := w.atCollector(b); err != nil {
				return err
			}
		}
		for b := w.back.receive(w.now); b != nil; b = w.back.receive(w.now) {
			w.atSender(b)
		}
		next := min(w.serveCM(w.active, w.out), w.serveCM(w.passive, w.back))
		if w.requester != nil && w.active.State() == cm.Established {
			wake, err := w.serveRequester()
			if next = min(next, wake); err != nil {
				return err
			}
		}
		if w.active.State().Final() {
			return w.verdict()
		}
		if w.now = max(w.now, min(next, w.out.nextArrival(), w.back.nextArrival())); w.now == clock.Never {
			return errors.New("both sides wait for nothing")
		}
	}
	return errors.New("no end in sight")
}

func (w *world) serveCM(m *cm.Machine, to *wire) clock.Time {
	if m == nil {
		return clock.Never
	}
	for message := new(cm.Message); m.Next(w.now, message); {
		p := message.Packet(0, new([cm.MessageLen]byte))
		to.send(w.now, p.Append(nil))
	}
	return m.Deadline()
}

func decode(b []byte) (p roce.Packet, m *cm.Message) {
	if p.Decode(b); p.DestQP == cm.QP {
		m = new(cm.Message)
		_ = m.Decode(p.Payload)
	}
	return p, m
}

func (w *world) atSender(b []byte) {
	switch p, m := decode(b); {
	case m == nil:
		w.requester.Handle(w.now, &p)
	case w.active.Handle(w.now, m) && w.requester == nil && w.active.State() == cm.Established:
		reply := w.active.Reply()
		w.requester = rc.NewRequester(rc.Config{
			Transport: w.transport, MTU: mtu, PSN: reply.PSN, Window: [...]int{0, 1, 3, 16}[w.random.IntN(4)],
			Outstanding: int(reply.ResponderResources), Patience: time.Hour,
		})
	}
}

func (w *world) atCollector(b []byte) error {
	p, m := decode(b)
	switch {
	case m != nil && (w.passive == nil || m.Type == cm.REQ && w.passive.State() == cm.TimedOut && w.requester == nil):
		// Most connections cross the wrap of the PSN.
		reply := cm.Reply{QPN: 3, PSN: roce.PSN(0).Add(-w.random.IntN(100)), ResponderResources: 1 + uint8(w.random.IntN(8))}
		w.passive = cm.Accept(w.now, 4, m, &reply)
		w.responder = rc.NewResponder(rc.ResponderConfig{MTU: mtu, PSN: reply.PSN, Region: &w.region, Resources: int(reply.ResponderResources), Receiver: w})
		return nil
	case m != nil:
		w.passive.Handle(w.now, m)
		return nil
	}
	w.passive.SawData()
	outcome := w.responder.Handle(&p, false)
	for answer := new(roce.Packet); w.responder.Next(answer); w.responder.Sent() {
		w.back.send(w.now, answer.Append(nil))
	}
	switch {
	case outcome == rc.Invalid || outcome == rc.Denied:
		return fmt.Errorf("the responder found %v %v", p.Opcode, outcome)
	case outcome != rc.Executed || p.Opcode == roce.ReadRequest:
		return nil
	}
	number := p.Atomic.SwapAdd
	if p.Opcode == roce.FetchAdd {
		w.sum += number
	} else if len(p.Payload) >= 8 {
		number = binary.LittleEndian.Uint64(p.Payload)
	}
	if number <= w.last || number != w.last+1 && w.transport == rc.Reliable {
		return fmt.Errorf("frame %d was executed after frame %d", number, w.last)
	}
	w.executed, w.last = w.executed+1, number
	return nil
}

func (w *world) serveRequester() (wake clock.Time, err error) {
	q := w.requester
	q.Tick(w.now)
	for w.posted < w.toPost && (q.Idle() || w.random.IntN(3) > 0) {
		w.post()
	}
	for b := q.Next(w.now, 1+w.random.IntN(9)); b != nil; b = q.Next(w.now, 1+w.random.IntN(9)) {
		for i := range b.Frames {
			p := b.Packet
			if p.RETH.RKey = rkey; b.Records != nil {
				p.PSN, p.AckReq = p.PSN.Add(i), p.AckReq && i == b.Frames-1
				b.Shape.Expand(&p, b.Records[i*b.Shape.RecordLen():], rkey, nil)
			}
			w.out.send(w.now, p.Append(nil))
		}
		q.Sent(w.now)
	}
	switch {
	case q.Err() != nil:
		return 0, q.Err()
	case q.Acked > w.executed:
		return 0, fmt.Errorf("%d frames are acknowledged and %d executed", q.Acked, w.executed)
	case w.posted >= w.toPost && q.Settle(w.now):
		return w.now, nil
	case w.posted >= w.toPost && q.Idle():
		w.settled = true
		w.active.Disconnect(w.now, 5)
		return w.now, nil
	}
	return q.Deadline(w.now), nil
}

func (w *world) post() {
	q, be, le := w.requester, binary.BigEndian, binary.LittleEndian
	kind := w.random.IntN(6)
	if kind < 3 {
		shape := stamp.Shape{Opcode: [...]roce.Opcode{roce.WriteOnly, roce.WriteOnly, roce.FetchAdd}[kind], Size: 8}
		for records := q.Reserve(shape, 1+w.random.IntN(10)); len(records) > 0; records = records[shape.RecordLen():] {
			if w.posted++; shape.Opcode == roce.FetchAdd {
				be.AppendUint64(be.AppendUint64(records[:0], base), w.posted)
			} else {
				le.AppendUint64(be.AppendUint64(records[:0], base+writeFrom), w.posted)
			}
		}
		if kind == 1 {
			q.Signal(1)
		}
		return
	}
	m := rc.Message{Operation: rc.Operation(kind - 3), Addr: base + writeFrom, Length: 8 + w.random.IntN(int(mtu)-7), HasImmediate: w.random.IntN(2) == 0}
	if w.transport == rc.Reliable {
		m.Length += w.random.IntN(5) * int(mtu)
	} else if m.Operation == rc.Read {
		return
	}
	if m.Data = make([]byte, m.Length); m.Operation == rc.Read {
		from := readFrom + w.random.IntN(100)
		m.Addr, w.reads[from] = base+uint64(from), m.Data
	}
	for at := 0; at < m.Length && m.Operation != rc.Read; at += int(mtu) {
		w.posted++
		le.PutUint64(m.Data[at:], w.posted)
	}
	q.Post(&m)
}

func (w *world) verdict() error {
	if !w.settled {
		return fmt.Errorf("the connection ended early, in state %d", w.active.State())
	}
	q := w.requester
	switch counter := binary.NativeEndian.Uint64(w.region.Mem); {
	case q.Counters.Sent != w.posted || q.Acked != w.executed || q.Lost != w.posted-w.executed || w.transport == rc.Reliable && q.Lost != 0:
		return fmt.Errorf("%d frames were posted and %d executed; the requester says %+v", w.posted, w.executed, q.Counters)
	case counter != w.sum:
		return fmt.Errorf("the counter is %d, and the FETCH_ADDs come to %d", counter, w.sum)
	}
	for from, got := range w.reads {
		if !bytes.Equal(got, w.region.Mem[from:][:len(got)]) {
			return fmt.Errorf("the READ at %d brought other bytes", from)
		}
	}
	return nil
}
