package check

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/roce"
)

// responder is a collector that shares no transport code with the product. It is correct
// but for its fault, which has the name of the one rule that it is planted for.
type responder struct {
	fault string
	// The rest are ways of correct responders, and of failing ones.
	echoes, noReads bool
	delay           time.Duration // before each answer
	stallAt         int           // the frame at which it pauses for a second
	mostConnections int
	diesAt          int // the frame from which on it is silent

	port   datapath.Port
	frames int
	// memory has a margin on each side of the region, for the faults that leave it.
	memory [margin + regionLen + margin]byte
	pairs  []*pair
	queue  []delayed
}

const (
	margin     = 8192
	regionLen  = 8192
	regionAddr = 0x10000
	regionKey  = 0x4242
	listenPort = 1337
	pathMTU    = 1024
)

var responderAddr, checkerAddr = netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.1")

type delayed struct {
	frame []byte
	due   time.Time
}

type pair struct {
	req, rep      cm.Message
	repeatAt      time.Time // of the REP, until the RTU
	closed, dead  bool
	psn           roce.PSN
	msn           roce.MSN
	naked         bool
	ackedSinceNAK int
	open          bool // a WRITE, which goes on at offset
	offset        int
	saved         map[roce.PSN]uint64
}

func (r *responder) has(fault string) bool { return r.fault == fault }

func (r *responder) serve(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		default:
		}
		for _, frame := range r.port.Receive() {
			r.receive(frame)
		}
		for _, q := range r.pairs {
			if !q.repeatAt.IsZero() && !q.closed && time.Now().After(q.repeatAt) {
				r.reply(q)
			}
		}
		for len(r.queue) > 0 && !time.Now().Before(r.queue[0].due) {
			copy(r.port.Reserve(1, len(r.queue[0].frame)).At(0), r.queue[0].frame)
			r.port.Commit(1)
			_, _ = r.port.Flush()
			r.queue = r.queue[1:]
		}
		r.port.Wait(20 * time.Millisecond)
	}
}

func (r *responder) send(p roce.Packet) {
	p.PKey = roce.DefaultPKey
	frame := roce.Encode(nil, &roce.Flow{Src: responderAddr, Dst: checkerAddr, SrcPort: 0xc000}, &p)
	nak := p.Opcode == roce.Acknowledge && !p.AETH.Syndrome.IsACK()
	if r.has("ack_icrc") && p.Opcode == roce.Acknowledge && !nak || r.has("gap_nak icrc") &&
		p.AETH.Syndrome == roce.NAKSequence ||
		r.has("fetch_add icrc") && p.Opcode == roce.AtomicAcknowledge || r.has("rnr icrc") && p.AETH.Syndrome.IsRNR() {
		clear(frame[len(frame)-4:])
	}
	if pad := -len(p.Payload) & 3; r.has("read_padded") && pad > 0 {
		const ipLength, udpLength, padCount = 16, 38, 43
		frame = frame[:len(frame)-pad]
		frame[padCount] &^= 0x30
		for _, at := range []int{ipLength, udpLength} {
			binary.BigEndian.PutUint16(frame[at:], binary.BigEndian.Uint16(frame[at:])-uint16(pad))
		}
		binary.LittleEndian.PutUint32(frame[len(frame)-4:], roce.ICRC(frame[14:len(frame)-4], false))
	}
	if r.diesAt == 0 || r.frames < r.diesAt {
		r.queue = append(r.queue, delayed{frame, time.Now().Add(r.delay)})
	}
}

