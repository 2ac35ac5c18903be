package rc

import (
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// Outcome is what a responder did with a request.
type Outcome uint8

// The outcomes. After Invalid or Denied the responder is dead.
const (
	Executed  Outcome = iota
	Duplicate         // already executed; answered again
	Gap               // ahead of the expected PSN; answered with a NAK
	AfterGap          // ahead of the expected PSN, which has had its NAK
	NotReady          // no receive posted; answered with an RNR NAK
	Busy              // too many answers wait to be sent
	Invalid           // wrong opcode, order, length or alignment: NAK 0x61
	Denied            // wrong rkey, range or access: NAK 0x62
	Dead              // arrived after a fatal NAK
	Broken            // UC: part of a message that has lost a frame
	Discarded         // UC: it failed a check, which RC would answer with a NAK

	// NumOutcomes is one more than the highest outcome.
	NumOutcomes = iota
)

// String returns a name in lower case with underscores, such as after_gap.
func (o Outcome) String() string {
	return [NumOutcomes]string{
		"executed", "duplicate", "gap", "after_gap", "not_ready", "busy",
		"invalid_request", "access_denied", "dead_queue_pair", "broken_message", "failed_uc_check",
	}[o]
}

// NAKed reports whether the request was answered with a NAK.
func (o Outcome) NAKed() bool { return o == Gap || o == NotReady || o == Invalid || o == Denied }

// Receiver stands for the receive queue, which SENDs and WRITEs with immediate
// data need.
type Receiver interface {
	// Ready uses up one posted receive, or reports that there is none.
	Ready(now clock.Time) bool
	// Receive is handed each frame of a SEND, and the last frame of a WRITE with
	// immediate data. The packet is valid during the call.
	Receive(p *roce.Packet)
}

// ResponderConfig sets up a Responder.
type ResponderConfig struct {
	MTU roce.MTU
	PSN roce.PSN // the first to expect
	// Service is roce.RC or roce.UC. The latter needs Losses.
	Service roce.Opcode
	Losses  *Losses
	// Region may be nil.
	Region *Region
	// Resources is how many atomics are remembered, so that a duplicate is
	// answered and not executed. With 0, READs and atomics are invalid.
	Resources int
	// Receiver may be nil, which posts no receive.
	Receiver Receiver
	Quirks   Quirks
	// RNRTimer, if not 0, is the wait that an RNR NAK asks for.
	RNRTimer time.Duration
	// LongestRead, if not 0, is all that a response can carry, as the link is too small for the path MTU.
	LongestRead uint32
}

// Quirks are ways of other responders, which tests give to this one.
type Quirks struct {
	// EchoDuplicates acknowledges a duplicate with its own PSN, as FPGA stacks do.
	EchoDuplicates bool
	// CNPWithNAK sends a CNP with each NAK, as a ConnectX does with slow restart on.
	CNPWithNAK bool
	// Credits, if set, returns the code of the credits that an ACK tells of.
	Credits func() roce.Syndrome
	// AckEvery, if not 0, also acknowledges every nth message, as blue-rdma does with 32.
	AckEvery roce.MSN
	// NoAtomics grants READs and calls atomics invalid, as an Intel E810 does.
	NoAtomics bool
	// MostResources, if not 0, rejects a REQ that asks for more READs and atomics in
	// flight, as a program on a ConnectX does that accepts with the REQ's own numbers.
	MostResources uint8
}

// Responder is the receiving half of a queue pair. It answers as Linux
// Soft-RoCE does, except that it merges ACKs that have not left yet.
type Responder struct {
	config  ResponderConfig
	msn     roce.MSN
	nakSent bool
	dead    bool
	cause   Cause // of the last refusal
	// UC: a frame has arrived, and the rest of a message is being dropped.
	heard, skipping bool
	streamed        bool // the last WRITE went past the cache, and needs a fence

	// The message in progress.
	open           roce.Traits // IsSend, IsWrite or 0
	offset, remain int

	atomics    []atomicResult
	atomicNext int
	replies    replyQueue
}

type atomicResult struct {
	psn      roce.PSN
	original uint64
}

// NewResponder returns a responder that expects c.PSN.
func NewResponder(c ResponderConfig) *Responder { return &Responder{config: c} }

// Dead reports whether the responder has sent a fatal NAK.
func (r *Responder) Dead() bool { return r.dead }

// Handle takes a request. unpadded says that its length was no multiple of four.
func (r *Responder) Handle(now clock.Time, p *roce.Packet, unpadded bool) Outcome {
	if r.config.Service == roce.UC {
		return r.handleUnreliable(now, p, unpadded)
	}
	if r.dead {
		return Dead
	}
	if r.replies.full() {
		return Busy
	}
	switch ahead := p.PSN.Sub(r.config.PSN); {
	case ahead < 0:
		r.answerDuplicate(p)
		return Duplicate
	case ahead > 0 && r.nakSent:
		return AfterGap
	case ahead > 0:
		return r.refuse(Gap)
	}
	r.nakSent = false
	if outcome := r.execute(now, p, unpadded); outcome != Executed {
		return r.refuse(outcome)
	}
	return Executed
}

// execute checks and carries out the request that is next in order.
func (r *Responder) execute(now clock.Time, p *roce.Packet, unpadded bool) Outcome {
	if r.streamed { // not at once, so that the stores drain while the next frame is checked
		simd.Fence()
		r.streamed = false
	}
	switch {
	case unpadded:
		return r.fail(Invalid, Unpadded)
	case !r.inSequence(p.Opcode):
		return r.fail(Invalid, OutOfSequence)
	case !r.rightLength(p):
		return r.fail(Invalid, NotTheMTU)
	case p.Opcode.Is(roce.IsWrite):
		return r.write(now, p)
	case p.Opcode.Is(roce.IsSend):
		return r.receive(now, p)
	case r.config.Resources == 0:
		return r.fail(Invalid, NotGranted)
	case p.Opcode == roce.ReadRequest:
		return r.read(p)
	case r.config.Quirks.NoAtomics:
		return r.fail(Invalid, NotGranted)
	}
	return r.atomic(p)
}

// refuse maps a failed check to its NAK.
func (r *Responder) refuse(why Outcome) Outcome {
	syndrome := roce.NAKSequence
	switch why {
	case NotReady:
		syndrome = r.config.rnrNAK()
	case Invalid:
		syndrome = roce.NAKInvalidRequest
		r.dead = true
	case Denied:
		syndrome = roce.NAKRemoteAccess
		r.dead = true
	}
	r.nakSent = true
	nak := r.positive(roce.Acknowledge, r.config.PSN)
	nak.aeth.Syndrome = syndrome
	r.replies.push(nak)
	return why
}

func (r *Responder) inSequence(op roce.Opcode) bool {
	if op.Transport() != r.config.Service || op.Is(roce.IsResponse|roce.HasIETH) || !op.Known() {
		return false
	}
	if op.Is(roce.StartsMessage) {
		return r.open == 0
	}
	return op.Is(r.open)
}

// rightLength holds a payload to the path MTU, which all but a message's last frame must fill (C9-92).
func (r *Responder) rightLength(p *roce.Packet) bool {
	size := len(p.Payload)
	mtu := int(r.config.MTU)
	switch {
	case !p.Opcode.Is(roce.HasPayload):
		return size == 0
	case !p.Opcode.Is(roce.EndsMessage):
		return size == mtu
	}
	return size <= mtu && (size > 0 || p.Opcode.Is(roce.StartsMessage))
}

func (r *Responder) write(now clock.Time, p *roce.Packet) Outcome {
	region := r.config.Region
	size := len(p.Payload)
	last := p.Opcode.Is(roce.EndsMessage)
	if p.Opcode.Is(roce.StartsMessage) {
		offset, ok := region.open(p.RETH.RKey, p.RETH.Addr, p.RETH.Length, RemoteWrite)
		if !ok && p.RETH.Length > 0 { // an empty WRITE needs no key (C9-88)
			return r.deny(p.RETH.RKey, RemoteWrite)
		}
		r.offset = offset
		r.remain = int(p.RETH.Length)
	}
	if last && size != r.remain || !last && size >= r.remain {
		return r.fail(Invalid, NotItsLength)
	}
	immediate := p.Opcode.Is(roce.HasImmediate)
	if immediate && !r.ready(now) {
		return NotReady
	}
	if size > 0 {
		if region.Watcher != nil && r.open == 0 {
			region.Watcher.Writing(r.offset, r.remain)
		}
		if r.streamed = region.streams(size) && !immediate; r.streamed {
			simd.Stream(region.Mem[r.offset:], p.Payload)
		} else {
			region.write(r.offset, p.Payload)
		}
		r.offset += size
		r.remain -= size
		if last && region.Watcher != nil {
			region.Watcher.Written()
		}
	}
	if immediate {
		r.config.Receiver.Receive(p)
	}
	r.step(p, roce.IsWrite)
	return Executed
}

func (r *Responder) ready(now clock.Time) bool {
	return r.config.Receiver != nil && r.config.Receiver.Ready(now)
}

func (r *Responder) receive(now clock.Time, p *roce.Packet) Outcome {
	if p.Opcode.Is(roce.StartsMessage) && !r.ready(now) {
		return NotReady
	}
	r.config.Receiver.Receive(p)
	r.step(p, roce.IsSend)
	return Executed
}

// step moves past a frame of a SEND or WRITE.
func (r *Responder) step(p *roce.Packet, kind roce.Traits) {
	r.open = kind
	r.config.PSN = p.PSN.Add(1)
	if p.Opcode.Is(roce.EndsMessage) {
		r.endMessage()
	}
	every := r.config.Quirks.AckEvery
	if r.config.Service == roce.RC && (p.AckReq || every != 0 && r.open == 0 && r.msn%every == 0) {
		r.replies.push(r.positive(roce.Acknowledge, p.PSN))
	}
}

// endMessage counts a completed request in the MSN (C9-148).
func (r *Responder) endMessage() {
	r.open = 0
	r.msn = (r.msn + 1) & roce.Mask24
}

func (r *Responder) positive(op roce.Opcode, psn roce.PSN) reply {
	return reply{opcode: op, psn: psn, aeth: roce.AETH{Syndrome: r.syndrome(), MSN: r.msn}}
}

// syndrome returns that of an ACK.
func (r *Responder) syndrome() roce.Syndrome {
	if credits := r.config.Quirks.Credits; credits != nil {
		return credits()
	}
	return roce.ACK
}

func (r *Responder) read(p *roce.Packet) Outcome {
	if r.overLink(p) {
		return r.fail(Invalid, OverLink)
	}
	data, ok := r.readable(p)
	if !ok {
		return r.deny(p.RETH.RKey, RemoteRead)
	}
	r.config.PSN = p.PSN.Add(r.config.MTU.Frames(len(data)))
	r.endMessage()
	r.answerRead(p.PSN, data)
	return Executed
}

func (r *Responder) overLink(p *roce.Packet) bool {
	return r.config.LongestRead != 0 && p.RETH.Length > r.config.LongestRead
}

func (r *Responder) readable(p *roce.Packet) ([]byte, bool) {
	if p.RETH.Length == 0 { // an empty READ needs no key (C9-88)
		return nil, true
	}
	offset, ok := r.config.Region.open(p.RETH.RKey, p.RETH.Addr, p.RETH.Length, RemoteRead)
	if !ok || p.RETH.Length > MaxMessage {
		return nil, false
	}
	return r.config.Region.Mem[offset:][:p.RETH.Length], true
}

func (r *Responder) answerRead(psn roce.PSN, data []byte) {
	answer := r.positive(roce.ReadResponseFirst, psn)
	answer.data = data
	r.replies.push(answer)
}

func (r *Responder) atomic(p *roce.Packet) Outcome {
	offset, ok := r.config.Region.open(p.Atomic.RKey, p.Atomic.Addr, 8, RemoteAtomic)
	if !ok {
		return r.deny(p.Atomic.RKey, RemoteAtomic)
	}
	if offset%8 != 0 {
		return r.fail(Invalid, Unaligned)
	}
	r.finishAtomics([]uint64{r.config.Region.atomic(offset, p.Opcode, p.Atomic.SwapAdd, p.Atomic.Compare)})
	return Executed
}

// finishAtomics moves past atomics that have been executed, remembers their results and answers them.
func (r *Responder) finishAtomics(originals []uint64) {
	answers := r.replies.extend(len(originals))
	syndrome := r.syndrome()
	for i, original := range originals {
		result := atomicResult{r.config.PSN, original}
		if len(r.atomics) < r.config.Resources {
			r.atomics = append(r.atomics, result)
		} else {
			r.atomics[r.atomicNext] = result
			if r.atomicNext++; r.atomicNext == len(r.atomics) {
				r.atomicNext = 0
			}
		}
		r.config.PSN = r.config.PSN.Add(1)
		r.endMessage()
		a := &answers[i]
		a.opcode, a.psn, a.aeth, a.original = roce.AtomicAcknowledge, result.psn, roce.AETH{Syndrome: syndrome, MSN: r.msn}, original
		a.data = nil
	}
}

func (r *Responder) answerAtomic(result atomicResult) {
	answer := r.positive(roce.AtomicAcknowledge, result.psn)
	answer.original = result.original
	r.replies.push(answer)
}

func (r *Responder) answerDuplicate(p *roce.Packet) {
	switch {
	case p.Opcode.Is(roce.IsSend|roce.IsWrite) && r.config.Quirks.EchoDuplicates:
		r.replies.push(r.positive(roce.Acknowledge, p.PSN))
	case p.Opcode.Is(roce.IsSend | roce.IsWrite): // the ACK has the last PSN that was executed (C9-105)
		r.replies.push(r.positive(roce.Acknowledge, r.config.PSN.Add(-1)))
	case p.Opcode == roce.ReadRequest && r.config.Resources > 0:
		data, ok := r.readable(p)
		if ok && !r.overLink(p) && r.config.MTU.Frames(len(data)) <= r.config.PSN.Sub(p.PSN) {
			r.replies.dropReadsFrom(p.PSN)
			r.answerRead(p.PSN, data)
		}
	case p.Opcode.Is(roce.HasAtomicETH):
		for _, result := range r.atomics {
			if result.psn == p.PSN {
				r.answerAtomic(result)
				return
			}
		}
	}
}
