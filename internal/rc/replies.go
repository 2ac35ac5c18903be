package rc

import (
	"slices"

	"github.com/rocegen/rocegen/roce"
)

// reply is an answer that waits to be sent. A READ's data is fetched from the
// region frame by frame, so a long READ costs no memory.
type reply struct {
	opcode   roce.Opcode // for a READ: ReadResponseFirst, then ReadResponseMiddle
	psn      roce.PSN
	aeth     roce.AETH
	original uint64
	data     []byte
}

func (a *reply) isACK() bool  { return a.opcode == roce.Acknowledge && a.aeth.Syndrome.IsACK() }
func (a *reply) isRead() bool { return a.opcode.Is(roce.HasPayload) }

type replyQueue struct {
	replies []reply
	head    int
}

func (q *replyQueue) waiting() int { return len(q.replies) - q.head }
func (q *replyQueue) full() bool   { return q.room() <= 0 }

func (q *replyQueue) room() int {
	const mostReplies = 1024
	return mostReplies - q.waiting()
}

func (q *replyQueue) push(a reply) {
	// An ACK covers all before it, so a waiting one is simply brought up to date.
	if n := len(q.replies); n > q.head && a.isACK() && q.replies[n-1].isACK() && a.psn.Sub(q.replies[n-1].psn) >= 0 {
		q.replies[n-1] = a
		return
	}
	q.extend(1)[0] = a
}

// extend adds n replies for the caller to fill in.
func (q *replyQueue) extend(n int) []reply {
	if q.head > 0 && len(q.replies)+n > cap(q.replies) {
		q.replies = slices.Delete(q.replies, 0, q.head)
		q.head = 0
	}
	at := len(q.replies)
	q.replies = slices.Grow(q.replies, n)[:at+n]
	return q.replies[at:]
}

// dropReadsFrom forgets READ data that the requester has gone back for.
func (q *replyQueue) dropReadsFrom(psn roce.PSN) {
	kept := slices.DeleteFunc(q.replies[q.head:], func(a reply) bool { return a.isRead() && a.psn.Sub(psn) >= 0 })
	q.replies = q.replies[:q.head+len(kept)]
}

// Pending reports whether an answer waits to be sent.
func (r *Responder) Pending() bool { return r.replies.waiting() > 0 }

// Waiting returns how many answers wait to be sent.
func (r *Responder) Waiting() int { return r.replies.waiting() }

// Next puts the next answer in p, but for DestQP, PKey and MigReq, and reports
// whether there is one. It changes nothing: call Sent once it is on its way.
func (r *Responder) Next(p *roce.Packet) bool {
	if !r.Pending() {
		return false
	}
	a := &r.replies.replies[r.replies.head]
	p.BTH = roce.BTH{Opcode: a.opcode, PSN: a.psn}
	p.AETH = a.aeth
	p.Original = a.original
	p.Payload = a.data[:min(len(a.data), int(r.config.MTU))]
	if last := len(p.Payload) == len(a.data); last && a.opcode == roce.ReadResponseFirst {
		p.Opcode = roce.ReadResponseOnly
	} else if last && a.opcode == roce.ReadResponseMiddle {
		p.Opcode = roce.ReadResponseLast
	}
	return true
}

// Sent notes that the answer which Next gave is on its way.
func (r *Responder) Sent() {
	q := &r.replies
	if a := &q.replies[q.head]; len(a.data) > int(r.config.MTU) {
		a.opcode = roce.ReadResponseMiddle
		a.psn = a.psn.Add(1)
		a.data = a.data[r.config.MTU:]
		return
	}
	q.pop()
}

func (q *replyQueue) pop() {
	q.head++
	if q.head == len(q.replies) {
		q.replies = q.replies[:0]
		q.head = 0
	}
}
