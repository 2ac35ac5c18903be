package rc

import "slices"

// Payloads lends memory for the Data of one requester's messages, and uses it again once
// the requester has let go of them. The zero Payloads is ready for use.
type Payloads struct {
	blocks []payloadBlock // oldest first
}

type payloadBlock struct {
	mem []byte
	end uint64 // the position behind the last message that lies in it
}

// Take returns size bytes for the message that is posted next.
func (p *Payloads) Take(r *Requester, size int) []byte {
	if n := len(p.blocks); n == 0 || len(p.blocks[n-1].mem)+size > cap(p.blocks[n-1].mem) {
		p.startBlock(&r.queue, size)
	}
	b := &p.blocks[len(p.blocks)-1]
	b.mem = b.mem[:len(b.mem)+size]
	b.end = r.queue.tail + 1
	return b.mem[len(b.mem)-size:]
}

func (p *Payloads) startBlock(q *sendQueue, size int) {
	if len(p.blocks) == 0 || q.count > 0 && q.at(0).first < p.blocks[0].end {
		p.blocks = append(p.blocks, payloadBlock{mem: make([]byte, 0, max(chunkLen, size))})
		return
	}
	oldest := slices.Grow(p.blocks[0].mem[:0], size)
	p.blocks = append(slices.Delete(p.blocks, 0, 1), payloadBlock{mem: oldest})
}
