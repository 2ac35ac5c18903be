package rc

import (
	"encoding/binary"
	"unsafe"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// This file is the quick way of both halves. It does for a run of frames what Handle
// and Next do for each, and leaves to them every frame that is not simply executed.

// Expected returns the PSN of the next request to execute.
func (r *Responder) Expected() roce.PSN { return r.config.PSN }

// PrefetchWrites asks for the memory that WRITEs of a size will change. Their addresses lie stride bytes apart,
// big-endian. The CPU follows a long one by itself.
func (r *Responder) PrefetchWrites(addresses []byte, stride, size int) {
	const lineLen, most = 64, 256
	region := r.config.Region
	if region.streams(size) {
		return
	}
	for at := 0; at < min(size, most); at += lineLen {
		simd.Prefetch(region.Mem, region.Addr-uint64(at), addresses, stride)
	}
	if size > lineLen && size <= most { // it may end in one more line
		simd.Prefetch(region.Mem, region.Addr-uint64(size-1), addresses, stride)
	}
}

// HandleRun executes the first frames of a run, and returns how many. The run
// follows the packet last, which was executed, with the same shape and rkey.
func (r *Responder) HandleRun(now clock.Time, last *roce.Packet, run *stamp.Run) (executed int) {
	switch {
	case last.Opcode.Is(roce.HasAtomicETH):
		return r.atomicRun(run)
	case last.Opcode.Is(roce.IsSend | roce.HasImmediate):
		return r.receiveRun(now, last, run)
	case r.replies.full() || r.config.Quirks.AckEvery != 0:
		return 0
	}
	region := r.config.Region
	size := int(run.Shape.Size)
	stride := run.Shape.RecordLen()
	if region.Watcher == nil {
		executed = region.writeRequests(run.Records, stride, size)
	} else {
		executed = region.writeWatched(run.Records, stride, size)
	}
	r.config.PSN = r.config.PSN.Add(executed)
	r.msn = (r.msn + roce.MSN(executed)) & roce.Mask24
	if run.AckReq && executed == run.Frames && r.config.Service == roce.RC {
		r.replies.push(r.positive(roce.Acknowledge, r.config.PSN.Add(-1)))
	}
	return executed
}

// receiveRun is for frames that the Receiver has to see one by one. It overwrites p.
func (r *Responder) receiveRun(now clock.Time, p *roce.Packet, run *stamp.Run) (executed int) {
	for ; executed < run.Frames && !r.replies.full(); executed++ {
		run.Next(p, executed)
		if r.execute(now, p, false) != Executed {
			break
		}
	}
	return executed
}

// offsetOf returns where a request's size bytes go, unless that is outside the region.
func (r *Region) offsetOf(request []byte, size int) (offset uint64, ok bool) {
	addr := binary.BigEndian.Uint64(request)
	return addr - r.Addr, addr >= r.Addr && addr-r.Addr <= uint64(len(r.Mem)-size)
}

func (r *Region) writeRequests(requests []byte, stride, size int) (written int) {
	switch {
	case r.WriteRun != nil:
		written = r.WriteRun(r.Addr, requests, stride, size)
	case r.Write != nil || size < 8:
	case size == 8:
		return writeWords(r.Mem, r.Addr, requests)
	default:
		return writeBodies(r.Mem, r.Addr, requests, stride, size)
	}
	for at := written * stride; at < len(requests); at += stride {
		request := requests[at:][:stamp.RecordBody+size]
		offset, ok := r.offsetOf(request, size)
		if !ok {
			break
		}
		r.write(int(offset), request[stamp.RecordBody:])
		written++
	}
	return written
}

// writeBodies is writeRequests for plain memory, which is at least size bytes long.
//
//go:noinline
func writeBodies(mem []byte, base uint64, requests []byte, stride, size int) int {
	to, from, last := unsafe.Pointer(&mem[0]), unsafe.Pointer(unsafe.SliceData(requests)), uint64(len(mem)-size)
	at, end := 0, len(requests)-stride
	for ; at <= end; at += stride {
		addr := binary.BigEndian.Uint64((*[8]byte)(unsafe.Add(from, at))[:])
		if addr < base || addr-base > last {
			break
		}
		simd.Move(unsafe.Add(to, addr-base), unsafe.Add(from, at+stamp.RecordBody), size)
	}
	return at / stride
}

// writeWords is writeRequests for the usual slot, which takes one store.
func writeWords(mem []byte, base uint64, requests []byte) (written int) {
	const stride = stamp.RecordBody + 8
	for ; len(requests) >= stride; requests = requests[stride:] {
		addr := binary.BigEndian.Uint64(requests)
		if addr < base || addr-base > uint64(len(mem)-8) {
			break
		}
		// A query may read the slot meanwhile. PutUint64 would store byte by byte under the race detector.
		*(*uint64)(unsafe.Pointer(&mem[addr-base])) = binary.NativeEndian.Uint64(requests[stamp.RecordBody:])
		written++
	}
	return written
}

// writeWatched shows the watcher adjoining WRITEs as one.
func (r *Region) writeWatched(requests []byte, stride, size int) (written int) {
	const slotLen = 4 // a watcher rounds each WRITE up to whole slots
	for len(requests) > 0 {
		first, ok := r.offsetOf(requests, size)
		if !ok {
			break
		}
		n := 1
		if size%slotLen == 0 {
			n = adjoining(requests[:min(len(requests), (len(r.Mem)-int(first))/size*stride)], stride, size)
		}
		r.Watcher.Writing(int(first), n*size)
		written += r.writeRequests(requests[:n*stride], stride, size)
		r.Watcher.Written()
		requests = requests[n*stride:]
	}
	return written
}

// adjoining returns how many requests, from the first, each go on where the one before ends.
//
//go:noinline
func adjoining(requests []byte, stride, size int) int {
	at := 0
	for next := binary.BigEndian.Uint64(requests); at+8 <= len(requests); at, next = at+stride, next+uint64(size) {
		if binary.BigEndian.Uint64(requests[at:at+8:at+8]) != next {
			break
		}
	}
	return at / stride
}

// atomicRun executes the atomics first and queues their answers afterwards, as a locked instruction waits
// for all earlier stores.
func (r *Responder) atomicRun(run *stamp.Run) (executed int) {
	const stride = stamp.RecordBody + 8
	region := r.config.Region
	var originals [stamp.MatchLen]uint64
	for most := min(run.Frames, r.replies.room()); executed < most; executed++ {
		request := run.Records[executed*stride:][:stride]
		offset, ok := region.offsetOf(request, 8)
		if !ok || offset%8 != 0 {
			break
		}
		operand := binary.BigEndian.Uint64(request[stamp.RecordBody:])
		originals[executed] = region.atomic(int(offset), run.Shape.Opcode, operand, 0)
	}
	r.finishAtomics(originals[:executed])
	return executed
}

// AtomicAnswers returns how many of the next answers, up to most, are atomic ACKs
// with consecutive PSNs.
func (r *Responder) AtomicAnswers(most int) (n int) {
	waiting := r.replies.replies[r.replies.head:]
	for n < min(most, len(waiting)) && waiting[n].opcode == roce.AtomicAcknowledge {
		if waiting[n].psn != waiting[0].psn.Add(n) {
			break
		}
		n++
	}
	return n
}

// TakeAtomicAnswers fills compact answers of the shape stamp.AtomicAnswers with that many
// of them, which are then on their way. It returns the first PSN.
func (r *Responder) TakeAtomicAnswers(answers []byte) roce.PSN {
	q := &r.replies
	psn := q.replies[q.head].psn
	stride := stamp.AtomicAnswers.RecordLen()
	waiting := q.replies[q.head:][:len(answers)/stride]
	for i := range waiting {
		a, body := &waiting[i], (*[12]byte)(answers[i*stride+stamp.RecordBody:])
		binary.BigEndian.PutUint32(body[:], uint32(a.aeth.Syndrome)<<24|uint32(a.aeth.MSN))
		binary.BigEndian.PutUint64(body[4:], a.original)
	}
	q.head += len(waiting) - 1
	q.pop()
	return psn
}

// HandleAnswers takes the first atomic ACKs of a run, and returns how many. The last
// of them says all that the others do. The run follows one that Handle has taken.
func (r *Requester) HandleAnswers(now clock.Time, run *stamp.Run) (taken int) {
	if r.err != nil || r.probe.purpose != noProbe || run.PSN != r.psn(r.acked) {
		return 0
	}
	stride := run.Shape.RecordLen()
	for taken < min(run.Frames, int(r.next-r.acked)) {
		if !roce.Syndrome(run.Records[taken*stride+stamp.RecordBody]).IsACK() {
			break
		}
		taken++
	}
	r.advance(now, r.acked+uint64(taken))
	return taken
}

// Cover adds the memory that every burst uses.
func (r *Requester) Cover(l *simd.Lines) {
	simd.Cover(l, r)
	simd.Cover(l, unsafe.SliceData(r.queue.ring))
}

// Cover adds the memory that Pending reads.
func (r *Responder) Cover(l *simd.Lines) { simd.Cover(l, &r.replies) }
