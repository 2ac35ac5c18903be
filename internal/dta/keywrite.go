package dta

import (
	"bytes"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
)

// A Key-Write slot is the key's checksum, little-endian, and then the data as it
// was reported. A report writes one slot for each copy.
const checksumLen = 4

// KeyWriteSizes lists the lengths that Key-Write data may have.
var KeyWriteSizes = []int{4, 12, 28}

func init() {
	define(KeyWrite, primitive{
		Traits: Traits{
			Name: "keywrite", Port: 1337, Copies: 2, DefaultSize: 4, Sizes: KeyWriteSizes, ReportsCopies: true,
		},
		slotLen: checksumLen,
		newWriter: func(t Target, q *rc.Requester) Writer {
			return &keyedWriter{target: t, queue: q, shape: writeShape(t.SlotLen()), fill: fillKeyWrites}
		},
		cost:   costOfCopies,
		sample: sampleKeyWrites,
		place:  Hash.Of,
		query: func(mem []byte, l *Layout, q *Query, a *Answer) {
			a.Data, a.Found = QueryKeyWrite(mem, l, a.Key, q)
			if len(a.Data) == valueLen {
				a.Value = uint64(be.Uint32(a.Data))
			}
		},
	})
}

// sampleKeyWrites gives report i the number i as 4 big-endian bytes, repeated.
func sampleKeyWrites(data []byte, width int, first, _ uint64) {
	i := uint32(first)
	if width == 4 {
		countBigEndian(data, i, 1)
		return
	}
	for ; len(data) >= width; data = data[width:] {
		be.PutUint32(data, i)
		twice := uint64(i)<<32 | uint64(i)
		for at := 4; at < width; at += 8 {
			be.PutUint64(data[at:], twice)
		}
		i++
	}
}

func fillKeyWrites(records []byte, t *Target, copies int, keys []uint32, data []byte) {
	size := t.Size
	recordLen := writeShape(t.SlotLen()).RecordLen()
	done := 0
	if size == 4 {
		vector := t.keyed(copies)
		done = vector.KeyWrites(records, keys, data)
	}
	for ; done < len(keys); done += placeBatch {
		var buffer [placeBatch]placed
		batch := buffer[:min(len(keys)-done, placeBatch)]
		hashKeyWrites(batch, keys[done:], data[done*size:], size)
		placeCopies(records[done*copies*recordLen:], recordLen, t, copies, batch)
	}
	for ; size > 4 && len(data) >= size; data = data[size:] { // the rest of longer data
		for range copies {
			rest := records[stamp.RecordBody+8:]
			if size == 12 {
				*(*[8]byte)(rest) = [8]byte(data[4:])
			} else {
				*(*[24]byte)(rest) = [24]byte(data[4:])
			}
			records = records[recordLen:]
		}
	}
}

//go:noinline
func hashKeyWrites(batch []placed, keys []uint32, data []byte, size int) {
	at := 0
	for i, key := range keys[:len(batch)] {
		p := &batch[i]
		checksum := Checksum(key)
		value := le.Uint32(data[at : at+4 : at+4])
		p.key = key
		p.first = firstCopy(checksum)
		p.word = uint64(checksum) | uint64(value)<<32
		at += size
	}
}

// QueryKeyWrite returns the most frequent data among the key's copies whose
// checksum matches; of equally frequent ones, that of the lowest copy.
func QueryKeyWrite(mem []byte, l *Layout, key uint32, q *Query) (data []byte, found bool) {
	var slots [MaxCopies]slotCopy
	var matches [MaxCopies][]byte
	count := 0
	checksum := Checksum(key)
	first := firstCopy(checksum)
	for n := range q.Copies {
		slot := slots[n].read(mem, l, q.Guards, l.Hash.place(key, first, n))
		if le.Uint32(slot) == checksum && (checksum != 0 || !allZero(slot)) {
			matches[count] = slot[checksumLen:]
			count++
		}
	}
	if count == 0 {
		return nil, false
	}
	best := 0
	winner := 0
	for i := 0; count-i > best; i++ {
		votes := 1
		for _, other := range matches[i+1 : count] {
			if bytes.Equal(other, matches[i]) {
				votes++
			}
		}
		if votes > best {
			winner = i
			best = votes
		}
	}
	return append(q.Room[:0], matches[winner]...), true
}

func allZero(b []byte) bool { return len(bytes.TrimLeft(b, "\x00")) == 0 }
