package sender

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/rc"
)

// payloadRing holds the payloads of a program's longer WRITEs until the requester has let go of them.
// Offsets count bytes from the first that was ever taken.
type payloadRing struct {
	mem   []byte // the program's, like taken
	taken uint64

	_     [64]byte // the worker writes what follows
	freed atomic.Uint64
	held  []heldPayloads // oldest first
}

// heldPayloads says that the bytes before an offset belong to the frames before a position.
type heldPayloads struct{ offset, position uint64 }

// A payload longer than longestInRing gets memory of its own.
const payloadRingLen, longestInRing = 8 << 20, 1 << 20

// take returns memory for a payload, or nil while there is none.
func (r *payloadRing) take(size int) []byte {
	if size > longestInRing || size == 0 {
		return make([]byte, size)
	}
	if r.mem == nil {
		r.mem = make([]byte, payloadRingLen)
		_ = unix.Madvise(r.mem, unix.MADV_HUGEPAGE) // only a wish
	}
	start := r.taken
	if rest := payloadRingLen - start%payloadRingLen; rest < uint64(size) {
		start += rest
	}
	if start+uint64(size)-r.freed.Load() > payloadRingLen {
		return nil
	}
	r.taken = start + uint64(size)
	return r.mem[start%payloadRingLen:][:size]
}

// halfFree reports whether a program that has taken the bytes before an offset may go on for a while.
func (r *payloadRing) halfFree(taken uint64) bool { return taken-r.freed.Load() <= payloadRingLen/2 }

// follow notes that the bytes before an offset have been posted, and frees those that are done with.
func (r *payloadRing) follow(posted uint64, q *rc.Requester) {
	if n := len(r.held); n == 0 && posted > r.freed.Load() || n > 0 && posted > r.held[n-1].offset {
		r.held = append(r.held, heldPayloads{posted, q.Posted()})
	}
	done := 0
	for done < len(r.held) && (q.Completed(r.held[done].position) || q.Idle()) { // positions start anew when it is idle
		done++
	}
	if done > 0 {
		r.freed.Store(r.held[done-1].offset)
		r.held = r.held[:copy(r.held, r.held[done:])]
	}
}
