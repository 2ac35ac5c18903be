package endpoint

import (
	"errors"
	"slices"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// Batch is the most frames that one poll sends. It also starts no burst after BatchLen bytes of payload,
// so that frames are handed over while they are in the cache.
const (
	Batch    = 512
	BatchLen = 256 << 10
)

// A template may write as far past a frame as a slot allows.
var _ [datapath.Slack - stamp.Slack]struct{}

func (e *Endpoint) markReady(c *Conn) {
	if !c.isReady {
		c.isReady = true
		e.ready = append(e.ready, c)
	}
}

// transmit serves the ready connections round-robin, until the batch
// or the port is full. It reports whether any frame moved.
func (e *Endpoint) transmit(now clock.Time) bool {
	simd.Fence() // no ACK leaves before its WRITE is in memory
	budget := Batch
	e.payloadLen = 0
	served := 0
	waiting := e.ready
	e.ready = e.spare[:0]
	for full := false; served < len(waiting) && budget > 0 && !full; served++ {
		c := waiting[served]
		c.isReady = false
		if c.removed || c.state != cm.Established {
			continue
		}
		budget, full = e.serve(now, c, budget)
		if full || budget == 0 && c.hasMore(now) {
			e.markReady(c)
		}
		e.schedule(c, c.Requester.Deadline(now))
	}
	// Those that were not served go first next time.
	unserved := copy(waiting, waiting[served:])
	e.spare = e.ready
	e.ready = append(waiting[:unserved], e.ready...)
	if sent := Batch - budget; sent >= datapath.FullBatch {
		e.spinAfter(now, sent, int(e.payloadLen))
	}
	return e.flush(now, Batch-budget)
}

func (c *Conn) hasMore(now clock.Time) bool {
	return c.responder.Pending() || c.Requester.Next(now, 1) != nil
}

// serve sends a connection's answers and then its requests. It returns what is
// left of the budget, and whether the port or the batch is full.
func (e *Endpoint) serve(now clock.Time, c *Conn, budget int) (left int, full bool) {
	for budget > 0 && c.responder.Pending() {
		sent := e.sendAnswers(c, budget)
		if sent == 0 {
			return budget, true
		}
		budget -= sent
	}
	for b := c.Requester.Next(now, budget); b != nil; b = c.Requester.Next(now, budget) {
		if !e.sendBurst(now, c, b) {
			return budget, true
		}
		budget -= b.Frames
		before := c.Requester.PayloadBytes
		fresh := c.Requester.Sent(now)
		if c.OnSend != nil && fresh > 0 {
			c.OnSend(b, fresh)
		}
		if e.payloadLen += c.Requester.PayloadBytes - before; e.payloadLen >= BatchLen && fresh > 0 {
			return budget, true
		}
	}
	return budget, false
}

// sendAnswers sends up to most of the responder's answers, and returns for how many
// the port had room. ACKs are merged, so only those of atomics come in runs.
func (e *Endpoint) sendAnswers(c *Conn, most int) int {
	n := c.responder.AtomicAnswers(most)
	if n == 0 {
		c.responder.Next(&e.packet)
		if !e.sendPacket(c, &e.packet) {
			return 0
		}
		c.responder.Sent()
		return 1
	}
	template := c.template(stamp.AtomicAnswers)
	slots := e.port.Reserve(n, template.FrameLen())
	n = slots.Len()
	if n > 0 {
		size := n * stamp.AtomicAnswers.RecordLen()
		e.answers = slices.Grow(e.answers[:0], size)[:size]
		psn := c.responder.TakeAtomicAnswers(e.answers)
		template.Stamp(slots.Mem, slots.Stride, e.answers, psn, false)
		e.port.Commit(n)
	}
	return n
}

// sendBurst reports whether the port had room for any of the burst.
func (e *Endpoint) sendBurst(now clock.Time, c *Conn, b *rc.Burst) bool {
	switch {
	case b.Records != nil:
		return e.sendRecords(now, c, b)
	case b.Segments != nil:
		return e.sendSegments(now, c, b)
	}
	b.Packet.RETH.RKey = c.rkey
	b.Packet.Atomic.RKey = c.rkey
	b.Packet.Opcode |= c.service
	if !e.sendPacket(c, &b.Packet) {
		return false
	}
	if b.CarriesData() {
		c.Requester.WireBytes += uint64(c.Flow.HeaderLen() + b.Packet.Len() + roce.WireOverhead)
	}
	return true
}

// sendRecords stamps as much of the burst as the port has room for, and
// shortens the burst to match.
func (e *Endpoint) sendRecords(now clock.Time, c *Conn, b *rc.Burst) bool {
	template := c.template(b.Shape)
	slots := e.port.Reserve(b.Frames, template.FrameLen())
	if slots.Mem == nil {
		return false
	}
	if len(slots.Mem) < b.Frames*slots.Stride {
		b = c.Requester.Next(now, slots.Len())
	}
	template.Stamp(slots.Mem, slots.Stride, b.Records, b.Packet.PSN, b.Packet.AckReq)
	e.port.Commit(b.Frames)
	c.Requester.WireBytes += uint64(b.Frames * (template.FrameLen() + roce.WireOverhead))
	return true
}

// sendSegments is sendRecords for segments. Those that are alike share a reservation.
func (e *Endpoint) sendSegments(now clock.Time, c *Conn, b *rc.Burst) bool {
	if c.segmenter == nil {
		c.segmenter = stamp.NewSegmenter(&c.Flow, c.destination())
	}
	segments := b.Segments
	for sent := 0; sent < len(segments); {
		n, size := c.segmenter.Alike(segments[sent:])
		slots := e.port.Reserve(n, size)
		if slots.Mem == nil {
			return c.Requester.Next(now, sent) != nil
		}
		if len(slots.Mem) < n*slots.Stride {
			n = slots.Len()
		}
		ackReq := b.Packet.AckReq && sent+n == len(segments)
		c.segmenter.Stamp(slots.Mem, slots.Stride, segments[sent:][:n], b.Packet.PSN.Add(sent), ackReq)
		sent += n
		e.port.Commit(n)
		c.Requester.WireBytes += uint64(n * (size + roce.WireOverhead))
	}
	return true
}

func (c *Conn) destination() stamp.Destination {
	return stamp.Destination{QPN: c.RemoteQPN, RKey: c.rkey, PKey: c.endpoint.config.PKey, Service: c.service}
}

// forgetHeaders is for a change of what the frames have in common.
func (c *Conn) forgetHeaders() {
	clear(c.templates[:])
	c.segmenter = nil
}

func (c *Conn) template(shape stamp.Shape) *stamp.Template {
	for _, t := range &c.templates {
		if t != nil && t.Shape() == shape {
			return t
		}
	}
	copy(c.templates[1:], c.templates[:])
	c.templates[0] = stamp.NewTemplate(&c.Flow, c.destination(), shape)
	return c.templates[0]
}

func (e *Endpoint) sendPacket(c *Conn, p *roce.Packet) bool {
	p.DestQP = c.RemoteQPN
	p.MigReq = true
	return e.encode(&c.Flow, p) > 0
}

// encode queues one frame and returns its length, or 0 if the port is full.
func (e *Endpoint) encode(f *roce.Flow, p *roce.Packet) int {
	p.PKey = e.config.PKey
	size := f.HeaderLen() + p.Len()
	slots := e.port.Reserve(1, size)
	if slots.Mem == nil {
		return 0
	}
	roce.Encode(slots.Mem[:0], f, p)
	e.port.Commit(1)
	return size
}

// sendCM makes one attempt. A full port is a loss like any other, and the timers
// of either side mend it.
func (e *Endpoint) sendCM(f *roce.Flow, m *cm.Message) {
	e.packet = m.Packet(e.madPSN, &e.mad)
	e.madPSN = e.madPSN.Add(1)
	e.encode(f, &e.packet)
}

var cnpPayload [roce.CNPPayloadLen]byte

func (e *Endpoint) sendCNP(c *Conn) {
	flow := c.Flow
	if listen := e.config.Listen; listen != nil && listen.CNPDSCP != nil {
		flow.TrafficClass = *listen.CNPDSCP<<2 | flow.TrafficClass&3
	}
	cnp := roce.Packet{BTH: roce.BTH{Opcode: roce.CNP, BECN: true, DestQP: c.RemoteQPN}, Payload: cnpPayload[:]}
	if e.encode(&flow, &cnp) > 0 {
		e.counters.CNPsSent++
	}
}

// flush reports whether the device made progress with the queued frames, of
// which queued are new.
func (e *Endpoint) flush(now clock.Time, queued int) bool {
	before := e.pending
	pending, err := e.port.Flush()
	moved := pending < before+queued
	e.pending = pending
	if moved || before == 0 {
		e.movedAt = now
	}
	status := e.port.Status()
	if status == nil {
		e.linkUpAt = now
	}
	if errors.Is(status, datapath.ErrLinkGone) {
		e.err = status
	} else if err != nil && e.err == nil && !errors.Is(err, datapath.ErrLinkDown) {
		e.err = err
	}
	return moved || queued > 0
}
