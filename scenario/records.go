package scenario

// Records is a batch of records for Options.Fill. It is valid during the call.
type Records struct {
	// Len is their number, and Seq that of the first in its ring.
	Len int
	Seq uint64
	// QueuePair is the one that sends them, counted over all shards.
	QueuePair int

	memory       []byte
	size, stride int
}

// NewRecords returns n records of a size that lie stride bytes apart, as a test of a Fill needs them.
func NewRecords(memory []byte, size, stride, n int, seq uint64, queuePair int) Records {
	return Records{Len: n, Seq: seq, QueuePair: queuePair, memory: memory, size: size, stride: stride}
}

// At returns the bytes of record i, from 0 to Len-1.
func (r Records) At(i int) []byte { return r.memory[i*r.stride:][:r.size:r.size] }
