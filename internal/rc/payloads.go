package rc

import "math/bits"

// loan is memory for the Data of the messages from a position up to the next loan's.
type loan struct {
	mem  []byte
	from uint64
}

// Lend returns memory for the Data of the messages that are posted before the next Lend. It goes back
// to the Pool when the requester has let go of them.
func (r *Requester) Lend(size int) []byte {
	q := &r.queue
	mem := q.pool.payload(size)
	q.loans = append(q.loans, loan{mem, q.tail})
	return mem
}

// endLoans takes back the memory of the messages before a position, which have been retired.
func (q *sendQueue) endLoans(pos uint64) {
	done := 0
	for ; done < len(q.loans) && (q.count == 0 || done+1 < len(q.loans) && q.loans[done+1].from <= pos); done++ {
		mem := q.loans[done].mem
		free := &q.pool.payloads[sizeClass(cap(mem))]
		*free = append(*free, mem)
	}
	if done > 0 {
		q.loans = q.loans[:copy(q.loans, q.loans[done:])]
	}
}

// sizeClass returns the exponent of the least power of two that holds so many bytes.
func sizeClass(size int) int { return bits.Len(uint(max(1, size) - 1)) }

func (p *Pool) payload(size int) []byte {
	free := &p.payloads[sizeClass(size)]
	if len(*free) == 0 {
		return make([]byte, size, 1<<sizeClass(size))
	}
	mem := (*free)[len(*free)-1]
	*free = (*free)[:len(*free)-1]
	return mem[:size]
}