func (r *responder) receive(frame []byte) {
	r.frames++
	if r.frames == r.stallAt {
		time.Sleep(time.Second)
	}
	var f roce.Frame
	verdict := roce.Parse(frame, &f)
	valid := f.ValidICRC()
	if verdict == roce.BadVersion && r.has("wrong_version") {
		f.Transport[1] &^= 0xf
		verdict = f.Decode(f.Transport)
	}
	var m cm.Message
	switch {
	case verdict != roce.Accepted, !valid && !r.has("wrong_icrc"), f.PKey != roce.DefaultPKey && !r.has("wrong_pkey"):
		return
	case f.DestQP == cm.QP && m.Decode(f.Payload) == nil:
		r.manage(&m)
		return
	case f.Src != checkerAddr && !r.has("wrong_source"), f.Opcode.Is(roce.IsResponse):
		return
	case r.has("wrong_service"):
		f.Opcode &^= roce.UC
	case r.has("wrong_qpn"):
		f.DestQP &= 0xffff
	}
	for _, q := range r.pairs {
		if q.rep.Reply.QPN == f.DestQP && !q.dead && !q.closed && f.Opcode.Transport() == roce.RC {
			r.request(q, &f.Packet)
		}
	}
}

func (r *responder) tell(m cm.Message) { r.send(m.Packet(0, new([cm.MessageLen]byte))) }

func (r *responder) reply(q *pair) {
	r.tell(q.rep)
	if !r.has("cm_lost_rtu") {
		q.repeatAt = time.Now().Add(q.req.Request.LocalTimeout.Duration())
	}
}

func (r *responder) manage(m *cm.Message) {
	if m.Type == cm.REQ {
		r.connect(m)
	}
	for _, q := range r.pairs {
		switch {
		case q.rep.LocalID != m.RemoteID:
		case m.Type == cm.RTU:
			q.repeatAt = time.Time{}
		case m.Type == cm.DREQ:
			q.closed = true
			if !r.has("cm_disconnect") {
				r.tell(m.Answer(cm.DREP))
			}
		}
	}
}

func (r *responder) connect(m *cm.Message) {
	reject := func(reason cm.Reason) {
		rej := m.Answer(cm.REJ)
		rej.Rejection.Reason = reason
		r.tell(rej)
	}
	repeats := slices.ContainsFunc(r.pairs, func(q *pair) bool { return q.req.LocalID == m.LocalID })
	stale := slices.ContainsFunc(r.pairs, func(q *pair) bool {
		return q.req.Request.QPN == m.Request.QPN && !q.closed && q.req.LocalID != m.LocalID
	})
	switch {
	case m.Request.Service != cm.Service(listenPort) && r.has("cm_no_listener"):
		reject(cm.ConsumerReject)
	case m.Request.Service != cm.Service(listenPort):
		reject(cm.InvalidService)
	case repeats && !r.has("cm_duplicate_req"), r.mostConnections != 0 && len(r.pairs) == r.mostConnections:
	case stale && !r.has("cm_stale_qpn"):
		reject(cm.StaleConnection)
	default:
		q := &pair{req: *m, rep: m.Answer(cm.REP), saved: map[roce.PSN]uint64{}}
		if len(r.pairs) == 0 {
			q.psn = roce.Mask24 - 20
		} else {
			q.psn = 1000 * roce.PSN(len(r.pairs))
		}
		q.rep.LocalID = cm.CommID(100 + len(r.pairs))
		q.rep.Reply = cm.Reply{QPN: roce.QPN(q.rep.LocalID), PSN: q.psn, ResponderResources: 16}
		if r.has("cm_transaction") {
			q.rep.Transaction++
		}
		r.pairs = append(r.pairs, q)
		r.reply(q)
	}
}

func (r *responder) answer(q *pair, op roce.Opcode, psn roce.PSN, syndrome roce.Syndrome) roce.Packet {
	return roce.Packet{
		BTH: roce.BTH{Opcode: op, DestQP: q.req.Request.QPN, PSN: psn}, AETH: roce.AETH{Syndrome: syndrome, MSN: q.msn},
	}
}

func (r *responder) acknowledge(q *pair, psn roce.PSN, syndrome roce.Syndrome) {
	q.dead = syndrome > roce.NAKSequence
	r.send(r.answer(q, roce.Acknowledge, psn, syndrome))
}

