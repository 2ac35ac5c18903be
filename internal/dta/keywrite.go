package dta

import (
	"bytes"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
)

// A Key-Write slot is the key's checksum, little-endian, then the data as it was
// reported, and zeros up to a power of two. A report writes one slot for each copy.
const checksumLen = 4

// MaxData is the length of the longest data of any report.
const MaxData = maxSlotLen - checksumLen

// KeyWriteSizes lists the lengths of Key-Write data that DTA's switch knows.
var KeyWriteSizes = []int{4, 12, 28}

func init() {
	define(KeyWrite, primitive{
		Traits: Traits{
			Name: "keywrite", Port: 1337, Copies: 2, ReportsCopies: true,
			DefaultSize: 4, MaxSize: MaxData, SizeOption: "Size",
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
	repeatBigEndian(data, width, uint32(first), 1)
}

func fillKeyWrites(records []byte, t *Target, copies int, keys []uint32, data []byte) {
	size := t.Width()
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
	switch room := t.SlotLen() - checksumLen; {
	case size < room:
		fillPadded(records, recordLen, copies, data, size, room)
	case size > valueLen:
		fillRests(records, recordLen, copies, data, size)
	}
}

// fillRests writes what follows the first word of each slot, for data that fills the slot.
func fillRests(records []byte, recordLen, copies int, data []byte, size int) {
	for ; len(data) >= size; data = data[size:] {
		for range copies {
			rest := records[stamp.RecordBody+8:]
			switch size {
			case 12:
				*(*[8]byte)(rest) = [8]byte(data[4:])
			case 28:
				*(*[24]byte)(rest) = [24]byte(data[4:])
			default:
				*(*[MaxData - 4]byte)(rest) = [MaxData - 4]byte(data[4:])
			}
			records = records[recordLen:]
		}
	}
}

// fillPadded is fillRests for data that is shorter than the room in its slot.
func fillPadded(records []byte, recordLen, copies int, data []byte, size, room int) {
	var padded [placeBatch * MaxData]byte
	for len(data) > 0 {
		n := min(len(data)/size, placeBatch)
		spread(padded[:], room, data[:n*size], size)
		fillRests(records, recordLen, copies, padded[:n*room], room)
		records = records[n*copies*recordLen:]
		data = data[n*size:]
	}
}

// spread copies entries of a size to places that are stride apart, and leaves the bytes between.
func spread(to []byte, stride int, entries []byte, size int) {
	for at := 0; len(entries) >= size; at += stride {
		copy(to[at:], entries[:size])
		entries = entries[size:]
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
			matches[count] = slot[checksumLen:][:l.Width()]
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