func (r *responder) request(q *pair, p *roce.Packet) {
	switch ahead := p.PSN.Sub(q.psn); {
	case ahead < 0:
		r.duplicate(q, p)
	case ahead > 0:
		if r.has("gap_unwritten") {
			copy(r.at(p.RETH.Addr), p.Payload)
		}
		if r.has("gap_nak") {
			r.acknowledge(q, p.PSN, roce.NAKSequence)
		} else if !q.naked || r.has("gap_once") {
			r.acknowledge(q, q.psn, roce.NAKSequence)
		}
		q.naked = true
		q.ackedSinceNAK = 0
	default:
		q.ackedSinceNAK++
		q.naked = q.naked && r.has("gap_again") && q.ackedSinceNAK == 1
		if syndrome := r.screen(q, p); syndrome != roce.ACK {
			r.acknowledge(q, p.PSN, syndrome)
		} else {
			r.execute(q, p)
		}
	}
}

func (r *responder) at(addr uint64) []byte { return r.memory[margin+int(addr-regionAddr):] }

// screen returns the NAK for the first rule that the request breaks.
func (r *responder) screen(q *pair, p *roce.Packet) roce.Syndrome {
	op := p.Opcode
	size := len(p.Payload)
	reth := p.RETH
	if op.Is(roce.HasAtomicETH) {
		reth = roce.RETH{Addr: p.Atomic.Addr, RKey: p.Atomic.RKey, Length: 8}
	}
	aims := op.Is(roce.HasRETH|roce.HasAtomicETH) && (reth.Length > 0 ||
		r.has("write_empty") && op == roce.WriteOnly || r.has("read_empty") && op == roce.ReadRequest)
	const invalid, denied = roce.NAKInvalidRequest, roce.NAKRemoteAccess
	for _, rule := range []struct {
		name     string
		breaks   bool
		syndrome roce.Syndrome
	}{
		{"middle_alone", op == roce.WriteMiddle && !q.open, invalid},
		{"last_alone", op == roce.WriteLast && !q.open, invalid},
		{"first_twice", op.Is(roce.StartsMessage) && q.open, invalid},
		{"mixed_kinds", op == roce.SendLast, invalid},
		{"only_too_long", op == roce.WriteOnly && (size > pathMTU || r.has("write_mtu") && size == pathMTU), invalid},
		{"first_too_short", op == roce.WriteFirst && size != pathMTU, invalid},
		{"middle_too_short", op == roce.WriteMiddle && size != pathMTU, invalid},
		{"dma_length", op == roce.WriteOnly && size != int(reth.Length), invalid},
		{"length_limit", aims && reth.Length > 1<<31, invalid},
		{"atomic_unaligned", op.Is(roce.HasAtomicETH) && reth.Addr%8 != 0, invalid},
		{"the wrap", r.has("psn_wrap") && p.PSN == 0, roce.NAKRemoteOperation},
		{"no reads", r.noReads && !op.Is(roce.IsWrite|roce.IsSend), invalid},
		{"read_rkey", aims && op == roce.ReadRequest && reth.RKey != regionKey, denied},
		{"wrong_rkey", aims && op != roce.ReadRequest && reth.RKey != regionKey, denied},
		{"range_start", aims && reth.Addr < regionAddr, denied},
		{"range_end", aims && reth.Addr+uint64(reth.Length&(1<<31-1)) > regionAddr+regionLen, denied},
		{"rnr", op == roce.SendOnly, roce.RNRNAK | 14},
	} {
		if rule.breaks && r.has(rule.name+" writes") {
			copy(r.at(reth.Addr), p.Payload)
		}
		if rule.breaks && r.has(rule.name+" psn") {
			p.PSN = p.PSN.Add(1)
		}
		if rule.breaks && !r.has(rule.name) {
			return rule.syndrome
		}
	}
	return roce.ACK
}

func (r *responder) execute(q *pair, p *roce.Packet) {
	op := p.Opcode
	if op == roce.SendOnly { // only with the fault that takes the RNR NAK away
		return
	}
	q.psn = q.psn.Add(1)
	uncounted := r.has("read_msn") && op == roce.ReadRequest
	if op.Is(roce.EndsMessage) && !uncounted || r.has("msn") {
		q.msn++
	}
	switch {
	case op == roce.ReadRequest:
		q.psn = p.PSN.Add(r.respond(q, p))
	case op.Is(roce.HasAtomicETH):
		q.saved[p.PSN] = r.atomic(p)
		r.answerAtomic(q, p.PSN, q.saved[p.PSN])
	default:
		r.write(q, p)
	}
}

func (r *responder) write(q *pair, p *roce.Packet) {
	if p.Opcode.Is(roce.HasRETH) {
		q.offset = int(p.RETH.Addr - regionAddr)
	}
	data := p.Payload
	if r.has("write_padded") {
		data = data[:(len(data)+3)&^3]
	}
	copy(r.memory[margin+q.offset:], data)
	if !r.has("write_frames") || p.Opcode != roce.WriteMiddle {
		q.offset += len(data)
	}
	q.open = !p.Opcode.Is(roce.EndsMessage)
	switch {
	case !p.AckReq:
	case r.has("write_ack"):
		r.acknowledge(q, q.psn, roce.ACK)
	case r.has("ack_order") && p.RETH.Addr == regionAddr+24:
		r.acknowledge(q, p.PSN.Add(-2), roce.ACK)
	default:
		r.acknowledge(q, p.PSN, roce.ACK)
	}
}

// respond answers a READ, and returns its number of frames.
func (r *responder) respond(q *pair, p *roce.Packet) (frames int) {
	data := r.at(p.RETH.Addr)[:p.RETH.Length]
	if r.has("read") {
		data = r.at(p.RETH.Addr + 1)[:p.RETH.Length]
	}
	frames = roce.MTU(pathMTU).Frames(len(data))
	for i := range frames {
		op := roce.ReadResponseMiddle
		switch {
		case frames == 1 || r.has("read_frames"):
			op = roce.ReadResponseOnly
		case i == 0:
			op = roce.ReadResponseFirst
		case i == frames-1:
			op = roce.ReadResponseLast
		}
		response := r.answer(q, op, p.PSN.Add(i), roce.ACK)
		response.Payload = data[i*pathMTU : min(len(data), (i+1)*pathMTU)]
		r.send(response)
	}
	return frames
}

func (r *responder) atomic(p *roce.Packet) (original uint64) {
	counter := r.at(p.Atomic.Addr)
	original = binary.LittleEndian.Uint64(counter)
	switch {
	case p.Opcode == roce.FetchAdd:
		binary.LittleEndian.PutUint64(counter, original+p.Atomic.SwapAdd)
	case original == p.Atomic.Compare || r.has("compare_swap"):
		binary.LittleEndian.PutUint64(counter, p.Atomic.SwapAdd)
	}
	if r.has("fetch_add") {
		return binary.LittleEndian.Uint64(counter)
	}
	return original
}

func (r *responder) answerAtomic(q *pair, psn roce.PSN, original uint64) {
	ack := r.answer(q, roce.AtomicAcknowledge, psn, roce.ACK)
	ack.Original = original
	r.send(ack)
}

func (r *responder) duplicate(q *pair, p *roce.Packet) {
	switch op := p.Opcode; {
	case op == roce.ReadRequest && !r.has("duplicate_read"):
		r.respond(q, p)
	case op.Is(roce.HasAtomicETH):
		if r.has("duplicate_atomic") {
			r.atomic(p)
		}
		r.answerAtomic(q, p.PSN, q.saved[p.PSN])
	case !op.Is(roce.IsWrite) || r.has("duplicate_write"):
	case r.echoes:
		r.acknowledge(q, p.PSN, roce.ACK)
	default:
		if r.has("duplicate_unwritten") {
			copy(r.at(p.RETH.Addr), p.Payload)
		}
		r.acknowledge(q, q.psn.Add(-1), roce.ACK)
	}
}
